// A region's values as functions of scalars: of its products at one place, and of elements of other arrays.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "emitter/hlo/sweeps/regions.h"

namespace thunkrt::hlo {

// All places are those of one anchor.
class TileFunction {
 public:
  // What a parameter stands for.
  struct Input {
    // An element of an array, unless that is null.
    Mapped element;
    // Or the product of two lines: [batch, axis 1, width] and [batch, axis 2, width].
    std::array<Mapped, 2> lines;

    bool is_product() const { return lines[0].array != nullptr; }
    const Mapped& LinesAlong(int axis) const { return lines[axis - 1]; }
    bool operator==(const Input&) const = default;
  };

  explicit TileFunction(const Region& region) : region_(region) {}

  // The scalar for a value of the region. Null if it is too long, or takes elements in an order that tiles cannot.
  Node* Of(const Mapped& value) { return Extract(value, 0); }
  // The parameter for an array's element.
  Node* ElementOf(const Mapped& array) { return ParameterFor({.element = array}, array.array->shape.type); }

  // Null unless `scalar` is a parameter.
  const Input* InputOf(const Node* scalar) const;
  // The parameters that any of `scalars` depends on, in order.
  Nodes ParametersOf(const Nodes& scalars) const;
  // Whether it is a constant, or an element that does not change along the other axis.
  bool IsOnlyAlong(const Node* scalar, int axis) const;
  // Such a scalar as f32[batch, axis, 1].
  Node* ValuesAlong(const Node* scalar, int axis, GraphBuilder& graph) const;

  GraphBuilder scalars;

 private:
  Node* Extract(const Mapped& value, int depth);
  Node* ExtractProduct(const Mapped& result);
  Node* ParameterFor(const Input& input, ElementType type);

  const Region& region_;
  std::deque<Input> inputs_;
  Nodes parameters_;
  absl::flat_hash_map<const Node*, std::vector<std::pair<IndexMap, Node*>>> extracted_;
};

// Calls `visit` once on each node that `scalars` depend on, operands first.
void ForEachScalar(const Nodes& scalars, absl::FunctionRef<void(Node*)> visit);

// Makes `scalars` again in `graph`. `replace` is given each with its new operands, and gives what to use for it, or
// null for the same operation. It must replace parameters, unless `graph` is their own.
Nodes Rebuild(const Nodes& scalars, GraphBuilder& graph, absl::FunctionRef<Node*(Node*, const Nodes&)> replace);

// What `scalar` was before any conversions between floats.
Node* Unconverted(Node* scalar);

}  // namespace thunkrt::hlo
