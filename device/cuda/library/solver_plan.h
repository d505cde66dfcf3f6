// What the code for one kind of Solver problem on a GPU works with, and the kinds. solver.cc has their table.
#pragma once

#include <functional>
#include <string>
#include <type_traits>
#include <vector>

#include "device/cuda/library/cublas.h"
#include "device/cuda/library/cusolver.h"
#include "device/cuda/library/staging.h"
#include "device/library/solver.h"

namespace thunkrt::cuda {

// The addresses of a routine's operands, and of its workspace.
struct RoutineMemory {
  // Where a matrix starts, in an operand that has `count` elements for each.
  template <typename T>
  T* At(int operand, int64_t matrix, int64_t count) const {
    return static_cast<T*>(operands[operand]) + matrix * count;
  }

  absl::Span<void* const> operands;
  void* workspace = nullptr;
  void* host_workspace = nullptr;
};

// In bytes.
struct Workspace {
  size_t device = 0;
  size_t host = 0;
};

// The work of cuSOLVER for a whole batch.
struct Routine {
  // Why it cannot be recorded, if that is known beforehand.
  std::string unrecordable;
  std::vector<Operand> operands;
  // Null if it needs none.
  std::function<absl::Status(const Cusolver::Handle&, Workspace&)> find_workspace;
  // It outlives the plan, and may serve any equal problem.
  std::function<absl::Status(const Cusolver::Handle&, const RoutineMemory&, const Workspace&)> enqueue;
};

// No matrix of the problem is empty.
class SolverPlan {
 public:
  using Enqueue = std::function<absl::Status(void* stream, absl::Span<void* const> operands)>;

  SolverPlan(Backend& backend, const SolverProblem& problem, const SolverOperands& operands,
             const LibraryOptions& options, CommandSink& sink)
      : backend(backend),
        problem(problem),
        operands(operands),
        options(options),
        sink(sink),
        staging(backend.device, problem.type, problem.batch, sink) {}

  absl::Status Add(Routine routine);
  // Any library's work on `arrays`. If it turns out that it cannot be recorded, the host drives it.
  absl::Status AddCall(std::vector<Operand> arrays, Enqueue enqueue, std::string unrecordable = "");

  Backend& backend;
  const SolverProblem& problem;
  const SolverOperands& operands;
  const LibraryOptions& options;
  CommandSink& sink;
  Staging staging;
};

// factorizations.cc, spectra.cc
absl::Status PlanCholesky(SolverPlan& plan);
absl::Status PlanLu(SolverPlan& plan);
absl::Status PlanQr(SolverPlan& plan);
absl::Status PlanFormQ(SolverPlan& plan);
absl::Status PlanApplyQ(SolverPlan& plan);
absl::Status PlanEigh(SolverPlan& plan);
absl::Status PlanSvd(SolverPlan& plan);

// Calls `function` with a value of the libraries' type for `type`.
template <typename Function>
absl::Status WithCudaType(ElementType type, Function function) {
  if (IsComplex(type)) return type == ElementType::kC64 ? function(cuComplex{}) : function(cuDoubleComplex{});
  return type == ElementType::kF32 ? function(float{}) : function(double{});
}

inline cudaDataType CudaDataType(ElementType type) {
  if (IsComplex(type)) return type == ElementType::kC64 ? CUDA_C_32F : CUDA_C_64F;
  return type == ElementType::kF32 ? CUDA_R_32F : CUDA_R_64F;
}

template <typename T>
using RealOf = std::conditional_t<std::is_same_v<T, float> || std::is_same_v<T, cuComplex>, float, double>;

// Of a routine's four forms, the one for T.
template <typename T>
auto FormFor(auto f32, auto f64, auto c64, auto c128) {
  return std::get<2 * std::is_class_v<T> + std::is_same_v<RealOf<T>, double>>(std::tuple(f32, f64, c64, c128));
}

// These call a routine, and give an absl::Status. The last two take the form for the type T that is in scope.
#define CUSOLVER(name, ...) Cusolver::Check(Cusolver::api().cusolverDn##name(__VA_ARGS__), "cusolverDn" #name)
#define CUSOLVER_TYPED(real, complex, ...)                                                                             \
  Cusolver::Check(FormFor<T>(Cusolver::api().cusolverDnS##real, Cusolver::api().cusolverDnD##real,                     \
                             Cusolver::api().cusolverDnC##complex, Cusolver::api().cusolverDnZ##complex)(__VA_ARGS__), \
                  #real)
#define CUBLAS_TYPED(name, ...)                                                                                   \
  Cublas::Check(FormFor<T>(Cublas::api().cublasS##name, Cublas::api().cublasD##name, Cublas::api().cublasC##name, \
                           Cublas::api().cublasZ##name)(__VA_ARGS__),                                             \
                #name)

// For routines that count their workspace in elements of T: `ask` gives that count.
template <typename T>
absl::Status FindWorkspace(Workspace& workspace, absl::FunctionRef<absl::Status(int* count)> ask) {
  int count = 0;
  THUNKRT_RETURN_IF_ERROR(ask(&count));
  if (count < 0) return absl::UnimplementedError("the matrices are too large for cuSOLVER to count its workspace");
  workspace.device = count * sizeof(T);
  return absl::OkStatus();
}
template <typename T>
int CountOf(const Workspace& workspace) {
  return static_cast<int>(workspace.device / sizeof(T));
}

// Calls `each` with the first matrix of each run of up to `most`, and with their number.
inline absl::Status ForEachRun(int64_t batch, int64_t most, absl::FunctionRef<absl::Status(int64_t, int)> each) {
  for (int64_t i = 0; i < batch; i += most)
    THUNKRT_RETURN_IF_ERROR(each(i, static_cast<int>(std::min(most, batch - i))));
  return absl::OkStatus();
}
inline absl::Status ForEachMatrix(int64_t batch, absl::FunctionRef<absl::Status(int64_t)> each) {
  return ForEachRun(batch, 1, [&](int64_t i, int) { return each(i); });
}

}  // namespace thunkrt::cuda
