#include "device/library/problem.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace thunkrt {

std::string_view Name(Activation activation) {
  constexpr std::string_view kNames[] = {"none", "relu", "gelu"};
  return kNames[static_cast<int>(activation)];
}

ElementType SumType(ElementType type) {
  if (IsFloat(type) && ByteSize(type) < 4) return ElementType::kF32;
  return type == ElementType::kS8 ? ElementType::kS32 : type;
}

std::string KeyText(const Extents& extents) { return absl::StrCat("[", absl::StrJoin(extents, ","), "]"); }

std::string KeyText(Activation activation, bool allow_tf32) {
  return absl::StrCat(activation == Activation::kNone ? "" : absl::StrCat(" ", Name(activation)),
                      allow_tf32 ? " tf32" : "");
}

}  // namespace thunkrt
