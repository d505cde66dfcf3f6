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
constexpr int64_t kMinRankedRun = 4;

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

// Orders (value, index) pairs by value, and equal values by index.
GraphPtr MakeRanking(ElementType type, bool largest) {
  GraphBuilder graph;
  Nodes sides = {graph.Parameter({type}), graph.Parameter({type})};
  const Nodes indices = {graph.Parameter({ElementType::kS32}), graph.Parameter({ElementType::kS32})};
  for (Node*& side : sides) {
    if (!IsFloat(type)) break;
    side = graph.TotalOrder(side);
  }
  return graph.Finish(
      {graph.Select(graph.Compare("Equal", sides[0], sides[1]), graph.Compare("Less", indices[0], indices[1]),
                    graph.Compare(largest ? "Greater" : "Less", sides[0], sides[1]))});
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

// The first k values of each row in the ranking, and their indices. If a long row is cut into runs, those all lie in
// the k runs whose best values rank first. So one pass finds these, and only they are sorted.
Nodes BestOfRows(Selector& selector, Node* values, int64_t k, bool largest) {
  GraphBuilder& graph = selector.graph;
  const ElementType type = values->shape.type;
  const int64_t rows = values->shape.dims[0], columns = values->shape.dims[1];
  const auto run = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::sqrt(columns / k))));
  Nodes arrays = {values, graph.Iota({ElementType::kS32, {rows, columns}}, 1)};
  if (columns > TileFor(arrays) && run >= kMinRankedRun && columns <= INT32_MAX - run) {
    const int64_t runs = CeilDiv(columns, run);
    Node* padded = graph.Pad(values, LastInRanking(graph, type, largest), 1, 0, runs * run);
    Node* ranks = graph.Reshape(IsFloat(type) ? graph.TotalOrder(padded) : padded, {rows, runs, run});
    const std::string_view best = largest ? "Maximum" : "Minimum";
    Node* of_runs = ReduceDimensions(selector, {ranks}, {IdentityOf(graph, best, ranks->shape.type)}, {2},
                                     MakeMonoid(best, ranks->shape.type))[0];
    const Dims dims = {rows, k, run};
    Node* chosen =
        graph.Broadcast(graph.Reshape(BestOfRows(selector, of_runs, k, largest)[1], {rows, k}), dims, {0, 1});
    arrays = {graph.View(padded, {dims, {runs * run, 0, 1}, 0, run}, chosen),
              graph.Call("Add", {graph.Call("Multiply", {chosen, graph.Integer(ElementType::kS32, run)}),
                                 graph.Iota(chosen->shape, 2)})};
  }
  return SortRows(graph, arrays, rows, arrays[0]->elements() / rows, k, MakeRanking(type, largest));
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
  const int64_t rows = shape.elements() / columns;
  // Sorting the tiles takes as long as a few passes.
  const int64_t merges = 3 + std::bit_width<uint64_t>((columns - 1) / TileFor(arrays));
  const Nodes by_digits = TryRadixSort(selector, arrays, rows, columns, *step.graphs[0], merges);
  arrays = by_digits.empty() ? SortRows(graph, arrays, rows, columns, columns, step.graphs[0]) : by_digits;
  for (Node*& array : arrays) array = graph.Broadcast(graph.Reshape(array, Pick(shape.dims, order)), shape.dims, order);
  return arrays;
}

Nodes SelectTopK(Selector& selector, const Node& step) {
  GraphBuilder& graph = selector.graph;
  const Shape& shape = step.results[0]->shape;
  const int64_t k = shape.dims.back();
  Node* values = graph.Reshape(step.operands[0], {shape.elements() / k, step.operands[0]->shape.dims.back()});
  const Nodes best = BestOfRows(selector, values, k, step.get<TopK>().largest);
  return {graph.Reshape(best[0], shape.dims), graph.Reshape(best[1], shape.dims)};
}

}  // namespace thunkrt::hlo
