// Moves steps out of a loop's body, or to the end of the trip before.
#include <algorithm>

#include "emitter/hlo/graph/rewrite.h"
#include "emitter/hlo/passes/passes.h"

namespace thunkrt::hlo {
namespace {

// A larger result is kept only if it is no larger than what it is made from, so that a loop needs little more memory.
constexpr int64_t kSmallResult = 4096;

// The parameters of a loop's body that are not state: what it was given, and then any trip number.
absl::Span<Node* const> GivenTo(const Node& loop) {
  return absl::MakeSpan(loop.graphs[0]->parameters).first(loop.operands.size()).subspan(loop.results.size());
}

bool IsWorthHoisting(const Node& step) {
  constexpr Op kOps[] = {Op::kDot, Op::kDecomposition, Op::kTriangularSolve, Op::kTeamCall, Op::kReduce, Op::kSort};
  if (std::ranges::count(kOps, step.op) == 0) return false;
  int64_t read = kSmallResult;
  for (const Node* x : step.operands) read = std::max(read, (x->is_static_view() ? x->operands[0] : x)->elements());
  return step.results[0]->elements() <= read;
}

// The steps of its body that give the same on every trip.
std::vector<const Node*> InvariantSteps(const Node& loop) {
  std::vector<const Node*> steps;
  if (loop.op != Op::kLoop) return steps;
  const Graph& body = *loop.graphs[0];
  std::vector<bool> is_invariant(body.nodes.size());
  for (const Node* parameter : GivenTo(loop)) is_invariant[parameter->id] = true;
  for (const auto& node : body.nodes) {
    if (node->op == Op::kParameter || (node->is_step() && !IsWorthHoisting(*node))) continue;
    is_invariant[node->id] = std::ranges::all_of(node->operands, [&](const Node* x) { return is_invariant[x->id]; });
    if (node->is_step() && is_invariant[node->id]) steps.push_back(node.get());
  }
  return steps;
}

// The reductions of a whole array of predicates in its state.
std::vector<const Node*> VotesOnState(const Node& loop) {
  std::vector<const Node*> steps;
  if (loop.op != Op::kLoop || loop.get<Loop>().count) return steps;
  const Graph& body = *loop.graphs[0];
  const auto state = absl::MakeSpan(body.parameters).first(loop.results.size());
  for (const auto& node : body.nodes) {
    if (node->op == Op::kReduce && node->results.size() == 1 && node->results[0]->shape == Shape{ElementType::kPred} &&
        std::ranges::count(state, node->operands[0]) > 0 && node->operands[1]->op == Op::kConstant) {
      steps.push_back(node.get());
    }
  }
  return steps;
}

// The copy that Inline() hands out still has the original's results.
bool IsCopyOfAny(const Node& step, const std::vector<const Node*>& steps) {
  return !step.results.empty() && std::ranges::count(steps, step.results[0]->operands[0]) > 0;
}

// Copies `body` in, with new parameters for the results of `steps`.
Nodes InlineWithout(GraphBuilder& graph, const Graph& body, const Nodes& arguments,
                    const std::vector<const Node*>& steps, Nodes& parameters) {
  return graph.Inline(body, arguments, [&](GraphBuilder& to, Node step) {
    if (!IsCopyOfAny(step, steps)) return to.Keep(std::move(step));
    for (const Node* result : step.results) parameters.push_back(to.Parameter(result->shape));
    return Nodes(parameters.end() - std::ssize(step.results), parameters.end());
  });
}

Nodes Hoist(GraphBuilder& outer, Node loop) {
  const GraphPtr body = loop.graphs[0];
  const std::vector<const Node*> steps = InvariantSteps(loop);
  // The same body, giving only those steps' results.
  GraphBuilder before;
  Nodes hoisted;
  before.Inline(*body, ParametersLike(*body, before), [&](GraphBuilder& to, Node step) {
    if (!IsCopyOfAny(step, steps)) {
      Nodes unused;
      for (const Node* result : step.results) unused.push_back(to.Zeros(result->shape));
      return unused;
    }
    const Nodes results = to.Keep(std::move(step));
    hoisted.insert(hoisted.end(), results.begin(), results.end());
    return results;
  });
  Nodes arguments = loop.operands;
  arguments.resize(body->parameters.size());
  const Nodes given = outer.Inline(*before.Finish(hoisted), arguments);

  GraphBuilder rest;
  Nodes parameters = ParametersLike(*body, rest), added;
  const std::shared_ptr<Graph> shorter = rest.Finish(InlineWithout(rest, *body, parameters, steps, added));
  parameters.insert(parameters.begin() + std::ssize(loop.operands), added.begin(), added.end());
  shorter->parameters = parameters;
  loop.operands.insert(loop.operands.end(), given.begin(), given.end());
  loop.graphs = {shorter};
  return outer.Keep(std::move(loop));
}

Nodes WithVotesAsState(GraphBuilder& outer, Node loop) {
  const GraphPtr body = loop.graphs[0];
  const std::vector<const Node*> steps = VotesOnState(loop);
  const int64_t parts = std::ssize(loop.results);
  const auto votes_on = [&](GraphBuilder& graph, const Nodes& state) {
    Nodes votes;
    for (const Node* step : steps) {
      Node copy = *step;
      graph.SetOrigin(step->name, step->line);
      copy.operands = {state[std::ranges::find(body->parameters, step->operands[0]) - body->parameters.begin()],
                       graph.CopySplat(step->operands[1])};
      votes.push_back(graph.Keep(std::move(copy))[0]);
    }
    return votes;
  };
  GraphBuilder inner;
  Nodes parameters = ParametersLike(*body, inner), added;
  Nodes next = InlineWithout(inner, *body, parameters, steps, added);
  std::ranges::copy(votes_on(inner, next), std::back_inserter(next));
  const std::shared_ptr<Graph> rotated = inner.Finish(next);
  parameters.insert(parameters.begin() + parts, added.begin(), added.end());
  rotated->parameters = parameters;
  const Nodes first = votes_on(outer, loop.operands);
  loop.operands.insert(loop.operands.begin() + parts, first.begin(), first.end());
  loop.graphs = {rotated};
  outer.SetOrigin(loop.name, loop.line);
  Nodes results = outer.Step(std::move(loop), ShapesOf(rotated->results));
  results.resize(parts);
  return results;
}

}  // namespace

GraphPtr HoistInvariants(const GraphPtr& graph, const HloOptions& options) {
  if (!options.move_out_of_loops) return graph;
  return Rewrite(graph, [](const Node& node) { return !InvariantSteps(node).empty(); }, Hoist);
}

// The loop's predicate is such a reduction too, and the two can then share a barrier or an exchange.
GraphPtr CarryVotes(const GraphPtr& graph, const HloOptions& options) {
  if (!options.move_out_of_loops) return graph;
  return Rewrite(graph, [](const Node& node) { return !VotesOnState(node).empty(); }, WithVotesAsState);
}

}  // namespace thunkrt::hlo
