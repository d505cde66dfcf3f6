// Letting go of what belongs to Python, from the release function of an array or a stream.
#pragma once

#include "absl/functional/any_invocable.h"

namespace thunkrt::python {

// Calls `function` with the GIL held, and then drops it. Calls from Python hold that already. Inside the PJRT plugin,
// where waiting for it could deadlock with a lock of JAX's, this leaves the call to the interpreter's main thread.
void Release(absl::AnyInvocable<void()> function);

}  // namespace thunkrt::python
