// The host device's streams, events and recordings.
#pragma once

#include <memory>

#include "device/device.h"

namespace thunkrt::host {

std::shared_ptr<Stream> MakeStream(std::shared_ptr<Device> device, const DeviceOptions& options);

}  // namespace thunkrt::host
