// Stands in for cuda_device.cc where the build found no CUDA toolkit.
#include "device/cuda/cuda_device.h"

namespace thunkrt {

absl::StatusOr<std::vector<DeviceDescription>> ListCudaDevices() {
  return absl::NotFoundError("thunkrt was built without the CUDA toolkit");
}

absl::StatusOr<std::shared_ptr<Device>> OpenCudaDevice(int, const DeviceOptions&) { return ListCudaDevices().status(); }

}  // namespace thunkrt
