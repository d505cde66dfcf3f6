// Combiners: the functions of scalars by which reductions, scans and scatters merge elements.
#pragma once

#include <string_view>

#include "emitter/hlo/graph/graph_builder.h"

namespace thunkrt::hlo {

// Up to these lengths one thread goes through a row, or a window, in order. That costs little, and any combiner and
// initial value then give what a plain loop would.
inline constexpr int64_t kMaxRowInOrder = 32;
inline constexpr int64_t kMaxWindowInOrder = 1024;

// The function of a combiner that is one associative and commutative operation, such as "Add". Otherwise empty.
std::string_view MonoidOf(const Graph& combiner);
// For a function that MonoidOf() may give. It combines each of `arrays` by itself.
GraphPtr MakeMonoid(std::string_view function, ElementType type, int64_t arrays = 1);
// Whether a value that it is given twice counts as once.
inline bool IsIdempotent(std::string_view function) {
  return function.ends_with("mum") || function == "And" || function == "Or";
}
Node* IdentityOf(GraphBuilder& graph, std::string_view function, ElementType type);

// Threads see elements out of order. Where one of the arrays numbers them, the combiner can still be given the earlier
// one first, on which argmax relies to find the first NaN.
GraphPtr InOrderIfNumbered(const GraphPtr& combiner, const Nodes& arrays);

// The type in which many values of `type` are added up: f32 for the narrower floats.
ElementType AccumulatorType(ElementType type);

}  // namespace thunkrt::hlo
