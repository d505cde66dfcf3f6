#include "emitter/hlo/teams/rules.h"

#include <algorithm>
#include <numeric>

#include "emitter/hlo/graph/combiners.h"

namespace thunkrt::hlo {
namespace {

// A node's operands, and then its results.
std::vector<const Node*> ArraysOf(const Node& node) {
  std::vector<const Node*> arrays(node.operands.begin(), node.operands.end());
  if (node.is_step()) arrays.insert(arrays.end(), node.results.begin(), node.results.end());
  if (!node.is_step()) arrays.push_back(&node);
  return arrays;
}

Rule RuleOf(const Node& node, const Dims& strides, bool combines) {
  const auto middle = strides.begin() + std::ssize(node.operands);
  return {{strides.begin(), middle}, {middle, strides.end()}, combines};
}

// The label of a dimension that cannot be divided.
constexpr int64_t kIndivisible = -1;
// Up to this far, a rotation needs only the edges of the neighbouring teams' chunks.
constexpr int64_t kMaxHalo = 8;

// For each array, a label for each dimension, as in an einsum. Empty for an operation that has none.
std::vector<Dims> LabelsOf(const Node& node) {
  std::vector<Dims> labels;
  for (const Node* array : ArraysOf(node)) labels.push_back(Others(array->shape.rank(), {}));
  const auto forbid = [&](int64_t label) {
    for (Dims& dims : labels) std::ranges::replace(dims, label, kIndivisible);
  };
  switch (node.op) {
    case Op::kIota:
    case Op::kElementwise:
      break;
    case Op::kPad:
      for (int d = 0; d < node.shape.rank(); ++d) {
        const Padding& padding = node.get<Padding>();
        if (padding.low[d] != 0 || padding.interior[d] != 0 || node.shape.dims[d] != node.operands[0]->shape.dims[d])
          forbid(d);
      }
      break;
    case Op::kRotate:
      if (std::abs(NearestShift(node)) > kMaxHalo) forbid(node.get<Rotation>().dimension);
      break;
    case Op::kConcatenate:
      forbid(node.get<int64_t>());
      break;
    case Op::kPrefixScan:
      forbid(node.get<PrefixScan>().dimension);
      break;
    case Op::kReduceWindow:
      for (int d = 0; d < node.operands[0]->shape.rank(); ++d) {
        const WindowDimension& w = node.get<Window>()[d];
        if (w.size != 1 || w.stride != 1 || w.low != 0 || w.high != 0 || w.base_dilation != 1) forbid(d);
      }
      break;
    case Op::kReduce: {
      const auto& [dimensions, in_order] = node.get<Reduce>();
      const Dims& dims = node.operands[0]->shape.dims;
      const Dims kept = Others(std::ssize(dims), dimensions);
      if (node.results[0]->shape.dims != Pick(dims, kept)) return {};
      std::fill(labels.begin() + std::ssize(node.operands), labels.end(), kept);
      // A short row may be combined by a function that is not associative.
      const bool is_ordered =
          in_order || (MonoidOf(*node.graphs[0]).empty() && Volume(Pick(dims, dimensions)) <= kMaxRowInOrder);
      if (is_ordered) std::ranges::for_each(dimensions, forbid);
      break;
    }
    case Op::kDot:
      return {{0, 1, 3}, {0, 3, 2}, {0, 1, 2}};
    case Op::kTriangularSolve: {
      const Dims b = node.get<TriangularSolveSpec>().right_side ? Dims{0, 1, kIndivisible} : Dims{0, kIndivisible, 1};
      return {{0, kIndivisible, kIndivisible}, b, b};
    }
    case Op::kDecomposition:
    case Op::kTeamCall:
      forbid(1), forbid(2);
      break;
    default:
      return {};
  }
  return labels;
}

std::optional<Rule> ByLabels(const Node& node, size_t known, int64_t stride, int64_t members) {
  const std::vector<const Node*> arrays = ArraysOf(node);
  const std::vector<Dims> labels = LabelsOf(node);
  const std::optional<Axis> axis = AxisOf(arrays[known]->shape.dims, stride, members);
  if (labels.empty() || !axis || labels[known][axis->dimension] == kIndivisible) return std::nullopt;
  Dims strides;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const int64_t d = std::ranges::find(labels[i], labels[known][axis->dimension]) - labels[i].begin();
    strides.push_back(d < std::ssize(labels[i]) ? StrideOf(arrays[i]->shape.dims, {d, axis->within}) : kWhole);
  }
  return RuleOf(node, strides, /*combines=*/strides.back() == kWhole);
}

// The batch's stride among the elements of a view, given that in the array which it reaches.
std::optional<int64_t> StrideInView(const Strided& view, const Node* start, const Shape& array, int64_t stride,
                                    int64_t members) {
  for (int64_t d = 0; d < view.dims.size(); ++d) {
    if (view.strides[d] <= 0 || stride % view.strides[d] != 0) continue;
    const Axis axis{d, stride / view.strides[d]};
    if (axis.within > view.dims[d] / members || view.dims[d] % (axis.within * members) != 0) continue;
    const int64_t inside = StrideOf(view.dims, axis);
    if (BatchedView(view, start, inside, members).KeepsMembersApart(array)) return inside;
  }
  return std::nullopt;
}

// A view can always be divided. If its members reach one another's, each team needs all of the array.
std::optional<Rule> ForView(const Node& node, size_t known, int64_t stride, int64_t members) {
  const Strided& view = node.get<Strided>();
  const Node* start = node.is_static_view() ? nullptr : node.operands[1];
  const Shape& array = node.operands[0]->shape;
  const std::optional<int64_t> inside = known == 0 ? StrideInView(view, start, array, stride, members) : stride;
  if (!inside || !AxisOf(view.dims, *inside, members)) return std::nullopt;
  const BatchedView batched(view, start, *inside, members);
  Dims strides(node.operands.size() + 1, *inside);
  strides[0] = batched.KeepsMembersApart(array) ? batched.step() : kWhole;
  return RuleOf(node, strides, /*combines=*/false);
}

std::optional<Rule> ForUpdate(const Node& node, size_t known, int64_t stride, int64_t members) {
  const Strided& places = node.get<Scatter>().places;
  const Node* start = node.operands.back();
  const Shape& target = node.operands[0]->shape;
  const size_t count = node.results.size();
  const auto is_target = [&](size_t i) { return i < count || i >= node.operands.size(); };
  const std::optional<int64_t> inside =
      is_target(known) ? StrideInView(places, start, target, stride, members) : stride;
  const auto fits = [&](const Dims& dims) { return AxisOf(dims, *inside, members).has_value(); };
  if (!inside || !fits(places.dims) || !fits(start->shape.dims) || !fits(node.operands[count]->shape.dims))
    return std::nullopt;
  const BatchedView batched(places, start, *inside, members);
  const bool combines = batched.step() == 0 && count == 1 && !node.graphs.empty() && !MonoidOf(*node.graphs[0]).empty();
  if (!combines && !batched.KeepsMembersApart(target)) return std::nullopt;
  Dims strides;
  for (size_t i = 0; i < node.operands.size() + count; ++i) strides.push_back(is_target(i) ? batched.step() : *inside);
  return RuleOf(node, strides, combines);
}

std::optional<Rule> RuleFor(const Node& node, size_t known, int64_t stride, int64_t members) {
  if (std::ranges::count(ArraysOf(node), 0, &Node::elements) > 0) return std::nullopt;
  if (node.op == Op::kView) return ForView(node, known, stride, members);
  if (node.op == Op::kUpdate) return ForUpdate(node, known, stride, members);
  return ByLabels(node, known, stride, members);
}

}  // namespace

std::optional<Rule> RuleForOperand(const Node& node, size_t operand, int64_t stride, int64_t members) {
  return RuleFor(node, operand, stride, members);
}

std::optional<Rule> RuleForResult(const Node& node, size_t result, int64_t stride, int64_t members) {
  return RuleFor(node, node.operands.size() + result, stride, members);
}

}  // namespace thunkrt::hlo
