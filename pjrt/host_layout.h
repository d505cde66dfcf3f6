// Arrays as a front end holds them in host memory: with any strides, and with a whole byte for an element of fewer
// bits.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "format/shape.h"
#include "xla/pjrt/c/pjrt_c_api.h"

namespace thunkrt::pjrt {

// In bytes, for each dimension.
using Strides = std::vector<int64_t>;

int64_t HostBytes(const Shape& shape);
// Those of a row-major array if `layout` is null.
absl::StatusOr<Strides> StridesOf(const Shape& shape, const PJRT_Buffer_MemoryLayout* layout);
// Whether such an array has the very bytes that it has on the device.
bool IsDeviceLayout(const Shape& shape, const Strides& strides);

void ToDeviceLayout(const Shape& shape, const void* from, const Strides& strides, void* to);
void FromDeviceLayout(const Shape& shape, const void* from, void* to, const Strides& strides);

}  // namespace thunkrt::pjrt
