// Operations over sliding windows.
#include <algorithm>

#include "base/math.h"
#include "emitter/hlo/import/site.h"

namespace thunkrt::hlo {
namespace {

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
  THUNKRT_RETURN_IF_ERROR(At("once padded", padded.Check()));
  return reads <= kMaxReads ? absl::OkStatus()
                            : absl::ResourceExhaustedError("its windows hold more than 2^56 elements in all");
}

Imported ImportReduceWindow(Site& site) {
  const auto middle = site.operands.begin() + std::ssize(site.operands) / 2;
  const Nodes arrays(site.operands.begin(), middle);
  const Nodes initial(middle, site.operands.end());
  THUNKRT_RETURN_IF_ERROR(CheckReduced(arrays, initial));
  const Shape shape = arrays[0]->shape;
  const Window window = site.attributes.Window(shape.rank());
  THUNKRT_RETURN_IF_ERROR(site.Expect(PlacesOf(shape, window)));
  THUNKRT_ASSIGN_OR_RETURN(const GraphPtr combiner, site.Combiner("to_apply", arrays));
  // A running total is linear work, however many elements its windows hold.
  if (!ScannedDimension(shape, window)) THUNKRT_RETURN_IF_ERROR(CheckWindow(shape, window));
  std::vector<Shape> shapes = ShapesOf(arrays);
  for (Shape& result : shapes) result.dims = PlacesOf(shape, window);
  return site.graph.Step(
      {.op = Op::kReduceWindow, .operands = site.operands, .attributes = window, .graphs = {combiner}}, shapes);
}

Imported ImportSelectAndScatter(Site& site) {
  GraphBuilder& graph = site.graph;
  Node* x = site.operands[0];
  Node* source = site.operands[1];
  const ElementType type = x->shape.type;
  const Window window = site.attributes.Window(x->shape.rank());
  THUNKRT_RETURN_IF_ERROR(CheckReduced({source}, {site.operands[2]}));
  THUNKRT_RETURN_IF_ERROR(CheckWindow(x->shape, window));
  REQUIRE(source->shape.dims == PlacesOf(x->shape, window), "the source ", source->shape,
          " must have an element for each window");
  THUNKRT_ASSIGN_OR_RETURN(const GraphPtr select, site.ScalarFunction("select", {type, type}, {ElementType::kPred}));
  THUNKRT_ASSIGN_OR_RETURN(const GraphPtr combiner, site.Combiner("scatter", {source}));

  Node* target = graph.Broadcast(site.operands[2], x->shape.dims);
  const int64_t count = source->elements();
  const ElementType index = IndexType(x->elements());
  Node* zero = graph.Number(type, 0);
  Node* none = graph.Integer(index, -1);
  Node* values = graph.Windows(x, zero, window);
  if (values->elements() == 0 || x->elements() == 0) return Nodes{target};
  Node* positions = graph.Windows(graph.Reshape(graph.Iota({index, {x->elements()}}, 0), x->shape.dims), none, window);
  const Dims dims = {count, values->elements() / count};
  const Node choose{.op = Op::kReduce,
                    .operands = {graph.Reshape(values, dims), graph.Reshape(positions, dims), zero, none},
                    .attributes = Reduce{{1}, /*in_order=*/true},
                    .graphs = {MakeChooser(*select, type, index)}};
  Node* chosen = graph.Step(choose, {{type, {count}}, {index, {count}}})[1];
  const bool overlaps = std::ranges::any_of(window, [](const WindowDimension& w) { return w.Reach() > w.stride; });
  const Scatter scatter{.places = {{count}, {0}},
                        .method = overlaps ? Scatter::Method::kUndecided : Scatter::Method::kPlain,
                        .may_skip = true,
                        .windows = count};
  return graph.Update({target}, {graph.Reshape(source, {count})}, chosen, scatter, combiner);
}

}  // namespace thunkrt::hlo
