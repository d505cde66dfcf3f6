// Operations over sliding windows. Those that are really prefix sums become scans.
#include <algorithm>

#include "base/math.h"
#include "emitter/hlo/import/site.h"

namespace thunkrt::hlo {
namespace {

using Window = std::vector<WindowDimension>;

// The longest line that one warp, or one thread, scans by itself.
constexpr int64_t kWarpLine = 512;
constexpr int64_t kThreadLine = 64;

Dims PlacesOf(const Shape& x, const Window& window) {
  Dims places;
  for (int d = 0; d < x.rank(); ++d) places.push_back(window[d].Places(x.dims[d]));
  return places;
}

// The one dimension along which each window reaches from the start to its own place, or from there to the end.
std::optional<int> ScannedDimension(const Shape& x, const Window& window) {
  std::optional<int> scanned;
  for (int d = 0; d < x.rank(); ++d) {
    const WindowDimension& w = window[d];
    if (w.stride != 1 || w.dilation != 1 || w.base_dilation != 1) return std::nullopt;
    if (w.size == 1 && w.low == 0 && w.high == 0) continue;
    if (scanned || w.size != x.dims[d] || w.low + w.high != w.size - 1 || (w.low != 0 && w.high != 0))
      return std::nullopt;
    scanned = d;
  }
  return scanned;
}

// Long lines are cut into pieces, and a scan of the pieces' totals says what each piece begins with: linear work.
Nodes Scan(Site& site, Nodes arrays, const Nodes& identities, Lines lines, const GraphPtr& combiner) {
  GraphBuilder& graph = site.graph;
  const Dims dims = {lines.outer, lines.length, lines.inner};
  const int64_t piece = lines.inner == 1 ? kWarpLine : kThreadLine;
  const bool is_cut = lines.length > piece && lines.outer * lines.inner < (lines.inner == 1 ? 4096 : 65536);
  const int64_t pieces = is_cut ? CeilDiv(lines.length, piece) : 1;
  Nodes carries = identities;
  for (Node*& carry : carries) carry = graph.Broadcast(carry, {lines.outer, lines.inner});
  if (is_cut) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      Node* padded = graph.Pad(graph.Reshape(arrays[i], dims), identities[i], 1, 0, pieces * piece);
      arrays[i] = graph.Reshape(padded, {lines.outer, pieces, piece, lines.inner});
    }
    carries = Scan(site, Reduce(site, arrays, identities, {2}, combiner), identities,
                   {lines.outer, pieces, lines.inner}, combiner);
    for (size_t i = 0; i < arrays.size(); ++i) carries[i] = graph.Pad(carries[i], identities[i], 1, 1, pieces);
    lines = {lines.outer * pieces, piece, lines.inner};
  }
  const std::vector<Shape> shapes = ShapesOf(arrays);
  arrays.insert(arrays.end(), carries.begin(), carries.end());
  Nodes results = graph.Step({.op = Op::kScan, .operands = arrays, .attributes = lines, .graphs = {combiner}}, shapes);
  for (Node*& result : results) {
    result = graph.Slice(graph.Reshape(result, {dims[0], pieces * lines.length, dims[2]}), 1, 0, dims[1]);
  }
  return results;
}

Nodes Accumulate(Site& site, Nodes arrays, Nodes initial, int dimension, bool backwards, GraphPtr combiner) {
  GraphBuilder& graph = site.graph;
  const Shape shape = arrays[0]->shape;
  const auto dims = absl::MakeSpan(shape.dims);
  const Dims reversed = backwards ? Dims{dimension} : Dims{};
  const std::string_view monoid = MonoidOf(*combiner);
  Node* first = initial[0];
  if (!monoid.empty()) {
    const ElementType wide = IsFloat(shape.type) && ByteSize(shape.type) == 2 ? ElementType::kF32 : shape.type;
    arrays = {graph.Convert(arrays[0], wide)};
    initial = {IdentityOf(graph, monoid, wide)};
    combiner = MakeMonoid(monoid, wide);
  }
  for (Node*& array : arrays) array = graph.Reverse(array, reversed);
  Nodes results = Scan(site, arrays, initial,
                       {Volume(dims.first(dimension)), dims[dimension], Volume(dims.subspan(dimension + 1))}, combiner);
  for (Node*& result : results) result = graph.Reverse(graph.Reshape(result, shape.dims), reversed);
  if (monoid.empty()) return results;
  Node* result = graph.Convert(results[0], shape.type);
  return {first == IdentityOf(graph, monoid, shape.type) ? result : graph.Call(monoid, {first, result})};
}

// Combines (value, position) pairs: the first stays while `select` says so. Position -1 is padding.
GraphPtr MakeChooser(const Graph& select, ElementType type, ElementType index) {
  GraphBuilder graph;
  const Nodes p = {graph.Parameter({type}), graph.Parameter({index}), graph.Parameter({type}),
                   graph.Parameter({index})};
  Node* zero = graph.Integer(index, 0);
  Node* stays = graph.Call("And", {graph.Compare("GreaterOrEqual", p[1], zero), graph.Map(select, {p[0], p[2]})[0]});
  stays = graph.Call("Or", {stays, graph.Compare("Less", p[3], zero)});
  return graph.Finish({graph.Select(stays, p[0], p[2]), graph.Select(stays, p[1], p[3])});
}

}  // namespace

absl::Status CheckWindow(const Shape& x, const Window& window) {
  Shape padded{x.type};
  int64_t reads = 1;
  for (int d = 0; d < x.rank(); ++d) {
    padded.dims.push_back(std::max<int64_t>(window[d].Padded(x.dims[d]), 0));
    reads = SaturatingMul(reads, SaturatingMul(window[d].Places(x.dims[d]), window[d].size));
  }
  RETURN_IF_ERROR(At("once padded", padded.Check()));
  return reads <= kMaxReads ? absl::OkStatus()
                            : absl::ResourceExhaustedError("its windows hold more than 2^56 elements in all");
}

Node* Windows(GraphBuilder& graph, Node* x, Node* value, const Window& window) {
  Dims padded, sizes;
  Padding padding;
  for (const WindowDimension& w : window) {
    padded.push_back(std::max<int64_t>(w.Padded(x->shape.dims[sizes.size()]), 0));
    sizes.push_back(w.size);
    padding.low.push_back(w.low);
    padding.interior.push_back(w.base_dilation - 1);
  }
  Dims steps = DenseStrides(padded);
  Dims taps = steps;
  for (size_t d = 0; d < window.size(); ++d) {
    steps[d] *= std::min(window[d].stride, padded[d]);
    taps[d] *= std::min(window[d].dilation, padded[d]);
  }
  return graph.View(graph.Pad(x, value, padded, std::move(padding)),
                    {Join({PlacesOf(x->shape, window), sizes}), Join({steps, taps})});
}

Imported ImportReduceWindow(Site& site) {
  const auto middle = site.operands.begin() + std::ssize(site.operands) / 2;
  Nodes arrays(site.operands.begin(), middle);
  const Nodes initial(middle, site.operands.end());
  RETURN_IF_ERROR(CheckReduced(arrays, initial));
  const Shape shape = arrays[0]->shape;
  const Window window = site.attributes.Window(shape.rank());
  RETURN_IF_ERROR(site.Expect(PlacesOf(shape, window)));
  ASSIGN_OR_RETURN(const GraphPtr combiner, site.Combiner("to_apply", arrays));
  if (const std::optional<int> d = ScannedDimension(shape, window); d && shape.elements() > 0) {
    return Accumulate(site, arrays, initial, *d, window[*d].high != 0, combiner);
  }
  RETURN_IF_ERROR(CheckWindow(shape, window));
  // XLA leaves padding out, which the identity does exactly.
  const std::string_view monoid = MonoidOf(*combiner);
  for (size_t i = 0; i < arrays.size(); ++i) {
    arrays[i] = Windows(site.graph, arrays[i], monoid.empty() ? initial[i] : IdentityOf(site.graph, monoid, shape.type),
                        window);
  }
  return Reduce(site, arrays, initial, Others(int64_t{2} * shape.rank(), Others(shape.rank(), {})), combiner,
                /*across_rows=*/true);
}

// Newer versions of JAX spell a cumulative sum or product this way for a GPU.
Imported ImportScan(Site& site) {
  GraphBuilder& graph = site.graph;
  const Shape& shape = site.operands[0]->shape;
  const Dims along = site.attributes.Dimensions("dimensions", shape.rank());
  const std::vector<std::string_view> names = site.attributes.Names("to_apply");
  REQUIRE(along.size() == 1 && names.size() == 1, "it needs one dimension and one computation");
  absl::Status unsupported =
      absl::UnimplementedError("only a running sum, product, maximum or minimum of one array is supported");
  const Dims kept = Others(shape.rank(), along);
  const Shape slice{shape.type, Pick(shape.dims, kept)};
  if (site.operands.size() != 2 || site.operands[1]->shape != slice || site.attributes.Integer("num_carries") != 1 ||
      site.instruction.type.Flatten() != std::vector{shape, slice}) {
    return unsupported;
  }
  ASSIGN_OR_RETURN(const GraphPtr body, site.importer.Separate(names[0], {slice, slice}, {slice, slice}));
  if (shape.elements() == 0) return site.operands;
  const std::string_view monoid = MonoidOf(*body);
  if (monoid.empty()) return unsupported;

  const bool backwards = site.attributes.Flag("is_reverse");
  Node* identity = IdentityOf(graph, monoid, shape.type);
  Node* all = Accumulate(site, {site.operands[0]}, {identity}, static_cast<int>(along[0]), backwards,
                         MakeMonoid(monoid, shape.type))[0];
  Node* initial = graph.Broadcast(site.operands[1], shape.dims, kept);
  if (initial != graph.Broadcast(identity, shape.dims)) all = graph.Call(monoid, {initial, all});
  return Nodes{all, graph.Reshape(graph.Slice(all, along[0], backwards ? 0 : shape.dims[along[0]] - 1, 1), slice.dims)};
}

Imported ImportSelectAndScatter(Site& site) {
  GraphBuilder& graph = site.graph;
  Node* x = site.operands[0];
  Node* source = site.operands[1];
  const ElementType type = x->shape.type;
  const Window window = site.attributes.Window(x->shape.rank());
  RETURN_IF_ERROR(CheckReduced({source}, {site.operands[2]}));
  RETURN_IF_ERROR(CheckWindow(x->shape, window));
  REQUIRE(source->shape.dims == PlacesOf(x->shape, window), "the source ", source->shape,
          " must have an element for each window");
  ASSIGN_OR_RETURN(const GraphPtr select, site.ScalarFunction("select", {type, type}, {ElementType::kPred}));
  ASSIGN_OR_RETURN(const GraphPtr combiner, site.Combiner("scatter", {source}));

  Node* target = graph.Broadcast(site.operands[2], x->shape.dims);
  const int64_t count = source->elements();
  const ElementType index = IndexType(x->elements());
  Node* zero = graph.Number(type, 0);
  Node* none = graph.Integer(index, -1);
  Node* values = Windows(graph, x, zero, window);
  if (values->elements() == 0 || x->elements() == 0) return Nodes{target};
  Node* positions = Windows(graph, graph.Reshape(graph.Iota({index, {x->elements()}}, 0), x->shape.dims), none, window);
  Node* chosen =
      graph.Step({.op = Op::kReduce,
                  .operands = {values, positions, zero, none},
                  .attributes = Reduction{count, values->elements() / count, /*across_rows=*/true, /*in_order=*/true},
                  .graphs = {MakeChooser(*select, type, index)}},
                 {{type, {count}}, {index, {count}}})[1];
  const bool overlaps = std::ranges::any_of(window, [](const WindowDimension& w) { return w.Reach() > w.stride; });
  return Update(site, {target}, {graph.Reshape(source, {count})}, chosen,
                {.places = {{count}, {0}}, .may_skip = true, .windows = count}, combiner, overlaps);
}

}  // namespace thunkrt::hlo
