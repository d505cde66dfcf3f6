// Lets exchanges that do not depend on one another travel as one, since each costs a round trip to the L2 cache.
#pragma once

#include "emitter/hlo/graph/graph.h"

namespace thunkrt::hlo {

// `graph` is what one of `teams` teams does.
GraphPtr MergeExchanges(const GraphPtr& graph, int64_t teams);

}  // namespace thunkrt::hlo
