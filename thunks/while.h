// While: a loop that a byte in device memory ends.
#pragma once

#include "thunks/thunk.h"

namespace thunkrt {

MakeThunk MakeWhileThunk;

}  // namespace thunkrt
