#include "device/host/library/elements.h"

#include <Eigen/Core>

namespace thunkrt::host {

Number Elements::Get(int64_t index) const {
  switch (type) {
    case ElementType::kS8:
      return static_cast<const int8_t*>(data)[index];
    case ElementType::kS32:
      return static_cast<const int32_t*>(data)[index];
    case ElementType::kF8E4M3FN:
    case ElementType::kF8E5M2:
      return DecodeNarrowFloat(type, static_cast<const uint8_t*>(data)[index]);
    case ElementType::kF16:
      return static_cast<float>(static_cast<const Eigen::half*>(data)[index]);
    case ElementType::kBF16:
      return static_cast<float>(static_cast<const Eigen::bfloat16*>(data)[index]);
    case ElementType::kF32:
      return static_cast<const float*>(data)[index];
    case ElementType::kF64:
      return static_cast<const double*>(data)[index];
    case ElementType::kC64:
      return static_cast<const std::complex<float>*>(data)[index];
    default:
      return static_cast<const Number*>(data)[index];
  }
}

void Elements::Set(int64_t index, Number value) const {
  const auto narrow = static_cast<float>(value.real());
  switch (type) {
    case ElementType::kS32:
      static_cast<int32_t*>(data)[index] = static_cast<int32_t>(value.real());
      break;
    case ElementType::kF16:
      static_cast<Eigen::half*>(data)[index] = Eigen::half(narrow);
      break;
    case ElementType::kBF16:
      static_cast<Eigen::bfloat16*>(data)[index] = Eigen::bfloat16(narrow);
      break;
    case ElementType::kF32:
      static_cast<float*>(data)[index] = narrow;
      break;
    case ElementType::kF64:
      static_cast<double*>(data)[index] = value.real();
      break;
    case ElementType::kC64:
      static_cast<std::complex<float>*>(data)[index] = std::complex<float>(value);
      break;
    default:
      static_cast<Number*>(data)[index] = value;
  }
}

}  // namespace thunkrt::host
