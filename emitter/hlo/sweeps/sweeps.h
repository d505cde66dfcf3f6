// Keeps attention's scores, and all else of size queries x keys, out of memory.
//
// A *region* is a large product of thin matrices, and whatever is computed from it element by element. Its *sinks* are
// the reductions and products that make something small of those values. Each sink becomes a sweep, which computes the
// region again a tile at a time (thunks/kernels/sweep.cuh). That holds however the arithmetic is spelled, and for the
// gradient as for the result. Two identities then save sweeps where the arithmetic is seen to be a softmax.
#pragma once

#include "emitter/hlo/graph/graph.h"
#include "emitter/hlo/options.h"
#include "emitter/hlo/target.h"

namespace thunkrt::hlo {

// Null if nothing is worth a sweep. It leaves the bodies of loops and branches as they are.
GraphPtr FormSweeps(const Graph& graph, const HloOptions& options, const Target& target);

}  // namespace thunkrt::hlo
