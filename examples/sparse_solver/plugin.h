// A plugin of three functions on f64 arrays, each for the host device and, where there is a toolkit, for CUDA. Like any
// plugin it needs one header of thunkrt and links nothing of it.
#pragma once

#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "thunks/custom_call_abi.h"

namespace sparse_solver {

// Each of these takes a call's buffers, and throws if they do not suit.

// cholesky(a [batch,n,n]): replaces the lower triangle of each matrix by L, where a = L L^T.
struct Cholesky {
  explicit Cholesky(const thunkrt_call& call);
  double* a;
  int batch, n;
};

// cholesky_solve(l [batch,n,n], b [batch,count,n]): replaces each row of b by the x with L L^T x = that row.
struct CholeskySolve {
  explicit CholeskySolve(const thunkrt_call& call);
  const double* l;
  double* b;
  int batch, n, count;
};

// csr_matvec(row_starts s32, columns s32, values, x, y): y = A x.
struct CsrMatvec {
  explicit CsrMatvec(const thunkrt_call& call);
  int32_t *row_starts, *columns;
  double *values, *x, *y;
  int row_count, column_count, entry_count;
};

[[noreturn]] void ThrowNotPositiveDefinite(int matrix, int order);

// Exceptions must not cross the C interface.
template <void (*function)(thunkrt_call&)>
int Guarded(thunkrt_call* call) noexcept {
  try {
    function(*call);
    return 0;
  } catch (const std::exception& error) {
    std::snprintf(call->error, call->error_capacity, "%s", error.what());
    return 1;
  }
}

std::vector<const thunkrt_function*> HostFunctions();
std::vector<const thunkrt_function*> CudaFunctions();

}  // namespace sparse_solver
