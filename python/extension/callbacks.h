// Python functions as the callbacks of an executor.
#pragma once

#include "python/extension/errors.h"
#include "runtime/options.h"

namespace thunkrt::python {

// Needs the GIL. `options`, and the executors made from it, may then be dropped on any thread, with the GIL or without.
// thunkrt/_callbacks.py says what the functions take and give.
void AddCallbacks(const nb::dict& by_name, ExecutorOptions& options);

}  // namespace thunkrt::python
