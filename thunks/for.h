// For: a loop whose trip count is known.
#pragma once

#include "thunks/thunk.h"

namespace thunkrt {

MakeThunk MakeFor;

}  // namespace thunkrt
