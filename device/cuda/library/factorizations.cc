// Cholesky, LU and QR on a GPU, and the products with Q. These routines can be recorded.
#include "device/cuda/library/solver_plan.h"

namespace thunkrt::cuda {
namespace {

using Handle = Cusolver::Handle;

// A batched routine is slower for each matrix, and wins where there are at most `rows_per_matrix` times as many rows as
// matrices.
bool IsWorthBatching(const SolverProblem& p, int64_t rows_per_matrix) {
  return p.batch > 1 && std::max(p.rows, p.columns) <= rows_per_matrix * p.batch;
}

// Each call becomes many nodes, and the graph of very many would take longer to build than to run.
std::string WhyNotRecorded(const SolverProblem& p) {
  constexpr int64_t kMaxRecordedCalls = 256;
  if (p.batch <= kMaxRecordedCalls) return "";
  return absl::StrCat("cuSOLVER is called for each of ", p.batch, " matrices, which is more than ", kMaxRecordedCalls);
}

absl::StatusOr<Operand> AddTable(SolverPlan& plan, const Operand& first, const Operand& second) {
  const int64_t batch = plan.problem.batch;
  return AddAddressTable(plan.backend.device, batch, {first, first.bytes / batch}, {second, second.bytes / batch},
                         plan.sink);
}

template <typename T>
absl::Status AddPotrf(SolverPlan& plan, const Operand& a) {
  const int64_t batch = plan.problem.batch, n = plan.problem.rows;
  const cudaDataType type = CudaDataType(plan.problem.type);
  if (IsWorthBatching(plan.problem, 256)) {
    THUNKRT_ASSIGN_OR_RETURN(const Operand table, AddTable(plan, a, a));
    const auto enqueue = [=](const Handle& handle, const RoutineMemory& memory, const Workspace&) {
      return ForEachRun(batch, kMaxKernelBatch, [&](int64_t i, int count) {
        return CUSOLVER_TYPED(potrfBatched, potrfBatched, handle.dense, CUBLAS_FILL_MODE_LOWER, static_cast<int>(n),
                              memory.At<T*>(0, i, 1), static_cast<int>(n), memory.At<int>(1, i, 1), count);
      });
    };
    return plan.Add({.operands = {table, plan.staging.statuses(), a}, .enqueue = enqueue});
  }
  const auto find_workspace = [=](const Handle& handle, Workspace& bytes) {
    return CUSOLVER(Xpotrf_bufferSize, handle.dense, handle.parameters, CUBLAS_FILL_MODE_LOWER, n, type, nullptr, n,
                    type, &bytes.device, &bytes.host);
  };
  const auto enqueue = [=](const Handle& handle, const RoutineMemory& memory, const Workspace& bytes) {
    return ForEachMatrix(batch, [&](int64_t i) {
      return CUSOLVER(Xpotrf, handle.dense, handle.parameters, CUBLAS_FILL_MODE_LOWER, n, type,
                      memory.At<T>(0, i, n * n), n, type, memory.workspace, bytes.device, memory.host_workspace,
                      bytes.host, memory.At<int>(1, i, 1));
    });
  };
  return plan.Add({WhyNotRecorded(plan.problem), {a, plan.staging.statuses()}, find_workspace, enqueue});
}

template <typename T>
absl::Status AddGetrf(SolverPlan& plan, const Operand& a, const Operand& pivots) {
  const SolverProblem p = plan.problem;
  const int m = static_cast<int>(p.rows), n = static_cast<int>(p.columns);
  if (m == n && IsWorthBatching(p, 128)) {
    THUNKRT_ASSIGN_OR_RETURN(const auto library, plan.backend.Open<Cublas>());
    THUNKRT_ASSIGN_OR_RETURN(const Operand table, AddTable(plan, a, a));
    return plan.AddCall({table, pivots, plan.staging.statuses(), a}, [=](void* stream, absl::Span<void* const> arrays) {
      const RoutineMemory memory{arrays};
      return ForEachRun(p.batch, kMaxKernelBatch, [&](int64_t i, int count) -> absl::Status {
        THUNKRT_ASSIGN_OR_RETURN(cublasHandle_t handle, library->On(stream));
        return CUBLAS_TYPED(getrfBatched, handle, n, memory.At<T*>(0, i, 1), n, memory.At<int>(1, i, n),
                            memory.At<int>(2, i, 1), count);
      });
    });
  }
  const auto find_workspace = [=](const Handle& handle, Workspace& bytes) {
    return FindWorkspace<T>(bytes, [&](int* count) {
      return CUSOLVER_TYPED(getrf_bufferSize, getrf_bufferSize, handle.dense, m, n, nullptr, m, count);
    });
  };
  const auto enqueue = [=](const Handle& handle, const RoutineMemory& memory, const Workspace&) {
    return ForEachMatrix(p.batch, [&](int64_t i) {
      return CUSOLVER_TYPED(getrf, getrf, handle.dense, m, n, memory.At<T>(0, i, p.rows * n), m,
                            static_cast<T*>(memory.workspace), memory.At<int>(1, i, p.rank()), memory.At<int>(2, i, 1));
    });
  };
  return plan.Add({WhyNotRecorded(p), {a, pivots, plan.staging.statuses()}, find_workspace, enqueue});
}

template <typename T>
absl::Status AddGeqrf(SolverPlan& plan, const Operand& a, const Operand& taus) {
  const SolverProblem p = plan.problem;
  const int m = static_cast<int>(p.rows), n = static_cast<int>(p.columns);
  if (IsWorthBatching(p, 128)) {
    THUNKRT_ASSIGN_OR_RETURN(const auto library, plan.backend.Open<Cublas>());
    THUNKRT_ASSIGN_OR_RETURN(const Operand table, AddTable(plan, a, taus));
    return plan.AddCall({table, a, taus}, [=](void* stream, absl::Span<void* const> arrays) {
      const RoutineMemory memory{arrays};
      return ForEachRun(p.batch, kMaxKernelBatch, [&](int64_t i, int count) -> absl::Status {
        THUNKRT_ASSIGN_OR_RETURN(cublasHandle_t handle, library->On(stream));
        // This one reports in host memory, and only what its result says too.
        int wrong_argument = 0;
        return CUBLAS_TYPED(geqrfBatched, handle, m, n, memory.At<T*>(0, i, 1), m, memory.At<T*>(0, p.batch + i, 1),
                            &wrong_argument, count);
      });
    });
  }
  const auto find_workspace = [=](const Handle& handle, Workspace& bytes) {
    return FindWorkspace<T>(bytes, [&](int* count) {
      return CUSOLVER_TYPED(geqrf_bufferSize, geqrf_bufferSize, handle.dense, m, n, nullptr, m, count);
    });
  };
  const auto enqueue = [=](const Handle& handle, const RoutineMemory& memory, const Workspace& bytes) {
    return ForEachMatrix(p.batch, [&](int64_t i) {
      return CUSOLVER_TYPED(geqrf, geqrf, handle.dense, m, n, memory.At<T>(0, i, p.rows * n), m,
                            memory.At<T>(1, i, p.rank()), static_cast<T*>(memory.workspace), CountOf<T>(bytes),
                            memory.At<int>(2, i, 1));
    });
  };
  return plan.Add({WhyNotRecorded(p), {a, taus, plan.staging.statuses()}, find_workspace, enqueue});
}

template <typename T>
absl::Status AddOrgqr(SolverPlan& plan, const Operand& a, const Operand& taus) {
  const SolverProblem p = plan.problem;
  const int m = static_cast<int>(p.rows), n = static_cast<int>(p.columns), k = static_cast<int>(p.reflections);
  const auto find_workspace = [=](const Handle& handle, Workspace& bytes) {
    return FindWorkspace<T>(bytes, [&](int* count) {
      return CUSOLVER_TYPED(orgqr_bufferSize, ungqr_bufferSize, handle.dense, m, n, k, nullptr, m, nullptr, count);
    });
  };
  const auto enqueue = [=](const Handle& handle, const RoutineMemory& memory, const Workspace& bytes) {
    return ForEachMatrix(p.batch, [&](int64_t i) {
      return CUSOLVER_TYPED(orgqr, ungqr, handle.dense, m, n, k, memory.At<T>(0, i, p.rows * n), m,
                            memory.At<T>(1, i, k), static_cast<T*>(memory.workspace), CountOf<T>(bytes),
                            memory.At<int>(2, i, 1));
    });
  };
  return plan.Add({WhyNotRecorded(p), {a, taus, plan.staging.statuses()}, find_workspace, enqueue});
}

// `a` has a column for each reflection.
template <typename T>
absl::Status AddOrmqr(SolverPlan& plan, const Operand& a, const Operand& taus, const Operand& b) {
  const SolverProblem p = plan.problem;
  const int m = static_cast<int>(p.rows), n = static_cast<int>(p.b_columns), k = static_cast<int>(p.reflections);
  const cublasOperation_t operation = !p.adjoint ? CUBLAS_OP_N : IsComplex(p.type) ? CUBLAS_OP_C : CUBLAS_OP_T;
  const auto find_workspace = [=](const Handle& handle, Workspace& bytes) {
    return FindWorkspace<T>(bytes, [&](int* count) {
      return CUSOLVER_TYPED(ormqr_bufferSize, unmqr_bufferSize, handle.dense, CUBLAS_SIDE_LEFT, operation, m, n, k,
                            nullptr, m, nullptr, nullptr, m, count);
    });
  };
  const auto enqueue = [=](const Handle& handle, const RoutineMemory& memory, const Workspace& bytes) {
    return ForEachMatrix(p.batch, [&](int64_t i) {
      return CUSOLVER_TYPED(ormqr, unmqr, handle.dense, CUBLAS_SIDE_LEFT, operation, m, n, k,
                            memory.At<T>(0, i, p.rows * k), m, memory.At<T>(1, i, k), memory.At<T>(2, i, p.rows * n), m,
                            static_cast<T*>(memory.workspace), CountOf<T>(bytes), memory.At<int>(3, i, 1));
    });
  };
  return plan.Add({WhyNotRecorded(p), {a, taus, b, plan.staging.statuses()}, find_workspace, enqueue});
}

Operand CopyOfTaus(SolverPlan& plan) {
  const Operand taus = plan.staging.Scratch(plan.problem.reflections);
  plan.sink.Add(MakeCopy(plan.operands.taus, taus));
  return taus;
}

}  // namespace

absl::Status PlanCholesky(SolverPlan& plan) {
  const int64_t n = plan.problem.rows;
  THUNKRT_ASSIGN_OR_RETURN(const Operand a, plan.staging.Load(plan.operands.a, n, n, n, staging::kHermitianUpperOnly));
  THUNKRT_RETURN_IF_ERROR(WithCudaType(plan.problem.type, [&]<typename T>(T) { return AddPotrf<T>(plan, a); }));
  return plan.staging.Store(a, plan.operands.out, n, n, staging::kLowerOnly | staging::kNanIfFailed);
}

absl::Status PlanLu(SolverPlan& plan) {
  const SolverProblem& p = plan.problem;
  // Only the division by a complex pivot takes squares.
  if (IsComplex(p.type)) THUNKRT_RETURN_IF_ERROR(plan.staging.Measure(plan.operands.a, p.rows, p.columns));
  THUNKRT_ASSIGN_OR_RETURN(const Operand a,
                           plan.staging.Load(plan.operands.a, p.rows, p.columns, p.columns, staging::kScale));
  const Operand pivots = plan.sink.Scratch(plan.operands.pivots.bytes);
  THUNKRT_RETURN_IF_ERROR(WithCudaType(p.type, [&]<typename T>(T) { return AddGetrf<T>(plan, a, pivots); }));
  THUNKRT_RETURN_IF_ERROR(plan.staging.StorePivots(pivots, plan.operands.pivots, p.rows));
  return plan.staging.Store(a, plan.operands.out, p.rows, p.columns, staging::kUnscaleUpper);
}

absl::Status PlanQr(SolverPlan& plan) {
  const SolverProblem& p = plan.problem;
  THUNKRT_RETURN_IF_ERROR(plan.staging.Measure(plan.operands.a, p.rows, p.columns));
  THUNKRT_ASSIGN_OR_RETURN(const Operand a,
                           plan.staging.Load(plan.operands.a, p.rows, p.columns, p.columns, staging::kScale));
  const Operand taus = plan.staging.Scratch(p.reflections);
  THUNKRT_RETURN_IF_ERROR(WithCudaType(p.type, [&]<typename T>(T) { return AddGeqrf<T>(plan, a, taus); }));
  plan.sink.Add(MakeCopy(taus, plan.operands.taus));
  return plan.staging.Store(a, plan.operands.out, p.rows, p.columns, staging::kUnscaleUpper);
}

absl::Status PlanFormQ(SolverPlan& plan) {
  const SolverProblem& p = plan.problem;
  THUNKRT_ASSIGN_OR_RETURN(const Operand a, plan.staging.Load(plan.operands.a, p.rows, p.columns, p.columns));
  const Operand taus = CopyOfTaus(plan);
  THUNKRT_RETURN_IF_ERROR(WithCudaType(p.type, [&]<typename T>(T) { return AddOrgqr<T>(plan, a, taus); }));
  return plan.staging.Store(a, plan.operands.out, p.rows, p.columns);
}

absl::Status PlanApplyQ(SolverPlan& plan) {
  const SolverProblem& p = plan.problem;
  THUNKRT_ASSIGN_OR_RETURN(const Operand a, plan.staging.Load(plan.operands.a, p.rows, p.reflections, p.columns));
  THUNKRT_ASSIGN_OR_RETURN(const Operand b, plan.staging.Load(plan.operands.b, p.rows, p.b_columns, p.b_columns));
  const Operand taus = CopyOfTaus(plan);
  THUNKRT_RETURN_IF_ERROR(WithCudaType(p.type, [&]<typename T>(T) { return AddOrmqr<T>(plan, a, taus, b); }));
  return plan.staging.Store(b, plan.operands.out, p.rows, p.b_columns);
}

}  // namespace thunkrt::cuda
