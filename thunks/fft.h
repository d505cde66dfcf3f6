// Fft: NumPy's fftn, ifftn, rfftn and irfftn over the last one to three dimensions.
#pragma once

#include "thunks/thunk.h"

namespace thunkrt {

MakeThunk MakeFft;

}  // namespace thunkrt
