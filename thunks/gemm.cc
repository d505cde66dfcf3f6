// Gemm: out = activation(alpha * op(lhs) * op(rhs) + beta * c + bias), for one matrix or a batch.
#include "device/library/gemm.h"

#include <cmath>
#include <limits>

#include "base/math.h"
#include "base/status.h"
#include "device/library/helpers.h"
#include "device/library/libraries.h"
#include "thunks/kinds.h"
#include "thunks/library_use.h"
#include "thunks/lowering.h"

namespace thunkrt {
namespace {

// cuBLASLt's limit on m, n and k.
constexpr int64_t kMaxSize = std::numeric_limits<int32_t>::max();

struct GemmUses {
  Use lhs, rhs, out;
  std::optional<Use> c, bias, lhs_scale, rhs_scale;

  std::vector<Use> All() const {
    std::vector<Use> all = {lhs, rhs, out};
    for (const std::optional<Use>& use : {c, bias, lhs_scale, rhs_scale}) {
      if (use) all.push_back(*use);
    }
    return all;
  }
};

// "", "2 " or "(1+2j) "
std::string Factor(std::complex<double> x) {
  if (x.imag() != 0) return absl::StrCat("(", x.real(), x.imag() < 0 ? "" : "+", x.imag(), "j) ");
  return x == 1.0 ? "" : absl::StrCat(x.real(), " ");
}

class GemmThunk final : public Thunk {
 public:
  GemmThunk(const GemmProblem& problem, GemmUses uses) : Thunk(uses.All()), problem_(problem), uses_(std::move(uses)) {}

  std::string Describe() const override {
    std::string sum = absl::StrCat(Factor(problem_.alpha), uses_.lhs.buffer->name, problem_.transpose_lhs ? "^T " : " ",
                                   uses_.rhs.buffer->name, problem_.transpose_rhs ? "^T" : "");
    for (const std::optional<Use>& scale : {uses_.lhs_scale, uses_.rhs_scale}) {
      if (scale) absl::StrAppend(&sum, " * ", scale->buffer->name);
    }
    if (problem_.beta != 0.0)
      absl::StrAppend(&sum, " + ", Factor(problem_.beta), uses_.c.value_or(uses_.out).buffer->name);
    return absl::StrCat(uses_.out.buffer->name, " = ", DescribeEpilogue(sum, uses_.bias, problem_.activation));
  }

  absl::Status Lower(Lowering& lowering) const override {
    const GemmOperands operands{.lhs = ForLibrary(uses_.lhs),
                                .rhs = ForLibrary(uses_.rhs),
                                .c = ForLibrary(uses_.c),
                                .bias = ForLibrary(uses_.bias),
                                .out = ForLibrary(uses_.out),
                                .lhs_scale = ForLibrary(uses_.lhs_scale),
                                .rhs_scale = ForLibrary(uses_.rhs_scale)};
    if (lowering.sizes_vary) THUNKRT_RETURN_IF_ERROR(lowering.stream.libraries().Preload(problem_));
    if (problem_.m == 0 || problem_.n == 0 || problem_.batch == 0) return absl::OkStatus();
    if (problem_.k == 0 || problem_.alpha == 0.0)
      return Helpers(lowering.stream.device(), lowering).FinishGemm(problem_, operands, {}, {});
    return lowering.stream.libraries().Add(FoldBatch(problem_), operands, lowering.library_options, lowering);
  }

  double flops() const override {
    return (IsComplex(problem_.type) ? 8.0 : 2.0) * problem_.batch * problem_.m * problem_.n * problem_.k;
  }
  bool allows_tf32() const override { return problem_.allow_tf32; }

 private:
  GemmProblem problem_;
  GemmUses uses_;
};

absl::Status CheckTypes(const GemmUses& uses) {
  const ElementType type = uses.lhs.shape().type, out = uses.out.shape().type;
  if (uses.rhs.shape().type != type && !(IsFp8(type) && IsFp8(uses.rhs.shape().type))) {
    return Invalid(WithShape(uses.lhs), " but ", WithShape(uses.rhs), "; they must be of one type");
  }
  const bool floating = IsFloat(RealType(type)) && !IsMinifloat(type);
  const bool fits = IsFp8(type) ? SumType(out) == ElementType::kF32 && !IsMinifloat(out)
                    : floating  ? out == type || out == SumType(type)
                                : type == ElementType::kS8 && out == ElementType::kS32;
  if (!fits) {
    return Invalid(WithShape(uses.lhs), " and ", WithShape(uses.out),
                   ", but a Gemm multiplies f16 or bf16 into the same type or f32; f32, f64, c64 or c128 into the same "
                   "type; f8e4m3fn and f8e5m2 into f16, bf16 or f32; or s8 into s32");
  }
  for (const std::optional<Use>& scale : {uses.lhs_scale, uses.rhs_scale}) {
    if (!scale) continue;
    if (!IsFp8(type)) return Invalid(*scale, " is given but ", WithShape(uses.lhs), "; only 8-bit floats have scales");
    if (scale->shape().type != ElementType::kF32 || scale->shape().elements() != 1)
      return Invalid(WithShape(*scale), " but must be one f32");
    THUNKRT_RETURN_IF_ERROR(CheckDisjoint(uses.out, *scale));
  }
  if (uses.c && uses.c->shape().type != out) {
    return Invalid(WithShape(*uses.c), " but ", WithShape(uses.out), "; they must be of one type");
  }
  return absl::OkStatus();
}

absl::Status CheckFactor(std::string_view name, std::complex<double> value, const Use& out) {
  const ElementType type = out.shape().type;
  if (value.imag() != 0 && !IsComplex(type))
    return Invalid(name, "_imag is not 0 but ", WithShape(out), ", not complex");
  const double x = value.real();
  if (IsInteger(type) &&
      !(x == std::trunc(x) && x >= std::numeric_limits<int32_t>::min() && x <= std::numeric_limits<int32_t>::max())) {
    return Invalid(name, " is ", x, " but ", WithShape(out), ", so it must be a whole number that fits s32");
  }
  return absl::OkStatus();
}

absl::Status CheckEpilogue(const GemmProblem& problem, const Use& out) {
  THUNKRT_RETURN_IF_ERROR(CheckFactor("alpha", problem.alpha, out));
  THUNKRT_RETURN_IF_ERROR(CheckFactor("beta", problem.beta, out));
  if ((IsComplex(problem.type) && problem.activation != Activation::kNone) ||
      (IsInteger(problem.type) && problem.activation == Activation::kGelu)) {
    return Invalid(WithShape(out), ", for which ", Name(problem.activation), " is not defined");
  }
  return absl::OkStatus();
}

// A buffer's shape, read as [batch..., rows, columns].
struct Matrices {
  std::vector<int64_t> batch;
  // After any transpose.
  int64_t rows = 0;
  int64_t columns = 0;
  MatrixStrides strides;
};

absl::StatusOr<Matrices> AsMatrices(const Use& use, bool transposed, const Use& out) {
  const std::vector<int64_t>& dims = use.shape().dims;
  if (dims.size() < 2) {
    return Invalid(WithShape(use), " but a matrix has two dimensions or more; declare it so, or give `sizes`");
  }
  Matrices matrices{.batch = {dims.begin(), dims.end() - 2}, .rows = dims.end()[-2], .columns = dims.back()};
  if (!matrices.batch.empty() &&
      !std::equal(matrices.batch.begin(), matrices.batch.end(), out.shape().dims.begin(), out.shape().dims.end() - 2)) {
    return Invalid(WithShape(use), " but ", WithShape(out), "; it must have the same batch dimensions, or none");
  }
  matrices.strides = {matrices.columns, matrices.batch.empty() ? 0 : matrices.rows * matrices.columns};
  if (transposed) std::swap(matrices.rows, matrices.columns);
  return matrices;
}

absl::Status SizeFromShapes(const proto::Gemm& gemm, const GemmUses& uses, GemmProblem& problem) {
  if (gemm.has_lhs_strides() || gemm.has_rhs_strides() || gemm.has_out_strides() || gemm.has_c_strides()) {
    return Invalid("strides are given without `sizes`, so the buffers' shapes would decide; add sizes { m n k }");
  }
  THUNKRT_ASSIGN_OR_RETURN(const Matrices out, AsMatrices(uses.out, false, uses.out));
  THUNKRT_ASSIGN_OR_RETURN(const Matrices lhs, AsMatrices(uses.lhs, problem.transpose_lhs, uses.out));
  THUNKRT_ASSIGN_OR_RETURN(const Matrices rhs, AsMatrices(uses.rhs, problem.transpose_rhs, uses.out));
  if (lhs.columns != rhs.rows) {
    return Invalid(WithShape(uses.lhs), problem.transpose_lhs ? ", transposed," : "", " but ", uses.rhs, " has ",
                   rhs.rows, " rows", problem.transpose_rhs ? " once transposed" : "");
  }
  if (out.rows != lhs.rows || out.columns != rhs.columns) {
    return Invalid(WithShape(uses.out), " but the product of ", uses.lhs, " and ", uses.rhs, " has ", lhs.rows,
                   " rows and ", rhs.columns, " columns");
  }
  THUNKRT_ASSIGN_OR_RETURN(const Matrices c, AsMatrices(uses.c.value_or(uses.out), false, uses.out));
  if (c.rows != out.rows || c.columns != out.columns) {
    return Invalid(WithShape(uses.c.value_or(uses.out)), " but ", WithShape(uses.out));
  }
  problem.m = out.rows;
  problem.n = out.columns;
  problem.k = lhs.columns;
  for (const int64_t dim : out.batch) problem.batch *= dim;
  problem.lhs = lhs.strides;
  problem.rhs = rhs.strides;
  problem.c = c.strides;
  problem.out = out.strides;
  return absl::OkStatus();
}

// From the first element of `count` runs of `length` that start `stride` apart, to past their last.
int64_t Span(int64_t count, int64_t stride, int64_t length) {
  return count == 0 || length == 0 ? 0 : SaturatingAdd(SaturatingMul(count - 1, stride), length);
}

absl::StatusOr<MatrixStrides> CheckStrides(const proto::Gemm::Strides& given, const Use& use, int64_t batch,
                                           int64_t rows, int64_t columns, bool transposed = false) {
  if (transposed) std::swap(rows, columns);
  MatrixStrides strides{.row = given.has_row() ? given.row() : columns};
  if (strides.row < columns) {
    return Invalid(use.field, "_strides.row is ", strides.row, " but a stored row of ", use, " has ", columns,
                   " elements");
  }
  strides.batch = given.has_batch() ? given.batch() : SaturatingMul(rows, strides.row);
  if (strides.batch < 0) return Invalid(use.field, "_strides.batch is ", strides.batch, " but must not be negative");
  const int64_t needed = Span(batch, strides.batch, Span(rows, strides.row, columns));
  if (needed > use.shape().elements()) {
    return Invalid(WithShape(use), " but ", batch, " x ", rows, " x ", columns, " elements with row stride ",
                   strides.row, " and batch stride ", strides.batch, " need ", needed);
  }
  // A stride that is never taken may be anything, so it is replaced by one that is safe to compute with.
  if (needed == 0) return MatrixStrides{columns, 0};
  return MatrixStrides{rows == 1 ? columns : strides.row, batch == 1 ? 0 : strides.batch};
}

absl::Status SizeFromStrides(const proto::Gemm& gemm, const GemmUses& uses, GemmProblem& problem) {
  if (!gemm.sizes().has_m() || !gemm.sizes().has_n() || !gemm.sizes().has_k()) return Invalid("sizes needs m, n and k");
  const int64_t m = problem.m = gemm.sizes().m(), n = problem.n = gemm.sizes().n(), k = problem.k = gemm.sizes().k();
  const int64_t batch = problem.batch = gemm.sizes().has_batch() ? gemm.sizes().batch() : 1;
  if (std::min({m, n, k, batch}) < 0)
    return Invalid("sizes has a negative entry: m ", m, " n ", n, " k ", k, " batch ", batch);
  if (gemm.has_c_strides() && !uses.c) return Invalid("c_strides is given without c");
  THUNKRT_ASSIGN_OR_RETURN(problem.lhs, CheckStrides(gemm.lhs_strides(), uses.lhs, batch, m, k, problem.transpose_lhs));
  THUNKRT_ASSIGN_OR_RETURN(problem.rhs, CheckStrides(gemm.rhs_strides(), uses.rhs, batch, k, n, problem.transpose_rhs));
  THUNKRT_ASSIGN_OR_RETURN(problem.out, CheckStrides(gemm.out_strides(), uses.out, batch, m, n));
  THUNKRT_ASSIGN_OR_RETURN(problem.c, uses.c ? CheckStrides(gemm.c_strides(), *uses.c, batch, m, n) : problem.out);

  const MatrixStrides& out = problem.out;
  const bool one_after_another = out.batch >= Span(m, out.row, n);
  const bool side_by_side = out.batch >= n && out.row >= Span(batch, out.batch, n);
  if (batch > 1 && !one_after_another && !side_by_side) {
    return Invalid("the ", m, " x ", n, " matrices of ", uses.out, ", with row stride ", out.row, " and batch stride ",
                   out.batch, ", must follow one another or lie side by side in its rows");
  }
  return absl::OkStatus();
}

absl::StatusOr<proto::Gemm> EvaluateGemm(proto::Gemm gemm, const Sizes& sizes) {
  if (gemm.has_sizes()) THUNKRT_RETURN_IF_ERROR(At("sizes", EvaluateFields(*gemm.mutable_sizes(), sizes)));
  if (gemm.has_lhs_strides())
    THUNKRT_RETURN_IF_ERROR(At("lhs_strides", EvaluateFields(*gemm.mutable_lhs_strides(), sizes)));
  if (gemm.has_rhs_strides())
    THUNKRT_RETURN_IF_ERROR(At("rhs_strides", EvaluateFields(*gemm.mutable_rhs_strides(), sizes)));
  if (gemm.has_out_strides())
    THUNKRT_RETURN_IF_ERROR(At("out_strides", EvaluateFields(*gemm.mutable_out_strides(), sizes)));
  if (gemm.has_c_strides()) THUNKRT_RETURN_IF_ERROR(At("c_strides", EvaluateFields(*gemm.mutable_c_strides(), sizes)));
  return gemm;
}

// Settles what is read and written, now that the sizes are known.
absl::Status SettleAccess(GemmUses& uses, GemmProblem& problem) {
  const bool c_is_out = uses.c && uses.c->operand.slot == uses.out.operand.slot &&
                        uses.c->operand.offset == uses.out.operand.offset && problem.c == problem.out;
  if (problem.beta == 0.0 || c_is_out || (uses.c && !IsPresent(uses.c->operand))) {
    uses.c.reset();
    problem.c = problem.out;
  }
  const bool covered = SaturatingMul(problem.batch, problem.m * problem.n) == uses.out.shape().elements();
  uses.out.accumulates = problem.beta != 0.0 && !uses.c;
  if (!covered || uses.out.accumulates) uses.out.operand.access = Access::kReadWrite;
  THUNKRT_RETURN_IF_ERROR(CheckDisjoint(uses.out, uses.lhs));
  THUNKRT_RETURN_IF_ERROR(CheckDisjoint(uses.out, uses.rhs));
  return uses.c ? CheckDisjoint(uses.out, *uses.c) : absl::OkStatus();
}

ThunkOrError MakeGemm(const proto::Thunk& thunk, Scope& scope, std::vector<Thunk::Children>&&) {
  THUNKRT_ASSIGN_OR_RETURN(const proto::Gemm gemm, EvaluateGemm(thunk.gemm(), scope.sizes()));
  if (!gemm.c().empty() && !gemm.has_beta() && gemm.beta_imag() == 0)
    return Invalid("c is given without beta; beta: 1 adds it");
  GemmUses uses;
  THUNKRT_ASSIGN_OR_RETURN(uses.lhs, scope.Find("lhs", gemm.lhs(), Access::kRead));
  THUNKRT_ASSIGN_OR_RETURN(uses.rhs, scope.Find("rhs", gemm.rhs(), Access::kRead));
  THUNKRT_ASSIGN_OR_RETURN(uses.out, scope.Find("out", gemm.out(), Access::kWrite));
  for (const auto& [field, name, use] : {std::tuple("c", gemm.c(), &uses.c),
                                         {"lhs_scale", gemm.lhs_scale(), &uses.lhs_scale},
                                         {"rhs_scale", gemm.rhs_scale(), &uses.rhs_scale}}) {
    if (name.empty()) continue;
    THUNKRT_ASSIGN_OR_RETURN(*use, scope.Find(field, name, Access::kRead));
  }
  THUNKRT_RETURN_IF_ERROR(CheckTypes(uses));

  GemmProblem problem{.type = uses.lhs.shape().type,
                      .rhs_type = uses.rhs.shape().type,
                      .out_type = uses.out.shape().type,
                      .transpose_lhs = gemm.transpose_lhs(),
                      .transpose_rhs = gemm.transpose_rhs(),
                      .alpha = {gemm.has_alpha() ? gemm.alpha() : 1, gemm.alpha_imag()},
                      .beta = {gemm.beta(), gemm.beta_imag()}};
  problem.allow_tf32 = gemm.allow_tf32() && RealType(problem.type) == ElementType::kF32;
  THUNKRT_ASSIGN_OR_RETURN(problem.activation, CheckActivation(gemm.activation()));
  THUNKRT_RETURN_IF_ERROR(CheckEpilogue(problem, uses.out));
  THUNKRT_RETURN_IF_ERROR(gemm.has_sizes() ? SizeFromStrides(gemm, uses, problem)
                                           : SizeFromShapes(gemm, uses, problem));
  if (std::max({problem.m, problem.n, problem.k}) > kMaxSize) {
    return Invalid("m is ", problem.m, ", n ", problem.n, " and k ", problem.k, ", but each is limited to ", kMaxSize,
                   "; a batch may be larger");
  }
  THUNKRT_ASSIGN_OR_RETURN(uses.bias, FindBias(scope, gemm.bias(), uses.out, problem.n, "column"));
  THUNKRT_RETURN_IF_ERROR(SettleAccess(uses, problem));
  return std::make_unique<GemmThunk>(problem, std::move(uses));
}

const ThunkKind kGemmKind(proto::Thunk::kGemm, MakeGemm);

}  // namespace
}  // namespace thunkrt
