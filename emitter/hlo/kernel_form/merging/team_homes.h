// Decides which stages of a team are serial, and where each of its arrays lives.
#pragma once

#include <vector>

#include "emitter/hlo/kernel_form/merging/composer.h"

namespace thunkrt::hlo::form {

struct TeamStages {
  // Of each task that has a kernel.
  absl::flat_hash_map<const Task*, KernelPtr> kernels;
  // All that the team touches, in the order of the text, apart from counters and empty arrays.
  Buffers buffers;
  absl::flat_hash_set<BufferRef> written;
  // The most scratch that the stages between two barriers may take together.
  int64_t scratch_limit = 0;
};

// Generates the stages of a Task::InTeams, and gives homes in `out`, whose launch is set. What gets none stays in
// global memory.
TeamStages ChooseTeamHomes(const Task& root, const Merging& merging, Composer& out);

}  // namespace thunkrt::hlo::form
