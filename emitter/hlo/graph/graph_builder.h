// Makes a graph, and simplifies as it goes: equal values are made once, views of views become one, integer constants
// fold, and an empty array depends on nothing. Arguments must be valid; checking HLO is the importer's job.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/numeric/int128.h"
#include "emitter/hlo/graph/graph.h"

namespace thunkrt::hlo {

class GraphBuilder {
 public:
  // For the nodes made from now on.
  void SetOrigin(std::string_view name, int line) { name_ = name, line_ = line; }

  Node* Parameter(const Shape& shape);
  Node* Constant(Literal value);
  Node* Number(ElementType type, double value);
  // Wraps round to fit the type.
  Node* Integer(ElementType type, absl::int128 value);
  Node* Zeros(const Shape& shape);
  Node* Iota(const Shape& shape, int64_t dimension);

  // Operands of one element are broadcast to the others' dimensions.
  Node* Elementwise(Function function, ElementType type, Nodes operands);
  // Of the first operand's type.
  Node* Call(std::string_view function, const Nodes& operands);
  Node* Compare(std::string_view function, Node* a, Node* b);
  Node* Select(Node* condition, Node* if_true, Node* if_false);
  Node* Convert(Node* x, ElementType type);
  Node* Bitcast(Node* x, ElementType type);
  // An integer that orders floats from -NaN to NaN, with -0 before 0.
  Node* TotalOrder(Node* x);
  // `graph` passes IsScalarFunction(). Applies it to each element.
  Nodes Map(const Graph& graph, const Nodes& arguments);

  // `start` has the view's dimensions, and no negative element.
  Node* View(Node* x, Strided view, Node* start = nullptr);
  Node* Reshape(Node* x, const Dims& dims);
  // Dimension i of `x` becomes `mapping[i]`, and may grow from 1.
  Node* Broadcast(Node* x, const Dims& dims, const Dims& mapping = {});
  Node* Transpose(Node* x, const Dims& permutation);
  Node* Reverse(Node* x, const Dims& dimensions);
  Node* Slice(Node* x, int64_t dimension, int64_t start, int64_t size);
  // What lies past `dims` is cut off.
  Node* Pad(Node* x, Node* value, const Dims& dims, Padding padding);
  // Makes `dimension` of `size`, with `x` starting at `low`.
  Node* Pad(Node* x, Node* value, int64_t dimension, int64_t low, int64_t size);
  // Along `dimension`, element i is element i + shift of `x`, which wraps round either way.
  Node* Rotate(Node* x, int64_t dimension, int64_t shift);
  Node* Concatenate(Nodes parts, int64_t dimension);

  // `x` dilated and padded with `value`, then seen as [places..., window...].
  Node* Windows(Node* x, Node* value, const Window& window);

  Nodes Step(Node step, const std::vector<Shape>& results);
  // A kUpdate, unless it would change nothing. A null `combiner` overwrites.
  Nodes Update(const Nodes& targets, const Nodes& updates, Node* start, Scatter scatter, GraphPtr combiner);

  // Gives values of this graph, of the same shapes, in place of a step's results. The step's operands are already this
  // graph's; its `results` are still the other's.
  using Replace = absl::FunctionRef<Nodes(GraphBuilder&, Node step)>;
  // The replacement that changes nothing.
  Nodes Keep(Node step);
  // Makes a value of another graph here. Its operands are already this graph's, and its shape follows from theirs.
  Node* Copy(Node value);
  // Copies `graph` in, and gives its results.
  Nodes Inline(const Graph& graph, const Nodes& arguments, Replace replace);
  Nodes Inline(const Graph& graph, const Nodes& arguments);
  // Makes a value of another graph here too, if it is one number throughout; else null.
  Node* CopySplat(const Node* node);

  // From now on, whatever would give `value` gives `other`. For reasoning about one case.
  void Assume(const Node* value, Node* other) { assumed_ = {value, other}; }

  // The id that the next node will have.
  int size() const { return static_cast<int>(graph_.nodes.size()); }
  // All nodes so far, used or not.
  const Graph& graph() const { return graph_; }
  // The builder is spent.
  std::shared_ptr<Graph> Finish(Nodes results);

 private:
  Node* Add(Node node);
  Node* Append(Node node);
  Node* AsAssumed(Node* value) const { return value == assumed_.first ? assumed_.second : value; }
  Node* ViewOfPart(const Node& concatenation, const Strided& view);
  Node* Rotated(const Nodes& parts, const Shape& shape, int64_t dimension);
  Node* FoldLogic(std::string_view function, const Nodes& operands);
  Node* Fold(const Function& function, ElementType type, const Nodes& operands);

  Graph graph_;
  absl::flat_hash_map<std::string, Node*> known_;
  std::pair<const Node*, Node*> assumed_;
  std::string_view name_;
  int line_ = 0;
};

// Whether `graph` only computes single elements from single elements.
bool IsScalarFunction(const Graph& graph);
// The value of an integer or pred that is one number throughout.
std::optional<absl::int128> IntegerOf(const Node* node);
absl::int128 Lowest(ElementType integer_type);
absl::int128 Highest(ElementType integer_type);
// Whether it is a sign and a magnitude, of which the largest is a NaN.
bool HasOrderedBits(ElementType float_type);
// s32 if that can number `elements`.
ElementType IndexType(int64_t elements);
// The type to multiply in, given that of the operands and that of the result.
ElementType ProductType(ElementType operands, ElementType result);
// How many places a window takes along each dimension of `x`.
Dims PlacesOf(const Shape& x, const Window& window);
// The one dimension, if any, along which each window reaches from the start to its own place, or from there to the end.
std::optional<int> ScannedDimension(const Shape& x, const Window& window);
// Of a kRotate, the shorter way round: negative if that is backwards.
int64_t NearestShift(const Node& rotation);
// Keeps arithmetic on a view that repeats its elements from ever being stored.
Node* MarkVirtual(Node* node);

}  // namespace thunkrt::hlo
