// Reductions, and how a long one is cut into two stages so that it fills the device.
#include <algorithm>

#include "base/math.h"
#include "emitter/hlo/selection/narrow_products.h"
#include "emitter/hlo/selection/selector.h"

namespace thunkrt::hlo {
namespace {

// How many partial results each row gets in a first stage; 1 if it needs none.
int64_t ChooseParts(const Selector& selector, const Rows& r) {
  if (selector.teams != nullptr && !selector.teams->are_threads()) return 1;
  // The host gives a row to one thread, and cuts it only to keep long sums accurate.
  if (selector.target.is_host || selector.teams != nullptr) return CeilDiv(r.columns, 2048);
  int64_t parts = 1;
  if (r.across_rows && (r.columns > 4096 || (r.columns > 1024 && r.rows >= 4096))) {
    parts = std::min(r.columns / 64, (int64_t{1} << 18) / r.rows);
  } else if (!r.across_rows && r.columns > 8192 && r.rows < 256) {
    parts = std::min(r.columns / 1024, 2048 / r.rows);
  }
  // A divisor saves the padding.
  for (int64_t fewer = parts; fewer > parts / 2; --fewer) {
    if (r.columns % (4 * fewer) == 0) return fewer;
  }
  return std::max<int64_t>(parts, 1);
}

// `arrays` are [rows, columns]. Every thread starts from `initial`, which must do no harm unless `r` is in order.
Nodes ReduceRows(Selector& selector, Nodes arrays, const Nodes& initial, Rows r, const GraphPtr& combiner) {
  GraphBuilder& graph = selector.graph;
  if (const int64_t parts = r.in_order ? 1 : ChooseParts(selector, r); parts > 1) {
    const int64_t length = RoundUp(CeilDiv(r.columns, parts), 4);
    for (size_t i = 0; i < arrays.size(); ++i) {
      Node* padded = graph.Pad(graph.Reshape(arrays[i], {r.rows, r.columns}), initial[i], 1, 0, parts * length);
      // Across rows, a part takes every parts-th column, so that neighbouring threads still read neighbours.
      arrays[i] = r.across_rows ? graph.Transpose(graph.Reshape(padded, {r.rows, length, parts}), {2, 0, 1}) : padded;
    }
    arrays = ReduceRows(selector, arrays, initial, {r.rows * parts, length, r.across_rows}, combiner);
    for (Node*& partial : arrays) {
      if (r.across_rows) partial = graph.Transpose(graph.Reshape(partial, {parts, r.rows}), {1, 0});
    }
    return ReduceRows(selector, arrays, initial, {r.rows, parts, r.across_rows}, combiner);
  }
  std::vector<Shape> shapes = ShapesOf(initial);
  for (Shape& shape : shapes) shape.dims = {r.rows};
  arrays.insert(arrays.end(), initial.begin(), initial.end());
  return graph.Step({.op = Op::kRowReduce, .operands = arrays, .attributes = r, .graphs = {combiner}}, shapes);
}

// Starts from the true identity and brings `initial` in once, at the end.
Node* ReduceMonoid(Selector& selector, Node* x, Node* initial, const Rows& r, std::string_view monoid) {
  GraphBuilder& graph = selector.graph;
  const ElementType type = x->shape.type;
  Node* identity = IdentityOf(graph, monoid, type);
  Node* result = ReduceRows(selector, {x}, {identity}, r, MakeMonoid(monoid, type))[0];
  return initial == identity ? result : graph.Call(monoid, {initial, result});
}

// All pairs of points have a last dimension of a few components. If one thread takes them all, they share what is
// computed for the pair, which then need not be stored. Null unless `step` reduces such an array.
Node* TryByComponents(Selector& selector, const Node& step) {
  constexpr int64_t kMaxComponents = 4;
  constexpr int64_t kMinPairs = int64_t{1} << 20;
  GraphBuilder& graph = selector.graph;
  Node* x = step.operands[0];
  const std::string_view monoid = MonoidOf(*step.graphs[0]);
  if (!selector.options.fuse || selector.teams || monoid.empty() || step.results.size() != 1 ||
      x->elements() < kMinPairs || x->shape.dims.back() > kMaxComponents || x->shape.rank() < 3 ||
      !ExpandedFrom(x, /*factor=*/64))
    return nullptr;
  const int64_t last = x->shape.rank() - 1, count = x->shape.dims.back();
  const Dims& dimensions = step.get<Reduce>().dimensions;
  for (Nodes pending = {x}; !pending.empty();) {
    Node* node = pending.back();
    pending.pop_back();
    if (node->is_computable() && count * node->elements() >= x->elements() && !std::exchange(node->is_virtual, true))
      pending.insert(pending.end(), node->operands.begin(), node->operands.end());
  }
  Nodes components(count);
  for (int64_t i = 0; i < count; ++i) components[i] = graph.Slice(x, last, i, 1);
  Node* result = step.operands[1];
  if (dimensions == Dims{last}) {
    for (Node* component : components) result = graph.Call(monoid, {result, component});
  } else if (std::ranges::count(dimensions, last) == 0 && count > 1) {
    Nodes totals = ReduceDimensions(selector, components, Nodes(count, IdentityOf(graph, monoid, x->shape.type)),
                                    dimensions, MakeMonoid(monoid, x->shape.type, count));
    result = graph.Call(monoid, {result, graph.Concatenate(totals, totals[0]->shape.rank() - 1)});
  } else {
    return nullptr;
  }
  return graph.Reshape(result, step.results[0]->shape.dims);
}

}  // namespace

Nodes ReduceDimensions(Selector& selector, Nodes arrays, Nodes initial, const Dims& dimensions,
                       const GraphPtr& combiner, std::optional<bool> across_rows) {
  GraphBuilder& graph = selector.graph;
  const Dims dims = arrays[0]->shape.dims;
  const Dims kept = Others(std::ssize(dims), dimensions);
  const Dims result_dims = Pick(dims, kept);
  Rows r{Volume(result_dims), Volume(Pick(dims, dimensions))};
  const auto last = std::find_if(dims.rbegin(), dims.rend(), [](int64_t size) { return size > 1; });
  r.across_rows = r.rows > 1 && across_rows.value_or(std::ranges::count(kept, dims.rend() - last - 1) > 0);
  // In shared memory, threads that lay across only a few neighbours would mostly meet in the same banks.
  if (selector.teams != nullptr && r.across_rows && !across_rows && *last < 8 && r.columns >= 2 * kWarpSize)
    r.across_rows = false, r.is_interleaved = true;
  for (Node*& array : arrays) array = graph.Transpose(array, Join({kept, Others(std::ssize(dims), kept)}));

  Nodes results = initial;
  const std::string_view monoid = MonoidOf(*combiner);
  if (r.rows > 0 && r.columns == 1 && !monoid.empty() && selector.options.fuse && selector.teams == nullptr) {
    results = {graph.Call(monoid, {initial[0], arrays[0]})};
  } else if (r.rows > 0 && r.columns > 0) {
    r.in_order = monoid.empty() && r.columns <= (across_rows.has_value() ? kMaxWindowInOrder : kMaxRowInOrder);
    results = monoid.empty() ? ReduceRows(selector, arrays, initial, r, combiner)
                             : Nodes{ReduceMonoid(selector, arrays[0], initial[0], r, monoid)};
  }
  for (Node*& result : results) {
    result = result->shape.rank() == 0 ? graph.Broadcast(result, result_dims) : graph.Reshape(result, result_dims);
  }
  return results;
}

Nodes Taps(GraphBuilder& graph, Node* windows, const Dims& dims) {
  Nodes taps(windows->elements() / Volume(dims));
  Dims strides = DenseStrides(dims);
  for (int64_t& stride : strides) stride *= std::ssize(taps);
  for (int64_t i = 0; i < taps.size(); ++i) taps[i] = graph.View(windows, {dims, strides, i});
  return taps;
}

Node* SumOfProducts(Selector& selector, Node* a, Node* b, const Dims& dimensions, std::optional<bool> across_rows) {
  GraphBuilder& graph = selector.graph;
  const ElementType wide = AccumulatorType(a->shape.type);
  const auto widen = [&](Node* x) { return x->shape.type == wide ? x : MarkVirtual(graph.Convert(x, wide)); };
  Node* products = MarkVirtual(graph.Call("Multiply", {widen(a), widen(b)}));
  return graph.Convert(ReduceDimensions(selector, {products}, {graph.Number(wide, 0)}, dimensions,
                                        MakeMonoid("Add", wide), across_rows)[0],
                       a->shape.type);
}

Nodes SelectReduce(Selector& selector, const Node& step) {
  if (Node* result = TryByComponents(selector, step)) return {result};
  const auto& [dimensions, in_order] = step.get<Reduce>();
  const Nodes arrays = step.arrays();
  const int64_t columns = Volume(Pick(arrays[0]->shape.dims, dimensions));
  GraphPtr combiner = step.graphs[0];
  if (in_order) {
    return ReduceRows(selector, arrays, step.seconds(),
                      {step.results[0]->elements(), columns, /*across_rows=*/true, in_order}, combiner);
  }
  if (columns > kMaxRowInOrder) combiner = InOrderIfNumbered(combiner, arrays);
  return ReduceDimensions(selector, arrays, step.seconds(), dimensions, combiner);
}

Nodes SelectReduceWindow(Selector& selector, const Node& step) {
  GraphBuilder& graph = selector.graph;
  Nodes arrays = step.arrays();
  const Nodes initial = step.seconds();
  const int64_t rank = arrays[0]->shape.rank();
  // XLA leaves padding out, which the identity does exactly.
  const std::string_view monoid = MonoidOf(*step.graphs[0]);
  for (size_t i = 0; i < arrays.size(); ++i) {
    Node* padding = monoid.empty() ? initial[i] : IdentityOf(graph, monoid, arrays[i]->shape.type);
    arrays[i] = graph.Windows(arrays[i], padding, step.get<Window>());
  }
  const Shape& shape = step.results[0]->shape;
  if (!monoid.empty() && selector.options.fuse && !selector.teams && shape.elements() >= kMinUnrolledPlaces &&
      arrays[0]->elements() <= kMaxUnrolledTaps * shape.elements()) {
    Node* total = graph.Broadcast(initial[0], shape.dims);
    for (Node* tap : Taps(graph, arrays[0], shape.dims)) total = graph.Call(monoid, {total, tap});
    return {total};
  }
  return ReduceDimensions(selector, arrays, initial, Others(2 * rank, Others(rank, {})), step.graphs[0],
                          /*across_rows=*/true);
}

}  // namespace thunkrt::hlo
