#include "emitter/hlo/sweeps/softmax.h"

#include <algorithm>
#include <cmath>

namespace thunkrt::hlo {
namespace {

// Powers that are made by squaring would otherwise take exponential time.
constexpr size_t kMaxFactors = 16;

void AddFactors(TileFunction& function, Node* term, Node* score, int axis, Weight& weight) {
  term = Unconverted(term);
  const bool has_room = weight.row_factors.size() + weight.pair_factors.size() < kMaxFactors;
  if (term->Calls("Multiply") && has_room) {
    for (Node* factor : term->operands) AddFactors(function, factor, score, axis, weight);
  } else if (term->Calls("Divide") && function.IsOnlyAlong(Unconverted(term->operands[1]), axis)) {
    weight.row_divisors.push_back(Unconverted(term->operands[1]));
    AddFactors(function, term->operands[0], score, axis, weight);
  } else if (term->Calls("Negate")) {
    weight.row_factors.push_back(function.scalars.Number(ElementType::kF32, -1));
    AddFactors(function, term->operands[0], score, axis, weight);
  } else if (term->Calls("Exp") && !weight.exponential && Exponential(function, term, axis).score == score) {
    weight.exponential.emplace(function, term, axis);
  } else {
    (function.IsOnlyAlong(term, axis) ? weight.row_factors : weight.pair_factors).push_back(term);
  }
}

}  // namespace

Exponential::Exponential(const TileFunction& function, Node* exp, int axis) : score(exp->operands[0]) {
  while (score->Calls("Subtract") && function.IsOnlyAlong(score->operands[1], axis)) {
    shifts.insert(shifts.begin(), score->operands[1]);
    score = score->operands[0];
  }
}

Node* Exponential::At(Node* scores, const TileFunction& function, int axis, GraphBuilder& graph) const {
  for (const Node* shift : shifts) scores = graph.Call("Subtract", {scores, function.ValuesAlong(shift, axis, graph)});
  return graph.Elementwise({"Exp", 8}, ElementType::kF32, {scores});
}

std::optional<Weight> Weight::Of(TileFunction& function, Node* term, Node* score, int axis) {
  Weight weight;
  AddFactors(function, term, score, axis, weight);
  std::ranges::sort(weight.pair_factors, {}, &Node::id);
  return weight.exponential ? std::optional(std::move(weight)) : std::nullopt;
}

Node* Weight::Finish(Node* sums, Node* largest, bool is_shifted_by_largest, const TileFunction& function, int axis,
                     GraphBuilder& graph) const {
  // A row whose scores are all -inf has sums of 0, where the plain operations have exp(-inf + inf).
  Node* scale =
      is_shifted_by_largest
          ? graph.Call("Add", {graph.Call("Subtract", {largest, largest}), graph.Number(ElementType::kF32, 1)})
          : exponential->At(largest, function, axis, graph);
  for (const Node* factor : row_factors)
    scale = graph.Call("Multiply", {scale, function.ValuesAlong(factor, axis, graph)});
  for (const Node* divisor : row_divisors)
    scale = graph.Elementwise({"Divide", 6}, ElementType::kF32, {scale, function.ValuesAlong(divisor, axis, graph)});
  return graph.Call("Multiply", {sums, graph.Broadcast(scale, sums->shape.dims, {0, 1, 2})});
}

bool IsResultOf(const TileFunction& function, const Node* scalar, const Sink& sink) {
  if (scalar->op == Op::kConstant || !function.IsOnlyAlong(scalar, sink.axis)) return false;
  const Mapped& element = function.InputOf(scalar)->element;
  Mapped value{element.array, element.map.Lines(sink.axis)};
  for (; value.array->op == Op::kElementwise; value = value.Deepest()) {
    const Nodes& operands = value.array->operands;
    if (value.array->Calls("Maximum") && IsSplatOf(operands[0], -HUGE_VAL)) {
      value.array = operands[1];
    } else if ((value.array->Calls("Maximum") && IsSplatOf(operands[1], -HUGE_VAL)) ||
               (sink.kind == Sink::Kind::kTotal && Unconverted(value.array) != value.array)) {
      value.array = operands[0];
    } else {
      return false;
    }
  }
  return value == sink.result;
}

}  // namespace thunkrt::hlo
