// How passes and selection change a graph: they build a new one, in which some steps or values are replaced.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "emitter/hlo/graph/graph_builder.h"

namespace thunkrt::hlo {

// Replaces each step that passes `applies`, here and in the bodies of loops and branches, innermost first. `replace` is
// as for GraphBuilder::Inline(). A graph with no such step is given back itself.
GraphPtr Rewrite(const GraphPtr& graph, absl::FunctionRef<bool(const Node&)> applies, GraphBuilder::Replace replace);

// For values, which Rewrite() does not offer. Lets `edit` change the operands and results of a copy of each graph in
// which FindNode() finds `applies`: this one and the bodies of loops and branches, but no combiner. An operand may
// become any value of the same shape that does not depend on its user. Nodes that are left unused are dropped.
GraphPtr RewriteValues(const GraphPtr& graph, absl::FunctionRef<bool(const Node&)> applies,
                       absl::FunctionRef<void(Graph&)> edit);

// For nodes of any kind, where `replace` must see what the operands have become. It is given each node that passes
// `applies`, with operands of the new graph, and gives its value or results, or nothing to keep it.
GraphPtr RewriteNodes(const GraphPtr& graph, absl::FunctionRef<bool(const Node&)> applies,
                      absl::FunctionRef<Nodes(GraphBuilder&, const Node&)> replace);

// New parameters of `builder` with the shapes and origins of those of `graph`.
Nodes ParametersLike(const Graph& graph, GraphBuilder& builder);

// Builds the body of a loop or branch. Values of the outer graph come in as parameters, once each, except that plain
// numbers are copied.
class InnerGraph {
 public:
  InnerGraph(std::string_view name, int line) { graph.SetOrigin(name, line); }

  // A parameter of its own, even if `outer` has one already.
  Node* State(Node* outer);
  Node* Capture(Node* outer);

  GraphBuilder graph;
  // The outer value of each parameter.
  Nodes operands;

 private:
  absl::flat_hash_map<const Node*, Node*> captured_;
};

}  // namespace thunkrt::hlo
