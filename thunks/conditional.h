// Conditional: runs the branch that a value in device memory chooses.
#pragma once

#include "thunks/thunk.h"

namespace thunkrt {

MakeThunk MakeConditional;

}  // namespace thunkrt
