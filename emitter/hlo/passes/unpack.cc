// Leaves no value of a packed type. Such arrays are bytes where they enter and leave the program or a thunk, and in
// between each element is held in a wider type, and wrapped or rounded after each operation.
#include <algorithm>

#include "base/status.h"
#include "emitter/hlo/graph/combiners.h"
#include "emitter/hlo/graph/thunk_call.h"
#include "emitter/hlo/passes/packed_types.h"
#include "emitter/hlo/passes/passes.h"

namespace thunkrt::hlo {
namespace {

bool IsOfPackedType(const Node* value) { return IsPacked(value->shape.type); }

bool HasPackedType(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const auto& node) {
    return IsOfPackedType(node.get()) ||
           std::ranges::any_of(node->graphs, [](const GraphPtr& inner) { return HasPackedType(*inner); });
  });
}

Shape HeldShape(const Shape& shape) { return {HolderOf(shape.type), shape.dims}; }

// Shows a call the bytes that it is given as the packed arrays that they are.
class PackedCall final : public ThunkCall {
 public:
  explicit PackedCall(const Node& step)
      : call_(step.get<std::shared_ptr<const ThunkCall>>()),
        operands_(ShapesOf(step.operands)),
        results_(ShapesOf(step.results)) {}

  std::string Describe() const override { return call_->Describe(); }

  absl::Status AddTo(ProgramBuilder& builder, const Arrays& bytes) const override {
    Node step = bytes.step;
    Arrays arrays{step, bytes.operands, bytes.results};
    std::vector<Node> values(operands_.size() + results_.size());
    auto value = values.begin();
    const auto restore = [&](const std::vector<Shape>& shapes, Nodes& nodes, Buffers& buffers) -> absl::Status {
      for (size_t i = 0; i < shapes.size(); ++i, ++value) {
        if (!IsPacked(shapes[i].type)) continue;
        value->shape = shapes[i];
        nodes[i] = &*value;
        THUNKRT_ASSIGN_OR_RETURN(buffers[i], ViewAs(builder, buffers[i], shapes[i]));
      }
      return absl::OkStatus();
    };
    THUNKRT_RETURN_IF_ERROR(restore(operands_, step.operands, arrays.operands));
    THUNKRT_RETURN_IF_ERROR(restore(results_, step.results, arrays.results));
    return call_->AddTo(builder, arrays);
  }

 private:
  std::shared_ptr<const ThunkCall> call_;
  std::vector<Shape> operands_, results_;
};

Node* HeldConstant(GraphBuilder& graph, const Literal& literal) {
  if (!IsPacked(literal->shape().type)) return graph.Constant(literal);
  auto held = std::make_shared<HostArray>(HeldShape(literal->shape()));
  for (int64_t i = 0, count = held->shape().elements(); i < count; ++i) held->Set(i, literal->Get(i));
  return graph.Constant(std::move(held));
}

Node* HeldValue(GraphBuilder& graph, const Node& value, const Nodes& operands) {
  const Dims& dims = value.shape.dims;
  switch (value.op) {
    case Op::kConstant:
      return HeldConstant(graph, value.get<Literal>());
    case Op::kIota:
      if (!IsOfPackedType(&value)) return graph.Iota(value.shape, 0);
      return ConvertToHeld(graph, graph.Iota({IndexType(dims[0]), dims}, 0), value.shape.type);
    case Op::kElementwise: {
      Node* result = ComputeHeld(graph, value, operands);
      return value.is_virtual ? MarkVirtual(result) : result;
    }
    case Op::kView:
      return graph.View(operands[0], value.get<Strided>(), value.is_static_view() ? nullptr : operands[1]);
    case Op::kPad:
      return graph.Pad(operands[0], operands[1], dims, value.get<Padding>());
    case Op::kRotate: {
      const auto [d, shift] = value.get<Rotation>();
      return graph.Concatenate(
          {graph.Slice(operands[0], d, shift, dims[d] - shift), graph.Slice(operands[0], d, 0, shift)}, d);
    }
    default:
      return graph.Concatenate(operands, value.get<int64_t>());
  }
}

Nodes CallOnBytes(GraphBuilder& graph, const Node& step, Nodes operands) {
  for (size_t i = 0; i < operands.size(); ++i) {
    if (IsOfPackedType(step.operands[i])) operands[i] = Packed(graph, operands[i], step.operands[i]->shape.type);
  }
  std::vector<Shape> shapes = ShapesOf(step.results);
  for (Shape& shape : shapes) shape = IsPacked(shape.type) ? PackedBytes(shape) : shape;
  Nodes results = AddThunkCall(graph, std::make_shared<PackedCall>(step), operands, shapes, step.has_effects);
  for (size_t i = 0; i < results.size(); ++i) {
    if (IsOfPackedType(step.results[i])) results[i] = Unpacked(graph, results[i], step.results[i]->shape);
  }
  return results;
}

GraphPtr Held(const GraphPtr& graph, bool is_entry);

Nodes HeldStep(GraphBuilder& graph, const Node& original, const Nodes& operands) {
  if (original.op == Op::kThunk && (std::ranges::any_of(original.operands, IsOfPackedType) ||
                                    std::ranges::any_of(original.results, IsOfPackedType))) {
    return CallOnBytes(graph, original, operands);
  }
  Node step = original;
  step.operands = operands;
  for (GraphPtr& inner : step.graphs) inner = Held(inner, /*is_entry=*/false);
  std::vector<Shape> shapes = ShapesOf(step.results);
  std::ranges::transform(shapes, shapes.begin(), HeldShape);
  if (shapes.size() != 1 || !IsOfPackedType(step.results[0])) return graph.Step(std::move(step), shapes);

  // Sums and the like wrap round or round once, at the end.
  const ElementType type = step.results[0]->shape.type;
  const bool reduces = step.op == Op::kReduce || step.op == Op::kReduceWindow || step.op == Op::kPrefixScan;
  const std::string_view monoid = reduces ? MonoidOf(*original.graphs[0]) : "";
  if (monoid.empty() && step.op != Op::kDot && step.op != Op::kConvolution) return graph.Step(std::move(step), shapes);
  if (reduces) step.graphs = {MakeMonoid(monoid, shapes[0].type)};
  if (step.op == Op::kDot) shapes[0].type = AccumulatorType(shapes[0].type);
  return {ConvertToHeld(graph, graph.Step(std::move(step), shapes)[0], type)};
}

GraphPtr Held(const GraphPtr& graph, bool is_entry) {
  if (!HasPackedType(*graph)) return graph;
  GraphBuilder to;
  Nodes held(graph->nodes.size());
  const auto held_of = [&](Nodes nodes) {
    for (Node*& node : nodes) node = held[node->id];
    return nodes;
  };
  for (const Node* parameter : graph->parameters) {
    const Shape& shape = parameter->shape;
    to.SetOrigin(parameter->name, parameter->line);
    held[parameter->id] = is_entry && IsPacked(shape.type) ? Unpacked(to, to.Parameter(PackedBytes(shape)), shape)
                                                           : to.Parameter(HeldShape(shape));
  }
  for (const auto& node : graph->nodes) {
    if (node->op == Op::kParameter || node->op == Op::kResult) continue;
    to.SetOrigin(node->name, node->line);
    if (!node->is_step()) {
      held[node->id] = HeldValue(to, *node, held_of(node->operands));
      continue;
    }
    const Nodes results = HeldStep(to, *node, held_of(node->operands));
    for (size_t i = 0; i < results.size(); ++i) held[node->results[i]->id] = results[i];
  }
  Nodes results = held_of(graph->results);
  for (size_t i = 0; i < results.size() && is_entry; ++i) {
    const Node* result = graph->results[i];
    to.SetOrigin(result->name, result->line);
    if (IsOfPackedType(result)) results[i] = Packed(to, results[i], result->shape.type);
  }
  return to.Finish(std::move(results));
}

}  // namespace

GraphPtr UnpackSmallTypes(const GraphPtr& graph, const HloOptions&) { return Held(graph, /*is_entry=*/true); }

}  // namespace thunkrt::hlo
