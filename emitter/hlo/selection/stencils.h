// How many trips of a stencil one kernel should compute. Each thread recomputes what it needs of the trips before.
#pragma once

#include <optional>

#include "emitter/hlo/graph/graph.h"
#include "emitter/hlo/target.h"

namespace thunkrt::hlo {

struct FusedTrips {
  int64_t trips = 1;
  // Of each trip.
  double time = 0;
};

// The fastest number for a loop of `count` trips. Nothing unless its body has no step, and moves elements of large
// arrays of one size.
std::optional<FusedTrips> ChooseFusedTrips(const Graph& body, const Target& target, int64_t count);

}  // namespace thunkrt::hlo
