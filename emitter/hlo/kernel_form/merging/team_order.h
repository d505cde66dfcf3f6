// The order in which a team runs its stages.
#pragma once

#include "emitter/hlo/kernel_form/merging/merging.h"

namespace thunkrt::hlo::form {

// A launch for each task, as LoopComposer takes them. Each stage comes as early as it can, so that stages which do not
// depend on one another share a barrier. What a post does not need comes after it. `kernel` has its homes.
Launches InBarrierOrder(const Tasks& tasks, const Kernel& kernel);

}  // namespace thunkrt::hlo::form
