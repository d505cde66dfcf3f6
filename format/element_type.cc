#include "format/element_type.h"

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace thunkrt {
namespace {

constexpr std::string_view kNames[] = {"pred", "s8",  "s16",  "s32", "s64", "u8",  "u16", "u32",
                                       "u64",  "f16", "bf16", "f32", "f64", "c64", "c128"};
constexpr int64_t kSizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};

}  // namespace

std::string_view Name(ElementType type) { return kNames[static_cast<int>(type)]; }

int64_t ByteSize(ElementType type) { return kSizes[static_cast<int>(type)]; }

absl::StatusOr<ElementType> ParseElementType(std::string_view name) {
  for (size_t i = 0; i < std::size(kNames); ++i) {
    if (kNames[i] == name) return static_cast<ElementType>(i);
  }
  return Invalid("unknown element type \"", name, "\"; the types are ", absl::StrJoin(kNames, ", "));
}

}  // namespace thunkrt
