// The element type and dimensions of a dense row-major array.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "format/element_type.h"

namespace thunkrt {

inline constexpr int64_t kMaxArrayBytes = int64_t{1} << 44;
inline constexpr int kMaxRank = 64;

struct Shape {
  ElementType type = ElementType::kF32;
  std::vector<int64_t> dims;

  // Reads "f32[2,3]" or "pred[]". The result has passed Check().
  static absl::StatusOr<Shape> Parse(std::string_view text);

  // Refuses negative dimensions and shapes past the limits above. After it, no product of dimensions overflows.
  absl::Status Check() const;

  int rank() const { return static_cast<int>(dims.size()); }
  int64_t elements() const;
  int64_t bytes() const { return (elements() * BitWidth(type) + 7) / 8; }
  std::string ToString() const;

  bool operator==(const Shape&) const = default;

  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Shape& shape) {
    sink.Append(shape.ToString());
  }
};

}  // namespace thunkrt
