// Values written as text: "3", "true", "-1.5e3", "nan", "inf", "1+2j", "[[1,2],[3,4]]".
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "format/host_array.h"

namespace thunkrt {

// Reads nested lists of exactly `shape`, or one value for every element. Integers are exact and must fit the type.
// A float is the value of its type that is nearest to the number as written. One value for a packed type
// fills the spare bits too, so that the bytes can be repeated.
absl::StatusOr<HostArray> ParseLiteral(std::string_view text, const Shape& shape);

}  // namespace thunkrt
