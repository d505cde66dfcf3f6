// Counter-based random bits, laid out as XLA lays them out. kernels/random.cuh has the two ciphers.
#include <algorithm>

#include "base/math.h"
#include "emitter/hlo/import/site.h"

namespace thunkrt::hlo {
namespace {

constexpr ElementType kU64 = ElementType::kU64;
constexpr int kCipherCost = 60;

struct Drawn {
  // The state after the key.
  Nodes counter;
  // As u64; narrower types take the low bits.
  Node* bits;
};

Drawn ThreeFry(GraphBuilder& graph, const Nodes& state, const Shape& shape) {
  const bool wide = ByteSize(shape.type) == 8;
  Dims dims = shape.rank() == 0 ? Dims{1} : shape.dims;
  // A narrow type takes two numbers from each block, as neighbours along the first even dimension, or the longest.
  auto split = std::ranges::find_if(dims, [](int64_t size) { return size % 2 == 0; });
  if (split == dims.end()) split = std::ranges::max_element(dims);
  const int64_t d = split - dims.begin();
  const int64_t length = *split;
  if (!wide) *split = CeilDiv(length, 2);
  const int64_t blocks = Volume(dims);
  Node* bits = graph.Elementwise({"ThreeFry", kCipherCost}, kU64,
                                 {state[0], graph.Call("Add", {state[1], graph.Iota({kU64, {blocks}}, 0)})});
  if (!wide) {
    const int64_t inner = DenseStrides(dims)[d];
    bits = graph.Reshape(bits, {Volume(absl::MakeSpan(dims).first(d + 1)), 1, inner});
    bits = graph.Concatenate({bits, graph.Call("ShiftRightLogical", {bits, graph.Integer(kU64, 32)})}, 1);
    *split *= 2;
    bits = graph.Slice(graph.Reshape(bits, dims), d, 0, length);
  }
  Nodes counter(state.begin() + 1, state.end());
  counter[0] = graph.Call("Add", {state[1], graph.Integer(kU64, blocks)});
  return {counter, bits};
}

// The 128-bit counter is the two words after the key. A state of two words uses the key as the high one.
Drawn Philox(GraphBuilder& graph, const Nodes& state, const Shape& shape) {
  const bool wide = ByteSize(shape.type) == 8;
  Node* high = state[state.size() == 2 ? 0 : 2];
  Node* positions = graph.Iota({kU64, {shape.elements()}}, 0);
  Node* bits =
      graph.Elementwise({"Philox", kCipherCost, {wide ? 64 : 32}}, kU64, {state[0], state[1], high, positions});
  Nodes counter = {graph.Call("Add", {state[1], graph.Integer(kU64, CeilDiv(shape.elements(), wide ? 2 : 4))})};
  if (state.size() == 3)
    counter.push_back(graph.Call("Add", {high, graph.Convert(graph.Compare("Less", counter[0], state[1]), kU64)}));
  return {counter, bits};
}

}  // namespace

Imported ImportThreeFryCall(Site& site) {
  GraphBuilder& graph = site.graph;
  REQUIRE(site.operands.size() == 4 && site.operands[0]->shape.type == ElementType::kU32 &&
              ShapesOf(site.operands) == std::vector(4, site.operands[0]->shape),
          "it takes four u32 arrays of one shape");
  Node* half = graph.Integer(kU64, 32);
  const auto joined = [&](int low) {
    return graph.Call("Or", {graph.Convert(site.operands[low], kU64),
                             graph.Call("ShiftLeft", {graph.Convert(site.operands[low + 1], kU64), half})});
  };
  Node* bits = graph.Elementwise({"ThreeFry", kCipherCost}, kU64, {joined(0), joined(2)});
  return Nodes{graph.Convert(bits, ElementType::kU32),
               graph.Convert(graph.Call("ShiftRightLogical", {bits, half}), ElementType::kU32)};
}

Imported ImportRngBitGenerator(Site& site) {
  GraphBuilder& graph = site.graph;
  const Shape& given = site.operands[0]->shape;
  const std::vector<Shape> stated = site.instruction.type.Flatten();
  const int algorithm = site.attributes.Choice("algorithm", {"rng_three_fry", "rng_philox", "rng_default"});
  REQUIRE(given == (Shape{kU64, {2}}) || given == (Shape{kU64, {3}}), "its state is u64[2] or u64[3], not ", given);
  REQUIRE(stated.size() == 2 && IsInteger(stated[1].type), "it gives a state and an array of integers");
  Nodes state;
  for (int i = 0; i < given.dims[0]; ++i) state.push_back(graph.Slice(site.operands[0], 0, i, 1));
  if (stated[1].elements() == 0) return Nodes{site.operands[0], graph.Zeros(stated[1])};
  Drawn drawn = (algorithm == 0 ? ThreeFry : Philox)(graph, state, stated[1]);
  drawn.counter.insert(drawn.counter.begin(), state[0]);
  return Nodes{graph.Concatenate(drawn.counter, 0),
               graph.Reshape(graph.Convert(drawn.bits, stated[1].type), stated[1].dims)};
}

}  // namespace thunkrt::hlo
