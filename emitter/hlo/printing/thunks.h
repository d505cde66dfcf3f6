// The last step: prints the kernels, and adds a thunk for each launch.
#pragma once

#include "absl/status/status.h"
#include "emitter/hlo/kernel_form/merging/launches.h"
#include "emitter/hlo/syntax/module.h"

namespace thunkrt::hlo {

// `module` is for the thunks' origins.
absl::Status AddThunks(const form::Launches& launches, const Target& target, const Module& module,
                       ProgramBuilder& builder);

}  // namespace thunkrt::hlo
