// Fitting an array from a file to the type of a buffer, since NumPy saves float64 and int64 unless told otherwise.
#pragma once

#include "absl/status/statusor.h"
#include "format/host_array.h"

namespace thunkrt {

// Refuses dimensions other than those of `wanted`, naming both shapes.
absl::Status CheckDimensions(const Shape& given, const Shape& wanted);

// Floating-point types round. Any other change of a value is refused, naming the element.
absl::StatusOr<HostArray> ConvertArray(HostArray array, ElementType type);

}  // namespace thunkrt
