// A GPU's streams and events.
#pragma once

#include <memory>

#include "device/cuda/driver.h"
#include "device/device.h"

namespace thunkrt::cuda {

absl::StatusOr<std::shared_ptr<Stream>> MakeStream(std::shared_ptr<Device> device,
                                                   std::shared_ptr<const Context> context,
                                                   const StreamOptions& options);

}  // namespace thunkrt::cuda
