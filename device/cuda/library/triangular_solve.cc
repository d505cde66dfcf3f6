// TriangularSolve by cuBLAS's trsm.
//
// cuBLAS is column-major, and sees a row-major matrix as its transpose. So it is asked for x^T op(a)^T = b^T: the side
// and the triangle change over, and op stays as it is. A single vector has no layout, and is kept on the right of the
// matrix, where cuBLAS has a faster routine for it.

#include "device/library/triangular_solve.h"

#include <algorithm>

#include "device/cuda/library/cublas.h"

namespace thunkrt::cuda {
namespace {

// The size of cuBLAS's own workspace on most GPUs.
constexpr int64_t kWorkspaceBytes = 4 << 20;
// A few large systems are solved sooner one by one.
constexpr int64_t kMaxBatchedOrderPerSystem = 128;

// Its operands are a, x, the table of addresses if it is batched, and any workspace.
class Trsm final : public Operation {
 public:
  Trsm(std::shared_ptr<Cublas> library, const TriangularSolveProblem& problem, bool batched, int64_t workspace_bytes)
      : library_(std::move(library)), problem_(problem), batched_(batched), workspace_bytes_(workspace_bytes) {}

  absl::Status Run(void* stream, absl::Span<void* const> operands) override {
    THUNKRT_ASSIGN_OR_RETURN(cublasHandle_t handle,
                             library_->On(stream, workspace_bytes_ > 0 ? operands.back() : nullptr, workspace_bytes_));
    const Cublas::Api& api = Cublas::api();
    switch (problem_.type) {
      case ElementType::kF32:
        return Solve(handle, api.cublasStrsm, api.cublasStrsmBatched, 1.0f, operands);
      case ElementType::kF64:
        return Solve(handle, api.cublasDtrsm, api.cublasDtrsmBatched, 1.0, operands);
      case ElementType::kC64:
        return Solve(handle, api.cublasCtrsm, api.cublasCtrsmBatched, cuComplex{1, 0}, operands);
      default:
        return Solve(handle, api.cublasZtrsm, api.cublasZtrsmBatched, cuDoubleComplex{1, 0}, operands);
    }
  }

 private:
  template <typename T>
  absl::Status Solve(cublasHandle_t handle, auto trsm, auto trsm_batched, const T& one,
                     absl::Span<void* const> operands) const {
    const TriangularSolveProblem& p = problem_;
    constexpr cublasOperation_t kOperations[] = {CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C};
    cublasSideMode_t side = p.right_side ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT;
    cublasOperation_t operation = kOperations[static_cast<int>(p.transpose_a)];
    int m = static_cast<int>(p.columns), n = static_cast<int>(p.rows);
    if (side == CUBLAS_SIDE_RIGHT && m == 1 && (operation != CUBLAS_OP_C || !IsComplex(p.type))) {
      side = CUBLAS_SIDE_LEFT;
      operation = operation == CUBLAS_OP_N ? CUBLAS_OP_T : CUBLAS_OP_N;
      std::swap(m, n);
    }
    const auto call = [&](auto routine, auto a, auto x, auto... count) {
      return routine(handle, side, p.upper ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER, operation,
                     p.unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT, m, n, &one, a,
                     static_cast<int>(p.order()), x, m, count...);
    };
    if (batched_) {
      T* const* table = static_cast<T* const*>(operands[2]);
      for (int64_t i = 0; i < p.batch; i += kMaxKernelBatch) {
        const int count = static_cast<int>(std::min(kMaxKernelBatch, p.batch - i));
        THUNKRT_RETURN_IF_ERROR(
            Cublas::Check(call(trsm_batched, table + i, table + p.batch + i, count), "trsmBatched"));
      }
      return absl::OkStatus();
    }
    T *a = static_cast<T*>(operands[0]), *x = static_cast<T*>(operands[1]);
    for (int64_t i = 0; i < p.batch; ++i) {
      THUNKRT_RETURN_IF_ERROR(Cublas::Check(call(trsm, a + i * p.a_stride(), x + i * p.x_stride()), "trsm"));
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<Cublas> library_;
  const TriangularSolveProblem problem_;
  const bool batched_;
  const int64_t workspace_bytes_;
};

absl::Status AddTriangularSolve(Backend& backend, const TriangularSolveProblem& problem,
                                const TriangularSolveOperands& operands, const LibraryOptions& options,
                                CommandSink& sink) {
  THUNKRT_ASSIGN_OR_RETURN(const auto library, backend.Open<Cublas>());
  const int64_t workspace_bytes = std::clamp<int64_t>(options.max_workspace_bytes, 0, kWorkspaceBytes);
  const auto add = [&](bool batched, std::vector<Operand> at, CommandSink& recipe) {
    if (batched) {
      const int64_t size = ByteSize(problem.type);
      THUNKRT_ASSIGN_OR_RETURN(const Operand table,
                               AddAddressTable(backend.device, problem.batch, {at[0], problem.a_stride() * size},
                                               {at[1], problem.x_stride() * size}, recipe));
      at.push_back(table);
    }
    AddCall(std::make_shared<Trsm>(library, problem, batched, workspace_bytes), std::move(at), workspace_bytes, recipe);
    return absl::OkStatus();
  };
  const auto offer = [&](const std::vector<Operand>& stand_ins, Contest& contest) {
    if (problem.batch > 1 && problem.order() <= kMaxBatchedOrderPerSystem * problem.batch) {
      contest.Offer("batched", [&](CommandSink& recipe) { return add(true, stand_ins, recipe); });
    }
    contest.Offer("one by one", [&](CommandSink& recipe) { return add(false, stand_ins, recipe); });
  };
  const Search search{.library = "cuBLAS",
                      .problem = problem.ToString(),
                      .operands = {operands.a, operands.x},
                      .types = {problem.type, problem.type},
                      .offer = offer};
  // It is never tuned, since a triangular matrix of noise is too badly conditioned for answers to be compared.
  return backend.planner.Plan(search, {.max_workspace_bytes = workspace_bytes}, sink);
}

absl::Status PreloadTriangularSolve(Backend& backend, const TriangularSolveProblem&) {
  return PreloadAddressTable(backend.device);
}

const Implementation<Backend> kTriangularSolveImplementation(AddTriangularSolve, PreloadTriangularSolve);

}  // namespace
}  // namespace thunkrt::cuda
