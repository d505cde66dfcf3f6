// Dealing an array's members out to teams, and putting them together again.
#pragma once

#include "emitter/hlo/teams/batch.h"

namespace thunkrt::hlo {

// Team t has the members from t * chunk on. Places past the last member repeat it.
struct Chunks {
  int64_t members = 1;
  int64_t chunk = 1;
  int64_t teams = 1;
  // Otherwise each is a block.
  bool are_threads = false;

  bool are_padded() const { return teams * chunk != members; }
  // What one team has of an array.
  Shape PartOf(Shape whole, int64_t stride) const;

  // A slice for each team, laid out as Teams says.
  Node* Deal(GraphBuilder& graph, Node* whole, int64_t stride) const;
  // The reverse. Of an array that is not divided, it takes the first team's.
  Node* Join(GraphBuilder& graph, Node* slices, const Shape& whole, int64_t stride) const;
};

// What the teams do together, in the graph of one of them.

// Whether the graph, or a body within it, does any of these.
bool HasExchange(const Graph& graph);
// From each team's part, the whole array.
Node* AllGather(GraphBuilder& graph, const Chunks& chunks, Node* part, const Shape& whole, int64_t stride);
// From each team's array: [teams, its dimensions...].
Node* AllGather(GraphBuilder& graph, const Chunks& chunks, Node* own);
// `part` is [outer, chunk, stride], with no padding. Gives the `width` members before it and those after it.
std::pair<Node*, Node*> Halo(GraphBuilder& graph, Node* part, int64_t width);
// Combines each team's share by `monoid`, in the same order in every team.
Node* AllReduce(GraphBuilder& graph, const Chunks& chunks, Node* share, std::string_view monoid);
// The same, giving only this team's part.
Node* ReduceScatter(GraphBuilder& graph, const Chunks& chunks, Node* share, std::string_view monoid, int64_t stride);

}  // namespace thunkrt::hlo
