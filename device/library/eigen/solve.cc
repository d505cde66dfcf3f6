#include "device/library/eigen/solve.h"

#include "base/exceptions.h"
#include "device/library/eigen/elimination.h"
#include "device/library/eigen/householder.h"
#include "device/library/eigen/schur.h"
#include "device/library/eigen/spectra.h"

namespace thunkrt::eigen {
namespace {

// One matrix of the batch, and what goes with it in the other arrays. Those are row-major, and of the problem's
// precision.
template <typename Scalar>
class Member {
 public:
  Member(const SolverProblem& problem, const SolverArrays<void*>& arrays, int64_t number)
      : p_(problem), arrays_(arrays), number_(number) {}

  void Solve() const {
    using enum SolverProblem::Kind;
    Matrix<Scalar> a = Read<Matrix<Scalar>>(arrays_.a, p_.rows, p_.columns);
    switch (p_.kind) {
      case kCholesky:
        if (!FactorCholesky(a)) a.fill(NotANumber<Scalar>());
        break;
      case kLu:
        Write(FactorLu(a), arrays_.pivots);
        break;
      case kQr:
        Write(FactorQr(a), arrays_.taus);
        break;
      case kPivotedQr: {
        Vector<int> order = Vector<int>::Zero(p_.columns);
        if (p_.has_leading) order = Read<Vector<int>>(arrays_.leading, p_.columns, 1);
        Write(FactorPivotedQr(a, order), arrays_.taus);
        Write(order, arrays_.pivots);
        break;
      }
      case kFormQ:
        return WriteProductWithQ(a, Matrix<Scalar>::Identity(p_.rows, p_.columns));
      case kApplyQ:
        return WriteProductWithQ(a, Read<Matrix<Scalar>>(arrays_.b, p_.rows, p_.b_columns));
      case kEigh:
        return WriteSpectrum(Eigh(a, p_.has_vectors));
      case kSvd:
        return WriteSpectrum(Svd(std::move(a), p_.full));
      case kEig:
        return WriteSpectrum(Eig(std::move(a), p_.has_left_vectors, p_.has_vectors));
      case kSchur:
        return WriteSchur(Schur(std::move(a)));
      case kHessenberg:
        Write(ReduceToHessenberg(a), arrays_.taus);
        break;
      case kTridiagonal:
        Write(ReduceToTridiagonal(a), arrays_.taus);
        break;
    }
    Write(a, arrays_.out);
  }

 private:
  // Calls `visit` with each element of `matrix`, and its place in `array`.
  template <typename Dense, typename Visit>
  void ForEachElement(Dense& matrix, void* array, Visit visit) const {
    using Wide = typename Dense::Scalar;
    using Narrow = std::conditional_t<std::is_same_v<Wide, Complex>, std::complex<float>,
                                      std::conditional_t<std::is_same_v<Wide, double>, float, Wide>>;
    const auto run = [&](auto* stored) {
      stored += number_ * matrix.size();
      for (Index i = 0; i < matrix.rows(); ++i) {
        for (Index j = 0; j < matrix.cols(); ++j) visit(matrix(i, j), *stored++);
      }
    };
    RealType(p_.type) == ElementType::kF32 ? run(static_cast<Narrow*>(array)) : run(static_cast<Wide*>(array));
  }

  template <typename Dense>
  Dense Read(void* array, Index rows, Index columns) const {
    Dense matrix;
    matrix.resize(rows, columns);
    ForEachElement(matrix, array, [](auto& element, auto stored) { element = stored; });
    return matrix;
  }

  template <typename Dense>
  void Write(const Dense& matrix, void* array) const {
    ForEachElement(matrix, array, []<typename Stored>(auto element, Stored& stored) { stored = Stored(element); });
  }

  void WriteProductWithQ(const Matrix<Scalar>& a, Matrix<Scalar> b) const {
    ApplyQ(a, Read<Vector<Scalar>>(arrays_.taus, p_.reflections, 1), b, p_.adjoint);
    Write(b, arrays_.out);
  }

  template <typename Value, typename Element>
  void WriteSpectrum(std::optional<Spectrum<Value, Element>> spectrum) const {
    const auto unknown = [&](Index rows) -> Matrix<Element> {
      return Matrix<Element>::Constant(rows, p_.full ? rows : p_.rank(), NotANumber<Element>());
    };
    if (!spectrum)
      spectrum = {Vector<Value>::Constant(p_.rank(), NotANumber<Value>()), unknown(p_.rows), unknown(p_.columns)};
    Write(spectrum->values, arrays_.values);
    if (p_.has_left_vectors) Write(spectrum->left_vectors, arrays_.left_vectors);
    if (p_.has_vectors) Write(spectrum->vectors, arrays_.vectors);
  }

  void WriteSchur(std::optional<SchurForm<Scalar>> schur) const {
    if (!schur) {
      const Matrix<Scalar> unknown = Matrix<Scalar>::Constant(p_.rows, p_.rows, NotANumber<Scalar>());
      schur = {unknown, unknown};
    }
    Write(schur->form, arrays_.out);
    if (p_.has_vectors) Write(schur->vectors, arrays_.vectors);
  }

  const SolverProblem& p_;
  const SolverArrays<void*>& arrays_;
  const int64_t number_;
};

}  // namespace

absl::Status Solve(const SolverProblem& problem, const SolverArrays<void*>& arrays) {
  return CatchExceptions([&] {
    for (int64_t i = 0; i < problem.batch; ++i) {
      // Real matrices are not solved as complex ones, which would give other answers.
      IsComplex(problem.type) ? Member<Complex>(problem, arrays, i).Solve()
                              : Member<double>(problem, arrays, i).Solve();
    }
    return absl::OkStatus();
  });
}

}  // namespace thunkrt::eigen
