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

// The fastest number up to `most`. Nothing unless the body only computes large arrays of one size from nearby elements.
std::optional<FusedTrips> ChooseFusedTrips(const Graph& body, const Target& target, int64_t most);

}  // namespace thunkrt::hlo
