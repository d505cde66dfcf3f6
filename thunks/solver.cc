// Solver: a decomposition of each matrix of a batch.
#include "device/library/solver.h"

#include <limits>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "device/library/libraries.h"
#include "thunks/kinds.h"
#include "thunks/library_use.h"
#include "thunks/lowering.h"

namespace thunkrt {
namespace {

using SolverKind = SolverProblem::Kind;
using SolverUses = SolverArrays<std::optional<Use>>;

constexpr std::string_view kSolverFields[] = {"a",      "b",      "leading",      "out",    "taus",
                                              "pivots", "values", "left_vectors", "vectors"};

struct SolverSignature {
  // A letter for each of those fields: r if it is read and w if it is written, in capitals unless it is optional.
  std::string_view fields;
  bool is_square;
  // By the textbook count for a square matrix, in units of its order cubed.
  double flops;
};

// In the order of the kinds.
constexpr SolverSignature kSolverSignatures[] = {
    {"R--W-----", true, 1.0 / 3},   // CHOLESKY
    {"R--W-W---", false, 2.0 / 3},  // LU
    {"R--WW----", false, 4.0 / 3},  // QR
    {"R-rWWW---", false, 4.0 / 3},  // PIVOTED_QR
    {"R--WR----", false, 4.0 / 3},  // FORM_Q
    {"RR-WR----", false, 2},        // APPLY_Q
    {"R-----W-w", true, 9},         // EIGH
    {"R-----Www", false, 21},       // SVD
    {"R-----Www", true, 25},        // EIG
    {"R--W----w", true, 25},        // SCHUR
    {"R--WW----", true, 10.0 / 3},  // HESSENBERG
    {"R--WW----", true, 4.0 / 3},   // TRIDIAGONAL
};
static_assert(std::size(kSolverSignatures) == proto::Solver::Kind_ARRAYSIZE);

class SolverThunk final : public Thunk {
 public:
  SolverThunk(const SolverProblem& problem, const SolverOperands& operands, std::vector<Use> uses)
      : Thunk(std::move(uses)), problem_(problem), operands_(operands) {}

  std::string Describe() const override {
    std::vector<std::string_view> read, written;
    for (const Use& use : uses()) (use.operand.writes() ? written : read).push_back(use.buffer->name);
    return absl::StrCat(absl::StrJoin(written, ", "), " = ", problem_.name(), "(", absl::StrJoin(read, ", "),
                        problem_.adjoint ? ", adjoint)" : ")");
  }

  absl::Status Lower(Lowering& lowering) const override {
    Libraries& libraries = lowering.stream.libraries();
    if (lowering.sizes_vary) THUNKRT_RETURN_IF_ERROR(libraries.Preload(problem_));
    const auto is_result = [](const Use& use) { return use.operand.writes() && IsPresent(use.operand); };
    if (std::ranges::none_of(uses(), is_result)) return absl::OkStatus();
    return libraries.Add(problem_, operands_, lowering.library_options, lowering);
  }

  double flops() const override {
    const SolverProblem& p = problem_;
    const int64_t passes = p.kind == SolverKind::kApplyQ ? p.b_columns : p.rank();
    return (IsComplex(p.type) ? 4 : 1) * kSolverSignatures[static_cast<int>(p.kind)].flops *
           static_cast<double>(uses()[0].shape().elements()) * static_cast<double>(passes);
  }

 private:
  SolverProblem problem_;
  SolverOperands operands_;
};

absl::StatusOr<SolverUses> FindSolverUses(const proto::Solver& solver, const Scope& scope) {
  const std::string_view names[] = {solver.a(),      solver.b(),      solver.leading(), solver.out(),
                                    solver.taus(),   solver.pivots(), solver.values(),  solver.left_vectors(),
                                    solver.vectors()};
  const std::string_view kind = proto::Solver::Kind_Name(solver.kind());
  std::vector<std::optional<Use>> uses(SolverUses::kCount);
  for (int i = 0; i < SolverUses::kCount; ++i) {
    const char letter = kSolverSignatures[solver.kind()].fields[i];
    if (names[i].empty()) {
      if (letter == 'R' || letter == 'W') return Invalid("kind ", kind, " needs ", kSolverFields[i]);
      continue;
    }
    if (letter == '-') return Invalid("kind ", kind, " takes no ", kSolverFields[i]);
    const Access access = letter == 'R' || letter == 'r' ? Access::kRead : Access::kWrite;
    THUNKRT_ASSIGN_OR_RETURN(const Use use, scope.Find(std::string(kSolverFields[i]), names[i], access));
    for (const std::optional<Use>& earlier : uses) {
      if (earlier && use.operand.writes()) THUNKRT_RETURN_IF_ERROR(CheckDisjoint(use, *earlier));
      if (earlier && earlier->operand.writes()) THUNKRT_RETURN_IF_ERROR(CheckDisjoint(*earlier, use));
    }
    uses[i] = use;
  }
  return SolverUses::FromList(uses);
}

// 0 if there is no such array, or it has no dimensions.
int64_t LastDimension(const std::optional<Use>& use) {
  return use && use->shape().rank() > 0 ? use->shape().dims.back() : 0;
}

// Puts the type and the sizes into `p`, which has its kind.
absl::Status ReadSolverSizes(const SolverUses& uses, SolverProblem& p) {
  const Use& a = *uses.a;
  const Shape& shape = a.shape();
  if (RealType(shape.type) != ElementType::kF32 && RealType(shape.type) != ElementType::kF64) {
    return Invalid(WithShape(a), " but a Solver takes f32, f64, c64 or c128");
  }
  if (shape.rank() < 2) return Invalid(WithShape(a), " but a matrix has two dimensions or more");
  p.type = shape.type;
  p.rows = shape.dims[shape.rank() - 2];
  p.columns = shape.dims.back();
  for (int d = 0; d < shape.rank() - 2; ++d) p.batch *= shape.dims[d];
  p.b_columns = LastDimension(uses.b);
  // cuSOLVER counts in ints.
  if (constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
      std::max({p.rows, p.columns, p.b_columns}) > kMost) {
    return Invalid(WithShape(p.b_columns > kMost ? *uses.b : a), " but its rows and columns are limited to ", kMost);
  }
  const bool is_square = kSolverSignatures[static_cast<int>(p.kind)].is_square;
  if (is_square && p.rows != p.columns) return Invalid(WithShape(a), " but ", p.name(), " takes square matrices");
  if (p.kind == SolverKind::kFormQ && p.rows < p.columns) {
    return Invalid(WithShape(a), " but Q has no more columns than rows");
  }
  if (uses.taus && uses.taus->operand.writes()) {
    p.reflections = is_square ? std::max<int64_t>(p.rows - 1, 0) : p.rank();
  } else if (p.reflections = LastDimension(uses.taus); p.reflections > p.rank()) {
    return Invalid(WithShape(*uses.taus), " but ", WithShape(a), ", which holds at most ", p.rank(), " reflections");
  }
  p.has_leading = uses.leading.has_value();
  p.has_left_vectors = uses.left_vectors.has_value();
  p.has_vectors = uses.vectors.has_value();
  if (p.kind != SolverKind::kSvd) return absl::OkStatus();
  if (p.has_left_vectors != p.has_vectors) return Invalid("kind SVD takes both left_vectors and vectors, or neither");
  p.full = std::max(LastDimension(uses.left_vectors), LastDimension(uses.vectors)) > p.rank();
  return absl::OkStatus();
}

absl::Status CheckSolverShapes(const SolverUses& uses, const SolverProblem& p) {
  const auto expect = [&](const std::optional<Use>& use, ElementType type, std::initializer_list<int64_t> last) {
    Shape wanted{type, uses.a->shape().dims};
    wanted.dims.resize(wanted.rank() - 2);
    wanted.dims.insert(wanted.dims.end(), last);
    if (!use || use->shape() == wanted) return absl::OkStatus();
    return Invalid(WithShape(*use), " but ", WithShape(*uses.a), ", so it must be ", wanted);
  };
  const ElementType complex = RealType(p.type) == ElementType::kF32 ? ElementType::kC64 : ElementType::kC128;
  const ElementType vectors = p.kind == SolverKind::kEig ? complex : p.type;
  THUNKRT_RETURN_IF_ERROR(expect(uses.b, p.type, {p.rows, p.b_columns}));
  THUNKRT_RETURN_IF_ERROR(expect(uses.leading, ElementType::kS32, {p.columns}));
  THUNKRT_RETURN_IF_ERROR(expect(uses.out, p.type, {p.rows, uses.b ? p.b_columns : p.columns}));
  THUNKRT_RETURN_IF_ERROR(expect(uses.taus, p.type, {p.reflections}));
  THUNKRT_RETURN_IF_ERROR(expect(uses.pivots, ElementType::kS32, {p.kind == SolverKind::kLu ? p.rank() : p.columns}));
  THUNKRT_RETURN_IF_ERROR(expect(uses.values, p.kind == SolverKind::kEig ? complex : RealType(p.type), {p.rank()}));
  THUNKRT_RETURN_IF_ERROR(expect(uses.left_vectors, vectors, {p.rows, p.full ? p.rows : p.rank()}));
  return expect(uses.vectors, vectors, {p.columns, p.full ? p.columns : p.rank()});
}

ThunkOrError MakeSolver(const proto::Thunk& thunk, Scope& scope, std::vector<Thunk::Children>&&) {
  const proto::Solver& solver = thunk.solver();
  if (!proto::Solver::Kind_IsValid(solver.kind())) {
    return Invalid("kind ", solver.kind(), " is unknown; this version has CHOLESKY to TRIDIAGONAL");
  }
  if (!proto::Solver::Algorithm_IsValid(solver.algorithm())) {
    return Invalid("algorithm ", solver.algorithm(),
                   " is unknown; this version has AUTOMATIC, QR_ITERATION, JACOBI and POLAR");
  }
  SolverProblem problem{.kind = static_cast<SolverKind>(solver.kind()),
                        .adjoint = solver.adjoint(),
                        .algorithm = static_cast<SolverProblem::Algorithm>(solver.algorithm())};
  if (solver.adjoint() && problem.kind != SolverKind::kApplyQ) return Invalid("only kind APPLY_Q takes adjoint");
  if (solver.algorithm() != proto::Solver::AUTOMATIC && problem.kind != SolverKind::kSvd) {
    return Invalid("only kind SVD takes an algorithm");
  }
  THUNKRT_ASSIGN_OR_RETURN(const SolverUses found, FindSolverUses(solver, scope));
  THUNKRT_RETURN_IF_ERROR(ReadSolverSizes(found, problem));
  THUNKRT_RETURN_IF_ERROR(CheckSolverShapes(found, problem));
  std::vector<Use> uses;
  std::vector<Operand> operands;
  for (const std::optional<Use>& use : found.ToList()) {
    operands.push_back(use ? use->operand : Operand{});
    if (use) uses.push_back(*use);
  }
  return std::make_unique<SolverThunk>(problem, SolverOperands::FromList(operands), std::move(uses));
}

const ThunkKind kSolverKind(proto::Thunk::kSolver, MakeSolver);

}  // namespace
}  // namespace thunkrt
