// Watches this process's use of the C++ heap.
#pragma once

#include <cstdint>

namespace thunkrt::testing {

// How often this thread has called operator new.
int64_t AllocationsOnThisThread();
// What malloc has handed out and not been given back, in all threads.
int64_t HeapBytesInUse();

}  // namespace thunkrt::testing
