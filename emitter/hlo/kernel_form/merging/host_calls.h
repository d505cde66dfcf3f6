// A call of the host from inside a persistent kernel.
//
// Such a call is most often in a branch that is never taken, so it must not slow the code round it. Its arrays keep the
// homes that the other stages give them, and pass through global memory only when the call is made.
#pragma once

#include "emitter/hlo/kernel_form/merging/composer.h"

namespace thunkrt::hlo::form {

// Whether the task is a callback that a kernel may wait for.
bool CanCallHost(const Task& task);
// The first block makes the call, and every block gets the results.
void AddHostCall(Composer& out, const Task& task);

}  // namespace thunkrt::hlo::form
