// One graph of a loop while it is rebuilt for a team. values.cc makes its values, and control.cc its loops and
// branches.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "emitter/hlo/teams/splitting.h"

namespace thunkrt::hlo {

// What all the graphs of a loop share.
struct Splitting {
  const Partition& partition;
  const Chunks& chunks;
  Independences independences;
  // Whether to fill those in, which takes chunks of one member.
  bool proves = false;
  size_t loops_built = 0;
};

class TeamScope {
 public:
  // The outermost, whose values are the loop's operands.
  explicit TeamScope(Splitting& splitting) : splitting_(splitting), chunks_(splitting.chunks) {}
  // `arguments` are values of `outer`'s original graph, one for each of the first parameters.
  TeamScope(TeamScope& outer, const Graph& original, absl::Span<Node* const> arguments);

  TeamGraph BuildOutermost(const WantedLoop& loop);

 private:
  // A team's share of what a monoid is to combine.
  struct Share {
    Node* value;
    std::string_view monoid;
  };
  // A loop's predicate, from the team's own members alone.
  struct OwnPredicate {
    Node* value;
    // The part of it that the members decide; null if they have no say.
    Node* vote = nullptr;
  };

  // The team's part of a value of the original graph at that stride, which takes an exchange if it was made otherwise.
  Node* Get(const Node* value, int64_t stride);
  Nodes Get(absl::Span<Node* const> values, const Dims& strides);
  Node* Obtain(const Node* value, int64_t stride);
  Node* Convert(const Node* value, int64_t stride);
  // Of a value of the new graph that every team has in full.
  Node* OwnPartOf(Node* whole, int64_t stride);
  void Give(const Node* value, int64_t stride, Node* part);
  // A value of the outer scope's new graph, as a parameter.
  Node* Capture(Node* outer);
  Node* TeamNumber();
  // Of each member of the chunk, of which some may be past the last.
  Node* Places();
  Node* Members();

  void BuildNodes();
  Rule RuleOf(const Node& node) const;
  Node* BuildValue(const Node& value, const Rule& rule);
  Node* BuildIota(const Node& value, int64_t stride);
  Node* BuildRotation(const Node& value, int64_t stride);
  Node* BuildView(const Strided& view, const Node* start, Node* array, bool is_whole, const Shape& shape,
                  int64_t stride);
  void BuildStep(const Node& step);
  void BuildUpdate(const Node& step, const Rule& rule);
  void BuildDot(const Node& step, const Rule& rule);
  void BuildReduce(const Node& step, const Rule& rule);
  // With `filler` in the places past the last member.
  Node* WithoutPadding(const Node* value, int64_t stride, Node* filler);

  void BuildLoop(const WantedLoop& loop);
  void BuildBranches(const Node& step);
  OwnPredicate OwnPredicateOf(Node* predicate, int depth = 0);

  Splitting& splitting_;
  const Chunks& chunks_;
  TeamScope* const outer_ = nullptr;
  const Graph* const original_ = nullptr;
  GraphBuilder graph_;

  // Of the original's parameters that stay as they are given.
  absl::flat_hash_map<const Node*, const Node*> arguments_;
  // For values that follow from those and from constants by a short computation: how long that is. They are computed
  // in whatever form is asked for.
  absl::flat_hash_map<const Node*, int> invariants_;
  // The stride at which each other value was made, or else the team's share of it.
  absl::flat_hash_map<const Node*, int64_t> made_;
  absl::flat_hash_map<const Node*, Share> shares_;
  absl::flat_hash_map<std::pair<const Node*, int64_t>, Node*> parts_;
  // By the team's part of an array, and the width.
  absl::flat_hash_map<std::pair<const Node*, int64_t>, std::pair<Node*, Node*>> halos_;

  // The outer scope's values that have become parameters, and those parameters.
  Nodes captured_;
  absl::flat_hash_map<const Node*, Node*> captures_;
  // Of the outermost.
  std::vector<std::pair<const Node*, int64_t>> operands_;
  Node* team_ = nullptr;
};

}  // namespace thunkrt::hlo
