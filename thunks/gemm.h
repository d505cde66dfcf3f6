// Gemm: out = activation(alpha * op(lhs) * op(rhs) + beta * c + bias), for one matrix or a batch.
#pragma once

#include "thunks/thunk.h"

namespace thunkrt {

MakeThunk MakeGemm;

}  // namespace thunkrt
