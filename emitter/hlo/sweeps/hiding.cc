#include "emitter/hlo/sweeps/hiding.h"

#include <algorithm>
#include <numeric>

#include "base/math.h"
#include "emitter/hlo/graph/combiners.h"

namespace thunkrt::hlo {
namespace {

// Half of this is still so low that its exponential is 0.
constexpr double kMaxHiddenScore = -1000;
// A score that is added to this much stays hidden. One beyond half of it is taken never to occur.
constexpr double kMaxHidingBias = -1e29;
constexpr double kHidingElement = -1e30;
// For the rounding of narrow floats.
constexpr double kRoundingMargin = 0.98;
constexpr int kMaxHidingDepth = 8;
constexpr int64_t kCellSide = Sweep::kCellSide;

std::optional<double> RealConstant(const Node* scalar) {
  if (scalar->op != Op::kConstant || !IsFloat(scalar->shape.type)) return std::nullopt;
  return scalar->get<Literal>()->Get(0).real();
}

class HidingFinder {
 public:
  explicit HidingFinder(TileFunction& function) : function_(function), scalars_(function.scalars) {}

  // Only if its score is at most `limit`.
  std::optional<Hiding> Find(Node* score, double limit, int depth = 0) {
    std::optional<Hiding> hiding = depth < kMaxHidingDepth ? Look(Unconverted(score), limit, depth + 1) : std::nullopt;
    return hiding && hiding->score <= limit ? hiding : std::nullopt;
  }

 private:
  std::optional<Hiding> Look(Node* score, double limit, int depth) {
    const Nodes& operands = score->operands;
    if (const TileFunction::Input* input = function_.InputOf(score); input && !input->is_product()) {
      if (!FitsTiles(score->shape.type) || score->shape.type == ElementType::kF16) return std::nullopt;
      return Hiding{scalars_.Compare("Less", score, scalars_.Number(score->shape.type, kHidingElement)),
                    kHidingElement};
    }
    if (score->Calls("Select") && !NeedsProduct(operands[0])) {
      for (const bool shows_if : {true, false}) {
        const std::optional<double> low = RealConstant(operands[shows_if ? 2 : 1]);
        if (!low || !(*low <= limit)) continue;
        Node* is_hidden = shows_if ? scalars_.Call("Not", {operands[0]}) : operands[0];
        return Either(Hiding{is_hidden, *low, {{operands[0], shows_if}}},
                      Find(operands[shows_if ? 1 : 2], limit, depth));
      }
    }
    if (score->Calls("Add") || score->Calls("Subtract")) {
      return Scaled(Either(Find(operands[0], kMaxHidingBias, depth),
                           score->Calls("Add") ? Find(operands[1], kMaxHidingBias, depth) : std::nullopt),
                    0.5);
    }
    for (const int side : {1, 0}) {
      if (!score->Calls("Multiply") && !(score->Calls("Divide") && side == 1)) break;
      if (const std::optional<double> factor = RealConstant(operands[side]); factor > 0)
        return Scaled(Find(operands[1 - side], limit, depth), score->Calls("Divide") ? 1 / *factor : *factor);
    }
    return std::nullopt;
  }

  bool NeedsProduct(Node* scalar) const {
    return std::ranges::any_of(function_.ParametersOf({scalar}),
                               [&](const Node* parameter) { return function_.InputOf(parameter)->is_product(); });
  }

  static std::optional<Hiding> Scaled(std::optional<Hiding> hiding, double factor) {
    if (hiding) hiding->score *= factor * kRoundingMargin;
    return hiding;
  }

  std::optional<Hiding> Either(std::optional<Hiding> a, const std::optional<Hiding>& b) {
    if (!a || !b) return a ? a : b;
    a->is_hidden = scalars_.Call("Or", {a->is_hidden, b->is_hidden});
    a->score = std::max(a->score, b->score);
    a->conditions.insert(a->conditions.end(), b->conditions.begin(), b->conditions.end());
    return a;
  }

  TileFunction& function_;
  GraphBuilder& scalars_;
};

// Combines the bits of s32[batch, m, n] by cells. An axis of size 1 stays as it is.
Node* ByCells(Node* bits, GraphBuilder& graph) {
  Node* zero = graph.Integer(ElementType::kS32, 0);
  Dims dims = {bits->shape.dims[0]};
  for (const int axis : {1, 2}) {
    const int64_t size = bits->shape.dims[axis], side = size == 1 ? 1 : kCellSide;
    bits = graph.Pad(bits, zero, axis, 0, RoundUp(size, side));
    dims.insert(dims.end(), {CeilDiv(size, side), side});
  }
  return graph.Step({.op = Op::kReduce,
                     .operands = {graph.Reshape(bits, dims), zero},
                     .attributes = Reduce{{2, 4}},
                     .graphs = {MakeMonoid("Or", ElementType::kS32)}},
                    {{ElementType::kS32, {dims[0], dims[1], dims[3]}}})[0];
}

}  // namespace

std::optional<Hiding> Hiding::Of(TileFunction& function, Node* score) {
  return HidingFinder(function).Find(score, kMaxHiddenScore);
}

Node* Hiding::Cells(const TileFunction& function, const Dims& dims, GraphBuilder& graph) const {
  // How many neighbours in the batch share their mask, and the sizes of what is left.
  int64_t sharers = dims[0];
  Dims own = {1, 1, 1};
  for (const Node* parameter : function.ParametersOf({is_hidden})) {
    const IndexMap& map = function.InputOf(parameter)->element.map;
    if (map.Uses(0)) sharers = map.axes[0].back().stride == 0 ? std::gcd(sharers, map.axes[0].back().size) : 1;
    for (const int axis : {1, 2}) own[axis] = map.Uses(axis) ? dims[axis] : own[axis];
  }
  own[0] = dims[0] / sharers;
  if (2 * Volume(own) > Volume(dims) || std::max(own[1], own[2]) <= 2 * kCellSide) return nullptr;

  const Nodes hidden = Rebuild({is_hidden}, graph, [&](Node* scalar, const Nodes& operands) -> Node* {
    if (scalar->op == Op::kElementwise)
      return MarkVirtual(graph.Elementwise(scalar->get<Function>(), scalar->shape.type, operands));
    const TileFunction::Input* input = function.InputOf(scalar);
    if (input == nullptr) return nullptr;
    IndexMap map = input->element.map;
    if (sharers > 1) map.axes[0].back().size /= sharers;
    for (const int axis : {1, 2}) {
      if (own[axis] == 1) map.axes[axis].clear();
    }
    return map.Of(graph, input->element.array);
  });
  Node* bits =
      MarkVirtual(graph.Select(graph.Reshape(hidden[0], own), graph.Integer(ElementType::kS32, Sweep::kHasHidden),
                               graph.Integer(ElementType::kS32, Sweep::kHasVisible)));
  const Dims cells = {dims[0], CeilDiv(dims[1], kCellSide), CeilDiv(dims[2], kCellSide)};
  return graph.Reshape(graph.Broadcast(ByCells(bits, graph), {own[0], sharers, cells[1], cells[2]}, {0, 2, 3}), cells);
}

Node* KeepWeightyRows(Node* cells, const Hiding& hiding, const Exponential& exponential, const TileFunction& function,
                      int axis, const Dims& dims, GraphBuilder& graph) {
  Node* scores = graph.Broadcast(graph.Number(ElementType::kF32, hiding.score), {dims[0], dims[axis], 1});
  Node* vanishes =
      graph.Compare("Equal", exponential.At(scores, function, axis, graph), graph.Number(ElementType::kF32, 0));
  Node* bits =
      graph.Select(vanishes, graph.Integer(ElementType::kS32, 0), graph.Integer(ElementType::kS32, Sweep::kHasVisible));
  return graph.Call("Or",
                    {cells, graph.Broadcast(ByCells(bits, graph), cells->shape.dims, {0, axis, OtherAxis(axis)})});
}

bool VanishWith(const Nodes& terms, const Node* zero) {
  absl::flat_hash_set<const Node*> zeros = {zero};
  const auto is_zero = [&](const Node* scalar) { return zeros.contains(scalar) || RealConstant(scalar) == 0; };
  ForEachScalar(terms, [&](Node* scalar) {
    const auto operands = absl::MakeSpan(scalar->operands);
    if (scalar->Calls("Multiply") ? std::ranges::any_of(operands, is_zero)
        : scalar->Calls("Divide") || scalar->Calls("Negate") || scalar->Calls("Convert") ? is_zero(operands[0])
        : scalar->Calls("Add") || scalar->Calls("Subtract")
            ? std::ranges::all_of(operands, is_zero)
            : scalar->Calls("Select") && std::ranges::all_of(operands.subspan(1), is_zero)) {
      zeros.insert(scalar);
    }
  });
  return std::ranges::all_of(terms, is_zero);
}

}  // namespace thunkrt::hlo
