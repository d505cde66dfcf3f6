// Sequential: a named group. It costs nothing at run time, and does not keep its thunks from overlapping with others.
#pragma once

#include "thunks/thunk.h"

namespace thunkrt {

MakeThunk MakeSequential;

}  // namespace thunkrt
