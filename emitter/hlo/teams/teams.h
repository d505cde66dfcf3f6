// Teams: gives a loop to many threads or blocks, each of which runs all of it on its own chunk of a batch.
//
// A team keeps its state in registers or shared memory from the first trip to the last, and meets the others only where
// an operation combines members. A loop with no batch can go to one block. Estimated times decide.
#pragma once

#include "emitter/hlo/graph/graph.h"
#include "emitter/hlo/options.h"
#include "emitter/hlo/target.h"

namespace thunkrt::hlo {

// `graph` has been through the passes. Some of its loops become kTeams steps.
GraphPtr FormTeams(const GraphPtr& graph, const HloOptions& options, const Target& target);

}  // namespace thunkrt::hlo
