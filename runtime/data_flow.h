// The verifier's checks that need the whole program.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "thunks/scope.h"
#include "thunks/thunk.h"

namespace thunkrt {

// Refuses a temporary or output that is read where no thunk can have written it, an output that no thunk writes, an
// early argument that some thunk writes, and a For's index that is written or used outside its loop.
// `where_buffer` names one of scope.buffers() for an error.
absl::Status CheckDataFlow(const Scope& scope, const ThunkList& thunks,
                           absl::FunctionRef<std::string(int)> where_buffer);

}  // namespace thunkrt
