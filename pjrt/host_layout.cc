#include "pjrt/host_layout.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/status.h"
#include "format/packing.h"

namespace thunkrt::pjrt {
namespace {

int64_t HostElementBytes(const Shape& shape) { return std::max(BitWidth(shape.type) / 8, 1); }

Strides RowMajor(const Shape& shape) {
  Strides strides(shape.rank(), HostElementBytes(shape));
  for (int i = shape.rank() - 1; i > 0; --i) strides[i - 1] = strides[i] * shape.dims[i];
  return strides;
}

struct StridedCopy {
  const Shape& shape;
  const Strides &from_strides, &to_strides;
  const int64_t element = HostElementBytes(shape);

  void operator()(const void* from, void* to, int dimension = 0) const {
    const bool is_run =
        dimension + 1 == shape.rank() && from_strides[dimension] == element && to_strides[dimension] == element;
    if (is_run || dimension == shape.rank()) {
      std::memcpy(to, from, element * (is_run ? shape.dims[dimension] : 1));
      return;
    }
    for (int64_t i = 0; i < shape.dims[dimension]; ++i) {
      (*this)(static_cast<const char*>(from) + i * from_strides[dimension],
              static_cast<char*>(to) + i * to_strides[dimension], dimension + 1);
    }
  }
};

}  // namespace

int64_t HostBytes(const Shape& shape) { return shape.elements() * HostElementBytes(shape); }

absl::StatusOr<Strides> StridesOf(const Shape& shape, const PJRT_Buffer_MemoryLayout* layout) {
  if (layout == nullptr || shape.elements() == 0) return RowMajor(shape);
  if (layout->type == PJRT_Buffer_MemoryLayout_Type_Strides) {
    if (layout->strides.num_byte_strides != shape.rank()) return Invalid("the strides do not suit ", shape);
    return Strides(layout->strides.byte_strides, layout->strides.byte_strides + shape.rank());
  }
  const absl::Span<const int64_t> order(layout->tiled.minor_to_major, layout->tiled.minor_to_major_size);
  Strides strides(shape.rank());
  std::iota(strides.begin(), strides.end(), 0);
  if (layout->tiled.num_tiles > 0 || !std::ranges::is_permutation(order, strides))
    return Invalid("the layout is tiled, or does not suit ", shape);
  int64_t stride = HostElementBytes(shape);
  for (const int64_t dimension : order) strides[dimension] = std::exchange(stride, stride * shape.dims[dimension]);
  return strides;
}

bool IsDeviceLayout(const Shape& shape, const Strides& strides) {
  if (shape.elements() == 0) return true;
  const Strides dense = RowMajor(shape);
  for (int i = 0; i < shape.rank(); ++i) {
    if (shape.dims[i] > 1 && strides[i] != dense[i]) return false;
  }
  return !IsPacked(shape.type);
}

void ToDeviceLayout(const Shape& shape, const void* from, const Strides& strides, void* to) {
  std::vector<char> wide(IsPacked(shape.type) ? HostBytes(shape) : 0);
  StridedCopy{shape, strides, RowMajor(shape)}(from, wide.empty() ? to : wide.data());
  if (!wide.empty()) Pack(shape.type, wide.data(), to, shape.elements());
}

void FromDeviceLayout(const Shape& shape, const void* from, void* to, const Strides& strides) {
  std::vector<char> wide(IsPacked(shape.type) ? HostBytes(shape) : 0);
  if (!wide.empty()) Unpack(shape.type, from, wide.data(), shape.elements());
  StridedCopy{shape, RowMajor(shape), strides}(wide.empty() ? from : wide.data(), to);
}

}  // namespace thunkrt::pjrt
