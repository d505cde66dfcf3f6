#include "examples/sparse_solver/plugin.h"

#include <climits>

namespace sparse_solver {
namespace {

void Require(bool condition, const std::string& what) {
  if (!condition) throw std::invalid_argument(what);
}

int Elements(const thunkrt_call_buffer& buffer) {
  int64_t count = 1;
  for (int axis = 0; axis < buffer.rank; ++axis) count *= buffer.dims[axis];
  Require(count > 0 && count <= INT_MAX, "a buffer must have from 1 to 2^31 - 1 elements");
  return static_cast<int>(count);
}

// The last argument is the one that is written.
void CheckArguments(const thunkrt_call& call, const std::vector<std::string>& types) {
  Require(call.buffer_count == types.size(), "it takes " + std::to_string(types.size()) + " args");
  for (size_t i = 0; i < types.size(); ++i) {
    Require(call.buffers[i]->element_type == types[i], "args[" + std::to_string(i) + "] must be " + types[i]);
    Elements(*call.buffers[i]);
  }
  Require(call.buffers[types.size() - 1]->writable, "the last of its args must be write or read_write");
}

void CheckSquare(const thunkrt_call_buffer& buffer) {
  Require(buffer.rank == 3 && buffer.dims[1] == buffer.dims[2], "args[0] must be [batch,n,n]");
}

}  // namespace

Cholesky::Cholesky(const thunkrt_call& call) {
  CheckArguments(call, {"f64"});
  const thunkrt_call_buffer& matrices = *call.buffers[0];
  CheckSquare(matrices);
  a = static_cast<double*>(matrices.data);
  batch = static_cast<int>(matrices.dims[0]);
  n = static_cast<int>(matrices.dims[1]);
}

CholeskySolve::CholeskySolve(const thunkrt_call& call) {
  CheckArguments(call, {"f64", "f64"});
  const thunkrt_call_buffer& factors = *call.buffers[0];
  const thunkrt_call_buffer& rows = *call.buffers[1];
  CheckSquare(factors);
  l = static_cast<const double*>(factors.data);
  b = static_cast<double*>(rows.data);
  batch = static_cast<int>(factors.dims[0]);
  n = static_cast<int>(factors.dims[1]);
  Require(rows.rank == 3 && rows.dims[0] == batch && rows.dims[2] == n, "args[1] must be [batch,count,n]");
  count = static_cast<int>(rows.dims[1]);
}

CsrMatvec::CsrMatvec(const thunkrt_call& call) {
  CheckArguments(call, {"s32", "s32", "f64", "f64", "f64"});
  row_starts = static_cast<int32_t*>(call.buffers[0]->data);
  columns = static_cast<int32_t*>(call.buffers[1]->data);
  values = static_cast<double*>(call.buffers[2]->data);
  x = static_cast<double*>(call.buffers[3]->data);
  y = static_cast<double*>(call.buffers[4]->data);
  entry_count = Elements(*call.buffers[2]);
  column_count = Elements(*call.buffers[3]);
  row_count = Elements(*call.buffers[4]);
  Require(Elements(*call.buffers[0]) - 1 == row_count, "row_starts must have one element more than y");
  Require(Elements(*call.buffers[1]) == entry_count, "columns and values must be of one length");
}

void ThrowNotPositiveDefinite(int matrix, int order) {
  throw std::domain_error("matrix " + std::to_string(matrix) +
                          " is not positive definite (its leading minor of order " + std::to_string(order) + ")");
}

}  // namespace sparse_solver

const thunkrt_function* const* thunkrt_plugin_functions() {
  static const std::vector<const thunkrt_function*> functions = [] {
    std::vector<const thunkrt_function*> all = sparse_solver::HostFunctions();
#ifdef SPARSE_SOLVER_CUDA
    for (const thunkrt_function* function : sparse_solver::CudaFunctions()) all.push_back(function);
#endif
    all.push_back(nullptr);
    return all;
  }();
  return functions.data();
}
