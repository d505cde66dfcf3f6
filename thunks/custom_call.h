// CustomCall: calls a function that the embedder registered; see custom_call_abi.h.
#pragma once

#include "thunks/thunk.h"

namespace thunkrt {

MakeThunk MakeCustomCall;

}  // namespace thunkrt
