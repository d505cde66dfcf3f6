// What the host device's implementations are given. Each adds one Call, and they have nothing to share.
#pragma once

#include <string_view>

#include "device/library/implementation.h"

namespace thunkrt::host {

struct Backend {
  static constexpr std::string_view kDevice = "the host device";
};

}  // namespace thunkrt::host
