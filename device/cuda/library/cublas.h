// cuBLAS, opened at run time, and the tables of addresses that batched routines take.
#pragma once

#include <cublas_v2.h>

#include <memory>

#include "device/cuda/library/backend.h"

namespace thunkrt::cuda {

// clang-format off
#define THUNKRT_CUBLAS_FUNCTIONS(F) \
  F(cublasCreate) F(cublasGetStatusString) F(cublasSetStream) F(cublasSetWorkspace) \
  F(cublasStrsm) F(cublasDtrsm) F(cublasCtrsm) F(cublasZtrsm) \
  F(cublasStrsmBatched) F(cublasDtrsmBatched) F(cublasCtrsmBatched) F(cublasZtrsmBatched) \
  F(cublasSgetrfBatched) F(cublasDgetrfBatched) F(cublasCgetrfBatched) F(cublasZgetrfBatched) \
  F(cublasSgeqrfBatched) F(cublasDgeqrfBatched) F(cublasCgeqrfBatched) F(cublasZgeqrfBatched)
// clang-format on

// Many batched kernels put the batch on an axis of the grid that ends here.
inline constexpr int64_t kMaxKernelBatch = 65535;

// One stream's handle.
class Cublas {
 public:
  struct Api {
    THUNKRT_CUBLAS_FUNCTIONS(THUNKRT_DECLARE_FUNCTION)
  };

  static absl::StatusOr<std::shared_ptr<Cublas>> Open(const Backend& backend);
  // These two only once Open() has succeeded.
  static const Api& api();
  static absl::Status Check(cublasStatus_t status, const char* call);

  explicit Cublas(std::shared_ptr<void> handle) : handle_(std::move(handle)) {}

  // The handle, set to enqueue on `stream` and to use no memory but `workspace`.
  absl::StatusOr<cublasHandle_t> On(void* stream, void* workspace = nullptr, int64_t workspace_bytes = 0) const;

 private:
  const std::shared_ptr<void> handle_;
};

// One array of a batch, with this many bytes from each matrix to the next.
struct Batched {
  Operand array;
  int64_t stride_bytes = 0;
};

// Scratch with the address of each matrix of `first`, and then of each of `second`. Addresses change from run to run,
// so a kernel writes them.
absl::StatusOr<Operand> AddAddressTable(Device& device, int64_t batch, const Batched& first, const Batched& second,
                                        CommandSink& sink);
absl::Status PreloadAddressTable(Device& device);

}  // namespace thunkrt::cuda
