// In a loop, a stencil that is written with slices of a padded array becomes one of rotations and masks. Every array
// then has the same dimensions, so teams can divide them alike, and paths to the same neighbour give the same position.
#include "emitter/hlo/graph/rewrite.h"
#include "emitter/hlo/passes/passes.h"

namespace thunkrt::hlo {
namespace {

// Element i of `value` is element i + shift of the array that is padded, or else padding. Nothing if it is not so.
std::optional<Dims> ShiftOf(const Node& value) {
  if (!value.is_static_view() || value.operands[0]->op != Op::kPad) return std::nullopt;
  const Node& pad = *value.operands[0];
  const Strided& view = value.get<Strided>();
  const Padding& padding = pad.get<Padding>();
  if (view.dims != pad.operands[0]->shape.dims || view.dims != value.shape.dims) return std::nullopt;
  const Dims strides = DenseStrides(pad.shape.dims);
  Dims shift;
  for (size_t d = 0; d < strides.size(); ++d) {
    const int64_t first = view.offset / strides[d] % pad.shape.dims[d];
    shift.push_back(first - padding.low[d]);
    const bool is_slice =
        (view.dims[d] == 1 || view.strides[d] == strides[d]) && first + view.dims[d] <= pad.shape.dims[d];
    if (!is_slice || padding.interior[d] != 0 || std::abs(shift[d]) >= view.dims[d]) return std::nullopt;
  }
  return shift;
}

Nodes AsMaskedRotation(GraphBuilder& graph, const Node& value) {
  const std::optional<Dims> shift = ShiftOf(value);
  if (!shift) return {};
  const Node& pad = *value.operands[0];
  const Shape positions{IndexType(value.elements()), value.shape.dims};
  Node* x = pad.operands[0];
  for (int d = 0; d < positions.rank(); ++d) x = graph.Rotate(x, d, (*shift)[d]);
  for (int d = 0; d < positions.rank(); ++d) {
    const int64_t by = (*shift)[d];
    if (by == 0) continue;
    Node* edge = graph.Integer(positions.type, by > 0 ? positions.dims[d] - by : -by - 1);
    x = graph.Select(graph.Compare(by > 0 ? "Less" : "Greater", graph.Iota(positions, d), edge), x, pad.operands[1]);
  }
  return {x};
}

}  // namespace

GraphPtr RotatePaddedSlices(const GraphPtr& graph, const HloOptions&) {
  const auto is_shift = [](const Node& node) { return ShiftOf(node).has_value(); };
  const auto applies = [&](const Node& step) { return step.op == Op::kLoop && FindNode(*step.graphs[0], is_shift); };
  return Rewrite(graph, applies, [&](GraphBuilder& to, Node loop) {
    loop.graphs[0] = RewriteNodes(loop.graphs[0], is_shift, AsMaskedRotation);
    return to.Keep(std::move(loop));
  });
}

}  // namespace thunkrt::hlo
