// Between PJRT's types and shapes, and thunkrt's. A token is an empty pred array.
#pragma once

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "format/shape.h"
#include "xla/pjrt/c/pjrt_c_api.h"

namespace thunkrt::pjrt {

absl::StatusOr<Shape> ToShape(PJRT_Buffer_Type type, absl::Span<const int64_t> dims);
PJRT_Buffer_Type ToBufferType(ElementType type);

}  // namespace thunkrt::pjrt
