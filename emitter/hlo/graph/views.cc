// The part of GraphBuilder that moves elements without changing them.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "emitter/hlo/graph/graph_builder.h"
#include "emitter/hlo/graph/reach.h"

namespace thunkrt::hlo {
namespace {

// More parts make a tree, so that no kernel has an unbounded number of arguments.
constexpr size_t kMaxParts = 32;

}  // namespace

Node* GraphBuilder::View(Node* x, Strided view, Node* start) {
  const Shape shape{x->shape.type, view.dims};
  if (shape.elements() == 0) return Zeros(shape);
  if (const std::optional<absl::int128> known = start != nullptr ? IntegerOf(start) : std::nullopt) {
    view.offset += static_cast<int64_t>(*known) * view.unit;
    start = nullptr;
  }
  x = Underlying(x);
  if (Node* only = x->op == Op::kView ? x->operands[0] : x; only->elements() == 1) {
    x = only;
    view = {view.dims, Dims(view.dims.size())};
    start = nullptr;
  }
  while (start == nullptr && x->is_static_view()) {
    std::optional<Strided> composed = Compose(view, x->get<Strided>());
    if (!composed) break;
    view = *std::move(composed);
    x = x->operands[0];
  }
  if (start == nullptr && x->op == Op::kConcatenate) {
    if (Node* part = ViewOfPart(*x, view)) return part;
  }
  for (size_t d = 0; d < view.dims.size(); ++d) {
    if (view.dims[d] == 1) view.strides[d] = 0;
  }
  std::string key = absl::StrCat(absl::StrJoin(view.strides, ","), "+", view.offset, "*", view.unit);
  Node node{.op = Op::kView,
            .shape = shape,
            .operands = {x},
            .attributes = std::move(view),
            .key = std::move(key),
            .is_virtual = x->is_virtual};
  if (start != nullptr) node.operands.push_back(start);
  return shape == x->shape && IsReshape(node) ? x : Add(std::move(node));
}

// If all that the view sees lies in one of the parts: the same view of that part.
Node* GraphBuilder::ViewOfPart(const Node& concatenation, const Strided& view) {
  const auto dims = absl::MakeSpan(concatenation.shape.dims);
  const int64_t axis = concatenation.get<int64_t>();
  const int64_t inner = Volume(dims.subspan(axis + 1));
  SymbolicView symbolic(view);
  IndexSpace& space = symbolic.space;
  const std::vector<Index> at = space.Coordinates(symbolic.position, {Volume(dims.first(axis)), dims[axis], inner});
  int64_t first = 0;
  for (Node* part : concatenation.operands) {
    const int64_t length = part->shape.dims[axis];
    if (space.Min(at[1]) >= first && space.Max(at[1]) < first + length) {
      const std::optional<Strided> within = symbolic.ViewAt((at[0] * length + at[1] + -first) * inner + at[2]);
      return within ? View(part, *within) : nullptr;
    }
    first += length;
  }
  return nullptr;
}

Node* GraphBuilder::Reshape(Node* x, const Dims& dims) {
  return dims == x->shape.dims ? x : View(x, {dims, DenseStrides(dims)});
}

Node* GraphBuilder::Broadcast(Node* x, const Dims& dims, const Dims& mapping) {
  const Dims dense = DenseStrides(x->shape.dims);
  Dims strides(dims.size());
  for (size_t i = 0; i < mapping.size(); ++i) strides[mapping[i]] = x->shape.dims[i] == 1 ? 0 : dense[i];
  return View(x, {dims, strides});
}

Node* GraphBuilder::Transpose(Node* x, const Dims& permutation) {
  return View(x, {Pick(x->shape.dims, permutation), Pick(DenseStrides(x->shape.dims), permutation)});
}

Node* GraphBuilder::Reverse(Node* x, const Dims& dimensions) {
  Strided view{x->shape.dims, DenseStrides(x->shape.dims)};
  for (const int64_t d : dimensions) {
    view.offset += (view.dims[d] - 1) * view.strides[d];
    view.strides[d] = -view.strides[d];
  }
  return View(x, std::move(view));
}

Node* GraphBuilder::Slice(Node* x, int64_t dimension, int64_t start, int64_t size) {
  Strided view{x->shape.dims, DenseStrides(x->shape.dims)};
  view.dims[dimension] = size;
  view.offset = start * view.strides[dimension];
  return View(x, std::move(view));
}

Node* GraphBuilder::Pad(Node* x, Node* value, const Dims& dims, Padding padding) {
  if (x->elements() == 0) return Broadcast(value, dims);
  const Dims none(dims.size());
  if (padding.low == none && padding.interior == none && dims == x->shape.dims) return x;
  std::string key = absl::StrCat(absl::StrJoin(padding.low, ","), "_", absl::StrJoin(padding.interior, ","));
  return Add({.op = Op::kPad,
              .shape = {x->shape.type, dims},
              .operands = {x, value},
              .attributes = std::move(padding),
              .key = std::move(key),
              .is_virtual = x->is_virtual});
}

Node* GraphBuilder::Pad(Node* x, Node* value, int64_t dimension, int64_t low, int64_t size) {
  Dims dims = x->shape.dims;
  Padding padding{Dims(dims.size()), Dims(dims.size())};
  dims[dimension] = size;
  padding.low[dimension] = low;
  return Pad(x, value, dims, std::move(padding));
}

Dims PlacesOf(const Shape& x, const Window& window) {
  Dims places;
  for (int d = 0; d < x.rank(); ++d) places.push_back(window[d].Places(x.dims[d]));
  return places;
}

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

Node* GraphBuilder::Windows(Node* x, Node* value, const Window& window) {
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
  return View(Pad(x, value, padded, std::move(padding)),
              {Join({PlacesOf(x->shape, window), sizes}), Join({steps, taps})});
}

// If the parts are the end and the start of one array: that array rotated, which takes one load and no choice.
Node* GraphBuilder::Rotated(const Nodes& parts, const Shape& shape, int64_t dimension) {
  if (parts.size() != 2 || !parts[0]->is_static_view() || parts[0]->operands[0]->elements() != shape.elements())
    return nullptr;
  Node* whole = Reshape(parts[0]->operands[0], shape.dims);
  const int64_t shift = parts[1]->shape.dims[dimension];
  if (parts != Nodes{Slice(whole, dimension, shift, shape.dims[dimension] - shift), Slice(whole, dimension, 0, shift)})
    return nullptr;
  return Rotate(whole, dimension, shift);
}

Node* GraphBuilder::Rotate(Node* x, int64_t dimension, int64_t shift) {
  if (shift == 0) return x;
  if (shift < 0) shift += x->shape.dims[dimension];
  return Add({.op = Op::kRotate,
              .shape = x->shape,
              .operands = {x},
              .attributes = Rotation{dimension, shift},
              .key = absl::StrCat(dimension, "+", shift)});
}

int64_t NearestShift(const Node& rotation) {
  const auto [dimension, shift] = rotation.get<Rotation>();
  const int64_t size = rotation.shape.dims[dimension];
  return 2 * shift <= size ? shift : shift - size;
}

Node* GraphBuilder::Concatenate(Nodes parts, int64_t dimension) {
  Shape shape = parts[0]->shape;
  shape.dims[dimension] = 0;
  for (const Node* part : parts) shape.dims[dimension] += part->shape.dims[dimension];
  std::erase_if(parts, [](const Node* part) { return part->elements() == 0; });
  if (parts.size() == 1) return parts[0];
  if (Node* rotated = Rotated(parts, shape, dimension)) return rotated;
  if (parts.size() <= kMaxParts) {
    return Add({.op = Op::kConcatenate,
                .shape = shape,
                .operands = std::move(parts),
                .attributes = dimension,
                .key = absl::StrCat(dimension)});
  }
  Nodes groups;
  for (size_t i = 0; i < parts.size(); i += kMaxParts) {
    const auto group = absl::MakeSpan(parts).subspan(i, kMaxParts);
    groups.push_back(Concatenate({group.begin(), group.end()}, dimension));
  }
  return Concatenate(std::move(groups), dimension);
}

}  // namespace thunkrt::hlo
