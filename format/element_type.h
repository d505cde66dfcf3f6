// The types of array elements.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"

namespace thunkrt {

enum class ElementType : uint8_t {
  kPred,
  kS8,
  kS16,
  kS32,
  kS64,
  kU8,
  kU16,
  kU32,
  kU64,
  kF16,
  kBF16,
  kF32,
  kF64,
  kC64,
  kC128
};

// "f32", "pred", ...
std::string_view Name(ElementType type);
absl::StatusOr<ElementType> ParseElementType(std::string_view name);
int64_t ByteSize(ElementType type);

constexpr bool IsSigned(ElementType type) { return type >= ElementType::kS8 && type <= ElementType::kS64; }
constexpr bool IsUnsigned(ElementType type) { return type >= ElementType::kU8 && type <= ElementType::kU64; }
constexpr bool IsInteger(ElementType type) { return IsSigned(type) || IsUnsigned(type); }
constexpr bool IsFloat(ElementType type) { return type >= ElementType::kF16 && type <= ElementType::kF64; }
constexpr bool IsComplex(ElementType type) { return type >= ElementType::kC64; }

// The type of a complex type's two parts; any other type itself.
constexpr ElementType RealType(ElementType type) {
  if (!IsComplex(type)) return type;
  return type == ElementType::kC64 ? ElementType::kF32 : ElementType::kF64;
}

template <typename Sink>
void AbslStringify(Sink& sink, ElementType type) {
  sink.Append(Name(type));
}

}  // namespace thunkrt
