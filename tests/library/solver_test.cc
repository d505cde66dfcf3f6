// Solver against what defines each decomposition: its factors multiply back to the matrix, and have their structure.

#include <cmath>
#include <complex>
#include <random>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "tests/support/harness.h"

namespace thunkrt::testing {
namespace {

struct DenseMatrix {
  using Element = std::complex<double>;

  template <typename Function>
  static DenseMatrix Of(int64_t rows, int64_t columns, Function element) {
    DenseMatrix x{rows, columns};
    for (int64_t i = 0; i < rows * columns; ++i) x.elements.emplace_back(element(i / columns, i % columns));
    return x;
  }
  static DenseMatrix Identity(int64_t order) { return Of(order, order, std::equal_to<>()); }
  // One of a batch. A vector is put on the diagonal.
  static DenseMatrix In(const HostArray& array, int64_t member) {
    const std::vector<int64_t>& dims = array.shape().dims;
    return Of(dims[1], dims.back(), [&](int64_t i, int64_t j) -> Element {
      if (dims.size() == 2) return i == j ? array.Get(member * dims[1] + i) : 0;
      return array.Get((member * dims[1] + i) * dims[2] + j);
    });
  }

  Element operator()(int64_t i, int64_t j) const { return elements[i * columns + j]; }
  DenseMatrix operator*(const DenseMatrix& other) const {
    return Of(rows, other.columns, [&](int64_t i, int64_t j) {
      Element sum = 0;
      for (int64_t k = 0; k < columns; ++k) sum += (*this)(i, k) * other(k, j);
      return sum;
    });
  }
  DenseMatrix Adjoint() const {
    return Of(columns, rows, [&](int64_t i, int64_t j) { return std::conj((*this)(j, i)); });
  }
  // The top left corner, cleared below the diagonal that is `below` under the main one.
  DenseMatrix Upper(int64_t height, int64_t width, int64_t below = 0) const {
    return Of(height, width, [&](int64_t i, int64_t j) { return i <= j + below ? (*this)(i, j) : 0; });
  }
  DenseMatrix Columns(int64_t width) const { return Upper(rows, width, rows); }

  int64_t rows, columns;
  std::vector<Element> elements;
};

// The product of the reflections in `packed`, each of which starts `shift` rows under the diagonal.
DenseMatrix ProductOfReflections(const DenseMatrix& packed, const DenseMatrix& taus, int64_t shift = 0) {
  DenseMatrix q = DenseMatrix::Identity(packed.rows);
  for (int64_t k = 0; k < taus.rows; ++k) {
    const auto v = DenseMatrix::Of(packed.rows, 1, [&](int64_t i, int64_t) {
      return i > k + shift ? packed(i, k) : DenseMatrix::Element(i == k + shift);
    });
    const DenseMatrix qv = q * v;
    q = DenseMatrix::Of(q.rows, q.rows,
                        [&](int64_t i, int64_t j) { return q(i, j) - taus(k, k) * qv(i, 0) * std::conj(v(j, 0)); });
  }
  return q;
}

struct SolverCase {
  ElementType type;
  int64_t batch, m, n;

  int64_t k() const { return std::min(m, n); }

  // Each of `arrays` is a field and its type, as in "out $[m,n]", where $ is the case's type, % its real type and @ its
  // complex one. The batch is put in front. Those before `inputs` are read.
  std::string Text(std::string_view settings, const std::vector<std::string_view>& arrays, int inputs = 1) const {
    std::string buffers, fields;
    for (const std::string_view array : arrays) {
      const std::string_view field = array.substr(0, array.find(' '));
      const std::string shape = absl::StrReplaceAll(array.substr(field.size() + 1),
                                                    {{"$", Name(type)},
                                                     {"%", Name(RealType(type))},
                                                     {"@", RealType(type) == ElementType::kF32 ? "c64" : "c128"},
                                                     {"[", absl::StrCat("[", batch, ",")},
                                                     {"n-1", absl::StrCat(n - 1)},
                                                     {"m", absl::StrCat(m)},
                                                     {"n", absl::StrCat(n)},
                                                     {"k", absl::StrCat(k())}});
      absl::StrAppendFormat(&buffers, "buffers { name: '%s' type: '%s' role: %s }\n", field, shape,
                            inputs-- > 0 ? "INPUT" : "OUTPUT");
      absl::StrAppendFormat(&fields, " %s: '%s'", field, field);
    }
    return absl::StrCat(buffers, "thunks { solver { ", settings, fields, " } }");
  }

  HostArray Random(int64_t columns, double scale = 1) const {
    std::mt19937 random(m * 100 + columns);
    std::uniform_real_distribution<double> part(-scale, scale);
    HostArray array({type, {batch, m, columns}});
    for (int64_t i = 0; i < array.shape().elements(); ++i)
      array.Set(i, {part(random), IsComplex(type) ? part(random) : 0});
    return array;
  }

  // Positive definite by its lower triangle, with NaN in the other.
  HostArray Hermitian() const {
    HostArray array = Random(n);
    for (int64_t i = 0; i < array.shape().elements(); ++i) {
      if (i / n % n <= i % n)
        array.Set(i, i / n % n == i % n ? array.Get(i).real() + 2.0 * static_cast<double>(n) : NAN);
    }
    return array;
  }

  ::testing::AssertionResult Near(const DenseMatrix& got, const DenseMatrix& wanted) const {
    double largest = 0;
    for (const DenseMatrix::Element x : wanted.elements) largest = std::max(largest, std::abs(x));
    const double tolerance = largest * (RealType(type) == ElementType::kF32 ? 1e-4 : 1e-12);
    for (size_t i = 0; i < wanted.elements.size(); ++i) {
      if (std::abs(got.elements.at(i) - wanted.elements[i]) <= tolerance) continue;
      return ::testing::AssertionFailure() << "element " << i << " is " << got.elements[i] << ", not "
                                           << wanted.elements[i] << ", for " << Shape{type, {batch, m, n}}.ToString();
    }
    return ::testing::AssertionSuccess();
  }
  ::testing::AssertionResult Orthonormal(const DenseMatrix& q) const {
    return Near(q.Adjoint() * q, DenseMatrix::Identity(q.columns));
  }
};

DenseMatrix HermitianOf(const DenseMatrix& lower) {
  return DenseMatrix::Of(lower.rows, lower.rows,
                         [&](int64_t i, int64_t j) { return i >= j ? lower(i, j) : std::conj(lower(j, i)); });
}

// A GPU takes a batch with other routines than one matrix.
std::vector<SolverCase> SolverCases(bool only_square) {
  std::vector<SolverCase> cases;
  for (const ElementType type : {ElementType::kF32, ElementType::kF64, ElementType::kC64, ElementType::kC128}) {
    cases.insert(cases.end(), {{type, 1, 1, 1}, {type, 3, 6, 6}, {type, 1, 35, 35}});
    if (!only_square) cases.insert(cases.end(), {{type, 2, 7, 3}, {type, 2, 4, 37}});
  }
  return cases;
}

class SolverTest : public ProgramTest {
 protected:
  // One stream for all of a test's programs, so that the libraries are opened once.
  Arrays Solve(const std::string& text, Arrays inputs) {
    if (!stream_) stream_ = Must(device()->CreateStream());
    inputs.merge(Must(Run(text, inputs, {.stream = stream_})));
    return inputs;
  }

  // Calls `check` for each member of the batch, with a function that gives its part of an array.
  template <typename Check>
  static void ForEachMember(const Arrays& arrays, Check check) {
    for (int64_t i = 0; i < arrays.at("a").shape().dims[0]; ++i) {
      check([&](const char* name) { return DenseMatrix::In(arrays.at(name), i); });
    }
  }

 private:
  std::shared_ptr<Stream> stream_;
};
ON_EVERY_TARGET(SolverTest);

TEST_P(SolverTest, Cholesky) {
  for (const SolverCase& c : SolverCases(true)) {
    ForEachMember(Solve(c.Text("kind: CHOLESKY", {"a $[n,n]", "out $[n,n]"}), {{"a", c.Hermitian()}}), [&](auto get) {
      const DenseMatrix upper = get("out").Adjoint();
      EXPECT_EQ(upper.elements, upper.Upper(c.n, c.n).elements);
      EXPECT_TRUE(c.Near(get("out") * upper, HermitianOf(get("a"))));
    });
  }
}

TEST_P(SolverTest, Lu) {
  for (const SolverCase& c : SolverCases(false)) {
    // The squares of such elements are 0 in f32.
    const Arrays arrays =
        Solve(c.Text("kind: LU", {"a $[m,n]", "out $[m,n]", "pivots s32[k]"}), {{"a", c.Random(c.n, 1e-24)}});
    ForEachMember(arrays, [&](auto get) {
      DenseMatrix swapped = get("a");
      const DenseMatrix lu = get("out"), pivots = get("pivots");
      for (int64_t i = 0; i < c.k() * c.n; ++i) {
        const auto row = static_cast<int64_t>(pivots(i / c.n, i / c.n).real());
        std::swap(swapped.elements[i], swapped.elements.at(row * c.n + i % c.n));
      }
      const auto l = DenseMatrix::Of(
          c.m, c.k(), [&](int64_t i, int64_t j) { return i > j ? lu(i, j) : DenseMatrix::Element(i == j); });
      for (const DenseMatrix::Element x : l.elements) EXPECT_LT(std::abs(x), 1.42);
      EXPECT_TRUE(c.Near(l * lu.Upper(c.k(), c.n), swapped));
    });
  }
}

TEST_P(SolverTest, QrAndProductsWithQ) {
  for (const SolverCase& c : SolverCases(false)) {
    Arrays arrays = Solve(c.Text("kind: QR", {"a $[m,n]", "out $[m,n]", "taus $[k]"}), {{"a", c.Random(c.n, 1e25)}});
    Arrays factors = {{"a", arrays.at("out")}, {"taus", arrays.at("taus")}};
    if (c.m >= c.n) {
      arrays.emplace("q", Solve(c.Text("kind: FORM_Q", {"a $[m,n]", "taus $[k]", "out $[m,n]"}, 2), factors).at("out"));
    }
    factors.emplace("b", arrays.emplace("b", c.Random(2)).first->second);
    for (const std::string adjoint : {"false", "true"}) {
      const std::string text =
          c.Text("kind: APPLY_Q adjoint: " + adjoint, {"a $[m,n]", "taus $[k]", "b $[m,2]", "out $[m,2]"}, 3);
      arrays.emplace(adjoint, Solve(text, factors).at("out"));
    }
    ForEachMember(arrays, [&](auto get) {
      const DenseMatrix q = ProductOfReflections(get("out"), get("taus"));
      EXPECT_TRUE(c.Orthonormal(q));
      EXPECT_TRUE(c.Near(q * get("out").Upper(c.m, c.n), get("a")));
      EXPECT_TRUE(c.m < c.n || c.Near(get("q"), q.Columns(c.n)));
      EXPECT_TRUE(c.Near(get("false"), q * get("b")));
      EXPECT_TRUE(c.Near(get("true"), q.Adjoint() * get("b")));
    });
  }
}

TEST_P(SolverTest, PivotedQr) {
  for (const SolverCase& c : SolverCases(false)) {
    const std::string text = c.Text("kind: PIVOTED_QR", {"a $[m,n]", "out $[m,n]", "taus $[k]", "pivots s32[n]"});
    ForEachMember(Solve(text, {{"a", c.Random(c.n)}}), [&](auto get) {
      const DenseMatrix a = get("a"), order = get("pivots"), r = get("out").Upper(c.m, c.n);
      const auto permuted = DenseMatrix::Of(
          c.m, c.n, [&](int64_t i, int64_t j) { return a(i, static_cast<int64_t>(order(j, j).real())); });
      EXPECT_TRUE(c.Near(ProductOfReflections(get("out"), get("taus")) * r, permuted));
      for (int64_t i = 1; i < c.k(); ++i) EXPECT_LE(std::abs(r(i, i)), std::abs(r(i - 1, i - 1)));
    });
  }
}

TEST_P(SolverTest, Eigh) {
  for (const SolverCase& c : SolverCases(true)) {
    Arrays arrays = Solve(c.Text("kind: EIGH", {"a $[n,n]", "values %[n]", "vectors $[n,n]"}), {{"a", c.Hermitian()}});
    arrays.emplace("alone",
                   Solve(c.Text("kind: EIGH", {"a $[n,n]", "values %[n]"}), {{"a", c.Hermitian()}}).at("values"));
    ForEachMember(arrays, [&](auto get) {
      const DenseMatrix values = get("values"), vectors = get("vectors");
      EXPECT_TRUE(c.Orthonormal(vectors));
      EXPECT_TRUE(c.Near(vectors * values * vectors.Adjoint(), HermitianOf(get("a"))));
      EXPECT_TRUE(c.Near(get("alone"), values));
      for (int64_t i = 1; i < c.n; ++i) EXPECT_LE(values(i - 1, i - 1).real(), values(i, i).real());
    });
  }
}

TEST_P(SolverTest, Svd) {
  for (const SolverCase& c : SolverCases(false)) {
    for (const std::string algorithm : {"AUTOMATIC", "QR_ITERATION", "POLAR"}) {
      SCOPED_TRACE(algorithm);
      const std::string settings = "kind: SVD algorithm: " + algorithm;
      const Arrays input = {{"a", c.Random(c.n, 1e-25)}};
      for (const bool full : {false, true}) {
        Arrays arrays =
            Solve(c.Text(settings, {"a $[m,n]", "values %[k]", full ? "left_vectors $[m,m]" : "left_vectors $[m,k]",
                                    full ? "vectors $[n,n]" : "vectors $[n,k]"}),
                  input);
        arrays.emplace("alone", Solve(c.Text(settings, {"a $[m,n]", "values %[k]"}), input).at("values"));
        ForEachMember(arrays, [&](auto get) {
          const DenseMatrix s = get("values"), u = get("left_vectors"), v = get("vectors");
          EXPECT_TRUE(c.Orthonormal(u));
          EXPECT_TRUE(c.Orthonormal(v));
          EXPECT_TRUE(c.Near(u.Columns(c.k()) * s * v.Columns(c.k()).Adjoint(), get("a")));
          EXPECT_TRUE(c.Near(get("alone"), s));
          for (int64_t i = 1; i < c.k(); ++i) EXPECT_GE(s(i - 1, i - 1).real(), s(i, i).real());
        });
      }
      if (!on_gpu()) break;
    }
  }
}

TEST_P(SolverTest, Eig) {
  for (const SolverCase& c : SolverCases(true)) {
    const std::string text = c.Text("kind: EIG", {"a $[n,n]", "values @[n]", "left_vectors @[n,n]", "vectors @[n,n]"});
    ForEachMember(Solve(text, {{"a", c.Random(c.n)}}), [&](auto get) {
      const DenseMatrix left = get("left_vectors").Adjoint(), right = get("vectors"), lengths = right.Adjoint() * right;
      EXPECT_TRUE(c.Near(get("a") * right, right * get("values")));
      EXPECT_TRUE(c.Near(left * get("a"), get("values") * left));
      for (int64_t i = 0; i < c.n; ++i) EXPECT_NEAR(lengths(i, i).real(), 1, 1e-5);
    });
  }
}

TEST_P(SolverTest, SimilarForms) {
  for (const SolverCase& c : SolverCases(true)) {
    const Arrays general = {{"a", c.Random(c.n)}};
    ForEachMember(Solve(c.Text("kind: SCHUR", {"a $[n,n]", "out $[n,n]", "vectors $[n,n]"}), general), [&](auto get) {
      const DenseMatrix z = get("vectors");
      EXPECT_TRUE(c.Orthonormal(z));
      EXPECT_TRUE(c.Near(z * get("out").Upper(c.n, c.n, IsComplex(c.type) ? 0 : 1) * z.Adjoint(), get("a")));
    });
    const std::vector<std::string_view> packed = {"a $[n,n]", "out $[n,n]", "taus $[n-1]"};
    ForEachMember(Solve(c.Text("kind: HESSENBERG", packed), general), [&](auto get) {
      const DenseMatrix q = ProductOfReflections(get("out"), get("taus"), 1);
      EXPECT_TRUE(c.Near(q * get("out").Upper(c.n, c.n, 1) * q.Adjoint(), get("a")));
    });
    ForEachMember(Solve(c.Text("kind: TRIDIAGONAL", packed), {{"a", c.Hermitian()}}), [&](auto get) {
      const DenseMatrix q = ProductOfReflections(get("out"), get("taus"), 1);
      EXPECT_TRUE(c.Near(q * HermitianOf(get("out").Upper(c.n, c.n, 1)) * q.Adjoint(), HermitianOf(get("a"))));
    });
  }
}

TEST_P(SolverTest, AMatrixWithNoAnswerIsNanAndSparesTheBatch) {
  const struct {
    std::string_view settings, result;
    double bad;
  } kinds[] = {{"kind: CHOLESKY", "out $[n,n]", -1},
               {"kind: EIGH", "values %[n]", NAN},
               {"kind: EIGH", "values %[n]", INFINITY},
               {"kind: SVD", "values %[n]", NAN},
               {"kind: SVD algorithm: QR_ITERATION", "values %[n]", INFINITY},
               {"kind: EIG", "values @[n]", INFINITY},
               {"kind: SCHUR", "out $[n,n]", NAN}};
  for (const SolverCase& c : {SolverCase{ElementType::kF32, 2, 5, 5}, SolverCase{ElementType::kC128, 2, 40, 40}}) {
    for (const auto& [settings, result, bad] : kinds) {
      HostArray a = c.Random(c.n, 0.01);
      for (int64_t i = 0; i < 2 * c.n; ++i) a.Set(i * c.n + i % c.n, i == 2 ? bad : 1);
      const HostArray got =
          Solve(c.Text(settings, {"a $[n,n]", result}), {{"a", a}}).at(std::string(result.substr(0, result.find(' '))));
      for (int64_t i = 0, all = got.shape().elements(); i < all; ++i) {
        ASSERT_EQ(std::isnan(got.Get(i).real()), i < all / 2) << settings << " element " << i;
      }
    }
  }
}

TEST_P(SolverTest, EmptyMatricesHaveTheIdentityAsTheirVectors) {
  const SolverCase c{ElementType::kF32, 1, 0, 2};
  const std::string text = c.Text("kind: SVD", {"a $[m,n]", "values %[k]", "left_vectors $[m,m]", "vectors $[n,n]"});
  EXPECT_THAT(Values<float>(Solve(text, {{"a", c.Random(2)}}).at("vectors")), ::testing::ElementsAre(1, 0, 0, 1));
}

TEST_P(SolverTest, FactorizationsStayOnTheDeviceInALoopAtAnySize) {
  const auto executor = Must(Load(R"(
    sizes { name: "n" max: 300 }
    buffers { name: "a" type: "f32[n,n]" role: IN_OUT }
    buffers { name: "l" type: "f32[n,n]" }
    buffers { name: "lu" type: "f32[n,n]" }
    buffers { name: "pivots" type: "s32[n]" }
    buffers { name: "taus" type: "f32[n]" }
    thunks { for { count: 20
      body { solver { kind: CHOLESKY a: "a" out: "l" } }
      body { solver { kind: LU a: "l" out: "lu" pivots: "pivots" } }
      body { solver { kind: QR a: "lu" out: "a" taus: "taus" } } } })"));
  EXPECT_THAT(executor->host_driven(), ::testing::IsEmpty());
  for (const int64_t n : {200, 0, 2}) {
    HostArray a = Literal(absl::StrCat("f32[", n, ",", n, "]"), "0");
    for (int64_t i = 0; i < n; ++i) a.Set(i * n + i, 1e30);
    const HostArray roots = Must(RunOnce(*executor, {{"a", a}}, {.sizes = {{"n", n}}})).at("a");
    for (int64_t i = 0; i < n; ++i) ASSERT_NEAR(std::abs(roots.Get(i * n + i)), std::pow(1e30, 0x1p-20), 1e-6);
  }
}

TEST_P(SolverTest, TheHostDrivesWhatAGpuCannotRecord) {
  const auto executor =
      Must(Load(SolverCase{ElementType::kF32, 1, 3, 3}.Text("kind: EIG", {"a $[n,n]", "values @[n]"})));
  if (on_gpu() && recorded()) {
    EXPECT_THAT(executor->host_driven(), ::testing::ElementsAre(::testing::HasSubstr("CPU, with 60 bytes copied")));
  } else {
    EXPECT_THAT(executor->host_driven(), ::testing::IsEmpty());
  }
}

TEST(SolverCheckTest, Refusals) {
  const SolverCase c{ElementType::kF32, 2, 4, 3};
  const std::pair<std::string, std::string_view> refusals[] = {
      {c.Text("kind: CHOLESKY", {"a $[m,n]", "out $[m,n]"}), "cholesky takes square matrices"},
      {c.Text("kind: CHOLESKY", {"a f16[m,m]", "out f16[m,m]"}), "takes f32, f64, c64 or c128"},
      {c.Text("kind: CHOLESKY", {"a $[m,m]", "out $[m,m]", "taus $[m]"}), "kind CHOLESKY takes no taus"},
      {c.Text("kind: CHOLESKY out: 'a'", {"a $[m,m]"}, 0), "is written but overlaps a"},
      {c.Text("kind: LU", {"a $[m,n]", "out $[m,n]"}), "kind LU needs pivots"},
      {c.Text("kind: LU", {"a $[m,n]", "out $[m,n]", "pivots s32[m]"}), "so it must be s32[2,3]"},
      {c.Text("kind: FORM_Q", {"a $[n,m]", "taus $[k]", "out $[n,m]"}, 2), "no more columns than rows"},
      {c.Text("kind: FORM_Q", {"a $[m,n]", "taus $[m]", "out $[m,n]"}, 2), "holds at most 3 reflections"},
      {c.Text("kind: APPLY_Q", {"a $[m,n]", "taus $[k]", "b $[n,5]", "out $[n,5]"}, 3), "so it must be f32[2,4,5]"},
      {c.Text("kind: EIG", {"a $[m,m]", "values $[m]"}), "so it must be c64[2,4]"},
      {c.Text("kind: SVD", {"a $[m,n]", "values $[k]", "vectors $[n,n]"}), "both left_vectors and vectors"},
      {c.Text("kind: EIGH algorithm: JACOBI", {"a $[m,m]", "values $[m]"}), "only kind SVD takes an algorithm"},
      {c.Text("kind: QR adjoint: true", {"a $[m,n]", "out $[m,n]", "taus $[k]"}), "only kind APPLY_Q takes adjoint"},
      {c.Text("kind: 12", {"a $[m,n]"}), "kind"},
  };
  for (const auto& [text, message] : refusals)
    EXPECT_TRUE(Fails(Program::FromText(text + " version: 1"), {message})) << text;
}

}  // namespace
}  // namespace thunkrt::testing
