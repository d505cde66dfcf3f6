// Turns a combiner or comparator that holds small arrays, branches or short loops into plain arithmetic on scalars.
#pragma once

#include "emitter/hlo/graph/graph.h"

namespace thunkrt::hlo {

// `function` takes and gives scalars. The result passes IsScalarFunction(). It is null if `function` is too large, or
// holds an effect, a loop whose length depends on its arguments, or a step other than a product, reduction or update.
GraphPtr Scalarize(const Graph& function);

}  // namespace thunkrt::hlo
