// Kernel: launches CUDA C++, PTX or a cubin.
#pragma once

#include "thunks/thunk.h"

namespace thunkrt {

MakeThunk MakeKernel;

}  // namespace thunkrt
