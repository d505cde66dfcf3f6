// Turns the args of a Kernel thunk into what its launch passes.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "device/callback.h"
#include "thunks/scope.h"
#include "thunks/signature.h"

namespace thunkrt {
namespace proto {
class Kernel;
}

// Appends the uses that they make of buffers to `uses`, and the functions that the kernel may call to `callbacks`.
absl::StatusOr<std::vector<KernelArgument>> ReadKernelArguments(const proto::Kernel& kernel, const Scope& scope,
                                                                std::vector<Use>& uses,
                                                                std::vector<CallbackSite>& callbacks);

}  // namespace thunkrt
