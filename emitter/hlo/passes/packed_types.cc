#include "emitter/hlo/passes/packed_types.h"

#include <algorithm>

namespace thunkrt::hlo {
namespace {

constexpr ElementType kByte = ElementType::kU8;

Dims FieldsOf(ElementType type) { return {InfoOf(type).exponent_bits, InfoOf(type).mantissa_bits}; }

Node* Extended(GraphBuilder& graph, Node* x, int bits, bool is_signed) {
  return graph.Elementwise({is_signed ? "SignExtend" : "ZeroExtend", 1, {bits}}, is_signed ? ElementType::kS8 : kByte,
                           {x});
}

// An element's bits, as a u8. `x` may be any float for a float, which rounds, or any integer for an integer.
Node* ToCode(GraphBuilder& graph, Node* x, ElementType type) {
  if (IsInteger(type)) return Extended(graph, x, BitWidth(type), /*is_signed=*/false);
  const ElementType wide = RealType(x->shape.type) == ElementType::kF64 ? ElementType::kF64 : ElementType::kF32;
  return graph.Elementwise({"EncodeSmallFloat", 12, FieldsOf(type)}, kByte, {graph.Convert(x, wide)});
}

Node* FromCode(GraphBuilder& graph, Node* code, ElementType type) {
  if (IsFloat(type)) return graph.Elementwise({"DecodeSmallFloat", 2, FieldsOf(type)}, HolderOf(type), {code});
  return IsSigned(type) ? Extended(graph, code, BitWidth(type), /*is_signed=*/true) : code;
}

// The result of an integer operation, before it wraps round. Most are the same in the holder's bits.
Node* ComputeInteger(GraphBuilder& graph, const Node& node, const Nodes& operands) {
  const ElementType type = node.shape.type;
  const int bits = BitWidth(type);
  const auto code = [&](int i) { return ToCode(graph, operands[i], type); };
  if (node.Calls("PopulationCount")) return graph.Call("PopulationCount", {code(0)});
  if (node.Calls("CountLeadingZeros"))
    return graph.Call("Subtract", {graph.Call("CountLeadingZeros", {code(0)}), graph.Integer(kByte, 8 - bits)});
  if (node.Calls("ShiftRightLogical")) return graph.Call("ShiftRightLogical", {code(0), code(1)});
  if (node.Calls("ShiftRightArithmetic")) {
    return graph.Call("ShiftRightArithmetic", {Extended(graph, operands[0], bits, /*is_signed=*/true),
                                               graph.Convert(code(1), ElementType::kS8)});
  }
  if (node.Calls("MultiplyHigh"))
    return graph.Call("ShiftRightLogical", {graph.Call("Multiply", operands), graph.Integer(HolderOf(type), bits)});
  return graph.Elementwise(node.get<Function>(), HolderOf(type), operands);
}

}  // namespace

ElementType HolderOf(ElementType type) {
  if (!IsPacked(type)) return type;
  return IsFloat(type) ? ElementType::kF16 : IsSigned(type) ? ElementType::kS8 : kByte;
}

Shape PackedBytes(const Shape& shape) { return {kByte, {shape.bytes()}}; }

Node* Unpacked(GraphBuilder& graph, Node* bytes, const Shape& shape) {
  if (shape.elements() == 0) return graph.Zeros({HolderOf(shape.type), shape.dims});
  const int bits = BitWidth(shape.type);
  const Dims dims = {bytes->elements(), 8 / bits};
  Node* codes = graph.Elementwise({"CodeAt", 1, {bits}}, kByte,
                                  {graph.Broadcast(bytes, dims, {0}), graph.Iota({kByte, dims}, 1)});
  return graph.View(FromCode(graph, codes, shape.type), {shape.dims, DenseStrides(shape.dims)});
}

Node* Packed(GraphBuilder& graph, Node* held, ElementType type) {
  const Shape bytes = PackedBytes({type, held->shape.dims});
  const int bits = BitWidth(type);
  const int64_t per_byte = 8 / bits;
  if (held->elements() == 0) return graph.Zeros(bytes);
  Node* codes = graph.Reshape(ToCode(graph, held, type), {held->elements()});
  codes = graph.Pad(codes, graph.Integer(kByte, 0), 0, 0, bytes.elements() * per_byte);
  Node* sum = graph.Integer(kByte, 0);
  for (int64_t i = 0; i < per_byte; ++i) {
    Node* part = graph.View(codes, {bytes.dims, {per_byte}, i});
    sum = graph.Call("Add", {sum, graph.Call("Multiply", {part, graph.Integer(kByte, 1 << (i * bits))})});
  }
  return sum;
}

Node* ConvertToHeld(GraphBuilder& graph, Node* x, ElementType type) {
  const ElementType holder = HolderOf(type);
  if (holder == type) return graph.Convert(x, type);
  if (IsFloat(type)) return FromCode(graph, ToCode(graph, x, type), type);
  Node* wide = graph.Convert(x, holder);
  if (!IsFloat(RealType(x->shape.type))) return Extended(graph, wide, BitWidth(type), IsSigned(type));
  return graph.Call("Minimum", {graph.Call("Maximum", {wide, graph.Integer(holder, Lowest(type))}),
                                graph.Integer(holder, Highest(type))});
}

Node* ComputeHeld(GraphBuilder& graph, const Node& node, Nodes operands) {
  const ElementType type = node.shape.type;
  if (node.Calls("Convert")) return ConvertToHeld(graph, operands[0], type);
  if (node.Calls("Bitcast") && IsPacked(type))
    return FromCode(graph, ToCode(graph, operands[0], node.operands[0]->shape.type), type);
  constexpr std::string_view kExact[] = {"Select", "Maximum", "Minimum", "And", "Or", "Xor"};
  if (!IsPacked(type) || std::ranges::count(kExact, node.get<Function>().name) > 0)
    return graph.Elementwise(node.get<Function>(), HolderOf(type), operands);
  if (IsInteger(type)) return ConvertToHeld(graph, ComputeInteger(graph, node, operands), type);
  for (Node*& operand : operands) operand = graph.Convert(operand, ElementType::kF32);
  return ConvertToHeld(graph, graph.Elementwise(node.get<Function>(), ElementType::kF32, operands), type);
}

}  // namespace thunkrt::hlo
