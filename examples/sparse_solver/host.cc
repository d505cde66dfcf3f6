// The plugin's functions for the host device, where `run` does its work before it returns.
#include <cmath>

#include "examples/sparse_solver/plugin.h"

namespace sparse_solver {
namespace {

template <typename Arguments>
void Check(thunkrt_call& call) {
  [[maybe_unused]] const Arguments arguments(call);
}

void Factor(thunkrt_call& call) {
  const Cholesky args(call);
  const int64_t n = args.n;
  for (int matrix = 0; matrix < args.batch; ++matrix) {
    double* a = args.a + matrix * n * n;
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j <= i; ++j) {
        double rest = a[i * n + j];
        for (int k = 0; k < j; ++k) rest -= a[i * n + k] * a[j * n + k];
        if (i == j && !(rest > 0)) ThrowNotPositiveDefinite(matrix, i + 1);
        a[i * n + j] = i == j ? std::sqrt(rest) : rest / a[j * n + j];
      }
    }
  }
}

void Solve(thunkrt_call& call) {
  const CholeskySolve args(call);
  const int64_t n = args.n;
  for (int row = 0; row < args.batch * args.count; ++row) {
    const double* l = args.l + row / args.count * n * n;
    double* x = args.b + row * n;
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t k = 0; k < i; ++k) x[i] -= l[i * n + k] * x[k];
      x[i] /= l[i * n + i];
    }
    for (int64_t i = n - 1; i >= 0; --i) {
      x[i] /= l[i * n + i];
      for (int64_t k = 0; k < i; ++k) x[k] -= l[i * n + k] * x[i];
    }
  }
}

void Multiply(thunkrt_call& call) {
  const CsrMatvec args(call);
  for (int row = 0; row < args.row_count; ++row) {
    double sum = 0;
    for (int i = args.row_starts[row]; i < args.row_starts[row + 1]; ++i)
      sum += args.values[i] * args.x[args.columns[i]];
    args.y[row] = sum;
  }
}

// The Cholesky functions are declared as their CUDA twins are, so that a program runs the same way on both devices.
constexpr thunkrt_function kFunctions[] = {
    {sizeof(thunkrt_function), "cholesky", "host", /*recordable=*/0, Guarded<Check<Cholesky>>, Guarded<Factor>},
    {sizeof(thunkrt_function), "cholesky_solve", "host", /*recordable=*/0, Guarded<Check<CholeskySolve>>,
     Guarded<Solve>},
    {sizeof(thunkrt_function), "csr_matvec", "host", /*recordable=*/1, Guarded<Check<CsrMatvec>>, Guarded<Multiply>},
};

}  // namespace

std::vector<const thunkrt_function*> HostFunctions() { return {&kFunctions[0], &kFunctions[1], &kFunctions[2]}; }

}  // namespace sparse_solver
