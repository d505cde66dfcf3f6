// Convolution: a cross-correlation in one to three dimensions, or its gradient for the input or for the filter.
#pragma once

#include "thunks/thunk.h"

namespace thunkrt {

MakeThunk MakeConvolution;

}  // namespace thunkrt
