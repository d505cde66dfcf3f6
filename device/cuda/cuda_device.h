// NVIDIA GPUs, through the driver API. A device shares its primary context with the rest of the process, and leaves the
// calling thread's current context as it was.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "device/device.h"

namespace thunkrt {

// Never empty: where there is no GPU, the error says why.
absl::StatusOr<std::vector<DeviceDescription>> ListCudaDevices();
absl::StatusOr<std::shared_ptr<Device>> OpenCudaDevice(int ordinal, const DeviceOptions& options);

}  // namespace thunkrt
