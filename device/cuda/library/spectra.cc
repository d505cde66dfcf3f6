// Eigenvalues of Hermitian matrices and singular values on a GPU. These routines iterate, and nearly all of them ask
// the host whether to go on.
#include <limits>

#include "device/cuda/library/solver_plan.h"

namespace thunkrt::cuda {
namespace {

using Handle = Cusolver::Handle;
using Algorithm = SolverProblem::Algorithm;

constexpr int kBeforeIteration = staging::kScale | staging::kZeroIfNotFinite;

std::string Waits(std::string_view routine) {
  return absl::StrCat("cuSOLVER's ", routine, " waits for the GPU as it iterates");
}

cusolverEigMode_t ModeOf(const SolverProblem& p) {
  return p.has_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
}

// A column-major matrix that is no wider than tall, which is the problem's or its transpose, and its SVD.
struct TallSvd {
  // Of the routine.
  std::vector<Operand> operands(const SolverPlan& plan) const { return {a, s, u, v, plan.staging.statuses()}; }

  int m, n;
  int u_columns;
  Operand a, s, u, v;
};

// It gives V^H, as LAPACK does. The others give V.
template <typename T>
Routine Gesvd(const SolverPlan& plan, const TallSvd& x) {
  const SolverProblem p = plan.problem;
  const cudaDataType type = CudaDataType(p.type), real = CudaDataType(RealType(p.type));
  const signed char job = !p.has_vectors ? 'N' : p.full ? 'A' : 'S';
  const int64_t m = x.m, n = x.n;
  const auto find_workspace = [=](const Handle& handle, Workspace& bytes) {
    return CUSOLVER(Xgesvd_bufferSize, handle.dense, handle.parameters, job, job, m, n, type, nullptr, m, real, nullptr,
                    type, nullptr, m, type, nullptr, n, type, &bytes.device, &bytes.host);
  };
  const auto enqueue = [=](const Handle& handle, const RoutineMemory& memory, const Workspace& bytes) {
    return ForEachMatrix(p.batch, [&](int64_t i) {
      return CUSOLVER(Xgesvd, handle.dense, handle.parameters, job, job, m, n, type, memory.At<T>(0, i, m * n), m, real,
                      memory.At<RealOf<T>>(1, i, n), type, memory.At<T>(2, i, m * x.u_columns), m, type,
                      memory.At<T>(3, i, n * n), n, type, memory.workspace, bytes.device, memory.host_workspace,
                      bytes.host, memory.At<int>(4, i, 1));
    });
  };
  return {Waits("gesvd"), x.operands(plan), find_workspace, enqueue};
}

template <typename T>
Routine Gesvdp(const SolverPlan& plan, const TallSvd& x) {
  const SolverProblem p = plan.problem;
  const cudaDataType type = CudaDataType(p.type), real = CudaDataType(RealType(p.type));
  const int64_t m = x.m, n = x.n;
  const auto find_workspace = [=](const Handle& handle, Workspace& bytes) {
    return CUSOLVER(Xgesvdp_bufferSize, handle.dense, handle.parameters, ModeOf(p), !p.full, m, n, type, nullptr, m,
                    real, nullptr, type, nullptr, m, type, nullptr, n, type, &bytes.device, &bytes.host);
  };
  const auto enqueue = [=](const Handle& handle, const RoutineMemory& memory, const Workspace& bytes) {
    return ForEachMatrix(p.batch, [&](int64_t i) {
      double perturbation = 0;
      return CUSOLVER(Xgesvdp, handle.dense, handle.parameters, ModeOf(p), !p.full, m, n, type,
                      memory.At<T>(0, i, m * n), m, real, memory.At<RealOf<T>>(1, i, n), type,
                      memory.At<T>(2, i, m * x.u_columns), m, type, memory.At<T>(3, i, n * n), n, type,
                      memory.workspace, bytes.device, memory.host_workspace, bytes.host, memory.At<int>(4, i, 1),
                      &perturbation);
    });
  };
  return {Waits("gesvdp"), x.operands(plan), find_workspace, enqueue};
}

template <typename T>
Routine Gesvdj(const SolverPlan& plan, const TallSvd& x) {
  const SolverProblem p = plan.problem;
  const int64_t m = x.m, n = x.n;
  const auto find_workspace = [=](const Handle& handle, Workspace& bytes) {
    return FindWorkspace<T>(bytes, [&](int* count) {
      return CUSOLVER_TYPED(gesvdj_bufferSize, gesvdj_bufferSize, handle.dense, ModeOf(p), !p.full, x.m, x.n, nullptr,
                            x.m, nullptr, nullptr, x.m, nullptr, x.n, count, handle.jacobi);
    });
  };
  const auto enqueue = [=](const Handle& handle, const RoutineMemory& memory, const Workspace& bytes) {
    return ForEachMatrix(p.batch, [&](int64_t i) {
      return CUSOLVER_TYPED(gesvdj, gesvdj, handle.dense, ModeOf(p), !p.full, x.m, x.n, memory.At<T>(0, i, m * n), x.m,
                            memory.At<RealOf<T>>(1, i, n), memory.At<T>(2, i, m * x.u_columns), x.m,
                            memory.At<T>(3, i, n * n), x.n, static_cast<T*>(memory.workspace), CountOf<T>(bytes),
                            memory.At<int>(4, i, 1), handle.jacobi);
    });
  };
  return {Waits("gesvdj"), x.operands(plan), find_workspace, enqueue};
}

// U is square.
template <typename T>
Routine GesvdjBatched(const SolverPlan& plan, const TallSvd& x) {
  const SolverProblem p = plan.problem;
  const int64_t m = x.m, n = x.n;
  const int most = static_cast<int>(std::min(p.batch, kMaxKernelBatch));
  const auto find_workspace = [=](const Handle& handle, Workspace& bytes) {
    return FindWorkspace<T>(bytes, [&](int* count) {
      return CUSOLVER_TYPED(gesvdjBatched_bufferSize, gesvdjBatched_bufferSize, handle.dense, ModeOf(p), x.m, x.n,
                            nullptr, x.m, nullptr, nullptr, x.m, nullptr, x.n, count, handle.jacobi, most);
    });
  };
  const auto enqueue = [=](const Handle& handle, const RoutineMemory& memory, const Workspace& bytes) {
    return ForEachRun(p.batch, most, [&](int64_t i, int count) {
      return CUSOLVER_TYPED(gesvdjBatched, gesvdjBatched, handle.dense, ModeOf(p), x.m, x.n, memory.At<T>(0, i, m * n),
                            x.m, memory.At<RealOf<T>>(1, i, n), memory.At<T>(2, i, m * m), x.m,
                            memory.At<T>(3, i, n * n), x.n, static_cast<T*>(memory.workspace), CountOf<T>(bytes),
                            memory.At<int>(4, i, 1), handle.jacobi, count);
    });
  };
  return {"", x.operands(plan), find_workspace, enqueue};
}

Algorithm ChooseAlgorithm(const SolverProblem& p) {
  // Up to the first Jacobi's method is the fastest, and past the second only QR iteration works.
  constexpr int64_t kMaxJacobiRows = 1024, kMaxChosenRows = 65535;
  const int64_t rows = std::max(p.rows, p.columns);
  if (p.algorithm != Algorithm::kAutomatic && rows <= kMaxChosenRows) return p.algorithm;
  return rows <= kMaxJacobiRows ? Algorithm::kJacobi : Algorithm::kQrIteration;
}

}  // namespace

absl::Status PlanEigh(SolverPlan& plan) {
  const SolverProblem p = plan.problem;
  const int64_t n = p.rows, matrix_bytes = n * n * ByteSize(p.type);
  THUNKRT_RETURN_IF_ERROR(plan.staging.Measure(plan.operands.a, n, n, /*lower_only=*/true));
  THUNKRT_ASSIGN_OR_RETURN(
      const Operand a, plan.staging.Load(plan.operands.a, n, n, n, kBeforeIteration | staging::kHermitianUpperOnly));
  const Operand values = plan.sink.Scratch(plan.operands.values.bytes);
  const cudaDataType type = CudaDataType(p.type), real = CudaDataType(RealType(p.type));
  // The routine counts a call's bytes in an int, and its workspace grows with the number of matrices.
  constexpr int64_t kMaxMatrices = 1 << 15;
  const auto most = std::make_shared<int64_t>(
      std::clamp<int64_t>(std::numeric_limits<int>::max() / matrix_bytes, 1, std::min(p.batch, kMaxMatrices)));
  const auto find_workspace = [&](const Handle& handle, Workspace& bytes) {
    for (;; *most /= 2) {
      THUNKRT_RETURN_IF_ERROR(CUSOLVER(XsyevBatched_bufferSize, handle.dense, handle.parameters, ModeOf(p),
                                       CUBLAS_FILL_MODE_LOWER, n, type, nullptr, n, real, nullptr, type, &bytes.device,
                                       &bytes.host, *most));
      if (*most == 1 || std::cmp_less_equal(bytes.device, plan.options.max_workspace_bytes)) return absl::OkStatus();
    }
  };
  const auto enqueue = [=](const Handle& handle, const RoutineMemory& memory, const Workspace& bytes) {
    return ForEachRun(p.batch, *most, [&](int64_t i, int count) {
      return CUSOLVER(XsyevBatched, handle.dense, handle.parameters, ModeOf(p), CUBLAS_FILL_MODE_LOWER, n, type,
                      memory.At<char>(0, i, matrix_bytes), n, real, memory.At<char>(1, i, values.bytes / p.batch), type,
                      memory.workspace, bytes.device, memory.host_workspace, bytes.host, memory.At<int>(2, i, 1),
                      count);
    });
  };
  THUNKRT_RETURN_IF_ERROR(
      plan.Add({Waits("syevBatched"), {a, values, plan.staging.statuses()}, find_workspace, enqueue}));
  THUNKRT_RETURN_IF_ERROR(plan.staging.StoreValues(values, plan.operands.values, n));
  return p.has_vectors ? plan.staging.Store(a, plan.operands.vectors, n, n, staging::kNanIfFailed) : absl::OkStatus();
}

// The library sees a wide row-major matrix as its tall transpose, whose vectors are the conjugates of those on the
// other side.
absl::Status PlanSvd(SolverPlan& plan) {
  constexpr int64_t kMaxBatchedRows = 32;
  const SolverProblem& p = plan.problem;
  const SolverOperands& operands = plan.operands;
  Staging& stage = plan.staging;
  const bool is_wide = p.rows < p.columns;
  const int64_t m = std::max(p.rows, p.columns), n = p.rank();
  const Algorithm algorithm = ChooseAlgorithm(p);
  const bool is_batched = algorithm == Algorithm::kJacobi && m <= kMaxBatchedRows;
  TallSvd x{static_cast<int>(m), static_cast<int>(n), static_cast<int>(p.full || is_batched ? m : n)};
  THUNKRT_RETURN_IF_ERROR(stage.Measure(operands.a, p.rows, p.columns));
  if (is_wide) {
    x.a = stage.Scratch(m * n);
    THUNKRT_RETURN_IF_ERROR(stage.Copy(operands.a, x.a, n, m, kBeforeIteration));
  } else {
    THUNKRT_ASSIGN_OR_RETURN(x.a, stage.Load(operands.a, m, n, n, kBeforeIteration));
  }
  // Some routines write vectors even where none are wanted.
  x.s = plan.sink.Scratch(operands.values.bytes);
  x.u = stage.Scratch(m * x.u_columns);
  x.v = stage.Scratch(n * n);
  THUNKRT_RETURN_IF_ERROR(WithCudaType(p.type, [&]<typename T>(T) {
    if (algorithm == Algorithm::kJacobi) return plan.Add(is_batched ? GesvdjBatched<T>(plan, x) : Gesvdj<T>(plan, x));
    return plan.Add(algorithm == Algorithm::kPolar ? Gesvdp<T>(plan, x) : Gesvd<T>(plan, x));
  }));
  THUNKRT_RETURN_IF_ERROR(stage.StoreValues(x.s, operands.values, n));
  if (!p.has_vectors) return absl::OkStatus();
  const int changes = staging::kNanIfFailed | (is_wide ? staging::kConjugate : 0);
  THUNKRT_RETURN_IF_ERROR(
      stage.Store(x.u, is_wide ? operands.vectors : operands.left_vectors, m, p.full ? m : n, changes));
  const Operand& square = is_wide ? operands.left_vectors : operands.vectors;
  return algorithm == Algorithm::kQrIteration ? stage.Copy(x.v, square, n, n, changes ^ staging::kConjugate)
                                              : stage.Store(x.v, square, n, n, changes);
}

}  // namespace thunkrt::cuda
