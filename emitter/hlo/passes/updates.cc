// Keeps the work on an array in proportion to what an update changes. JAX spells a write under a mask, and the gradient
// of a read, as operations on the whole array, and a loop that fills a history would then take quadratic time.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "emitter/hlo/graph/combiners.h"
#include "emitter/hlo/graph/reach.h"
#include "emitter/hlo/graph/rewrite.h"
#include "emitter/hlo/passes/passes.h"

namespace thunkrt::hlo {
namespace {

// Of updates that follow one another.
constexpr int kMaxChain = 64;

// The step that gives `value`, if that updates a small part of one array.
const Node* SmallUpdateOf(Node* value) {
  value = Underlying(value);
  if (value->op != Op::kResult || value->operands[0]->op != Op::kUpdate) return nullptr;
  const Node* step = value->operands[0];
  return step->results.size() == 1 && 2 * step->operands[1]->elements() <= value->elements() ? step : nullptr;
}

// `mask` has an element for each of the update's.
Node* UpdateWhere(GraphBuilder& graph, const Node& step, Node* target, Node* values, Node* mask) {
  Scatter scatter = step.get<Scatter>();
  scatter.may_skip = true;
  Node* start = step.operands.back();
  start = graph.Select(graph.Reshape(mask, start->shape.dims), start, graph.Integer(start->shape.type, -1));
  return graph.Update({graph.Reshape(target, step.operands[0]->shape.dims)},
                      {graph.Reshape(values, step.operands[1]->shape.dims)}, start, scatter,
                      step.graphs.empty() ? nullptr : step.graphs[0])[0];
}

// What `mask` is at the places that the update writes, if that does not depend on where they are.
Node* MaskAtPlaces(GraphBuilder& graph, Node* mask, const Node& step) {
  const Strided& places = step.get<Scatter>().places;
  const std::optional<std::vector<Move>> moves = MovesOf(step.operands.back());
  if (!moves || !mask->is_static_view()) return nullptr;
  SymbolicView symbolic(places);
  Index position = symbolic.position;
  for (size_t i = 0; i < moves->size(); ++i) {
    const auto [size, most] = (*moves)[i];
    position = position + symbolic.space.Named(absl::StrCat("move", i), most + 1) * (size * places.unit);
  }
  if (symbolic.space.Max(position) >= mask->elements()) return nullptr;
  const Strided& view = mask->get<Strided>();
  const std::optional<Strided> at =
      symbolic.ViewAt(symbolic.space.Strided(position, view.dims, view.strides) + view.offset);
  return at ? graph.View(mask->operands[0], *at) : nullptr;
}

// Select(mask, changed, old), where `changed` is `old` after some updates. Otherwise null.
Node* Masked(GraphBuilder& graph, Node* mask, Node* changed, Node* old, int depth = 0) {
  if (Underlying(changed) == Underlying(old)) return old;
  const Node* step = depth < kMaxChain ? SmallUpdateOf(changed) : nullptr;
  Node* at = step ? MaskAtPlaces(graph, mask, *step) : nullptr;
  Node* target = at ? Masked(graph, mask, step->operands[0], old, depth + 1) : nullptr;
  return target ? UpdateWhere(graph, *step, target, step->operands[1], at) : nullptr;
}

// Add(base, sparse), where `sparse` is zeros after one update. Otherwise null. With several that may meet, the sums
// would be made in another order.
Node* Accumulated(GraphBuilder& graph, Node* base, Node* sparse) {
  const Node* step = SmallUpdateOf(sparse);
  if (step == nullptr || !IsSplatOf(step->operands[0], 0) || MayCollide(step->get<Scatter>())) return nullptr;
  if (!step->graphs.empty() && MonoidOf(*step->graphs[0]) != "Add") return nullptr;
  return graph.Update({graph.Reshape(base, step->operands[0]->shape.dims)}, {step->operands[1]}, step->operands.back(),
                      step->get<Scatter>(), MakeMonoid("Add", base->shape.type))[0];
}

// Without the dimensions of size 1.
std::tuple<Dims, Dims, int64_t, int64_t> Squeezed(const Strided& view) {
  Dims kept;
  for (int d = 0; d < view.dims.size(); ++d) {
    if (view.dims[d] != 1) kept.push_back(d);
  }
  return {Pick(view.dims, kept), Pick(view.strides, kept), view.offset, view.unit};
}

// The array that a start repeats, and how. Where it is -1 is left out.
std::pair<const Node*, std::tuple<Dims, Dims, int64_t, int64_t>> SourceOfStart(Node* start) {
  const bool is_view = start->is_static_view();
  Node* source = Underlying(is_view ? start->operands[0] : start);
  while (source->Calls("Select") && IntegerOf(source->operands[2]) == -1) source = Underlying(source->operands[1]);
  return {source,
          Squeezed(is_view ? start->get<Strided>() : Strided{start->shape.dims, DenseStrides(start->shape.dims)})};
}

// An update that writes back what it has read, except under a mask. Otherwise null.
Node* WithoutWriteBack(GraphBuilder& graph, const Node& step) {
  const Node* choice = Underlying(step.operands[1]);
  if (!choice->Calls("Select") || !step.graphs.empty() || MayCollide(step.get<Scatter>())) return nullptr;
  const Node* read = Underlying(choice->operands[2]);
  const bool is_read_back = read->op == Op::kView && !read->is_static_view() &&
                            read->operands[0] == Underlying(step.operands[0]) &&
                            Squeezed(read->get<Strided>()) == Squeezed(step.get<Scatter>().places) &&
                            SourceOfStart(read->operands[1]) == SourceOfStart(step.operands.back());
  return is_read_back ? UpdateWhere(graph, step, step.operands[0], choice->operands[1], choice->operands[0]) : nullptr;
}

Node* Shrunk(GraphBuilder& graph, const Node& node) {
  const Nodes& operands = node.operands;
  if (node.op == Op::kUpdate) return WithoutWriteBack(graph, node);
  if (node.Calls("Add")) {
    Node* sum = Accumulated(graph, operands[0], operands[1]);
    return sum ? sum : Accumulated(graph, operands[1], operands[0]);
  }
  if (Node* masked = Masked(graph, operands[0], operands[1], operands[2])) return masked;
  if (!operands[0]->is_static_view()) return nullptr;
  Node* inverse = graph.View(graph.Call("Not", {operands[0]->operands[0]}), operands[0]->get<Strided>());
  return Masked(graph, inverse, operands[2], operands[1]);
}

}  // namespace

GraphPtr ShrinkUpdates(const GraphPtr& graph, const HloOptions& options) {
  if (!options.update_in_place) return graph;
  if (!FindNode(*graph, [](const Node& node) { return node.op == Op::kUpdate; })) return graph;
  const auto applies = [](const Node& node) {
    return (node.op == Op::kUpdate && node.results.size() == 1) || node.Calls("Select") ||
           (node.Calls("Add") && !IsPacked(node.shape.type));
  };
  return RewriteNodes(graph, applies, [](GraphBuilder& to, const Node& node) {
    Node* value = Shrunk(to, node);
    if (value == nullptr) return Nodes{};
    return Nodes{to.Reshape(value, (node.is_step() ? node.operands[0]->shape : node.shape).dims)};
  });
}

}  // namespace thunkrt::hlo
