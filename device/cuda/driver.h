// The CUDA driver, opened at run time, and one device's primary context.
#pragma once

#include <cuda.h>

#include <map>
#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/status.h"
#include "device/dynamic_library.h"

namespace thunkrt::cuda {

// clang-format off
#define THUNKRT_DRIVER_FUNCTIONS(F) \
  F(cuInit) F(cuGetErrorName) F(cuGetErrorString) \
  F(cuDeviceGet) F(cuDeviceGetAttribute) F(cuDeviceGetCount) F(cuDeviceGetName) F(cuDeviceTotalMem) \
  F(cuDevicePrimaryCtxRelease) F(cuDevicePrimaryCtxRetain) F(cuCtxPopCurrent) F(cuCtxPushCurrent) \
  F(cuMemAllocAsync) F(cuMemFreeAsync) F(cuMemFreeHost) F(cuMemGetInfo) F(cuMemHostAlloc) F(cuMemcpyAsync) \
  F(cuMemsetD8Async) F(cuPointerGetAttributes) \
  F(cuStreamBeginCapture) F(cuStreamCreate) F(cuStreamDestroy) F(cuStreamEndCapture) F(cuStreamGetCtx) \
  F(cuStreamIsCapturing) F(cuStreamQuery) F(cuStreamSynchronize) F(cuStreamWaitEvent) \
  F(cuEventCreate) F(cuEventDestroy) F(cuEventElapsedTime) F(cuEventQuery) F(cuEventRecord) F(cuEventSynchronize) \
  F(cuModuleGetFunction) F(cuModuleLoadDataEx) F(cuModuleUnload) \
  F(cuFuncGetAttribute) F(cuFuncGetName) F(cuFuncGetParamInfo) F(cuFuncLoad) F(cuFuncSetAttribute) \
  F(cuKernelGetName) F(cuLaunchKernelEx) F(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
  F(cuGraphAddDependencies) F(cuGraphAddKernelNode) F(cuGraphAddMemcpyNode) F(cuGraphAddMemsetNode) \
  F(cuGraphAddEmptyNode) F(cuGraphAddNode) F(cuGraphConditionalHandleCreate) \
  F(cuGraphCreate) F(cuGraphDestroy) F(cuGraphGetEdges) F(cuGraphGetNodes) F(cuGraphInstantiate) F(cuGraphLaunch) \
  F(cuGraphExecDestroy) F(cuGraphExecKernelNodeSetParams) F(cuGraphExecMemcpyNodeSetParams) \
  F(cuGraphExecMemsetNodeSetParams) F(cuGraphKernelNodeCopyAttributes) F(cuGraphKernelNodeGetAttribute) \
  F(cuGraphKernelNodeGetParams) F(cuGraphKernelNodeSetAttribute) F(cuGraphMemcpyNodeGetParams) \
  F(cuGraphMemsetNodeGetParams) F(cuGraphNodeGetType)
// clang-format on

struct Driver {
  THUNKRT_DRIVER_FUNCTIONS(THUNKRT_DECLARE_FUNCTION)
};

// Opens and initialises the driver, once. The error says what is missing.
absl::Status LoadDriver();
// Only after LoadDriver() has succeeded, as it has wherever there is a Context.
const Driver& driver();

absl::Status DriverError(CUresult result, const char* call);
inline absl::Status ToStatus(CUresult result, const char* call) {
  return result == CUDA_SUCCESS ? absl::OkStatus() : DriverError(result, call);
}
// Calls the driver and gives an absl::Status: CU(cuStreamQuery, stream).
#define CU(function, ...) ::thunkrt::cuda::ToStatus(::thunkrt::cuda::driver().function(__VA_ARGS__), #function)

// Keeps a device's primary context, which other libraries in the process share, alive.
class Context : public std::enable_shared_from_this<Context> {
 public:
  static absl::StatusOr<std::shared_ptr<const Context>> Retain(CUdevice device);
  Context(const Context&) = delete;
  ~Context();

  CUcontext handle() const { return context_; }

  // A thing that is never destroyed while the context lives, but lent again: destroying a library's handle or freeing
  // pinned memory waits for the whole GPU, and spoils the captures of all threads. `destroy` also tells kinds apart.
  absl::StatusOr<std::shared_ptr<void>> Borrow(absl::FunctionRef<absl::StatusOr<void*>()> create,
                                               void (*destroy)(void*)) const;

 private:
  Context(CUdevice device, CUcontext context) : device_(device), context_(context) {}
  CUdevice device_;
  CUcontext context_;
  mutable std::mutex mutex_;
  mutable std::multimap<void (*)(void*), void*> idle_;
};

// Makes a context current until the end of the scope, then restores the caller's.
class ScopedContext {
 public:
  explicit ScopedContext(const Context& context)
      : pushed_(driver().cuCtxPushCurrent(context.handle()) == CUDA_SUCCESS) {}
  ScopedContext(const ScopedContext&) = delete;
  ~ScopedContext() {
    CUcontext popped = nullptr;
    if (pushed_) driver().cuCtxPopCurrent(&popped);
  }

 private:
  // If not, the calls in the scope report what is wrong.
  bool pushed_;
};

// Owns a driver handle: Owned<CUgraph, &Driver::cuGraphDestroy>.
template <auto kDestroy>
struct Destroyer {
  template <typename Handle>
  void operator()(Handle handle) const {
    (driver().*kDestroy)(handle);
  }
};
template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;
using OwnedGraph = Owned<CUgraph, &Driver::cuGraphDestroy>;
using OwnedStream = Owned<CUstream, &Driver::cuStreamDestroy>;

inline CUdeviceptr DevicePointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace thunkrt::cuda
