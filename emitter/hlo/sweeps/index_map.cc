#include "emitter/hlo/sweeps/index_map.h"

#include <algorithm>

#include "emitter/hlo/graph/reach.h"

namespace thunkrt::hlo {
namespace {

void AppendDigit(IndexMap::Axis& axis, IndexMap::Digit digit) {
  if (digit.size == 1) return;
  if (axis.empty() || axis.back().stride != digit.size * digit.stride) return axis.push_back(digit);
  axis.back() = {axis.back().size * digit.size, digit.stride};
}

// Cuts a digit wherever it passes from one dimension to the next of an array with these strides.
void AppendCut(IndexMap::Axis& axis, IndexMap::Digit digit, const Dims& boundaries) {
  for (const int64_t boundary : boundaries) {
    if (digit.stride <= 0 || boundary <= digit.stride || boundary % digit.stride != 0) continue;
    const int64_t inner = boundary / digit.stride;
    if (inner >= digit.size || digit.size % inner != 0) continue;
    axis.push_back({digit.size / inner, boundary});
    digit.size = inner;
  }
  axis.push_back(digit);
}

}  // namespace

IndexMap IndexMap::Dense(const Dims& dims) {
  const Dims strides = DenseStrides(dims);
  IndexMap map;
  for (int axis = 0; axis < 3; ++axis) AppendDigit(map.axes[axis], {dims[axis], strides[axis]});
  return map;
}

Dims IndexMap::dims() const {
  Dims sizes(3, 1);
  for (int axis = 0; axis < 3; ++axis) {
    for (const Digit& digit : axes[axis]) sizes[axis] *= digit.size;
  }
  return sizes;
}

bool IndexMap::Uses(int axis) const {
  return std::ranges::any_of(axes[axis], [](const Digit& digit) { return digit.stride != 0; });
}

std::optional<IndexMap> IndexMap::Through(const Strided& view) const {
  IndexMap joined{.offset = view.offset};
  for (size_t d = 0; d < view.dims.size(); ++d) AppendDigit(joined.axes[0], {view.dims[d], view.strides[d]});
  const Strided inner = joined.AsView();
  IndexMap cut{.offset = offset};
  for (int axis = 0; axis < 3; ++axis) {
    for (const Digit& digit : axes[axis]) AppendCut(cut.axes[axis], digit, DenseStrides(inner.dims));
  }
  const std::optional<Strided> composed = Compose(cut.AsView(), inner);
  if (!composed) return std::nullopt;
  IndexMap result{.offset = composed->offset};
  for (int axis = 0, d = 0; axis < 3; ++axis) {
    for (const Digit& digit : cut.axes[axis]) AppendDigit(result.axes[axis], {digit.size, composed->strides[d++]});
  }
  return result;
}

IndexMap IndexMap::Lines(int axis, int64_t width, int64_t stride) const {
  IndexMap lines{{axes[0], axes[axis], {}}, offset};
  AppendDigit(lines.axes[2], {width, stride});
  return lines;
}

IndexMap IndexMap::Facing(int axis) const { return {{axes[0], axes[axis], axes[OtherAxis(axis)]}, offset}; }

Strided IndexMap::AsView() const {
  Strided view{.offset = offset};
  for (const Axis& axis : axes) {
    for (const Digit& digit : axis) view.dims.push_back(digit.size), view.strides.push_back(digit.stride);
  }
  return view;
}

Node* IndexMap::Of(GraphBuilder& graph, Node* array) const {
  return graph.Reshape(graph.View(array, AsView()), dims());
}

Mapped Mapped::Deepest() const {
  Mapped deepest = *this;
  while (deepest.array->is_static_view()) {
    std::optional<IndexMap> next = deepest.map.Through(deepest.array->get<Strided>());
    if (!next) break;
    deepest = {deepest.array->operands[0], *std::move(next)};
  }
  return deepest;
}

std::optional<Strided> Inverse(const Strided& view, int64_t elements) {
  Dims order = Others(std::ssize(view.dims), {});
  std::erase_if(order, [&](int64_t d) { return view.dims[d] == 1; });
  std::ranges::sort(order, std::greater(), [&](int64_t d) { return view.strides[d]; });
  const Dims dims = Pick(view.dims, order);
  if (view.offset != 0 || Volume(dims) != elements || Pick(view.strides, order) != DenseStrides(dims))
    return std::nullopt;
  return Strided{dims, Pick(DenseStrides(view.dims), order)};
}

}  // namespace thunkrt::hlo
