// Watches this process's use of the C++ heap.
#pragma once

#include <cstdint>

namespace thunkrt::testing {

// How often this thread has called operator new.
int64_t AllocationsOnThisThread();

}  // namespace thunkrt::testing
