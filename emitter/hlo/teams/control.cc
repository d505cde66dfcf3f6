// The part of TeamScope that makes loops and branches.
#include <algorithm>
#include <deque>

#include "emitter/hlo/graph/rewrite.h"
#include "emitter/hlo/teams/independence.h"
#include "emitter/hlo/teams/team_scope.h"

namespace thunkrt::hlo {
namespace {

// Of the conjunctions in a loop's predicate.
constexpr int kMaxPredicateDepth = 8;

// By node: whether another node or a result needs it.
std::vector<bool> FindRead(const Graph& graph) {
  std::vector<bool> is_read(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    for (const Node* operand : node->operands) is_read[operand->id] = true;
  }
  for (const Node* result : graph.results) is_read[result->id] = true;
  return is_read;
}

// The body with only its own members' predicate, and their vote as a last result. Null if it still has an exchange.
GraphPtr OnItsOwn(const Graph& both, size_t parts) {
  GraphBuilder graph;
  Nodes results = graph.Inline(both, ParametersLike(both, graph));
  results[0] = results[parts];
  results.erase(results.begin() + static_cast<int64_t>(parts));
  const GraphPtr body = graph.Finish(results);
  return HasExchange(*body) ? nullptr : body;
}

}  // namespace

TeamScope::TeamScope(TeamScope& outer, const Graph& original, absl::Span<Node* const> arguments)
    : splitting_(outer.splitting_), chunks_(outer.chunks_), outer_(&outer), original_(&original) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == nullptr) continue;
    arguments_[original.parameters[i]] = arguments[i];
    invariants_[original.parameters[i]] = 0;
  }
}

// `any(members) && more` runs for as long as the team's own part of it does, and then some idle trips.
TeamScope::OwnPredicate TeamScope::OwnPredicateOf(Node* predicate, int depth) {
  predicate = Underlying(predicate);
  if (predicate->shape.rank() > 0) return {nullptr};
  if (const auto share = shares_.find(predicate); share != shares_.end() && share->second.monoid == "Or")
    return {share->second.value, share->second.value};
  if (predicate->Calls("And") && depth < kMaxPredicateDepth) {
    for (const int side : {0, 1}) {
      const OwnPredicate own = OwnPredicateOf(predicate->operands[side], depth + 1);
      if (own.vote) return {graph_.Call("And", {own.value, Get(predicate->operands[1 - side], kWhole)}), own.vote};
    }
  }
  return {nullptr};
}

void TeamScope::BuildLoop(const WantedLoop& loop) {
  const Node& step = loop.step;
  const Graph& original = *step.graphs[0];
  const size_t parts = step.results.size();
  const bool is_counted = step.get<Loop>().count.has_value();
  Nodes arguments = step.operands;
  std::fill_n(arguments.begin(), parts, nullptr);
  TeamScope inner(*this, original, arguments);
  inner.graph_.SetOrigin(step.name, step.line);
  Dims strides;
  Nodes parameters;
  for (const Node* state : absl::MakeSpan(original.parameters).first(parts)) {
    const int64_t stride = strides.emplace_back(splitting_.partition.StrideOf(state));
    inner.Give(state, stride, parameters.emplace_back(inner.graph_.Parameter(chunks_.PartOf(state->shape, stride))));
  }
  Node* trip = is_counted ? inner.graph_.Parameter(original.parameters.back()->shape) : nullptr;
  if (is_counted) inner.Give(original.parameters.back(), kWhole, trip);
  inner.BuildNodes();

  const bool may_be_own = !is_counted && !loop.is_needed[0] && !FindRead(original)[original.parameters[0]->id];
  const OwnPredicate next = may_be_own ? inner.OwnPredicateOf(original.results[0]) : OwnPredicate{};
  const OwnPredicate first = next.vote ? OwnPredicateOf(step.operands[0]) : OwnPredicate{};
  Nodes results = inner.Get(original.results, strides);
  if (next.vote) results.insert(results.end(), {next.value, next.vote});
  const std::shared_ptr<Graph> body = inner.graph_.Finish(results);

  Nodes operands = Get(absl::MakeSpan(step.operands).first(parts), strides);
  operands.insert(operands.end(), inner.captured_.begin(), inner.captured_.end());
  if (splitting_.proves) splitting_.independences.emplace_back();
  Independence none;
  Independence& independence =
      splitting_.independences.empty() ? none : splitting_.independences[splitting_.loops_built++];
  const bool is_wanted = next.vote && (splitting_.proves || independence.of_trips);
  const GraphPtr own = is_wanted ? OnItsOwn(*body, parts) : nullptr;
  if (own && splitting_.proves) {
    const MemberLoop member{*own, loop.is_needed};
    independence.of_trips = StaysStopped(member);
    independence.of_start = independence.of_trips && first.vote && StartsStopped(member, first.vote, operands);
  }
  if (own && independence.of_trips) body->results[0] = next.value;
  if (own && independence.of_start && first.vote) operands[0] = first.value;
  body->results.resize(parts);
  Schedule(*body);

  const std::vector<bool> is_read = FindRead(*body);
  operands.resize(parts);
  body->parameters = parameters;
  for (Node* outer : inner.captured_) {
    if (is_read[inner.captures_[outer]->id])
      operands.push_back(outer), body->parameters.push_back(inner.captures_[outer]);
  }
  if (is_counted) body->parameters.push_back(trip);
  Node copy = step;
  copy.operands = operands;
  copy.graphs = {body};
  graph_.SetOrigin(step.name, step.line);
  const Nodes last = graph_.Step(std::move(copy), ShapesOf(parameters));
  for (size_t i = 0; i < parts; ++i) Give(step.results[i], strides[i], last[i]);
}

void TeamScope::BuildBranches(const Node& step) {
  Dims strides;
  for (const Node* result : step.results) strides.push_back(splitting_.partition.StrideOf(result));
  std::deque<TeamScope> scopes;
  std::vector<std::shared_ptr<Graph>> branches;
  Nodes passed;
  for (const GraphPtr& original : step.graphs) {
    TeamScope& inner = scopes.emplace_back(*this, *original, absl::MakeSpan(step.operands).subspan(1));
    inner.graph_.SetOrigin(step.name, step.line);
    inner.BuildNodes();
    const std::vector<bool> is_read =
        FindRead(*branches.emplace_back(inner.graph_.Finish(inner.Get(original->results, strides))));
    for (Node* outer : inner.captured_) {
      if (is_read[inner.captures_[outer]->id] && std::ranges::count(passed, outer) == 0) passed.push_back(outer);
    }
  }
  Node copy = step;
  for (size_t i = 0; i < branches.size(); ++i) {
    GraphBuilder branch;
    Nodes arguments(scopes[i].captured_.size());
    for (Node* outer : passed) {
      const size_t position = std::ranges::find(scopes[i].captured_, outer) - scopes[i].captured_.begin();
      Node* parameter = branch.Parameter(outer->shape);
      if (position < arguments.size()) arguments[position] = parameter;
    }
    copy.graphs[i] = branch.Finish(branch.Inline(*branches[i], arguments));
  }
  graph_.SetOrigin(step.name, step.line);
  copy.operands = {Get(step.operands[0], kWhole)};
  copy.operands.insert(copy.operands.end(), passed.begin(), passed.end());
  const Nodes given = graph_.Step(std::move(copy), ShapesOf(branches[0]->results));
  for (size_t i = 0; i < given.size(); ++i) Give(step.results[i], strides[i], given[i]);
}

TeamGraph TeamScope::BuildOutermost(const WantedLoop& loop) {
  graph_.SetOrigin(loop.step.name, loop.step.line);
  team_ = graph_.Parameter({IndexType(chunks_.teams)});
  BuildLoop(loop);
  TeamGraph team;
  Nodes results;
  for (size_t i = 0; i < loop.step.results.size(); ++i) {
    const Node* result = loop.step.results[i];
    if (!loop.is_needed[i] || result->elements() == 0) continue;
    team.results.emplace_back(i, made_[result]);
    results.push_back(Get(result, made_[result]));
  }
  const std::shared_ptr<Graph> graph = graph_.Finish(results);
  const std::vector<bool> is_read = FindRead(*graph);
  const Nodes all = std::exchange(graph->parameters, {});
  for (size_t i = 0; i < operands_.size(); ++i) {
    if (is_read[all[i + 1]->id]) team.operands.push_back(operands_[i]), graph->parameters.push_back(all[i + 1]);
  }
  graph->parameters.push_back(team_);
  team.graph = graph;
  return team;
}

std::vector<bool> NeededResults(const Graph& graph, const Node& step) {
  const std::vector<bool> is_read = FindRead(graph);
  std::vector<bool> is_needed;
  for (const Node* result : step.results) is_needed.push_back(is_read[result->id]);
  return is_needed;
}

Independences ProveIndependence(const WantedLoop& loop, const Partition& partition) {
  const Chunks chunks{.members = partition.members, .teams = partition.members, .are_threads = true};
  Splitting splitting{partition, chunks, {}, /*proves=*/true};
  TeamScope(splitting).BuildOutermost(loop);
  return std::move(splitting.independences);
}

TeamGraph Split(const WantedLoop& loop, const Partition& partition, const Chunks& chunks, Independences independences) {
  Splitting splitting{partition, chunks, std::move(independences)};
  return TeamScope(splitting).BuildOutermost(loop);
}

}  // namespace thunkrt::hlo
