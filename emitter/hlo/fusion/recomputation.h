// Whether a large value is better computed again by each of its readers than stored. Kernels over large arrays wait for
// memory, so that is so if what it is computed from is no larger than itself, and the arithmetic is short.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "emitter/hlo/graph/graph.h"

namespace thunkrt::hlo {

// It must be told of each inlined value before it is asked about a user.
class Recomputation {
 public:
  // `overwritten` has, by node, whether a step updates it in place.
  Recomputation(const Graph& graph, const std::vector<bool>& overwritten);

  // `cost` is with all that is inlined into it. This counts only once what several of its operands share, if it is
  // large.
  int64_t SharedCost(const Node& value, int64_t cost) const;
  bool BeatsStoring(const Node& value, int64_t cost) const;
  void NoteInlined(const Node& value);

 private:
  // The arrays in memory that a value is computed from, each with the bytes of it that are read.
  using Sources = std::vector<std::pair<const Node*, double>>;

  Sources SourcesOf(const Node& value) const;

  const std::vector<bool>& overwritten_;
  // How often each element is read, if all that use it are computed once; and in how many passes over it.
  std::vector<double> reads_, passes_;
  std::vector<std::optional<Sources>> inlined_;
};

}  // namespace thunkrt::hlo
