#include "emitter/hlo/sweeps/tile_function.h"

#include <algorithm>

namespace thunkrt::hlo {
namespace {

// A kernel has the function's code for each of a thread's elements.
constexpr int kMaxScalars = 400;
constexpr int kMaxScalarDepth = 100;
// A mask or a bias that costs more, such as random bits, is left to fusion, and may be stored.
constexpr int kMaxSideCost = 48;

// Whether it is computed from arrays that are smaller by an axis, and so had best be computed in the sweep.
bool IsCheapSide(const Mapped& side, int& budget) {
  const Mapped value = side.Deepest();
  if (value.array->op != Op::kElementwise || !value.map.Uses(1) || !value.map.Uses(2)) return true;
  budget -= std::max(value.array->get<Function>().cost, 1);
  return budget >= 0 && std::ranges::all_of(value.array->operands,
                                            [&](Node* operand) { return IsCheapSide({operand, value.map}, budget); });
}

}  // namespace

Node* TileFunction::Extract(const Mapped& given, int depth) {
  if (const HostArray* splat = SplatOf(given.array)) return scalars.Constant(std::make_shared<HostArray>(*splat));
  const auto& [array, map] = given.Deepest();
  for (const auto& [known_map, scalar] : extracted_[array]) {
    if (known_map == map) return scalar;
  }
  if (depth > kMaxScalarDepth || scalars.size() > kMaxScalars) return nullptr;
  const bool is_inside = region_.values.contains(array);
  int budget = kMaxSideCost;
  Node* scalar = nullptr;
  if (array->op == Op::kElementwise &&
      (is_inside || (map.Uses(1) && map.Uses(2) && IsCheapSide({array, map}, budget)))) {
    Nodes operands;
    for (Node* operand : array->operands) {
      if (operands.emplace_back(Extract({operand, map}, depth + 1)) == nullptr) return nullptr;
    }
    // A product that is widened at once need not be rounded first, unless it is also seen rounded.
    const Input* source = InputOf(Unconverted(operands[0]));
    const bool widens = array->Calls("Convert") && array->shape.type == ElementType::kF32 &&
                        !region_.rounded.contains(BeforeConversions(array));
    scalar = widens && source && source->is_product()
                 ? Unconverted(operands[0])
                 : scalars.Elementwise(array->get<Function>(), array->shape.type, operands);
  } else if (!is_inside) {
    scalar = ElementOf({array, map});
  } else if (array->op == Op::kResult) {
    scalar = ExtractProduct({array, map});
  }
  extracted_[array].emplace_back(map, scalar);
  return scalar;
}

Node* TileFunction::ExtractProduct(const Mapped& result) {
  const Nodes& factors = result.array->operands[0]->operands;
  const Dims& dims = result.array->shape.dims;
  const int64_t k = factors[0]->shape.dims[2];
  const std::optional<IndexMap> lhs = result.map.Through({dims, {dims[1] * k, k, 0}});
  const std::optional<IndexMap> rhs = result.map.Through({dims, {k * dims[2], 0, 1}});
  for (const int axis : {1, 2}) {
    if (!lhs || !rhs || lhs->Uses(OtherAxis(axis)) || rhs->Uses(axis)) continue;
    Input input;
    input.lines[axis - 1] = Mapped{factors[0], lhs->Lines(axis, k, 1)}.Deepest();
    input.lines[2 - axis] = Mapped{factors[1], rhs->Lines(OtherAxis(axis), k, dims[2])}.Deepest();
    return scalars.Convert(ParameterFor(input, ElementType::kF32), result.array->shape.type);
  }
  return nullptr;
}

Node* TileFunction::ParameterFor(const Input& input, ElementType type) {
  const size_t number = std::ranges::find(inputs_, input) - inputs_.begin();
  if (number == inputs_.size()) {
    inputs_.push_back(input);
    parameters_.push_back(scalars.Parameter({type}));
  }
  return parameters_[number];
}

const TileFunction::Input* TileFunction::InputOf(const Node* scalar) const {
  const auto found = std::ranges::find(parameters_, scalar);
  return found == parameters_.end() ? nullptr : &inputs_[found - parameters_.begin()];
}

Nodes TileFunction::ParametersOf(const Nodes& of) const {
  Nodes parameters;
  ForEachScalar(of, [&](Node* scalar) {
    if (InputOf(scalar) != nullptr) parameters.push_back(scalar);
  });
  return parameters;
}

bool TileFunction::IsOnlyAlong(const Node* scalar, int axis) const {
  const Input* input = InputOf(scalar);
  return scalar->op == Op::kConstant || (input && !input->is_product() && !input->element.map.Uses(OtherAxis(axis)));
}

Node* TileFunction::ValuesAlong(const Node* scalar, int axis, GraphBuilder& graph) const {
  const Input* input = InputOf(scalar);
  return graph.Convert(input ? input->element.map.Lines(axis).Of(graph, input->element.array) : graph.CopySplat(scalar),
                       ElementType::kF32);
}

void ForEachScalar(const Nodes& scalars, absl::FunctionRef<void(Node*)> visit) {
  absl::flat_hash_set<Node*> seen(scalars.begin(), scalars.end());
  Nodes found(seen.begin(), seen.end());
  for (size_t next = 0; next < found.size(); ++next) {
    for (Node* operand : found[next]->operands) {
      if (seen.insert(operand).second) found.push_back(operand);
    }
  }
  std::ranges::sort(found, {}, &Node::id);
  std::ranges::for_each(found, visit);
}

Nodes Rebuild(const Nodes& scalars, GraphBuilder& graph, absl::FunctionRef<Node*(Node*, const Nodes&)> replace) {
  absl::flat_hash_map<const Node*, Node*> copies;
  const auto copies_of = [&](Nodes nodes) {
    for (Node*& node : nodes) node = copies.at(node);
    return nodes;
  };
  ForEachScalar(scalars, [&](Node* scalar) {
    const Nodes operands = copies_of(scalar->operands);
    Node* copy = replace(scalar, operands);
    if (copy == nullptr && scalar->op == Op::kElementwise)
      copy = graph.Elementwise(scalar->get<Function>(), scalar->shape.type, operands);
    if (copy == nullptr) copy = scalar->op == Op::kConstant ? graph.Constant(scalar->get<Literal>()) : scalar;
    copies[scalar] = copy;
  });
  return copies_of(scalars);
}

Node* Unconverted(Node* scalar) {
  while (scalar->Calls("Convert") && FitsTiles(scalar->shape.type) && FitsTiles(scalar->operands[0]->shape.type))
    scalar = scalar->operands[0];
  return scalar;
}

}  // namespace thunkrt::hlo
