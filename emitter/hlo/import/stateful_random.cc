// HLO's rng, whose numbers differ each time that it runs. A small kernel makes a seed, and Philox does the rest.
#include <numbers>

#include "emitter/hlo/graph/combiners.h"
#include "emitter/hlo/graph/thunk_call.h"
#include "emitter/hlo/import/site.h"

namespace thunkrt::hlo {
namespace {

// The clock tells runs apart, the count trips that come faster than it ticks, and the address steps that run at once.
constexpr std::string_view kSeedSource = R"(__device__ uint64_t seeds_made;

__global__ void seed(uint64_t* words) {
  words[0] = thunkrt::Nanoseconds();
  words[1] = reinterpret_cast<uintptr_t>(words) ^ atomicAdd(&seeds_made, 1ull) << 48;
}
)";

struct SeedCall final : ThunkCall {
  std::string Describe() const override { return "seed"; }

  absl::Status AddTo(ProgramBuilder& builder, const Arrays& arrays) const override {
    const std::string module = arrays.results[0].name() + "_seed";
    THUNKRT_RETURN_IF_ERROR(builder.AddModule({.name = module, .source = std::string(kSeedSource)}));
    return builder.Kernel({.module = module,
                           .name = "seed",
                           .launch = {.grid = Dim3{1, 1, 1}, .block = Dim3{1, 1, 1}},
                           .args = {Write(arrays.results[0])},
                           .max_microseconds = 200});
  }
};

// 64 random bits for each element.
Node* FreshBits(GraphBuilder& graph, const Dims& dims) {
  constexpr ElementType kWord = ElementType::kU64;
  Node* seed = AddThunkCall(graph, std::make_shared<SeedCall>(), {}, {{kWord, {2}}})[0];
  const Nodes operands = {graph.Slice(seed, 0, 0, 1), graph.Integer(kWord, 0), graph.Slice(seed, 0, 1, 1),
                          graph.Iota({kWord, {Volume(dims)}}, 0)};
  return graph.Reshape(graph.Elementwise({"Philox", 60, {64}}, kWord, operands), dims);
}

// From 0 up to, but not, 1. `type` is f32 or f64.
Node* FreshFractions(GraphBuilder& graph, const Dims& dims, ElementType type) {
  const int digits = InfoOf(type).mantissa_bits + 1;
  Node* whole =
      graph.Call("ShiftRightLogical", {FreshBits(graph, dims), graph.Integer(ElementType::kU64, 64 - digits)});
  return graph.Call("Divide",
                    {graph.Convert(whole, type), graph.Number(type, static_cast<double>(int64_t{1} << digits))});
}

Node* UniformIntegers(GraphBuilder& graph, const Shape& shape, Node* low, Node* high) {
  Node* first = graph.Convert(low, ElementType::kU64);
  Node* count = graph.Call("Subtract", {graph.Convert(high, ElementType::kU64), first});
  return graph.Convert(graph.Call("Add", {graph.Call("Remainder", {FreshBits(graph, shape.dims), count}), first}),
                       shape.type);
}

Node* UniformFloats(GraphBuilder& graph, const Shape& shape, Node* low, Node* high) {
  const ElementType wide = AccumulatorType(shape.type);
  Node* first = graph.Convert(low, wide);
  Node* width = graph.Call("Subtract", {graph.Convert(high, wide), first});
  Node* x = graph.Convert(graph.Call("Fma", {FreshFractions(graph, shape.dims, wide), width, first}), shape.type);
  // What rounds up to the end wraps round to the start, which rounding gives only half its share.
  return graph.Select(graph.Compare("Less", x, high), x, low);
}

// By Box and Muller's transform.
Node* NormalFloats(GraphBuilder& graph, const Shape& shape, Node* mean, Node* deviation) {
  const ElementType wide = AccumulatorType(shape.type);
  const auto times = [&](Node* x, double factor) { return graph.Call("Multiply", {x, graph.Number(wide, factor)}); };
  Node* logarithm = graph.Call("Log1p", {times(FreshFractions(graph, shape.dims, wide), -1)});
  Node* angle = times(FreshFractions(graph, shape.dims, wide), 2 * std::numbers::pi);
  Node* x = graph.Call("Multiply", {graph.Call("Sqrt", {times(logarithm, -2)}), graph.Call("Cos", {angle})});
  return graph.Convert(graph.Call("Fma", {x, graph.Convert(deviation, wide), graph.Convert(mean, wide)}), shape.type);
}

}  // namespace

Imported ImportRng(Site& site) {
  const Shape& shape = site.shape();
  const bool is_uniform = site.attributes.Choice("distribution", {"rng_uniform", "rng_normal"}) == 0;
  REQUIRE(ShapesOf(site.operands) == std::vector<Shape>(2, {shape.type}), "it takes two scalars of ", shape.type);
  REQUIRE(IsFloat(shape.type) || (is_uniform && IsInteger(shape.type)), "it is not defined for ", shape.type);
  if (shape.elements() == 0) return Nodes{site.graph.Zeros(shape)};
  const auto draw = !is_uniform ? NormalFloats : IsFloat(shape.type) ? UniformFloats : UniformIntegers;
  return Nodes{draw(site.graph, shape, site.operands[0], site.operands[1])};
}

}  // namespace thunkrt::hlo
