// Finds the regions of a graph and their sinks; sweeps.h says what those are.
#pragma once

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "emitter/hlo/sweeps/index_map.h"

namespace thunkrt::hlo {

struct Sink {
  enum class Kind : uint8_t {
    kMaximum,
    kTotal,
    kProduct,
    // Something else needs the value whole.
    kEach,
  };

  Kind kind = Kind::kEach;
  // The product in whose [batch, m, n] the maps are, and the value that the sink takes.
  const Node* anchor = nullptr;
  Mapped terms;
  // The axis that it keeps.
  int axis = 1;
  // Where it puts [batch, that axis, width]. The width is 1 for a reduction, and the other axis for kEach.
  Mapped result;
  // Of a product: [batch, the other axis, width].
  Mapped matrix;
  // Of a reduction.
  Node* initial = nullptr;
};

struct Region {
  // Those of its products among them.
  absl::flat_hash_set<const Node*> values;
  // The products whose results are used in 16 bits, and not only widened.
  absl::flat_hash_set<const Node*> rounded;
  // In the graph's order.
  std::vector<Sink> sinks;
  // Every product of f32, be it a sink or in the region, may round to TF32.
  bool allow_tf32 = true;
};

// Whether `node` is the result of a product that a sweep can compute again.
bool IsThinProduct(const Node& node);

// What `node` is a view or a conversion of, among the types of tiles.
const Node* BeforeConversions(const Node* node);

// Those that have a large enough product among their sinks. `results` are the graph's.
std::vector<Region> FindRegions(const Graph& graph, const Nodes& results, bool allow_tf32);

}  // namespace thunkrt::hlo
