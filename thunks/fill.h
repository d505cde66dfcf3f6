// Fill: sets every element of a buffer to one value.
#pragma once

#include "thunks/thunk.h"

namespace thunkrt {

MakeThunk MakeFillThunk;

}  // namespace thunkrt
