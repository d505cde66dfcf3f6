// Reductions, and how a long one is cut into two stages so that it fills the device.
#include <algorithm>
#include <cmath>

#include "base/math.h"
#include "emitter/hlo/import/site.h"

namespace thunkrt::hlo {
namespace {

// A short row costs little in order, and then any combiner and initial value give what a plain loop would.
constexpr int64_t kMaxInOrder = 32;
// Windows are many, so a thread for each is enough.
constexpr int64_t kMaxWindowInOrder = 1024;

// How many partial results each row gets in a first stage; 1 if it needs none.
int64_t ChooseParts(const Site& site, const Reduction& r) {
  // The host gives a row to one thread, and cuts it only to keep long sums accurate.
  if (site.for_host()) return CeilDiv(r.columns, 2048);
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

// `arrays` are [rows, columns]. Every thread starts from `initial`, so it must be an identity unless `r` is in order.
Nodes ReduceRows(Site& site, Nodes arrays, const Nodes& initial, Reduction r, const GraphPtr& combiner) {
  GraphBuilder& graph = site.graph;
  if (const int64_t parts = r.in_order ? 1 : ChooseParts(site, r); parts > 1) {
    const int64_t length = RoundUp(CeilDiv(r.columns, parts), 4);
    for (size_t i = 0; i < arrays.size(); ++i) {
      Node* padded = graph.Pad(graph.Reshape(arrays[i], {r.rows, r.columns}), initial[i], 1, 0, parts * length);
      // Across rows, a part takes every parts-th column, so that neighbouring threads still read neighbours.
      arrays[i] = r.across_rows ? graph.Transpose(graph.Reshape(padded, {r.rows, length, parts}), {2, 0, 1}) : padded;
    }
    arrays = ReduceRows(site, arrays, initial, {r.rows * parts, length, r.across_rows}, combiner);
    for (Node*& partial : arrays) {
      if (r.across_rows) partial = graph.Transpose(graph.Reshape(partial, {parts, r.rows}), {1, 0});
    }
    return ReduceRows(site, arrays, initial, {r.rows, parts, r.across_rows}, combiner);
  }
  std::vector<Shape> shapes = ShapesOf(initial);
  for (Shape& shape : shapes) shape.dims = {r.rows};
  arrays.insert(arrays.end(), initial.begin(), initial.end());
  return graph.Step({.op = Op::kReduce, .operands = arrays, .attributes = r, .graphs = {combiner}}, shapes);
}

// Keeps arithmetic on a view that repeats its elements from ever being stored.
Node* MarkVirtual(Node* node) {
  const auto repeats = [](const Node* x) {
    return x->is_virtual || (x->op == Op::kView && x->elements() > x->operands[0]->elements());
  };
  if (node->op == Op::kElementwise && std::ranges::any_of(node->operands, repeats)) node->is_virtual = true;
  return node;
}

Node* Widen(GraphBuilder& graph, Node* x, ElementType type) {
  return x->shape.type == type ? x : MarkVirtual(graph.Convert(x, type));
}

ElementType SumType(ElementType type) { return IsFloat(type) && ByteSize(type) == 2 ? ElementType::kF32 : type; }

// Starts from the true identity and brings `initial` in once, at the end.
Node* ReduceMonoid(Site& site, Node* x, Node* initial, const Reduction& r, std::string_view monoid) {
  GraphBuilder& graph = site.graph;
  const ElementType type = x->shape.type;
  const ElementType wide = monoid == "Add" || monoid == "Multiply" ? SumType(type) : type;
  Node* result =
      ReduceRows(site, {Widen(graph, x, wide)}, {IdentityOf(graph, monoid, wide)}, r, MakeMonoid(monoid, wide))[0];
  if (initial != IdentityOf(graph, monoid, type)) result = graph.Call(monoid, {graph.Convert(initial, wide), result});
  return graph.Convert(result, type);
}

// Threads meet elements out of order. Where array `field` numbers them, the combiner can still be given the earlier one
// first, on which argmax relies to find the first NaN.
GraphPtr InOrderOf(const Graph& combiner, size_t field) {
  GraphBuilder graph;
  Nodes given;
  for (const Node* parameter : combiner.parameters) given.push_back(graph.Parameter(parameter->shape));
  const size_t count = combiner.results.size();
  Node* swapped = graph.Compare("Less", given[count + field], given[field]);
  Nodes ordered;
  for (size_t i = 0; i < given.size(); ++i)
    ordered.push_back(graph.Select(swapped, given[(i + count) % given.size()], given[i]));
  return graph.Finish(graph.Map(combiner, ordered));
}

bool IsNumbering(const Node* x) {
  return IsInteger(x->shape.type) && (x->is_static_view() ? x->operands[0] : x)->op == Op::kIota;
}

}  // namespace

GraphPtr MakeMonoid(std::string_view function, ElementType type) {
  GraphBuilder graph;
  return graph.Finish({graph.Call(function, {graph.Parameter({type}), graph.Parameter({type})})});
}

Node* IdentityOf(GraphBuilder& graph, std::string_view function, ElementType type) {
  if (function == "And") return graph.Integer(type, -1);
  if (function == "Maximum") return IsFloat(type) ? graph.Number(type, -HUGE_VAL) : graph.Integer(type, Lowest(type));
  if (function == "Minimum") return IsFloat(type) ? graph.Number(type, HUGE_VAL) : graph.Integer(type, Highest(type));
  return graph.Number(type, function == "Multiply" ? 1 : 0);
}

Nodes Reduce(Site& site, Nodes arrays, Nodes initial, const Dims& dimensions, const GraphPtr& combiner,
             std::optional<bool> across_rows) {
  GraphBuilder& graph = site.graph;
  const Dims dims = arrays[0]->shape.dims;
  const Dims kept = Others(std::ssize(dims), dimensions);
  const Dims result_dims = Pick(dims, kept);
  Reduction r{Volume(result_dims), Volume(Pick(dims, dimensions))};
  const auto last = std::find_if(dims.rbegin(), dims.rend(), [](int64_t size) { return size > 1; });
  r.across_rows = r.rows > 1 && across_rows.value_or(std::ranges::count(kept, dims.rend() - last - 1) > 0);
  for (Node*& array : arrays) array = graph.Transpose(array, Join({kept, Others(std::ssize(dims), kept)}));

  Nodes results = initial;
  const std::string_view monoid = MonoidOf(*combiner);
  if (r.rows > 0 && r.columns > 0) {
    r.in_order = monoid.empty() && r.columns <= (across_rows.has_value() ? kMaxWindowInOrder : kMaxInOrder);
    results = monoid.empty() ? ReduceRows(site, arrays, initial, r, combiner)
                             : Nodes{ReduceMonoid(site, arrays[0], initial[0], r, monoid)};
  }
  for (Node*& result : results) {
    result = result->shape.rank() == 0 ? graph.Broadcast(result, result_dims) : graph.Reshape(result, result_dims);
  }
  return results;
}

Node* SumOfProducts(Site& site, Node* a, Node* b, const Dims& dimensions, std::optional<bool> across_rows) {
  GraphBuilder& graph = site.graph;
  const ElementType wide = SumType(a->shape.type);
  Node* products = MarkVirtual(graph.Call("Multiply", {Widen(graph, a, wide), Widen(graph, b, wide)}));
  return graph.Convert(
      Reduce(site, {products}, {graph.Number(wide, 0)}, dimensions, MakeMonoid("Add", wide), across_rows)[0],
      a->shape.type);
}

Imported ImportReduce(Site& site) {
  const auto middle = site.operands.begin() + std::ssize(site.operands) / 2;
  const Nodes arrays(site.operands.begin(), middle);
  const Nodes initial(middle, site.operands.end());
  RETURN_IF_ERROR(CheckReduced(arrays, initial));
  const Dims dimensions = site.attributes.Dimensions("dimensions", arrays[0]->shape.rank());
  ASSIGN_OR_RETURN(GraphPtr combiner, site.Combiner("to_apply", arrays));
  const size_t numbering = std::ranges::find_if(arrays, IsNumbering) - arrays.begin();
  if (arrays.size() > 1 && numbering < arrays.size() && Volume(Pick(arrays[0]->shape.dims, dimensions)) > kMaxInOrder) {
    combiner = InOrderOf(*combiner, numbering);
  }
  return Reduce(site, arrays, initial, dimensions, combiner);
}

absl::Status CheckReduced(const Nodes& arrays, const Nodes& initial) {
  if (arrays.size() != initial.size()) return Invalid("it takes arrays, and an initial value for each");
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Shape& shape = arrays[i]->shape;
    if (shape.dims != arrays[0]->shape.dims) return Invalid("its arrays differ: ", arrays[0]->shape, " and ", shape);
    if (initial[i]->shape != Shape{shape.type}) return Invalid(initial[i]->shape, " is no initial value for ", shape);
  }
  return absl::OkStatus();
}

}  // namespace thunkrt::hlo
