#include "format/host_array.h"

#include <algorithm>
#include <new>
#include <type_traits>

#include "base/status.h"
#include "format/packing.h"

namespace thunkrt {
namespace {

template <typename Signed, typename Visitor>
auto VisitInteger(ElementType type, Visitor visit) {
  return IsSigned(type) ? visit(Signed{}) : visit(std::make_unsigned_t<Signed>{});
}

// Calls `visit` with a value of the C++ type that holds elements of `type`. For a pred or a narrow float, that is the
// unsigned integer of its size.
template <typename Visitor>
auto VisitType(ElementType type, Visitor visit) {
  const int bits = BitWidth(type);
  if (IsComplex(type)) return bits == 64 ? visit(std::complex<float>{}) : visit(std::complex<double>{});
  if (IsFloat(type) && !IsNarrowFloat(type)) return bits == 32 ? visit(float{}) : visit(double{});
  if (bits == 8) return VisitInteger<int8_t>(type, visit);
  if (bits == 16) return VisitInteger<int16_t>(type, visit);
  return bits == 32 ? VisitInteger<int32_t>(type, visit) : VisitInteger<int64_t>(type, visit);
}

}  // namespace

absl::StatusOr<HostArray> HostArray::Create(Shape shape) {
  THUNKRT_RETURN_IF_ERROR(shape.Check());
  const std::string wanted = absl::StrCat(shape, ", ", shape.bytes(), " bytes");
  try {
    return HostArray(std::move(shape));
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of host memory for " + wanted);
  }
}

bool HostArray::operator==(const HostArray& other) const {
  if (shape_ != other.shape_) return false;
  if (IsPacked(shape_.type) && !bytes_.empty()) {
    const int64_t spare_bits = 8 * shape_.bytes() - shape_.elements() * BitWidth(shape_.type);
    return std::equal(bytes_.begin(), bytes_.end() - 1, other.bytes_.begin()) &&
           ((bytes_.back() ^ other.bytes_.back()) & 0xFF >> spare_bits) == 0;
  }
  if (shape_.type != ElementType::kPred) return bytes_ == other.bytes_;
  return std::ranges::equal(bytes_, other.bytes_, [](char a, char b) { return (a != 0) == (b != 0); });
}

std::complex<double> HostArray::Get(int64_t index) const {
  if (shape_.type == ElementType::kPred) return as<uint8_t>()[index] != 0 ? 1 : 0;
  if (IsPacked(shape_.type)) {
    const int bits = LoadPacked(shape_.type, data(), index);
    const int sign = IsSigned(shape_.type) ? 1 << (BitWidth(shape_.type) - 1) : 0;
    return IsFloat(shape_.type) ? DecodeNarrowFloat(shape_.type, bits) : (bits ^ sign) - sign;
  }
  const std::complex<double> stored = VisitType(shape_.type, [&]<typename T>(T) -> std::complex<double> {
    if constexpr (std::is_arithmetic_v<T>) {
      return static_cast<double>(as<T>()[index]);
    } else {
      return as<T>()[index];
    }
  });
  return IsNarrowFloat(shape_.type) ? DecodeNarrowFloat(shape_.type, static_cast<uint32_t>(stored.real())) : stored;
}

void HostArray::Set(int64_t index, std::complex<double> value) {
  if (shape_.type == ElementType::kPred) value = value != 0.0 ? 1 : 0;
  if (IsNarrowFloat(shape_.type)) value = EncodeNarrowFloat(shape_.type, value.real());
  if (IsPacked(shape_.type))
    return StorePacked(shape_.type, data(), index, static_cast<uint8_t>(static_cast<int64_t>(value.real())));
  VisitType(shape_.type, [&]<typename T>(T) {
    if constexpr (std::is_arithmetic_v<T>) {
      as<T>()[index] = static_cast<T>(value.real());
    } else {
      as<T>()[index] = static_cast<T>(value);
    }
  });
}

}  // namespace thunkrt
