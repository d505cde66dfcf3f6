#include "emitter/hlo/graph/ops.h"

#include <algorithm>

namespace thunkrt::hlo {
namespace {

using enum OpTraits::Kind;
using enum OpTraits::Flags;

// In the order of the enumeration.
constexpr OpTraits kOps[] = {
    {Op::kParameter, "parameter", kGiven},
    {Op::kConstant, "constant", kGiven},
    {Op::kResult, "result", kGiven},
    {Op::kIota, "iota", kComputed},
    {Op::kElementwise, "elementwise", kComputed},
    {Op::kView, "view", kComputed},
    {Op::kPad, "pad", kComputed, kMovesElements},
    {Op::kRotate, "rotate", kComputed, kMovesElements},
    {Op::kConcatenate, "concatenate", kComputed, kMovesElements},
    {Op::kDot, "dot", kWhole},
    {Op::kConvolution, "convolution", kWhole},
    {Op::kFft, "fft", kWhole},
    {Op::kDecomposition, "decomposition", kWhole},
    {Op::kTriangularSolve, "triangular_solve", kWhole},
    {Op::kReduce, "reduce", kWhole},
    {Op::kReduceWindow, "reduce_window", kWhole},
    {Op::kPrefixScan, "prefix_scan", kWhole},
    {Op::kSort, "sort", kWhole},
    {Op::kTopK, "top_k", kWhole},
    {Op::kWhile, "while", kWhole, kOverwrites | kControl},
    {Op::kUnsupported, "unsupported", kWhole},
    {Op::kUpdate, "update", kFusible, kOverwrites},
    {Op::kLoop, "loop", kCall, kOverwrites | kControl},
    {Op::kConditional, "conditional", kCall, kOverwrites | kControl},
    {Op::kBarrier, "barrier", kCall},
    {Op::kThunk, "thunk", kCall},
    {Op::kTeamCall, "team_call", kKernel},
    {Op::kTeams, "teams", kCall, kControl},
    {Op::kPost, "post", kCall},
    {Op::kCollect, "collect", kCall, kWaits},
    {Op::kRowReduce, "row_reduce", kFusible},
    {Op::kSkinnyProduct, "skinny_product", kFusible, kMovesElements},
    {Op::kFourierPass, "fourier_pass", kKernel},
    {Op::kLineScan, "line_scan", kKernel},
    {Op::kSortPass, "sort_pass", kKernel},
    {Op::kRadixPass, "radix_pass", kKernel, kMovesElements},
    {Op::kStreamedProduct, "streamed_product", kKernel, kMovesElements},
    {Op::kSweep, "sweep", kKernel, kMovesElements},
};
static_assert(std::ranges::all_of(kOps, [](const OpTraits& row) { return &row - kOps == static_cast<int>(row.op); }));

}  // namespace

const OpTraits& TraitsOf(Op op) { return kOps[static_cast<int>(op)]; }

std::string_view Decomposition::name() const {
  constexpr std::string_view kNames[] = {"cholesky", "lu",  "qr",  "pivoted_qr", "form_q",     "apply_q",
                                         "eigh",     "svd", "eig", "schur",      "hessenberg", "tridiagonal"};
  return kNames[static_cast<int>(kind)];
}

}  // namespace thunkrt::hlo
