// Launches of the kernels in builtins.cu, in place of commands that are no launches themselves.
#pragma once

#include "device/cuda/driver.h"
#include "device/device.h"

namespace thunkrt::cuda {

// For a Fill, or a Copy within device memory.
absl::StatusOr<Command> AsKernel(const Command& command, Device& device);
// For a While, Switch or Guard: gives the conditional node of `handle` its value.
absl::StatusOr<Command> SetCondition(const Command& command, CUgraphConditionalHandle handle, Device& device);

}  // namespace thunkrt::cuda
