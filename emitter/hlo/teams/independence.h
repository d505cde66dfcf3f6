// Proves that a member of a vmapped loop may stop as soon as it has finished.
//
// Such a loop runs while any member wants to go on, and masks what the others compute. Nothing here recognises a mask:
// it works out a trip symbolically, assuming that the member does not want to go on.
#pragma once

#include <vector>

#include "emitter/hlo/graph/graph.h"

namespace thunkrt::hlo {

// The loop of one member, with no exchange in it.
struct MemberLoop {
  // Its result for the predicate is ignored. It has one more at the end, the *vote*: whether to go on.
  const Graph& body;
  // By part of the state: whether something uses its last value.
  std::vector<bool> is_needed;
};

// Whether a trip that follows a vote to stop changes nothing that is needed, and ends in that vote again.
bool StaysStopped(const MemberLoop& loop);
// The same for the first trip. `vote` and `operands` are values of the graph round the loop.
bool StartsStopped(const MemberLoop& loop, Node* vote, const Nodes& operands);

}  // namespace thunkrt::hlo
