// The cases that every device is held to: rows written for each option, and seeded random mixtures of the options.
#pragma once

#include <string>
#include <vector>

namespace thunkrt::testing {

struct Case {
  // "gemm", "fft" or "convolution".
  std::string kind;
  // Each field that names a buffer, with its type, and last the one that is written: "lhs:f32[2,3] rhs:... out:...".
  // "+4" after a type puts the array that many bytes past an aligned address.
  std::string arrays;
  // The thunk's other fields, as text.
  std::string options;
};

std::vector<Case> WrittenCases(const std::string& kind);
std::vector<Case> RandomCases(const std::string& kind);

}  // namespace thunkrt::testing
