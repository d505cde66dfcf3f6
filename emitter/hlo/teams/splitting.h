// Makes the graph that one team runs in place of a loop over a whole batch.
#pragma once

#include <vector>

#include "emitter/hlo/teams/chunks.h"
#include "emitter/hlo/teams/partition.h"

namespace thunkrt::hlo {

// Where a team's own members decide whether it makes another trip, and whether it makes the first.
struct Independence {
  bool of_trips = false;
  bool of_start = false;
};
// Of a loop and those within it, in the order of their ends.
using Independences = std::vector<Independence>;

struct TeamGraph {
  // As a kTeams step has it.
  GraphPtr graph;
  // For each parameter but the last: the loop's operand that it is a part of, and the batch's stride there.
  std::vector<std::pair<const Node*, int64_t>> operands;
  // For each result: the position of the loop's result that it is a part of, and the stride.
  std::vector<std::pair<size_t, int64_t>> results;
};

// A loop, and which of its results something uses.
struct WantedLoop {
  const Node& step;
  std::vector<bool> is_needed;
};
// Of the loop `step`, which is in `graph`.
std::vector<bool> NeededResults(const Graph& graph, const Node& step);

// For this loop and those within it.
Independences ProveIndependence(const WantedLoop& loop, const Partition& partition);
TeamGraph Split(const WantedLoop& loop, const Partition& partition, const Chunks& chunks, Independences independences);

}  // namespace thunkrt::hlo
