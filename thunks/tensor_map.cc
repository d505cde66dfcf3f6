#include "thunks/tensor_map.h"

#include <algorithm>

#include "base/math.h"
#include "base/status.h"
#include "format/program.pb.h"
#include "thunks/size.h"

namespace thunkrt {
namespace {

// The address, the strides and a row of the box are multiples of this many bytes.
constexpr int32_t kMapUnit = 16;
constexpr int64_t kMaxMapDim = int64_t{1} << 32;
constexpr int64_t kMaxMapStrideBytes = (int64_t{1} << 40) - kMapUnit;
constexpr int64_t kMaxBoxDim = 256;

absl::Status CheckOneOf(std::string_view field, int64_t value, int64_t smallest) {
  if (value == 0 || value == smallest || value == 2 * smallest || value == 4 * smallest) return absl::OkStatus();
  return Invalid(field, " is ", value, " but must be 0, ", smallest, ", ", 2 * smallest, " or ", 4 * smallest);
}

absl::Status CheckBox(const TensorMap& map) {
  if (map.box.size() != map.dims.size()) {
    return Invalid("box has ", map.box.size(), " sizes but there are ", map.dims.size(), " dimensions");
  }
  for (const int64_t size : map.box) {
    if (size < 1 || size > kMaxBoxDim) return Invalid("box has the size ", size, " but each is from 1 to ", kMaxBoxDim);
  }
  const int64_t row = map.box.back() * ByteSize(map.type);
  if (row % kMapUnit != 0) return Invalid("a row of the box is ", row, " bytes, which is no multiple of ", kMapUnit);
  THUNKRT_RETURN_IF_ERROR(CheckOneOf("swizzle_bytes", map.swizzle_bytes, 32));
  if (map.swizzle_bytes == 0 || row <= map.swizzle_bytes) return absl::OkStatus();
  return Invalid("a row of the box is ", row, " bytes, more than the swizzle of ", map.swizzle_bytes);
}

absl::Status CheckExtent(const TensorMap& map, const Shape& buffer) {
  if (map.strides.size() != map.dims.size() || map.strides.back() != 1) {
    return Invalid("strides must have an entry for each of the ", map.dims.size(), " dimensions, the last of them 1");
  }
  int64_t needed = 1;
  for (size_t i = 0; i < map.dims.size(); ++i) {
    if (map.dims[i] < 0 || map.dims[i] > kMaxMapDim) {
      return Invalid("dimension ", i, " is ", map.dims[i], " but the limit is ", kMaxMapDim);
    }
    const int64_t bytes = SaturatingMul(map.strides[i], ByteSize(map.type));
    if (i + 1 < map.dims.size() && (bytes < 0 || bytes > kMaxMapStrideBytes || bytes % kMapUnit != 0)) {
      return Invalid("the stride of dimension ", i, " is ", bytes, " bytes but must be a multiple of ", kMapUnit,
                     " from 0 to ", kMaxMapStrideBytes);
    }
    needed = SaturatingAdd(needed, SaturatingMul(std::max<int64_t>(map.dims[i] - 1, 0), map.strides[i]));
  }
  if (needed <= buffer.elements() || std::ranges::count(map.dims, 0) > 0) return absl::OkStatus();
  return Invalid("it reaches over ", needed, " elements but the buffer is ", buffer);
}

}  // namespace

absl::StatusOr<TensorMap> ReadTensorMap(const proto::Argument_TensorMap& message, const Sizes& sizes, Use& use) {
  THUNKRT_ASSIGN_OR_RETURN(const auto given, Evaluated(message, sizes));
  TensorMap map{.type = use.shape().type,
                .dims = {given.dims().begin(), given.dims().end()},
                .strides = {given.strides().begin(), given.strides().end()},
                .box = {given.box().begin(), given.box().end()},
                .swizzle_bytes = given.swizzle_bytes(),
                .l2_promotion_bytes = given.l2_promotion_bytes(),
                .fill_nan = given.fill_nan()};
  if (IsComplex(map.type)) return Invalid("it cannot hold ", map.type, "; take a view of the parts");
  if (IsPacked(map.type)) return Invalid("it cannot hold ", map.type, "; take a view of the bytes");
  if (map.fill_nan && !IsFloat(map.type)) return Invalid("fill_nan is set but ", map.type, " has no NaN");
  if (map.fill_nan && IsMinifloat(map.type)) return Invalid("fill_nan is set but a GPU copies ", map.type, " as bytes");
  if (map.dims.empty()) map.dims = use.shape().dims;
  if (map.dims.empty() || map.dims.size() > TensorMap::kMaxRank) {
    return Invalid("it has ", map.dims.size(), " dimensions but must have 1 to ", TensorMap::kMaxRank);
  }
  if (map.strides.empty()) {
    map.strides.assign(map.dims.size(), 1);
    for (size_t i = map.dims.size() - 1; i > 0; --i) map.strides[i - 1] = SaturatingMul(map.strides[i], map.dims[i]);
  }
  THUNKRT_RETURN_IF_ERROR(CheckExtent(map, use.shape()));
  THUNKRT_RETURN_IF_ERROR(CheckBox(map));
  THUNKRT_RETURN_IF_ERROR(CheckOneOf("l2_promotion_bytes", map.l2_promotion_bytes, 64));
  if (use.operand.offset % kMapUnit != 0) {
    return Invalid("it must be aligned to ", kMapUnit, " bytes but is a view at offset ", use.operand.offset);
  }
  use.operand = use.AlignedUpTo(kMapUnit);
  return map;
}

}  // namespace thunkrt
