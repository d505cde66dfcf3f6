// An array of any type that the libraries take, read and written as double-precision numbers.
#pragma once

#include <complex>
#include <cstdint>

#include "format/element_type.h"

namespace thunkrt::host {

using Number = std::complex<double>;

struct Elements {
  ElementType type = ElementType::kF32;
  void* data = nullptr;

  Number Get(int64_t index) const;
  // Rounds; a real type drops the imaginary part. For s32 the value is in range.
  void Set(int64_t index, Number value) const;
};

}  // namespace thunkrt::host
