#include "emitter/hlo/graph/graph_builder.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "emitter/hlo/graph/combiners.h"
#include "format/element.h"

namespace thunkrt::hlo {
namespace {

// Empty unless equal steps are worth finding: a loop's condition and its body often have the same sums and products.
std::string KeyOfStep(const Node& step, const std::vector<Shape>& results) {
  std::string key;
  if (step.op == Op::kDot) {
    key = absl::StrCat("dot", step.get<Dot>().precision);
  } else if (step.op == Op::kReduce && !step.get<Reduce>().in_order && !MonoidOf(*step.graphs[0]).empty()) {
    key = absl::StrCat(MonoidOf(*step.graphs[0]), absl::StrJoin(step.get<Reduce>().dimensions, ","));
  } else {
    return key;
  }
  for (const Node* operand : step.operands) absl::StrAppend(&key, ";", operand->id);
  return absl::StrCat(key, results[0].ToString());
}

}  // namespace

ElementType IndexType(int64_t elements) { return elements <= INT32_MAX ? ElementType::kS32 : ElementType::kS64; }

ElementType ProductType(ElementType operands, ElementType result) {
  const auto rank = [](ElementType type) {
    return std::tuple(IsComplex(type), IsFloat(type), IsFloat(RealType(type)) ? ByteSize(type) : 0);
  };
  if (IsMinifloat(result)) result = ElementType::kF32;
  if (operands != result && IsFloat(result) && rank(operands) == rank(result)) return ElementType::kF32;
  if (rank(operands) <= rank(result)) return result;
  return IsMinifloat(operands) ? ElementType::kF32 : operands;
}

bool HasOrderedBits(ElementType float_type) {
  return HasInfinity(float_type) ||
         (InfoOf(float_type).non_finite == NonFinite::kNanOnly && !IsExponentOnly(float_type));
}

Node* MarkVirtual(Node* node) {
  const auto repeats = [](const Node* x) {
    return x->is_virtual || (x->op == Op::kView && x->elements() > x->operands[0]->elements());
  };
  if (node->op == Op::kElementwise && std::ranges::any_of(node->operands, repeats)) node->is_virtual = true;
  return node;
}

absl::int128 Highest(ElementType integer_type) {
  if (integer_type == ElementType::kPred) return 1;
  return (absl::int128(1) << (BitWidth(integer_type) - IsSigned(integer_type))) - 1;
}

absl::int128 Lowest(ElementType integer_type) { return IsSigned(integer_type) ? -Highest(integer_type) - 1 : 0; }

std::optional<absl::int128> IntegerOf(const Node* node) {
  const HostArray* splat = SplatOf(node);
  if (splat == nullptr || IsFloat(RealType(node->shape.type))) return std::nullopt;
  return IntegerAt(*splat, 0);
}

bool IsScalarFunction(const Graph& graph) {
  return std::ranges::all_of(graph.nodes, [](const auto& node) {
    return node->elements() == 1 && (node->op == Op::kParameter || node->op == Op::kConstant ||
                                     node->op == Op::kElementwise || IsReshape(*node));
  });
}

Node* GraphBuilder::Append(Node node) {
  node.id = static_cast<int>(graph_.nodes.size());
  node.name = name_;
  node.line = line_;
  return graph_.nodes.emplace_back(std::make_unique<Node>(std::move(node))).get();
}

Node* GraphBuilder::Add(Node node) {
  if (node.elements() == 0) return Zeros(node.shape);
  if (node.key.empty()) return Append(std::move(node));
  std::string key = absl::StrCat(static_cast<int>(node.op), node.shape.ToString());
  for (const Node* operand : node.operands) absl::StrAppend(&key, operand->id, ",");
  Node*& known = known_[absl::StrCat(key, ";", node.key)];
  if (known == nullptr) known = Append(std::move(node));
  return AsAssumed(known);
}

Node* GraphBuilder::Parameter(const Shape& shape) {
  return graph_.parameters.emplace_back(Append({.op = Op::kParameter, .shape = shape}));
}

Node* GraphBuilder::Constant(Literal value) {
  const Shape shape = value->shape();
  if (shape.elements() == 0) return Zeros(shape);
  if (IsPacked(shape.type) && shape.rank() > 0 && shape.elements() == 1)
    return Broadcast(Number(shape.type, value->Get(0).real()), shape.dims);
  const std::string_view bytes = value->bytes();
  const std::string_view rest = bytes.substr(ByteSize(shape.type));
  if (shape.rank() > 0 && !IsPacked(shape.type) && bytes.starts_with(rest)) {
    auto element = std::make_shared<HostArray>(Shape{shape.type});
    bytes.copy(element->as<char>().data(), ByteSize(shape.type));
    return Broadcast(Constant(std::move(element)), shape.dims);
  }
  std::string key = rest.empty() ? std::string(bytes) : absl::StrCat(absl::Hex(value.get()));
  return Add({.op = Op::kConstant, .shape = shape, .attributes = std::move(value), .key = std::move(key)});
}

Node* GraphBuilder::Number(ElementType type, double value) {
  auto array = std::make_shared<HostArray>(Shape{type});
  array->Set(0, value);
  return Constant(std::move(array));
}

Node* GraphBuilder::Integer(ElementType type, absl::int128 value) {
  auto array = std::make_shared<HostArray>(Shape{type});
  const uint64_t bits = type == ElementType::kPred ? value != 0 : absl::Int128Low64(value);
  std::memcpy(array->data(), &bits, ByteSize(type));
  if (IsPacked(type)) array->as<uint8_t>()[0] &= (1 << BitWidth(type)) - 1;
  return Constant(std::move(array));
}

Node* GraphBuilder::Zeros(const Shape& shape) {
  Node* zero = Number(shape.type, 0);
  if (shape.elements() != 0) return Broadcast(zero, shape.dims);
  return Append(
      {.op = Op::kView, .shape = shape, .operands = {zero}, .attributes = Strided{shape.dims, Dims(shape.rank())}});
}

Node* GraphBuilder::Iota(const Shape& shape, int64_t dimension) {
  if (shape.dims[dimension] == 1) return Zeros(shape);
  return Broadcast(Add({.op = Op::kIota, .shape = {shape.type, {shape.dims[dimension]}}, .key = "iota"}), shape.dims,
                   {dimension});
}

Node* GraphBuilder::FoldLogic(std::string_view function, const Nodes& operands) {
  const std::optional<absl::int128> a = IntegerOf(operands[0]);
  const std::optional<absl::int128> b = IntegerOf(operands.back());
  if (a && function == "Not") return Integer(ElementType::kPred, *a == 0);
  if ((!a && !b) || (function != "And" && function != "Or")) return nullptr;
  const bool decides = ((a ? *a : *b) != 0) == (function == "Or");
  return operands[decides == a.has_value() ? 0 : 1];
}

// Enough to keep the arithmetic on indices and trip counts out of kernels.
Node* GraphBuilder::Fold(const Function& function, ElementType type, const Nodes& operands) {
  const std::optional<absl::int128> a = IntegerOf(operands[0]);
  const std::optional<absl::int128> b = IntegerOf(operands.back());
  const std::string_view name = function.name;
  if (a && name == "Select") return operands[*a != 0 ? 1 : 2];
  if (name == "Select" && operands[1] == operands[2]) return operands[1];
  if (operands[0]->shape.type == ElementType::kPred) {
    if (Node* folded = FoldLogic(name, operands)) return folded;
  }
  if (a && name == "Convert" && IsInteger(type)) return Integer(type, *a);
  if (const HostArray* x = SplatOf(operands[0]);
      x != nullptr && name == "Convert" && IsFloat(type) && std::abs(x->Get(0)) < 0x1p53) {
    return Number(type, x->Get(0).real());
  }
  if (a && b && name == "Less") return Integer(type, *a < *b);
  if (a && b && name == "Equal") return Integer(type, *a == *b);
  if (!IsInteger(type) || operands.size() != 2) return nullptr;
  if (name == "Add" && (a == 0 || b == 0)) return operands[a == 0];
  if (name == "Multiply" && (a == 1 || b == 1)) return operands[a == 1];
  if (!a || !b) return nullptr;
  if (name == "Add") return Integer(type, *a + *b);
  if (name == "Subtract") return Integer(type, *a - *b);
  if (name == "Multiply") return Integer(type, absl::Int128Low64(*a) * absl::Int128Low64(*b));
  if (name == "Minimum") return Integer(type, std::min(*a, *b));
  return name == "Maximum" ? Integer(type, std::max(*a, *b)) : nullptr;
}

Node* GraphBuilder::Elementwise(Function function, ElementType type, Nodes operands) {
  const auto size = [](const Node* node) { return std::pair(node->elements() != 1, node->shape.rank()); };
  const Dims dims = std::ranges::max(operands, {}, size)->shape.dims;
  const auto widen = [&](Node* node) {
    return node->shape.dims == dims ? node : View(node, {dims, Dims(dims.size())});
  };
  if (Node* folded = Fold(function, type, operands)) return widen(folded);
  std::ranges::transform(operands, operands.begin(), widen);
  std::string key = absl::StrCat(function.name, absl::StrJoin(function.constants, ","));
  return Add({.op = Op::kElementwise,
              .shape = {type, dims},
              .operands = std::move(operands),
              .attributes = std::move(function),
              .key = std::move(key)});
}

Node* GraphBuilder::Call(std::string_view function, const Nodes& operands) {
  return Elementwise({std::string(function)}, operands[0]->shape.type, operands);
}

Node* GraphBuilder::Compare(std::string_view function, Node* a, Node* b) {
  return Elementwise({std::string(function)}, ElementType::kPred, {a, b});
}

Node* GraphBuilder::Select(Node* condition, Node* if_true, Node* if_false) {
  return Elementwise({"Select"}, if_true->shape.type, {condition, if_true, if_false});
}

Node* GraphBuilder::Convert(Node* x, ElementType type) {
  return x->shape.type == type ? x : Elementwise({"Convert"}, type, {x});
}

Node* GraphBuilder::Bitcast(Node* x, ElementType type) {
  return x->shape.type == type ? x : Elementwise({"Bitcast", 0}, type, {x});
}

Node* GraphBuilder::TotalOrder(Node* x) {
  if (!HasOrderedBits(x->shape.type)) x = Convert(x, ElementType::kF32);
  return Elementwise({"TotalOrder"}, ByteSize(x->shape.type) == 8 ? ElementType::kS64 : ElementType::kS32, {x});
}

Nodes GraphBuilder::Map(const Graph& graph, const Nodes& arguments) {
  Nodes copies(graph.nodes.size());
  for (size_t i = 0; i < arguments.size(); ++i) copies[graph.parameters[i]->id] = arguments[i];
  const auto copy_of = [&](const Node* node) { return copies[node->id]; };
  for (const auto& node : graph.nodes) {
    Nodes operands = node->operands;
    std::ranges::transform(operands, operands.begin(), copy_of);
    if (node->op == Op::kConstant) copies[node->id] = Constant(node->get<Literal>());
    if (node->op == Op::kView) copies[node->id] = operands[0];
    if (node->op == Op::kElementwise) copies[node->id] = Elementwise(node->get<Function>(), node->shape.type, operands);
  }
  Nodes results = graph.results;
  std::ranges::transform(results, results.begin(), copy_of);
  return results;
}

Nodes GraphBuilder::Step(Node step, const std::vector<Shape>& results) {
  const std::string key = KeyOfStep(step, results);
  if (const auto known = known_.find(key); known != known_.end()) return {AsAssumed(known->second->results[0])};
  step.results.clear();
  Node* added = Append(std::move(step));
  if (!key.empty()) known_[key] = added;
  for (const Shape& shape : results)
    added->results.push_back(Append({.op = Op::kResult, .shape = shape, .operands = {added}}));
  return added->results;
}

Nodes GraphBuilder::Update(const Nodes& targets, const Nodes& updates, Node* start, Scatter scatter,
                           GraphPtr combiner) {
  if (updates[0]->elements() == 0 || targets[0]->elements() == 0 || IntegerOf(start) == -1) return targets;
  if (scatter.windows == 1) scatter.method = Scatter::Method::kPlain;
  scatter.may_skip = scatter.may_skip && !IntegerOf(start);
  Node step{.op = Op::kUpdate, .operands = targets, .attributes = std::move(scatter)};
  step.operands.insert(step.operands.end(), updates.begin(), updates.end());
  step.operands.push_back(start);
  if (combiner != nullptr &&
      !std::ranges::equal(combiner->results, absl::MakeSpan(combiner->parameters).last(targets.size()))) {
    step.graphs = {std::move(combiner)};
  }
  return Step(std::move(step), ShapesOf(targets));
}

Nodes GraphBuilder::Keep(Node step) {
  // Its start may have become a constant.
  if (step.op == Op::kUpdate) {
    return Update(step.arrays(), step.seconds(), step.operands.back(), step.get<Scatter>(),
                  step.graphs.empty() ? nullptr : step.graphs[0]);
  }
  const std::vector<Shape> shapes = ShapesOf(step.results);
  return Step(std::move(step), shapes);
}

Node* GraphBuilder::Copy(Node value) {
  const Nodes& operands = value.operands;
  if (value.op == Op::kView)
    return View(operands[0], value.get<Strided>(), value.is_static_view() ? nullptr : operands[1]);
  if (value.op == Op::kPad) return Pad(operands[0], operands[1], value.shape.dims, value.get<Padding>());
  if (value.op == Op::kElementwise && !value.is_virtual)
    return Elementwise(value.get<Function>(), value.shape.type, operands);
  return Add(std::move(value));
}

Nodes GraphBuilder::Inline(const Graph& graph, const Nodes& arguments) {
  return Inline(graph, arguments, [](GraphBuilder& to, Node step) { return to.Keep(std::move(step)); });
}

Nodes GraphBuilder::Inline(const Graph& graph, const Nodes& arguments, Replace replace) {
  const auto [name, line] = std::pair(name_, line_);
  Nodes copies(graph.nodes.size());
  for (size_t i = 0; i < arguments.size(); ++i) copies[graph.parameters[i]->id] = arguments[i];
  const auto copy_of = [&](const Node* node) { return copies[node->id]; };
  for (const auto& original : graph.nodes) {
    if (original->op == Op::kParameter || original->op == Op::kResult) continue;
    Node node = *original;
    SetOrigin(node.name, node.line);
    std::ranges::transform(node.operands, node.operands.begin(), copy_of);
    if (node.is_step()) {
      const Nodes results = replace(*this, std::move(node));
      for (size_t i = 0; i < results.size(); ++i) copies[original->results[i]->id] = results[i];
    } else {
      copies[original->id] = Copy(std::move(node));
    }
  }
  SetOrigin(name, line);
  Nodes results = graph.results;
  std::ranges::transform(results, results.begin(), copy_of);
  return results;
}

Node* GraphBuilder::CopySplat(const Node* node) {
  const HostArray* splat = SplatOf(node);
  return splat == nullptr ? nullptr : Broadcast(Constant(std::make_shared<HostArray>(*splat)), node->shape.dims);
}

std::shared_ptr<Graph> GraphBuilder::Finish(Nodes results) {
  known_.clear();
  graph_.results = std::move(results);
  Schedule(graph_);
  return std::make_shared<Graph>(std::move(graph_));
}

}  // namespace thunkrt::hlo
