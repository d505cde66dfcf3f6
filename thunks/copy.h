// Copy: bytes from one buffer to another, either of which may be in pinned host memory.
#pragma once

#include "thunks/thunk.h"

namespace thunkrt {

MakeThunk MakeCopyThunk;

}  // namespace thunkrt
