// Values of the packed types, held in wider ones: s8 or u8 for an integer, and f16 for a float.
#pragma once

#include "emitter/hlo/graph/graph_builder.h"

namespace thunkrt::hlo {

// Any other type is held as itself.
ElementType HolderOf(ElementType type);

// The bytes of an array of a packed type.
Shape PackedBytes(const Shape& shape);

// Between those bytes and the held values. Both are computed an element at a time, so they fuse with their neighbours.
Node* Unpacked(GraphBuilder& graph, Node* bytes, const Shape& shape);
Node* Packed(GraphBuilder& graph, Node* held, ElementType type);

// As HLO's convert to `type`, from any type that is not packed.
Node* ConvertToHeld(GraphBuilder& graph, Node* x, ElementType type);

// What the elementwise `node` gives, from its operands as they are held.
Node* ComputeHeld(GraphBuilder& graph, const Node& node, Nodes operands);

}  // namespace thunkrt::hlo
