// Between PJRT's types and shapes, and thunkrt's.
#pragma once

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "format/shape.h"
#include "xla/pjrt/c/pjrt_c_api.h"

namespace thunkrt::pjrt {

// As the emitter holds one.
inline Shape TokenShape() { return {ElementType::kPred, {0}}; }

absl::StatusOr<Shape> ToShape(PJRT_Buffer_Type type, absl::Span<const int64_t> dims);
PJRT_Buffer_Type ToBufferType(ElementType type);

}  // namespace thunkrt::pjrt
