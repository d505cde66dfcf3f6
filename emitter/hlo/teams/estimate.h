// Rough times of a loop of whole operations, in microseconds, good enough to choose who runs it.
#pragma once

#include "absl/functional/function_ref.h"
#include "emitter/hlo/graph/graph.h"
#include "emitter/hlo/target.h"

namespace thunkrt::hlo {

// In simple instructions and loads. That of a loop or branch leaves out its bodies.
int64_t WorkOf(const Node& node);

// When all of the device does each operation in turn. `is_launched` says that the loop cannot be one kernel, and
// `of_inner` gives the time of each loop within it, given the graph that this is in.
double TimeWithoutTeams(const Node& loop, const Target& target, bool is_launched,
                        absl::FunctionRef<double(const Graph&, const Node&)> of_inner);
// `graph` is that of a kTeams step.
double TimeOfTeams(const Graph& graph, const Teams& teams, const Target& target);

// How many statements one thread's code has, if it is a team by itself.
int64_t SerialStatements(const Graph& graph);

}  // namespace thunkrt::hlo
