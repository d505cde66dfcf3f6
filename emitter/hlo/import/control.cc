// Calls, loops and branches.
#include <algorithm>

#include "emitter/hlo/import/site.h"

namespace thunkrt::hlo {
namespace {

std::string_view Callee(Site& site, std::string_view attribute) {
  const std::vector<std::string_view> names = site.attributes.Names(attribute);
  return names.size() == 1 ? names[0] : "";
}

// Builds a graph that runs inside a step of another. Values of the outer graph come in as parameters, once each, except
// that plain numbers are copied.
class InnerGraph {
 public:
  explicit InnerGraph(const Site& site) : options_(site.options()) {
    graph.SetOrigin(site.instruction.name, site.instruction.line);
  }

  Node* State(Node* outer) {
    operands.push_back(outer);
    return graph.Parameter(outer->shape);
  }

  Node* Capture(Node* outer) {
    Node*& inner = captured_[outer];
    if (inner == nullptr) inner = graph.CopySplat(outer);
    if (inner == nullptr) inner = State(outer);
    return inner;
  }

  GraphPtr Finish(Nodes results) { return graph.Finish(std::move(results), options_.fold_epilogues); }

  GraphBuilder graph;
  // The outer value of each parameter.
  Nodes operands;

 private:
  const HloOptions& options_;
  absl::flat_hash_map<const Node*, Node*> captured_;
};

// What each trip adds to part `i` of the state, if that is a constant. 0 also for an array that stays as it is.
std::optional<absl::int128> StepOf(const Graph& body, size_t i) {
  const Node* next = body.results[i];
  const Node* now = body.parameters[i];
  if (next == now) return 0;
  if (!IsInteger(now->shape.type) || now->shape.rank() != 0) return std::nullopt;
  if (next->Calls("Add") && next->operands[1] == now) return IntegerOf(next->operands[0]);
  if (next->op != Op::kElementwise || next->operands[0] != now) return std::nullopt;
  const std::optional<absl::int128> step = IntegerOf(next->operands.back());
  return step && next->Calls("Subtract") ? -*step : next->Calls("Add") ? step : std::nullopt;
}

// An integer that changes by the same amount on every trip.
struct Progression {
  absl::int128 first, step;
};

std::optional<Progression> ProgressionOf(const Node* node, const Graph& condition, const Graph& body,
                                         const Nodes& initial) {
  if (const std::optional<absl::int128> constant = IntegerOf(node)) return Progression{*constant, 0};
  const size_t i = std::ranges::find(condition.parameters, node) - condition.parameters.begin();
  if (i == initial.size()) return std::nullopt;
  const std::optional<absl::int128> first = IntegerOf(initial[i]);
  const std::optional<absl::int128> step = StepOf(body, i);
  return first && step ? std::optional(Progression{*first, *step}) : std::nullopt;
}

std::optional<int64_t> CountTrips(const Graph& condition, const Graph& body, const Nodes& initial) {
  const Node& test = *condition.results[0];
  const bool flipped = test.Calls("Greater") || test.Calls("GreaterOrEqual");
  if (condition.has_effects || !(flipped || test.Calls("Less") || test.Calls("LessOrEqual"))) return std::nullopt;
  const std::optional<Progression> low = ProgressionOf(test.operands[flipped], condition, body, initial);
  const std::optional<Progression> high = ProgressionOf(test.operands[!flipped], condition, body, initial);
  if (!low || !high) return std::nullopt;
  const absl::int128 gap = high->first - low->first + (test.get<Function>().name.ends_with("Equal") ? 1 : 0);
  const absl::int128 closing = low->step - high->step;
  if (gap <= 0) return 0;
  if (closing <= 0) return std::nullopt;
  const absl::int128 trips = (gap + closing - 1) / closing;
  // A counter that wraps round does not end the loop there.
  const ElementType type = test.operands[0]->shape.type;
  const auto fits = [&](const Progression& p) {
    return p.first + trips * p.step >= Lowest(type) && p.first + trips * p.step <= Highest(type);
  };
  return trips <= INT64_MAX / 2 && fits(*low) && fits(*high) ? std::optional(static_cast<int64_t>(trips))
                                                             : std::nullopt;
}

Node* Advanced(GraphBuilder& graph, Node* first, absl::int128 step, Node* trips) {
  if (step == 0) return first;
  const ElementType type = first->shape.type;
  return graph.Call("Add", {first, graph.Call("Multiply", {graph.Convert(trips, type), graph.Integer(type, step)})});
}

// Only what changes is state. In a counted loop, that leaves out counters too: they follow from the trip number. In any
// other, the condition is computed before the loop and at the end of the body, so that it can share their kernels.
Nodes MakeLoop(Site& site, const Graph& condition, const Graph& body, std::optional<int64_t> count) {
  const Nodes& initial = site.operands;
  InnerGraph inner(site);
  if (!count) inner.State(site.graph.Inline(condition, initial)[0]);
  Nodes arguments(initial.size());
  std::vector<std::optional<absl::int128>> steps(initial.size());
  for (size_t i = 0; i < initial.size(); ++i) {
    steps[i] = initial[i]->elements() == 0 ? 0 : StepOf(body, i);
    if (!count && steps[i] != 0) steps[i].reset();
    if (!steps[i]) arguments[i] = inner.State(initial[i]);
  }
  const std::vector<Shape> state = ShapesOf(inner.operands);
  for (size_t i = 0; i < initial.size(); ++i) {
    if (steps[i]) arguments[i] = inner.Capture(initial[i]);
  }
  Node* trip = count ? inner.graph.Parameter({IndexType(*count)}) : nullptr;
  for (size_t i = 0; i < initial.size(); ++i)
    arguments[i] = Advanced(inner.graph, arguments[i], steps[i].value_or(0), trip);

  const Nodes next = inner.graph.Inline(body, arguments);
  Nodes results = count ? Nodes{} : inner.graph.Inline(condition, next);
  for (size_t i = 0; i < initial.size(); ++i) {
    if (!steps[i]) results.push_back(next[i]);
  }
  const GraphPtr graph = inner.Finish(results);
  const Nodes last = site.graph.Step({.op = Op::kLoop,
                                      .operands = inner.operands,
                                      .attributes = Loop{count},
                                      .graphs = {graph},
                                      .has_effects = graph->has_effects},
                                     state);

  Nodes finals;
  auto carried = last.begin() + (count ? 0 : 1);
  Node* trips = site.graph.Integer(ElementType::kS64, count.value_or(0));
  for (size_t i = 0; i < initial.size(); ++i)
    finals.push_back(steps[i] ? Advanced(site.graph, initial[i], *steps[i], trips) : *carried++);
  return finals;
}

}  // namespace

Imported ImportCall(Site& site) { return site.importer.Inline(Callee(site, "to_apply"), site.graph, site.operands); }

Imported ImportWhile(Site& site) {
  const std::vector<Shape> state = ShapesOf(site.operands);
  ASSIGN_OR_RETURN(const GraphPtr condition,
                   site.importer.Separate(Callee(site, "condition"), state, {{ElementType::kPred}}));
  ASSIGN_OR_RETURN(const GraphPtr body, site.importer.Separate(Callee(site, "body"), state, state));
  const std::optional<int64_t> count =
      site.options().count_loops ? CountTrips(*condition, *body, site.operands) : std::nullopt;
  return count == 0 ? site.operands : MakeLoop(site, *condition, *body, count);
}

Imported ImportConditional(Site& site) {
  std::vector<std::string_view> names = site.attributes.Names("branch_computations");
  if (names.empty()) names = {Callee(site, "true_computation"), Callee(site, "false_computation")};
  REQUIRE(site.tuples.size() == names.size() + 1 && site.tuples[0]->size() == 1,
          "it takes an index, and an operand for each branch");
  Node* index = site.operands[0];
  REQUIRE(index->shape == Shape{ElementType::kS32} || (index->shape == Shape{ElementType::kPred} && names.size() == 2),
          "it chooses by an s32[], or between two branches by a pred[], not by ", index->shape);

  const std::vector<Shape> results = site.instruction.type.Flatten();
  Node step{.op = Op::kConditional};
  for (size_t branch = 0; branch < names.size(); ++branch) {
    InnerGraph inner(site);
    for (size_t i = 1; i < site.operands.size(); ++i) inner.Capture(site.operands[i]);
    Nodes arguments;
    for (Node* operand : *site.tuples[branch + 1]) arguments.push_back(inner.Capture(operand));
    ASSIGN_OR_RETURN(const Nodes given, site.importer.Inline(names[branch], inner.graph, arguments));
    REQUIRE(ShapesOf(given) == results, "branch ", names[branch], " does not give ", site.instruction.type.ToString());
    step.operands = inner.operands;
    step.has_effects |= step.graphs.emplace_back(inner.Finish(given))->has_effects;
  }
  step.operands.insert(step.operands.begin(), index);
  return site.graph.Step(std::move(step), results);
}

}  // namespace thunkrt::hlo
