// What the rule for one whole operation works with, and the rules. selection.cc has their table.
#pragma once

#include <optional>

#include "emitter/hlo/graph/combiners.h"
#include "emitter/hlo/graph/graph_builder.h"
#include "emitter/hlo/options.h"
#include "emitter/hlo/target.h"

namespace thunkrt::hlo {

struct Selector {
  GraphBuilder& graph;
  const HloOptions& options;
  const Target& target;
  // Null unless one of these runs the graph.
  const Teams* teams;
};

// As GraphBuilder::Replace. The bodies of a loop or branch are already selected.
using SelectFunction = Nodes(Selector& selector, const Node& step);
SelectFunction SelectConvolution, SelectDecomposition, SelectDot, SelectFft, SelectLoop, SelectPrefixScan, SelectReduce,
    SelectReduceWindow, SelectSort, SelectTopK, SelectTriangularSolve, SelectUpdate;

// What rules are built from.

// `across_rows` is as in Rows, and is judged from the dimensions if unset.
Nodes ReduceDimensions(Selector& selector, Nodes arrays, Nodes initial, const Dims& dimensions,
                       const GraphPtr& combiner, std::optional<bool> across_rows = std::nullopt);
// The sums over `dimensions` of the products of two views, of the same dimensions, without storing the products.
Node* SumOfProducts(Selector& selector, Node* a, Node* b, const Dims& dimensions,
                    std::optional<bool> across_rows = std::nullopt);
// Up to this many elements of a window are written out one by one, for a result so large that its index arithmetic
// counts.
inline constexpr int64_t kMaxUnrolledTaps = 64;
inline constexpr int64_t kMinUnrolledPlaces = int64_t{1} << 17;
// Each element of the windows in turn, from [dims..., window...].
Nodes Taps(GraphBuilder& graph, Node* windows, const Dims& dims);
// The sorted [rows, columns], or nothing if that would take longer than so many passes that merge.
Nodes TryRadixSort(Selector& selector, Nodes arrays, int64_t rows, int64_t columns, const Graph& less, int64_t merges);
// For sums of products that take this many multiplications in all.
bool UsesTf32(const Selector& selector, Precision precision, int64_t multiplications);
// [batch, m, k] times [batch, k, n], of one type, giving `type`.
Node* MatrixProduct(Selector& selector, Node* lhs, Node* rhs, ElementType type, bool allow_tf32);

}  // namespace thunkrt::hlo
