// A recurrent network multiplies each trip's input by the same weights, and that waits for no earlier trip. One large
// product does it for a run of trips, and leaves each trip only the product with its state.
#pragma once

#include "emitter/hlo/graph/graph.h"

namespace thunkrt::hlo {

// For the graph's own loops, before their bodies are selected. Null if none has such a product.
GraphPtr BatchInputProducts(const Graph& graph);

}  // namespace thunkrt::hlo
