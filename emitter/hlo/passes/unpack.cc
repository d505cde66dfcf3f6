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

// Of a graph's parameters, which come as bytes if they are of a packed type.
using ComeAsBytes = std::vector<bool>;
GraphPtr Held(const GraphPtr& graph, const ComeAsBytes& as_bytes, bool is_entry = false);

// The bytes that each value was unpacked from, for those that are parameters.
using BytesOf = absl::flat_hash_map<const Node*, Node*>;

Nodes HeldStep(GraphBuilder& graph, const Node& original, const Nodes& operands, const BytesOf& bytes) {
  if (original.op == Op::kThunk && (std::ranges::any_of(original.operands, IsOfPackedType) ||
                                    std::ranges::any_of(original.results, IsOfPackedType))) {
    return CallOnBytes(graph, original, operands);
  }
  Node step = original;
  step.operands = operands;
  // Weights that a loop only reads stay packed, and are unpacked where its body uses them.
  ComeAsBytes as_bytes(step.op == Op::kLoop ? operands.size() : 0);
  for (size_t i = step.results.size(); i < as_bytes.size(); ++i) {
    const auto found = bytes.find(original.operands[i]);
    if (found != bytes.end()) as_bytes[i] = true, step.operands[i] = found->second;
  }
  for (GraphPtr& inner : step.graphs) inner = Held(inner, as_bytes);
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

GraphPtr Held(const GraphPtr& graph, const ComeAsBytes& as_bytes, bool is_entry) {
  if (!HasPackedType(*graph)) return graph;
  GraphBuilder to;
  Nodes held(graph->nodes.size());
  const auto held_of = [&](Nodes nodes) {
    for (Node*& node : nodes) node = held[node->id];
    return nodes;
  };
  BytesOf bytes;
  for (size_t i = 0; i < graph->parameters.size(); ++i) {
    const Node* parameter = graph->parameters[i];
    const Shape& shape = parameter->shape;
    to.SetOrigin(parameter->name, parameter->line);
    held[parameter->id] = i < as_bytes.size() && as_bytes[i] && IsPacked(shape.type)
                              ? Unpacked(to, bytes[parameter] = to.Parameter(PackedBytes(shape)), shape)
                              : to.Parameter(HeldShape(shape));
  }
  for (const auto& node : graph->nodes) {
    if (node->op == Op::kParameter || node->op == Op::kResult) continue;
    to.SetOrigin(node->name, node->line);
    if (!node->is_step()) {
      held[node->id] = HeldValue(to, *node, held_of(node->operands));
      continue;
    }
    const Nodes results = HeldStep(to, *node, held_of(node->operands), bytes);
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

GraphPtr UnpackSmallTypes(const GraphPtr& graph, const HloOptions&) {
  return Held(graph, ComeAsBytes(graph->parameters.size(), true), /*is_entry=*/true);
}

}  // namespace thunkrt::hlo
