// The passes: rewrites of a graph of whole operations that hold on every device. Each gives a graph of the same kind.
#pragma once

#include <string_view>

#include "emitter/hlo/graph/graph.h"
#include "emitter/hlo/options.h"

namespace thunkrt::hlo {

using PassFunction = GraphPtr(const GraphPtr& graph, const HloOptions& options);

struct Pass {
  // For `thunkrt emit --dump-after`.
  std::string_view name;
  PassFunction* run;
};

// In the order in which they run.
absl::Span<const Pass> Passes();

PassFunction FoldBranches, SimplifySigns, DropDeadState, SimplifyLoops, CountInitialOnce, FindPrefixScans,
    WidenAccumulators, TakeMasksFromResults, ShrinkUpdates, HoistInvariants, CarryVotes, RotatePaddedSlices,
    UnpackSmallTypes;

}  // namespace thunkrt::hlo
