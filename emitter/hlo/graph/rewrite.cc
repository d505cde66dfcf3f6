#include "emitter/hlo/graph/rewrite.h"

namespace thunkrt::hlo {

GraphPtr Rewrite(const GraphPtr& graph, absl::FunctionRef<bool(const Node&)> applies, GraphBuilder::Replace replace) {
  if (FindNode(*graph, applies) == nullptr) return graph;
  GraphBuilder builder;
  const auto visit = [&](GraphBuilder& to, Node step) {
    const bool is_replaced = applies(step);
    for (GraphPtr& inner : step.graphs) {
      if (step.traits().has(OpTraits::kControl)) inner = Rewrite(inner, applies, replace);
    }
    return is_replaced ? replace(to, std::move(step)) : to.Keep(std::move(step));
  };
  return builder.Finish(builder.Inline(*graph, ParametersLike(*graph, builder), visit));
}

GraphPtr RewriteValues(const GraphPtr& graph, absl::FunctionRef<bool(const Node&)> applies,
                       absl::FunctionRef<void(Graph&)> edit) {
  if (FindNode(*graph, applies) == nullptr) return graph;
  GraphBuilder builder;
  const std::shared_ptr<Graph> copy = builder.Finish(builder.Inline(*graph, ParametersLike(*graph, builder)));
  for (const auto& node : copy->nodes) {
    for (GraphPtr& inner : node->graphs) {
      if (node->traits().has(OpTraits::kControl)) inner = RewriteValues(inner, applies, edit);
    }
  }
  edit(*copy);
  Schedule(*copy);
  return copy;
}

GraphPtr RewriteNodes(const GraphPtr& graph, absl::FunctionRef<bool(const Node&)> applies,
                      absl::FunctionRef<Nodes(GraphBuilder&, const Node&)> replace) {
  if (FindNode(*graph, applies) == nullptr) return graph;
  GraphBuilder builder;
  Nodes copies(graph->nodes.size());
  const auto copy_of = [&](const Node* node) { return copies[node->id]; };
  const Nodes parameters = ParametersLike(*graph, builder);
  for (size_t i = 0; i < parameters.size(); ++i) copies[graph->parameters[i]->id] = parameters[i];
  for (const auto& original : graph->nodes) {
    if (original->op == Op::kParameter || original->op == Op::kResult) continue;
    Node node = *original;
    builder.SetOrigin(node.name, node.line);
    std::ranges::transform(node.operands, node.operands.begin(), copy_of);
    for (GraphPtr& inner : node.graphs) {
      if (node.traits().has(OpTraits::kControl)) inner = RewriteNodes(inner, applies, replace);
    }
    Nodes values = applies(*original) ? replace(builder, node) : Nodes{};
    if (values.empty()) values = node.is_step() ? builder.Keep(std::move(node)) : Nodes{builder.Copy(std::move(node))};
    for (size_t i = 0; i < values.size(); ++i)
      copies[original->is_step() ? original->results[i]->id : original->id] = values[i];
  }
  Nodes results = graph->results;
  std::ranges::transform(results, results.begin(), copy_of);
  return builder.Finish(results);
}

Nodes ParametersLike(const Graph& graph, GraphBuilder& builder) {
  Nodes parameters;
  for (const Node* parameter : graph.parameters) {
    builder.SetOrigin(parameter->name, parameter->line);
    parameters.push_back(builder.Parameter(parameter->shape));
  }
  return parameters;
}

Node* InnerGraph::State(Node* outer) {
  operands.push_back(outer);
  return graph.Parameter(outer->shape);
}

Node* InnerGraph::Capture(Node* outer) {
  Node*& inner = captured_[outer];
  if (inner == nullptr) inner = graph.CopySplat(outer);
  if (inner == nullptr) inner = State(outer);
  return inner;
}

}  // namespace thunkrt::hlo
