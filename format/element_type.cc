#include "format/element_type.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace thunkrt {
namespace {

static_assert(std::ranges::all_of(kElementTypes, [](const ElementTypeInfo& row) { return &InfoOf(row.type) == &row; }),
              "the rows must be in the order of the enumerators");
static_assert(std::ranges::all_of(kElementTypes,
                                  [](const ElementTypeInfo& row) { return std::has_single_bit<unsigned>(row.bits); }),
              "an element must not straddle bytes that it shares with others");
static_assert(std::ranges::all_of(kElementTypes,
                                  [](const ElementTypeInfo& row) {
                                    const int sign_bits = IsExponentOnly(row.type) ? 0 : 1;
                                    return !IsFloat(row.type) ||
                                           row.bits == sign_bits + row.exponent_bits + row.mantissa_bits;
                                  }),
              "a float's fields must fill its bits");

// Much faster than std::ldexp.
double PowerOfTwo(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52); }

// Of the smallest normal number. Subnormal numbers have the same spacing.
int MinExponent(const ElementTypeInfo& info) { return 1 - info.exponent_bias; }

uint32_t SignBit(const ElementTypeInfo& info) { return uint32_t{1} << (info.exponent_bits + info.mantissa_bits); }

// One more than the encoding of the largest finite number.
uint32_t FirstNonFinite(const ElementTypeInfo& info) {
  if (info.non_finite == NonFinite::kIeee) return SignBit(info) - (uint32_t{1} << info.mantissa_bits);
  return SignBit(info) - (info.non_finite == NonFinite::kNanOnly ? 1 : 0);
}

uint32_t EncodeExponent(const ElementTypeInfo& info, double value) {
  if (std::isnan(value) || value <= 0) return FirstNonFinite(info);
  const int exponent = static_cast<int>((std::bit_cast<uint64_t>(value) + (uint64_t{1} << 51)) >> 52) - 1023;
  return std::clamp(exponent + info.exponent_bias, 0, static_cast<int>(FirstNonFinite(info)));
}

}  // namespace

std::optional<ElementType> FindElementType(std::string_view ElementTypeInfo::* column, std::string_view name) {
  const auto* const found = std::ranges::find(kElementTypes, name, column);
  return name.empty() || found == std::end(kElementTypes) ? std::nullopt : std::optional(found->type);
}

absl::StatusOr<ElementType> ParseElementType(std::string_view name) {
  if (const std::optional<ElementType> type = FindElementType(&ElementTypeInfo::name, name)) return *type;
  const auto append_name = [](std::string* out, const ElementTypeInfo& row) { out->append(row.name); };
  return Invalid("unknown element type \"", name, "\"; the types are ",
                 absl::StrJoin(kElementTypes, ", ", append_name));
}

double MaxFinite(ElementType type) {
  if (IsNarrowFloat(type)) return DecodeNarrowFloat(type, FirstNonFinite(InfoOf(type)) - 1);
  return type == ElementType::kF32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

double LowestFinite(ElementType type) { return IsExponentOnly(type) ? DecodeNarrowFloat(type, 0) : -MaxFinite(type); }

uint32_t EncodeNarrowFloat(ElementType type, double value) {
  const ElementTypeInfo& info = InfoOf(type);
  if (IsExponentOnly(type)) return EncodeExponent(info, value);
  const uint32_t sign = std::signbit(value) ? SignBit(info) : 0;
  if (std::isnan(value)) {
    if (info.non_finite == NonFinite::kNanForNegativeZero) return SignBit(info);
    // The opposite sign is ml_dtypes' choice.
    if (info.non_finite == NonFinite::kNone) return sign ^ SignBit(info);
    return sign | FirstNonFinite(info) | uint32_t{1} << (info.mantissa_bits - 1);
  }
  // Every narrow float has overflowed by 2^128.
  const double magnitude = std::min(std::abs(value), 0x1p128);
  const int exponent = std::max(static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023, MinExponent(info));
  // This includes a normal number's leading 1, which carries into the exponent's field, as rounding up may too.
  const auto significand = static_cast<uint32_t>(std::rint(magnitude * PowerOfTwo(info.mantissa_bits - exponent)));
  const uint32_t bits = (static_cast<uint32_t>(exponent - MinExponent(info)) << info.mantissa_bits) + significand;
  if (info.non_finite == NonFinite::kNanForNegativeZero && bits == 0) return 0;
  return sign | std::min(bits, FirstNonFinite(info) - (info.non_finite == NonFinite::kNone ? 1 : 0));
}

double DecodeNarrowFloat(ElementType type, uint32_t bits) {
  const ElementTypeInfo& info = InfoOf(type);
  if (IsExponentOnly(type))
    return bits < FirstNonFinite(info) ? PowerOfTwo(static_cast<int>(bits) - info.exponent_bias) : std::nan("");
  if (info.non_finite == NonFinite::kNanForNegativeZero && bits == SignBit(info)) return std::nan("");
  const double sign = (bits & SignBit(info)) != 0 ? -1 : 1;
  bits &= SignBit(info) - 1;
  if (bits >= FirstNonFinite(info)) {
    return std::copysign(HasInfinity(type) && bits == FirstNonFinite(info) ? HUGE_VAL : std::nan(""), sign);
  }
  const int above_min = std::max(static_cast<int>(bits >> info.mantissa_bits) - 1, 0);
  const uint32_t significand = bits - (above_min << info.mantissa_bits);
  return sign * significand * PowerOfTwo(MinExponent(info) + above_min - info.mantissa_bits);
}

}  // namespace thunkrt
