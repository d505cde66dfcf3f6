#include "emitter/hlo/graph/graph.h"

#include <algorithm>

#include "base/math.h"

namespace thunkrt::hlo {

int64_t Volume(absl::Span<const int64_t> dims) {
  int64_t volume = 1;
  for (const int64_t size : dims) volume = SaturatingMul(volume, size);
  return volume;
}

Dims DenseStrides(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (size_t d = dims.size(); d > 1; --d) strides[d - 2] = SaturatingMul(strides[d - 1], dims[d - 1]);
  return strides;
}

Dims Pick(const Dims& values, const Dims& positions) {
  Dims picked;
  for (const int64_t position : positions) picked.push_back(values[position]);
  return picked;
}

Dims Others(int64_t rank, const Dims& taken) {
  Dims others;
  for (int64_t d = 0; d < rank; ++d) {
    if (std::ranges::count(taken, d) == 0) others.push_back(d);
  }
  return others;
}

Dims Join(std::initializer_list<Dims> lists) {
  Dims joined;
  for (const Dims& list : lists) joined.insert(joined.end(), list.begin(), list.end());
  return joined;
}

std::vector<Shape> ShapesOf(absl::Span<Node* const> nodes) {
  std::vector<Shape> shapes;
  for (const Node* node : nodes) shapes.push_back(node->shape);
  return shapes;
}

bool IsReshape(const Node& node) {
  if (!node.is_static_view() || node.elements() != node.operands[0]->elements()) return false;
  const Strided& view = node.get<Strided>();
  int64_t stride = 1;
  for (size_t d = view.dims.size(); d-- > 0; stride *= view.dims[d]) {
    if (view.dims[d] != 1 && view.strides[d] != stride) return false;
  }
  return view.offset == 0;
}

void BecomeReshape(Node& node, Node* value) {
  node.op = Op::kView;
  node.operands = {value};
  node.attributes = Strided{node.shape.dims, DenseStrides(node.shape.dims)};
  node.key = "reshaped";
  node.is_virtual = false;
}

Node* Underlying(Node* node) {
  while (IsReshape(*node)) node = node->operands[0];
  return node;
}

const HostArray* SplatOf(const Node* node) {
  if (node->op == Op::kView) node = node->operands[0];
  return node->op == Op::kConstant && node->elements() == 1 ? node->get<Literal>().get() : nullptr;
}

bool IsSplatOf(const Node* node, double value) {
  const HostArray* splat = SplatOf(node);
  if (splat == nullptr) return false;
  HostArray wanted(splat->shape());
  wanted.Set(0, value);
  return wanted.bytes() == splat->bytes();
}

const Node* FindNode(const Graph& graph, absl::FunctionRef<bool(const Node&)> test) {
  for (const auto& node : graph.nodes) {
    if (test(*node)) return node.get();
    for (const GraphPtr& inner : node->graphs) {
      if (const Node* found = node->traits().has(OpTraits::kControl) ? FindNode(*inner, test) : nullptr) return found;
    }
  }
  return nullptr;
}

}  // namespace thunkrt::hlo
