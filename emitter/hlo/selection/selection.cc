#include "emitter/hlo/selection/selection.h"

#include <algorithm>

#include "emitter/hlo/graph/rewrite.h"
#include "emitter/hlo/selection/epilogues.h"
#include "emitter/hlo/selection/input_products.h"
#include "emitter/hlo/selection/memory_order.h"
#include "emitter/hlo/selection/selector.h"
#include "emitter/hlo/sweeps/sweeps.h"

namespace thunkrt::hlo {
namespace {

struct Rule {
  Op op;
  SelectFunction* select;
};

// Other steps stay as they are.
constexpr Rule kRules[] = {
    {Op::kConvolution, SelectConvolution},
    {Op::kDecomposition, SelectDecomposition},
    {Op::kDot, SelectDot},
    {Op::kFft, SelectFft},
    {Op::kLoop, SelectLoop},
    {Op::kPrefixScan, SelectPrefixScan},
    {Op::kReduce, SelectReduce},
    {Op::kReduceWindow, SelectReduceWindow},
    {Op::kSort, SelectSort},
    {Op::kTopK, SelectTopK},
    {Op::kTriangularSolve, SelectTriangularSolve},
    {Op::kUpdate, SelectUpdate},
};

// From here on nothing is merged or reordered, so a barrier's results can be its operands, and need no copy. The
// barrier keeps its place, and with it the work that follows it.
void BypassBarriers(Graph& graph) {
  const auto bypass = [](Node*& value) {
    if (value->op != Op::kResult || value->operands[0]->op != Op::kBarrier) return;
    const Node& barrier = *value->operands[0];
    value = barrier.operands[value->id - barrier.id - 1];
  };
  for (const auto& node : graph.nodes) std::ranges::for_each(node->operands, bypass);
  std::ranges::for_each(graph.results, bypass);
  for (const auto& node : graph.nodes) {
    if (node->op == Op::kBarrier) node->results.clear();
  }
}

}  // namespace

GraphPtr Select(const Graph& given, const HloOptions& options, const Target& target, const Teams* teams) {
  const GraphPtr batched = options.move_out_of_loops && teams == nullptr ? BatchInputProducts(given) : nullptr;
  const bool sweeps = options.fuse_attention && teams == nullptr && !target.is_host;
  const GraphPtr swept = sweeps ? FormSweeps(batched ? *batched : given, options, target) : nullptr;
  const Graph& graph = swept ? *swept : batched ? *batched : given;
  GraphBuilder builder;
  Selector selector{builder, options, target, teams};
  const auto select = [&](GraphBuilder&, Node step) {
    for (GraphPtr& inner : step.graphs) {
      if (step.traits().has(OpTraits::kControl))
        inner = Select(*inner, options, target, step.op == Op::kTeams ? &step.get<Teams>() : teams);
    }
    const Rule* rule = std::ranges::find(kRules, step.op, &Rule::op);
    return rule != std::end(kRules) ? rule->select(selector, step) : builder.Keep(std::move(step));
  };
  const std::shared_ptr<Graph> selected = builder.Finish(builder.Inline(graph, ParametersLike(graph, builder), select));
  if (options.fold_epilogues) FoldEpilogues(*selected);
  if (teams == nullptr) OrderForMemory(*selected, options.fuse);
  BypassBarriers(*selected);
  return selected;
}

}  // namespace thunkrt::hlo
