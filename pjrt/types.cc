#include "pjrt/types.h"

#include <algorithm>
#include <array>

#include "base/status.h"

namespace thunkrt::pjrt {
namespace {

// HLO's name for each PJRT_Buffer_Type, in their order.
constexpr std::string_view kTypeNames[] = {
    "invalid",       "pred",       "s8",         "s16", "s32",  "s64",      "u8",      "u16",    "u32",
    "u64",           "f16",        "f32",        "f64", "bf16", "c64",      "c128",    "f8e5m2", "f8e4m3fn",
    "f8e4m3b11fnuz", "f8e5m2fnuz", "f8e4m3fnuz", "s4",  "u4",   "token",    "s2",      "u2",     "f8e4m3",
    "f8e3m4",        "f8e8m0fnu",  "f4e2m1fn",   "s1",  "u1",   "f6e2m3fn", "f6e3m2fn"};
static_assert(kTypeNames[PJRT_Buffer_Type_TOKEN] == "token" && kTypeNames[PJRT_Buffer_Type_F6E3M2FN] == "f6e3m2fn");

constexpr auto kBufferTypes = [] {
  std::array<PJRT_Buffer_Type, std::size(kElementTypes)> types{};
  for (size_t i = 0; i < types.size(); ++i)
    types[i] = static_cast<PJRT_Buffer_Type>(std::ranges::find(kTypeNames, kElementTypes[i].name) - kTypeNames);
  return types;
}();

}  // namespace

absl::StatusOr<Shape> ToShape(PJRT_Buffer_Type type, absl::Span<const int64_t> dims) {
  if (type == PJRT_Buffer_Type_TOKEN) return TokenShape();
  const auto* const found = std::ranges::find(kBufferTypes, type);
  if (found == kBufferTypes.end()) {
    return absl::UnimplementedError(
        absl::StrCat("thunkrt has no arrays of type ", kTypeNames[type < std::size(kTypeNames) ? type : 0]));
  }
  Shape shape{kElementTypes[found - kBufferTypes.begin()].type, {dims.begin(), dims.end()}};
  THUNKRT_RETURN_IF_ERROR(shape.Check());
  return shape;
}

PJRT_Buffer_Type ToBufferType(ElementType type) { return kBufferTypes[static_cast<int>(type)]; }

}  // namespace thunkrt::pjrt
