// Which release of thunkrt this is.
#pragma once

#include <string_view>

namespace thunkrt {

inline constexpr std::string_view kRelease = "0.1.0";

}  // namespace thunkrt
