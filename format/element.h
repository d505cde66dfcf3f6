// Single elements of host arrays: storing a number without silently changing it, and showing one to people.
#pragma once

#include <complex>
#include <cstdint>
#include <string>

#include "absl/numeric/int128.h"
#include "absl/status/status.h"
#include "format/host_array.h"

namespace thunkrt {

// Exact. The array's type is an integer type or pred.
absl::int128 IntegerAt(const HostArray& array, int64_t index);

// Floating-point types round. Refused are a number outside the type's range, a fraction for an integer type, and an
// imaginary part for a real type. The error reads on from the number: "does not fit in s8".
absl::Status StoreInteger(HostArray& array, int64_t index, absl::int128 value);
absl::Status StoreNumber(HostArray& array, int64_t index, std::complex<double> value);

// The shortest literal that reads back as this element: "true", "-3", "0.1", "1+2j".
std::string FormatElement(const HostArray& array, int64_t index);
// "[1,2]" for element 5 of a 2 x 3 array.
std::string FormatIndex(const Shape& shape, int64_t index);

}  // namespace thunkrt
