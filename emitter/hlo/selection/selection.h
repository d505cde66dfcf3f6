// Selection: decides how each whole operation is computed on the target, by a library's thunk or by generated steps.
#pragma once

#include "emitter/hlo/graph/graph.h"
#include "emitter/hlo/options.h"
#include "emitter/hlo/target.h"

namespace thunkrt::hlo {

// `graph` has been through the passes. The result has no whole step, and is ready for fusion.
// If it is what one of `teams` does, a library is called only where nothing can be generated.
GraphPtr Select(const Graph& graph, const HloOptions& options, const Target& target, const Teams* teams = nullptr);

}  // namespace thunkrt::hlo
