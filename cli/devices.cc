// thunkrt devices
#include "absl/strings/str_format.h"
#include "cli/commands.h"
#include "device/registry.h"

namespace thunkrt::cli {

Outcome Devices(const Options&) {
  const DeviceList list = ListDevices();
  for (const DeviceDescription& device : list.devices) {
    absl::PrintF("%-8s%s: %s, %s, %s\n", device.id(), device.model, device.architecture,
                 Counted(device.limits.multiprocessors, "multiprocessor", "multiprocessors"),
                 FormatBytes(device.memory_bytes));
  }
  if (!list.no_gpu_reason.empty()) absl::PrintF("no GPU: %s\n", list.no_gpu_reason);
  return Exit::kOk;
}

}  // namespace thunkrt::cli
