// GroupedGemm: a product for each group of consecutive rows, whose sizes are on the device, in one launch.
#include "absl/base/no_destructor.h"
#include "base/math.h"
#include "base/status.h"
#include "device/device.h"
#include "device/library/helpers.h"
#include "thunks/kernels/tile_source.h"
#include "thunks/kinds.h"
#include "thunks/library_use.h"
#include "thunks/lowering.h"
#include "thunks/sweep_plan.h"

namespace thunkrt {
namespace {

// As in kernels/grouped_gemm.cu.
constexpr int64_t kGroupedRows = 128;
constexpr int64_t kGroupedThreads = 256;
constexpr int64_t kMaxGroupedSize = int64_t{1} << 30;

struct GroupedProblem {
  bool is_sums = false;
  bool transpose_rhs = false;
  bool allow_tf32 = false;
  int64_t groups = 0, m = 0, n = 0, k = 0;
};

class GroupedGemmThunk final : public Thunk {
 public:
  // The uses are lhs, rhs, group_sizes and out.
  GroupedGemmThunk(const GroupedProblem& problem, std::vector<Use> uses) : Thunk(std::move(uses)), p_(problem) {}

  std::string Describe() const override {
    return absl::StrCat(out().buffer->name, " = ", lhs().buffer->name, p_.is_sums ? "^T " : " ", rhs().buffer->name,
                        p_.transpose_rhs ? "^T" : "", " by groups of ", uses()[2].buffer->name);
  }

  absl::Status Lower(Lowering& lowering) const override {
    static const absl::NoDestructor<std::string> source(absl::StrCat(embedded::kTiles, embedded::kGroupedGemmKernels));
    const bool is_aligned = std::ranges::all_of(std::array{&lhs(), &rhs(), &out()}, [](const Use* use) {
      return ForLibrary(*use).alignment >= 16 && use->shape().dims.back() * ByteSize(use->shape().type) % 16 == 0;
    });
    // A stage has 128 bytes of each row and column. The smaller tile fits twice on a large multiprocessor.
    const auto bytes = [](int64_t columns, int64_t stages) { return 1024 + stages * (kGroupedRows + columns) * 128; };
    const bool is_wide = p_.n > 128 && ByteSize(lhs().shape().type) == 2 &&
                         bytes(256, 4) <= lowering.stream.device().description().limits.max_shared_bytes_per_block;
    const int64_t columns = is_wide ? 256 : 128, stages = is_wide ? 4 : 3;
    const int64_t pieces =
        p_.is_sums ? p_.groups * CeilDiv(p_.k, kGroupedRows) : CeilDiv(p_.m, kGroupedRows) + p_.groups;
    const std::string name = absl::StrCat("thunkrt::grouped::", p_.is_sums ? "MultiplySums<" : "MultiplyRows<",
                                          KernelType(lhs().shape().type), ", ", KernelType(out().shape().type), ", ",
                                          columns, ", ", stages, ", ", is_aligned, ", ", p_.allow_tf32,
                                          p_.is_sums ? "" : absl::StrCat(", ", p_.transpose_rhs), ">");
    std::vector<LaunchArgument> arguments;
    for (const Use& use : uses()) arguments.emplace_back(ForLibrary(use));
    for (const int64_t size : {p_.groups, p_.m, p_.n, p_.k}) arguments.emplace_back(BytesOf(static_cast<int>(size)));
    return LaunchOwnKernel(*source, name,
                           {.grid = Dim3{IsPresent(out().operand) ? pieces * CeilDiv(p_.n, columns) : 0, 1, 1},
                            .block = Dim3{kGroupedThreads, 1, 1},
                            .shared_bytes = bytes(columns, stages)},
                           arguments, lowering);
  }

  double flops() const override { return 2.0 * p_.m * p_.n * p_.k; }
  bool allows_tf32() const override { return p_.allow_tf32; }

 private:
  const Use& lhs() const { return uses()[0]; }
  const Use& rhs() const { return uses()[1]; }
  const Use& out() const { return uses()[3]; }

  GroupedProblem p_;
};

absl::Status ReadGroupedSizes(const Use& lhs, const Use& rhs, const Use& sizes, const Use& out, GroupedProblem& p) {
  const ElementType type = lhs.shape().type;
  if (!FitsTiles(type) || lhs.shape().rank() != 2)
    return Invalid(WithShape(lhs), " but must be a matrix of f16, bf16 or f32");
  if (sizes.shape().type != ElementType::kS32 || sizes.shape().rank() != 1)
    return Invalid(WithShape(sizes), " but must be a vector of s32");
  if (out.shape().rank() != 2 + p.is_sums || (out.shape().type != type && out.shape().type != ElementType::kF32)) {
    return Invalid(WithShape(out), " but must be ", p.is_sums ? "[groups, k, n]" : "[m, n]", " of ", type,
                   type == ElementType::kF32 ? "" : " or f32");
  }
  p.groups = sizes.shape().dims[0];
  p.m = lhs.shape().dims[0];
  p.k = lhs.shape().dims[1];
  p.n = out.shape().dims.back();
  if (std::max({p.groups, p.m, p.n, p.k}) > kMaxGroupedSize)
    return Invalid("m, n, k and the number of groups are each limited to ", kMaxGroupedSize);
  Shape matrices{p.is_sums ? out.shape().type : type, {p.groups, p.k, p.n}};
  if (p.transpose_rhs) std::swap(matrices.dims[1], matrices.dims[2]);
  const Shape rows{p.is_sums ? type : out.shape().type, {p.m, p.n}};
  for (const auto& [use, shape] : {std::pair(p.is_sums ? &rhs : &out, rows), {p.is_sums ? &out : &rhs, matrices}}) {
    if (use->shape() != shape)
      return Invalid(WithShape(*use), " but must be ", shape, ", since ", WithShape(lhs), " and ", WithShape(sizes));
  }
  return absl::OkStatus();
}

ThunkOrError MakeGroupedGemm(const proto::Thunk& thunk, Scope& scope, std::vector<Thunk::Children>&&) {
  const proto::GroupedGemm& gemm = thunk.grouped_gemm();
  if (!proto::GroupedGemm::Kind_IsValid(gemm.kind()))
    return Invalid("kind ", gemm.kind(), " is unknown; this version has ROWS and SUMS");
  GroupedProblem problem{.is_sums = gemm.kind() == proto::GroupedGemm::SUMS, .transpose_rhs = gemm.transpose_rhs()};
  if (problem.is_sums && problem.transpose_rhs) return Invalid("transpose_rhs is only for kind ROWS");
  THUNKRT_ASSIGN_OR_RETURN(const Use lhs, scope.Find("lhs", gemm.lhs(), Access::kRead));
  THUNKRT_ASSIGN_OR_RETURN(const Use rhs, scope.Find("rhs", gemm.rhs(), Access::kRead));
  THUNKRT_ASSIGN_OR_RETURN(const Use sizes, scope.Find("group_sizes", gemm.group_sizes(), Access::kRead));
  THUNKRT_ASSIGN_OR_RETURN(const Use out, scope.Find("out", gemm.out(), Access::kWrite));
  THUNKRT_RETURN_IF_ERROR(ReadGroupedSizes(lhs, rhs, sizes, out, problem));
  for (const Use* read : {&lhs, &rhs, &sizes}) THUNKRT_RETURN_IF_ERROR(CheckDisjoint(out, *read));
  problem.allow_tf32 = gemm.allow_tf32() && lhs.shape().type == ElementType::kF32;
  return std::make_unique<GroupedGemmThunk>(problem, std::vector{lhs, rhs, sizes, out});
}

const ThunkKind kGroupedGemmKind(proto::Thunk::kGroupedGemm, MakeGroupedGemm);

}  // namespace
}  // namespace thunkrt
