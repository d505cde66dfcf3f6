// Where each element of a [batch, m, n] lies in some array, through any transposes, reshapes and broadcasts.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "emitter/hlo/graph/graph_builder.h"

namespace thunkrt::hlo {

// Axes 1 and 2 are those of a matrix.
inline int OtherAxis(int axis) { return 3 - axis; }

struct IndexMap {
  // An axis is a number with these digits, the most significant first. None has size 1, and no two could be one.
  struct Digit {
    int64_t size, stride;
    bool operator==(const Digit&) const = default;
  };
  using Axis = std::vector<Digit>;

  static IndexMap Dense(const Dims& dims);

  Dims dims() const;
  bool Uses(int axis) const;
  // The places in what `view` is a view of, if digits can say that.
  std::optional<IndexMap> Through(const Strided& view) const;
  // [batch, that axis, `width` elements that are `stride` apart].
  IndexMap Lines(int axis, int64_t width = 1, int64_t stride = 1) const;
  // With `axis` as axis 1.
  IndexMap Facing(int axis) const;
  // With a dimension for each digit.
  Strided AsView() const;
  // The [batch, m, n] itself.
  Node* Of(GraphBuilder& graph, Node* array) const;

  bool operator==(const IndexMap&) const = default;

  std::array<Axis, 3> axes;
  int64_t offset = 0;
};

// An array, seen as [batch, m, n].
struct Mapped {
  // The same elements in what the array is a view of, as far down as digits reach.
  Mapped Deepest() const;
  Node* Value(GraphBuilder& graph) const { return map.Of(graph, array); }
  // `array` may be null.
  bool operator==(const Mapped&) const = default;

  Node* array = nullptr;
  IndexMap map;
};

// If `view` has each of `elements` once: the view that undoes it.
std::optional<Strided> Inverse(const Strided& view, int64_t elements);

}  // namespace thunkrt::hlo
