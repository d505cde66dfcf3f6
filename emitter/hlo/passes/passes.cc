#include "emitter/hlo/passes/passes.h"

namespace thunkrt::hlo {

absl::Span<const Pass> Passes() {
  static constexpr Pass kPasses[] = {
      {"fold_branches", FoldBranches},
      {"simplify_signs", SimplifySigns},
      {"drop_dead_state", DropDeadState},
      {"simplify_loops", SimplifyLoops},
      {"count_initial_once", CountInitialOnce},
      {"find_prefix_scans", FindPrefixScans},
      {"widen_accumulators", WidenAccumulators},
      {"take_masks_from_results", TakeMasksFromResults},
      {"shrink_updates", ShrinkUpdates},
      {"hoist_invariants", HoistInvariants},
      {"carry_votes", CarryVotes},
      {"rotate_padded_slices", RotatePaddedSlices},
      {"unpack_small_types", UnpackSmallTypes},
  };
  return kPasses;
}

}  // namespace thunkrt::hlo
