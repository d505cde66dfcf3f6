// Sorting, as a stable merge sort: blocks sort tiles, and each further pass merges runs in pairs.
#include <algorithm>
#include <bit>
#include <cmath>

#include "base/math.h"
#include "emitter/hlo/selection/selector.h"

namespace thunkrt::hlo {
namespace {

constexpr int64_t kTileBytes = 40 << 10;
constexpr int64_t kMaxTile = 2048;

// Counts each field as if it were padded to the widest one's alignment.
int64_t TileFor(const Nodes& arrays) {
  int64_t widest = 1;
  for (const Node* array : arrays) widest = std::max(widest, ByteSize(array->shape.type));
  return std::min<int64_t>(kMaxTile,
                           static_cast<int64_t>(std::bit_floor<uint64_t>(kTileBytes / (widest * arrays.size()))));
}

// Gives the first `keep` of each sorted row, as [rows, keep].
Nodes SortRows(GraphBuilder& graph, Nodes arrays, int64_t rows, int64_t columns, int64_t keep, const GraphPtr& less) {
  SortPass pass{rows, columns, TileFor(arrays)};
  for (int64_t sorted = pass.tile;; sorted *= 2) {
    pass.keep = sorted >= columns ? keep : columns;
    std::vector<Shape> shapes = ShapesOf(arrays);
    for (Shape& shape : shapes) shape.dims = {rows, pass.keep};
    arrays = graph.Step({.op = Op::kSortPass, .operands = arrays, .attributes = pass, .graphs = {less}}, shapes);
    if (sorted >= columns) return arrays;
    pass.run = sorted;
  }
}

// Orders (value, index) pairs by value alone; the sort's stability puts the lower index first.
GraphPtr MakeRanking(ElementType type, bool largest) {
  GraphBuilder graph;
  Nodes sides = {graph.Parameter({type}), graph.Parameter({type})};
  graph.Parameter({ElementType::kS32});
  graph.Parameter({ElementType::kS32});
  for (Node*& side : sides) {
    if (!IsFloat(type)) break;
    side = graph.TotalOrder(side);
  }
  return graph.Finish({graph.Compare(largest ? "Greater" : "Less", sides[0], sides[1])});
}

// A value that ranks no higher than any other.
Node* LastInRanking(GraphBuilder& graph, ElementType type, bool largest) {
  if (!IsFloat(type)) return graph.Integer(type, largest ? Lowest(type) : Highest(type));
  if (!HasOrderedBits(type)) return graph.Number(type, largest ? LowestFinite(type) : std::nan(""));
  auto nan = std::make_shared<HostArray>(Shape{type});
  std::ranges::fill(nan->as<uint8_t>(), 0xFF);
  if (!largest) nan->as<uint8_t>().back() = 0x7F;
  return graph.Constant(std::move(nan));
}

}  // namespace

Nodes SelectSort(Selector& selector, const Node& step) {
  GraphBuilder& graph = selector.graph;
  Nodes arrays = step.operands;
  const Shape shape = arrays[0]->shape;
  const Dims along = {step.get<int64_t>()};
  const int64_t columns = shape.dims[along[0]];
  const Dims order = Join({Others(shape.rank(), along), along});
  for (Node*& array : arrays) array = graph.Transpose(array, order);
  arrays = SortRows(graph, arrays, shape.elements() / columns, columns, columns, step.graphs[0]);
  for (Node*& array : arrays) array = graph.Broadcast(graph.Reshape(array, Pick(shape.dims, order)), shape.dims, order);
  return arrays;
}

// Each round keeps the best k of every piece of a row, so the work is linear in the row's length.
Nodes SelectTopK(Selector& selector, const Node& step) {
  GraphBuilder& graph = selector.graph;
  const Shape& shape = step.results[0]->shape;
  const bool largest = step.get<TopK>().largest;
  const int64_t k = shape.dims.back();
  int64_t columns = step.operands[0]->shape.dims.back();
  const int64_t rows = shape.elements() / k;
  const GraphPtr ranking = MakeRanking(shape.type, largest);
  Nodes arrays = {step.operands[0], graph.Iota({ElementType::kS32, {rows, columns}}, 1)};
  const Nodes padding = {LastInRanking(graph, shape.type, largest), graph.Integer(ElementType::kS32, 0)};
  const int64_t piece = std::max<int64_t>(256, static_cast<int64_t>(std::bit_ceil<uint64_t>(8 * k)));
  while (columns > std::max(piece, TileFor(arrays))) {
    const int64_t pieces = CeilDiv(columns, piece);
    for (const int i : {0, 1})
      arrays[i] = graph.Pad(graph.Reshape(arrays[i], {rows, columns}), padding[i], 1, 0, pieces * piece);
    arrays = SortRows(graph, arrays, rows * pieces, piece, k, ranking);
    columns = pieces * k;
  }
  arrays = SortRows(graph, arrays, rows, columns, k, ranking);
  return {graph.Reshape(arrays[0], shape.dims), graph.Reshape(arrays[1], shape.dims)};
}

}  // namespace thunkrt::hlo
