// An array in ordinary host memory: what files hold, and what is given to and taken from a program.
#pragma once

#include <complex>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "format/shape.h"

namespace thunkrt {

class HostArray {
 public:
  // Filled with zeros. `shape` has passed Shape::Check().
  explicit HostArray(Shape shape) : shape_(std::move(shape)), bytes_(shape_.bytes()) {}
  // For shapes that come from a user: an error where there is not that much memory.
  static absl::StatusOr<HostArray> Create(Shape shape);

  const Shape& shape() const { return shape_; }
  void* data() { return bytes_.data(); }
  const void* data() const { return bytes_.data(); }
  std::string_view bytes() const { return {bytes_.data(), bytes_.size()}; }

  // The bytes as values of T. Those of a packed type hold several elements each.
  template <typename T>
  absl::Span<T> as() {
    return {static_cast<T*>(data()), bytes_.size() / sizeof(T)};
  }
  template <typename T>
  absl::Span<const T> as() const {
    return {static_cast<const T*>(data()), bytes_.size() / sizeof(T)};
  }

  // Element `index` in row-major order, whatever the type. Exact, but for integers past 2^53.
  std::complex<double> Get(int64_t index) const;
  // Rounds to the type. For an integer type the value must be in range, but a packed one wraps it round.
  void Set(int64_t index, std::complex<double> value);

  // Bit for bit, except that any byte but 0 is a true pred, and that spare bits after packed elements do not count.
  bool operator==(const HostArray& other) const;

 private:
  Shape shape_;
  std::vector<char> bytes_;
};

}  // namespace thunkrt
