#include "format/element.h"

#include <charconv>
#include <cmath>
#include <cstring>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "format/packing.h"

namespace thunkrt {
namespace {

bool IsExact(ElementType type) { return type == ElementType::kPred || IsInteger(type); }

// A double that rounds to `type` as `value` itself would. For a type narrower than f64, the bits that a double cannot
// hold are not rounded but leave a mark in its last bit, so that only one rounding takes place.
double ToDoubleFor(ElementType type, absl::int128 value) {
  if (RealType(type) == ElementType::kF64) return static_cast<double>(value);
  const absl::uint128 magnitude = value < 0 ? -absl::uint128(value) : absl::uint128(value);
  int dropped = 0;
  while (magnitude >> dropped >= absl::uint128{1} << 53) ++dropped;
  const absl::uint128 kept = magnitude >> dropped;
  const double result = std::ldexp(static_cast<double>(kept << dropped == magnitude ? kept : kept | 1), dropped);
  return value < 0 ? -result : result;
}

std::string FormatReal(double value, ElementType type) {
  if (std::isnan(value)) return "nan";
  char text[32];
  const auto result = type == ElementType::kF64 ? std::to_chars(text, std::end(text), value)
                                                : std::to_chars(text, std::end(text), static_cast<float>(value));
  return {text, result.ptr};
}

}  // namespace

absl::int128 IntegerAt(const HostArray& array, int64_t index) {
  const ElementType type = array.shape().type;
  if (type == ElementType::kS64) return array.as<int64_t>()[index];
  if (type == ElementType::kU64) return array.as<uint64_t>()[index];
  return static_cast<int64_t>(array.Get(index).real());
}

absl::Status StoreInteger(HostArray& array, int64_t index, absl::int128 value) {
  const ElementType type = array.shape().type;
  if (!IsExact(type)) return StoreNumber(array, index, ToDoubleFor(type, value));
  const int64_t size = ByteSize(type);
  const int bits = type == ElementType::kPred ? 1 : BitWidth(type) - IsSigned(type);
  const absl::int128 end = absl::int128{1} << bits;
  if (value >= end || value < (IsSigned(type) ? -end : 0)) return Invalid("does not fit in ", type);
  const uint64_t low = absl::Int128Low64(value);
  if (IsPacked(type)) {
    StorePacked(type, array.data(), index, static_cast<uint8_t>(low));
  } else {
    std::memcpy(&array.as<char>()[index * size], &low, size);
  }
  return absl::OkStatus();
}

absl::Status StoreNumber(HostArray& array, int64_t index, std::complex<double> value) {
  const ElementType type = array.shape().type;
  if (value.imag() != 0 && !IsComplex(type)) return Invalid("has an imaginary part, which ", type, " cannot hold");
  if (IsExact(type)) {
    if (std::trunc(value.real()) != value.real()) return Invalid("is not an integer, as ", type, " needs");
    if (std::abs(value.real()) > 0x1p64) return Invalid("does not fit in ", type);
    return StoreInteger(array, index, static_cast<absl::int128>(value.real()));
  }
  if (InfoOf(type).non_finite == NonFinite::kNone && std::abs(value.real()) > MaxFinite(type))
    return Invalid("does not fit in ", type);
  array.Set(index, value);
  const std::complex<double> stored = array.Get(index);
  const auto keeps = [](double a, double b) {
    return std::isinf(a) == std::isinf(b) && std::isnan(a) == std::isnan(b);
  };
  if (!keeps(stored.real(), value.real()) || !keeps(stored.imag(), value.imag()))
    return Invalid("does not fit in ", type);
  return absl::OkStatus();
}

std::string FormatElement(const HostArray& array, int64_t index) {
  const ElementType type = array.shape().type;
  if (type == ElementType::kPred) return IntegerAt(array, index) != 0 ? "true" : "false";
  if (IsInteger(type)) return absl::StrCat(IntegerAt(array, index));
  const std::complex<double> value = array.Get(index);
  if (!IsComplex(type)) return FormatReal(value.real(), type);
  const std::string imag = FormatReal(value.imag(), RealType(type));
  return absl::StrCat(FormatReal(value.real(), RealType(type)), imag.starts_with('-') ? "" : "+", imag, "j");
}

std::string FormatIndex(const Shape& shape, int64_t index) {
  std::vector<int64_t> position(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    position[axis] = index % shape.dims[axis];
    index /= shape.dims[axis];
  }
  return absl::StrCat("[", absl::StrJoin(position, ","), "]");
}

}  // namespace thunkrt
