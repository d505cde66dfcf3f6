// cuSOLVER's dense routines, opened at run time.
#pragma once

#include <cusolverDn.h>

#include <memory>

#include "absl/functional/function_ref.h"
#include "device/cuda/library/backend.h"

namespace thunkrt::cuda {

// clang-format off
#define THUNKRT_CUSOLVER_TYPED(F, real, complex) \
  F(cusolverDnS##real) F(cusolverDnD##real) F(cusolverDnC##complex) F(cusolverDnZ##complex)
#define THUNKRT_CUSOLVER_SIZED(F, real, complex) \
  THUNKRT_CUSOLVER_TYPED(F, real, complex) THUNKRT_CUSOLVER_TYPED(F, real##_bufferSize, complex##_bufferSize)
#define THUNKRT_CUSOLVER_FUNCTIONS(F) \
  F(cusolverDnCreate) F(cusolverDnSetStream) F(cusolverDnCreateParams) F(cusolverDnCreateGesvdjInfo) \
  F(cusolverDnXpotrf) F(cusolverDnXpotrf_bufferSize) F(cusolverDnXsyevBatched) F(cusolverDnXsyevBatched_bufferSize) \
  F(cusolverDnXgesvd) F(cusolverDnXgesvd_bufferSize) F(cusolverDnXgesvdp) F(cusolverDnXgesvdp_bufferSize) \
  THUNKRT_CUSOLVER_TYPED(F, potrfBatched, potrfBatched) \
  THUNKRT_CUSOLVER_SIZED(F, getrf, getrf) THUNKRT_CUSOLVER_SIZED(F, geqrf, geqrf) \
  THUNKRT_CUSOLVER_SIZED(F, orgqr, ungqr) THUNKRT_CUSOLVER_SIZED(F, ormqr, unmqr) \
  THUNKRT_CUSOLVER_SIZED(F, gesvdj, gesvdj) THUNKRT_CUSOLVER_SIZED(F, gesvdjBatched, gesvdjBatched)
// clang-format on

// One stream's handles: one for captures and one for other calls, each made when it is first needed.
//
// A handle has a workspace of its own for its cuBLAS calls, so no two calls that were made with one may overlap.
class Cusolver {
 public:
  struct Api {
    THUNKRT_CUSOLVER_FUNCTIONS(THUNKRT_DECLARE_FUNCTION)
  };
  // With the settings that some routines take, all at their defaults.
  struct Handle {
    cusolverDnHandle_t dense = nullptr;
    cusolverDnParams_t parameters = nullptr;
    gesvdjInfo_t jacobi = nullptr;
  };

  static absl::StatusOr<std::shared_ptr<Cusolver>> Open(const Backend& backend);
  // Only once Open() has succeeded.
  static const Api& api();
  static absl::Status Check(cusolverStatus_t status, const char* call);

  explicit Cusolver(std::shared_ptr<const Context> context) : context_(std::move(context)) {}

  // Calls `ask`, which enqueues nothing, with the handle that such a call will get.
  absl::Status Ask(bool for_captures, absl::FunctionRef<absl::Status(const Handle&)> ask);
  // Calls `enqueue` with a handle whose work goes in the order of `stream`.
  absl::Status Enqueue(CUstream stream, absl::FunctionRef<absl::Status(const Handle&)> enqueue);

 private:
  struct Session;
  absl::StatusOr<const Session*> SessionFor(bool captures);

  const std::shared_ptr<const Context> context_;
  std::shared_ptr<void> direct_, capturing_;
};

}  // namespace thunkrt::cuda
