#include "emitter/hlo/graph/combiners.h"

#include <algorithm>
#include <cmath>

namespace thunkrt::hlo {

std::string_view MonoidOf(const Graph& combiner) {
  const Node& result = *combiner.results[0];
  if (std::ranges::count(combiner.results, &result) != combiner.results.size() ||
      !std::ranges::is_permutation(result.operands, combiner.parameters))
    return "";
  for (const std::string_view function : {"Add", "Multiply", "And", "Or", "Xor", "Maximum", "Minimum"}) {
    if (result.Calls(function) && !(IsComplex(result.shape.type) && function.ends_with("mum"))) return function;
  }
  return "";
}

GraphPtr MakeMonoid(std::string_view function, ElementType type, int64_t arrays) {
  GraphBuilder graph;
  Nodes totals(arrays);
  for (Node*& total : totals) total = graph.Parameter({type});
  for (Node*& total : totals) total = graph.Call(function, {total, graph.Parameter({type})});
  return graph.Finish(totals);
}

Node* IdentityOf(GraphBuilder& graph, std::string_view function, ElementType type) {
  if (function == "And") return graph.Integer(type, -1);
  if (function == "Maximum" || function == "Minimum") {
    const bool is_lowest = function == "Maximum";
    if (!IsFloat(type)) return graph.Integer(type, is_lowest ? Lowest(type) : Highest(type));
    if (HasInfinity(type)) return graph.Number(type, is_lowest ? -HUGE_VAL : HUGE_VAL);
    return graph.Number(type, is_lowest ? LowestFinite(type) : MaxFinite(type));
  }
  return graph.Number(type, function == "Multiply" ? 1 : 0);
}

GraphPtr InOrderIfNumbered(const GraphPtr& combiner, const Nodes& arrays) {
  const auto is_numbering = [](const Node* x) {
    return IsInteger(x->shape.type) && (x->is_static_view() ? x->operands[0] : x)->op == Op::kIota;
  };
  const size_t count = arrays.size();
  const size_t field = std::ranges::find_if(arrays, is_numbering) - arrays.begin();
  if (count == 1 || field == count) return combiner;
  GraphBuilder graph;
  Nodes given;
  for (const Node* parameter : combiner->parameters) given.push_back(graph.Parameter(parameter->shape));
  Node* swapped = graph.Compare("Less", given[count + field], given[field]);
  Nodes ordered;
  for (size_t i = 0; i < given.size(); ++i)
    ordered.push_back(graph.Select(swapped, given[(i + count) % given.size()], given[i]));
  return graph.Finish(graph.Map(*combiner, ordered));
}

ElementType AccumulatorType(ElementType type) { return IsNarrowFloat(type) ? ElementType::kF32 : type; }

}  // namespace thunkrt::hlo
