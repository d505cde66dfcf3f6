// What the emitter works on from import to fusion: arrays and the operations of ops.h, with no tuples and no calls.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "emitter/hlo/graph/ops.h"

namespace thunkrt::hlo {

struct Graph;
struct Node;
using Nodes = std::vector<Node*>;
using GraphPtr = std::shared_ptr<const Graph>;

struct Node {
  Op op = Op::kParameter;
  Shape shape;
  Nodes operands;
  OpAttributes attributes;
  // Combiners take n scalars so far and n new ones; comparators take two of each operand in turn.
  std::vector<GraphPtr> graphs;
  // Of a step.
  Nodes results;
  // Stands for all the attributes, so that equal nodes can be found. Empty if that is not worth it.
  std::string key;
  // A step that is kept, and keeps its place among other such steps, even if nothing uses it.
  bool has_effects = false;
  // A value that is computed wherever it is read. It may only spell out what a reduction reads, and be far too large to
  // store.
  bool is_virtual = false;

  // Its position in its graph.
  int id = 0;
  // Of the instruction that it came from.
  std::string_view name;
  int line = 0;

  template <typename T>
  const T& get() const {
    return std::get<T>(attributes);
  }
  const OpTraits& traits() const { return TraitsOf(op); }
  int64_t elements() const { return shape.elements(); }
  bool is_step() const { return traits().kind != OpTraits::Kind::kGiven && traits().kind != OpTraits::Kind::kComputed; }
  // Whether an element can be had without reading this node's own memory.
  bool is_computable() const {
    return traits().kind == OpTraits::Kind::kComputed || (op == Op::kConstant && elements() == 1);
  }
  // A view with no start.
  bool is_static_view() const { return op == Op::kView && operands.size() == 1; }
  bool Calls(std::string_view function) const { return op == Op::kElementwise && get<Function>().name == function; }

  // Of a reduction, scan or update with n results: the first n operands, and the n after those.
  Nodes arrays() const { return {operands.begin(), operands.begin() + std::ssize(results)}; }
  Nodes seconds() const { return {operands.begin() + std::ssize(results), operands.begin() + 2 * std::ssize(results)}; }
};

struct Graph {
  // Operands come before their users, and a step's results right after it.
  std::vector<std::unique_ptr<Node>> nodes;
  Nodes parameters;
  Nodes results;
  bool has_effects = false;
};

// A product unpacks so many weights where it uses them, whatever that costs.
inline constexpr int64_t kMinUnpackedWeights = int64_t{1} << 20;

int64_t Volume(absl::Span<const int64_t> dims);
Dims DenseStrides(const Dims& dims);
// The entries of `values` at `positions`.
Dims Pick(const Dims& values, const Dims& positions);
// 0 to rank - 1, without `taken`.
Dims Others(int64_t rank, const Dims& taken);
Dims Join(std::initializer_list<Dims> lists);
std::vector<Shape> ShapesOf(absl::Span<Node* const> nodes);

// A view of all its operand's elements in their order.
bool IsReshape(const Node& node);
// For all its users at once. `value` has its type and as many elements.
void BecomeReshape(Node& node, Node* value);
// The value that `node` is a reshape of, or itself.
Node* Underlying(Node* node);
// The one value that all elements have, if that is known.
const HostArray* SplatOf(const Node* node);
// Whether that is `value` as the node's type rounds it, bit for bit.
bool IsSplatOf(const Node* node, double value);
// The first node that passes `test`, here or in the bodies of loops and branches. Null if there is none.
const Node* FindNode(const Graph& graph, absl::FunctionRef<bool(const Node&)> test);

// Drops what no result or effect needs, and puts the rest in an order that lets updates happen in place. Where it has
// the choice, nodes go by their `places`, or else by their ids.
void Schedule(Graph& graph, std::vector<int> places = {});

// For people: a line for each node, with inner graphs indented.
std::string Describe(const Graph& graph);
// "%7", which is how that names a node.
std::string NameOf(const Node* node);

}  // namespace thunkrt::hlo
