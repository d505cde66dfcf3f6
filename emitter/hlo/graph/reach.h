// Which elements a view or an update can reach, for rewrites that must know without running it.
#pragma once

#include <optional>
#include <vector>

#include "emitter/hlo/graph/graph.h"
#include "emitter/hlo/graph/index.h"

namespace thunkrt::hlo {

// Adds `step` from 0 to `most` times.
struct Move {
  int64_t step = 0;
  int64_t most = 0;
};

// Every element of `start` is -1 or a sum of these moves, in units. Nothing if its arithmetic does not show that.
std::optional<std::vector<Move>> MovesOf(const Node* start);

// Whether two windows of an update can meet, to judge by their strides alone.
bool MayCollide(const Scatter& scatter);

// `outer` of `inner` as one view, if strides can express that.
std::optional<Strided> Compose(const Strided& outer, const Strided& inner);

// A view's position, without its start, as an index with a variable for each dimension.
class SymbolicView {
 public:
  explicit SymbolicView(const Strided& view);

  // The view of the same dimensions that has position `index`, if that is linear in those variables alone.
  std::optional<Strided> ViewAt(const Index& index) const;

  IndexSpace space;
  Index position;

 private:
  const Dims dims_;
  Dims dimension_of_;
};

}  // namespace thunkrt::hlo
