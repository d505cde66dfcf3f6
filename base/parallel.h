// Spreads independent jobs over the machine's cores.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace thunkrt {

// Calls job(0) to job(count - 1) and waits. After a failure no further job starts, and the lowest failed job's error
// is returned.
absl::Status ParallelFor(int64_t count, absl::FunctionRef<absl::Status(int64_t)> job);

}  // namespace thunkrt
