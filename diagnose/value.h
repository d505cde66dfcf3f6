// An array of which some elements may never have been written, and how `check` compares those.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "diagnose/check.h"
#include "format/host_array.h"

namespace thunkrt::diagnose {

struct Value {
  // Unwritten elements are 0.
  HostArray array;
  // A flag for each element, set if it is unwritten. It may be empty if none is.
  std::vector<char> unwritten;

  std::optional<int64_t> FirstUnwritten() const;
};

// Zeroes its bytes. Packed elements that share a byte are written, or not, together.
void ClearElement(HostArray& array, int64_t index);

struct Difference {
  // None if the shapes differ.
  std::optional<int64_t> element;
  // "3 of 8 elements differ; first at [2]: got 1, expected 2 ..."
  std::string text;
};

// Compares the elements that are written in `want`, with the tolerance that suits `thunk`, which may be null.
std::optional<Difference> Compare(HostArray got, const Value& want, const Thunk* thunk, const CheckOptions& options);

// The first NaN, or the first infinity.
std::optional<int64_t> FindNonFinite(const HostArray& array, bool nan);

}  // namespace thunkrt::diagnose
