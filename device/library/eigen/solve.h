// Every kind of Solver problem on the CPU, in double precision. Thread-safe.
#pragma once

#include "absl/status/status.h"
#include "device/library/solver.h"

namespace thunkrt::eigen {

// The arrays are in host memory. It allocates its own working memory, and fails only for lack of that.
absl::Status Solve(const SolverProblem& problem, const SolverArrays<void*>& arrays);

}  // namespace thunkrt::eigen
