// The plugin's functions for a GPU, from cuSOLVER and cuSPARSE. The libraries are opened on first use, so the plugin
// also loads where they are not installed.
#include <cuda.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include <dlfcn.h>

#include <memory>

#include "examples/sparse_solver/plugin.h"

namespace sparse_solver {
namespace {

void* Find(const char* library, const char* symbol) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  void* address = handle == nullptr ? nullptr : dlsym(handle, symbol);
  if (address == nullptr) throw std::runtime_error(dlerror());
  return address;
}

void Check(int status, const char* function) {
  if (status != 0) throw std::runtime_error(std::string(function) + " failed with status " + std::to_string(status));
}

#define QUOTE_(text) #text
#define QUOTE(text) QUOTE_(text)
#define FUNCTION(library, name)                                                              \
  [] {                                                                                       \
    static const auto found = reinterpret_cast<decltype(&name)>(Find(library, QUOTE(name))); \
    return found;                                                                            \
  }()
#define SOLVER(name) FUNCTION("libcusolver.so." QUOTE(CUSOLVER_VER_MAJOR), name)
#define SPARSE(name) FUNCTION("libcusparse.so." QUOTE(CUSPARSE_VER_MAJOR), name)
#define DRIVER(name) FUNCTION("libcuda.so.1", name)
#define CALL(library, name, ...) Check(library(name)(__VA_ARGS__), #name)

// A library's handle or descriptor, with the function that destroys it.
template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

struct State {
  Owned<cusolverDnHandle_t> solver;
  Owned<cusparseHandle_t> sparse;
  int workspace_elements = 0;
};

State& StateOf(const thunkrt_call& call) { return *static_cast<State*>(call.state); }
void Release(void* state) { delete static_cast<State*>(state); }

// A row-major lower triangle is a column-major upper one.
constexpr cublasFillMode_t kTriangle = CUBLAS_FILL_MODE_UPPER;

std::unique_ptr<State> NewSolver() {
  cusolverDnHandle_t handle = nullptr;
  CALL(SOLVER, cusolverDnCreate, &handle);
  return std::make_unique<State>(State{.solver = {handle, SOLVER(cusolverDnDestroy)}});
}

// cuSOLVER reports through device memory. Waiting for that is why its two functions cannot be recorded.
std::vector<int> ReadReports(const thunkrt_call& call, const int* reports, int count) {
  std::vector<int> result(count);
  auto* stream = static_cast<CUstream>(call.stream);
  CALL(DRIVER, cuMemcpyDtoHAsync, result.data(), reinterpret_cast<CUdeviceptr>(reports), count * sizeof(int), stream);
  CALL(DRIVER, cuStreamSynchronize, stream);
  return result;
}

// The scratch holds cuSOLVER's workspace, then a report for each matrix.
void PrepareFactor(thunkrt_call& call) {
  const Cholesky args(call);
  std::unique_ptr<State> state = NewSolver();
  CALL(SOLVER, cusolverDnDpotrf_bufferSize, state->solver.get(), kTriangle, args.n, nullptr, args.n,
       &state->workspace_elements);
  call.scratch_bytes += static_cast<int64_t>(state->workspace_elements * sizeof(double) + args.batch * sizeof(int));
  call.state = state.release();
}

void Factor(thunkrt_call& call) {
  const Cholesky args(call);
  const State& state = StateOf(call);
  auto* workspace = static_cast<double*>(call.scratch);
  auto* reports = reinterpret_cast<int*>(workspace + state.workspace_elements);
  CALL(SOLVER, cusolverDnSetStream, state.solver.get(), static_cast<cudaStream_t>(call.stream));
  for (int64_t i = 0; i < args.batch; ++i) {
    CALL(SOLVER, cusolverDnDpotrf, state.solver.get(), kTriangle, args.n, args.a + i * args.n * args.n, args.n,
         workspace, state.workspace_elements, reports + i);
  }
  const std::vector<int> orders = ReadReports(call, reports, args.batch);
  for (int i = 0; i < args.batch; ++i) {
    if (orders[i] != 0) ThrowNotPositiveDefinite(i, orders[i]);
  }
}

void PrepareSolve(thunkrt_call& call) {
  call.scratch_bytes += static_cast<int64_t>(CholeskySolve(call).batch * sizeof(int));
  call.state = NewSolver().release();
}

void Solve(thunkrt_call& call) {
  const CholeskySolve args(call);
  cusolverDnHandle_t solver = StateOf(call).solver.get();
  auto* reports = static_cast<int*>(call.scratch);
  CALL(SOLVER, cusolverDnSetStream, solver, static_cast<cudaStream_t>(call.stream));
  for (int64_t i = 0; i < args.batch; ++i) {
    CALL(SOLVER, cusolverDnDpotrs, solver, kTriangle, args.n, args.count, args.l + i * args.n * args.n, args.n,
         args.b + i * args.count * args.n, args.n, reports + i);
  }
  for (const int report : ReadReports(call, reports, args.batch)) Check(report, "cusolverDnDpotrs");
}

Owned<cusparseDnVecDescr_t> DescribeVector(double* data, int length) {
  cusparseDnVecDescr_t vector = nullptr;
  CALL(SPARSE, cusparseCreateDnVec, &vector, length, data, CUDA_R_64F);
  return {vector, SPARSE(cusparseDestroyDnVec)};
}

// Calls cusparseSpMV or cusparseSpMV_bufferSize, which differ only in their last parameter. Descriptors are host
// objects, so making them while the stream is capturing is allowed.
template <typename Function, typename Last>
void Spmv(Function function, cusparseHandle_t sparse, const CsrMatvec& args, Last last) {
  cusparseSpMatDescr_t matrix = nullptr;
  CALL(SPARSE, cusparseCreateCsr, &matrix, args.row_count, args.column_count, args.entry_count, args.row_starts,
       args.columns, args.values, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F);
  const Owned<cusparseSpMatDescr_t> owner(matrix, SPARSE(cusparseDestroySpMat));
  const double one = 1;
  const double zero = 0;
  // The second algorithm gives the same bits on every run.
  Check(
      function(sparse, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, matrix, DescribeVector(args.x, args.column_count).get(),
               &zero, DescribeVector(args.y, args.row_count).get(), CUDA_R_64F, CUSPARSE_SPMV_CSR_ALG2, last),
      "cusparseSpMV");
}

void PrepareMultiply(thunkrt_call& call) {
  CsrMatvec args(call);
  cusparseHandle_t handle = nullptr;
  CALL(SPARSE, cusparseCreate, &handle);
  auto state = std::make_unique<State>(State{.sparse = {handle, SPARSE(cusparseDestroy)}});
  // There are no addresses yet. cuSPARSE refuses null ones, but reads nothing to find a size.
  alignas(16) int32_t no_indices = 0;
  alignas(16) double no_values = 0;
  args.row_starts = args.columns = &no_indices;
  args.values = args.x = args.y = &no_values;
  size_t bytes = 0;
  Spmv(SPARSE(cusparseSpMV_bufferSize), handle, args, &bytes);
  call.scratch_bytes += static_cast<int64_t>(bytes);
  call.state = state.release();
}

void Multiply(thunkrt_call& call) {
  cusparseHandle_t sparse = StateOf(call).sparse.get();
  CALL(SPARSE, cusparseSetStream, sparse, static_cast<cudaStream_t>(call.stream));
  Spmv(SPARSE(cusparseSpMV), sparse, CsrMatvec(call), call.scratch);
}

constexpr size_t kSize = sizeof(thunkrt_function);
constexpr thunkrt_function kFunctions[] = {
    {kSize, "cholesky", "cuda", /*recordable=*/0, Guarded<PrepareFactor>, Guarded<Factor>, Release},
    {kSize, "cholesky_solve", "cuda", /*recordable=*/0, Guarded<PrepareSolve>, Guarded<Solve>, Release},
    {kSize, "csr_matvec", "cuda", /*recordable=*/1, Guarded<PrepareMultiply>, Guarded<Multiply>, Release},
};

}  // namespace

std::vector<const thunkrt_function*> CudaFunctions() { return {&kFunctions[0], &kFunctions[1], &kFunctions[2]}; }

}  // namespace sparse_solver
