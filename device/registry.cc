#include "device/registry.h"

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "device/cuda/cuda_device.h"
#include "device/host/host_device.h"

namespace thunkrt {

DeviceList ListDevices() {
  DeviceList list;
  if (auto gpus = ListCudaDevices(); gpus.ok()) {
    list.devices = *std::move(gpus);
  } else {
    list.no_gpu_reason = gpus.status().message();
  }
  list.devices.push_back(DescribeHostDevice());
  return list;
}

absl::StatusOr<std::shared_ptr<Device>> OpenDevice(std::string_view id, const DeviceOptions& options) {
  if (id == "auto") return OpenDevice(ListDevices().devices.front().id(), options);
  if (id == "host") return OpenHostDevice(options);
  int ordinal = 0;
  std::string_view number = id;
  if (id == "cuda" || (absl::ConsumePrefix(&number, "cuda:") && absl::SimpleAtoi(number, &ordinal))) {
    return At(id, OpenCudaDevice(ordinal, options));
  }
  return Invalid("unknown device \"", id, "\"; use auto, host or cuda:N");
}

}  // namespace thunkrt
