// The host device: the same kernels and the same contract as a GPU, on the CPU.
#pragma once

#include <memory>

#include "device/device.h"

namespace thunkrt {

DeviceDescription DescribeHostDevice();
std::shared_ptr<Device> OpenHostDevice(const DeviceOptions& options);

}  // namespace thunkrt
