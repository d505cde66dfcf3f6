// Gemm, Fft and Convolution as their definitions read, in plain loops and double precision. It shares no code with the
// thunks or with either device.
#pragma once

#include <complex>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace thunkrt::testing {

struct ExactArray {
  std::vector<int64_t> dims;
  std::vector<std::complex<double>> values;
};
using ExactArrays = std::map<std::string, ExactArray>;

// Runs one thunk, given as the text of a proto::Thunk, on the arrays that it names.
void RunReference(const std::string& thunk, ExactArrays& arrays);

}  // namespace thunkrt::testing
