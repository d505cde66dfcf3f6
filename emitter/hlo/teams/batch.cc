#include "emitter/hlo/teams/batch.h"

#include <algorithm>
#include <numeric>

#include "emitter/hlo/graph/reach.h"

namespace thunkrt::hlo {

std::optional<Axis> AxisOf(const Dims& dims, int64_t stride, int64_t members) {
  int64_t below = 1;
  for (int64_t d = std::ssize(dims) - 1; d >= 0 && dims[d] > 0 && stride % below == 0; below *= dims[d--]) {
    const int64_t within = stride / below;
    if (within <= dims[d] / members && dims[d] % (within * members) == 0) return Axis{d, within};
  }
  return std::nullopt;
}

int64_t StrideOf(const Dims& dims, const Axis& axis) { return DenseStrides(dims)[axis.dimension] * axis.within; }

BatchedView::BatchedView(const Strided& view, const Node* start, int64_t stride, int64_t members)
    : view_(view), start_(start), members_(members) {
  const auto [d, within] = *AxisOf(view.dims, stride, members);
  const int64_t near = view.strides[d];
  view_.dims[d] = view.dims[d] / members / within;
  view_.strides[d] = near * within * members;
  view_.dims.insert(view_.dims.begin() + d + 1, {members, within});
  view_.strides.insert(view_.strides.begin() + d + 1, {near * within, near});
  dimension_ = d + 1;
  for (size_t i = 0; i < view_.dims.size(); ++i) {
    if (view_.dims[i] == 1) view_.strides[i] = 0;
  }
}

// All else that moves the position either goes by whole batches, or together stays within one member's run.
bool BatchedView::KeepsMembersApart(const Shape& array) const {
  if (step() <= 0 || view_.offset < 0 || !AxisOf(array.dims, step(), members_)) return false;
  std::optional<std::vector<Move>> moves = start_ ? MovesOf(start_) : std::vector<Move>{};
  if (!moves) return false;
  for (Move& move : *moves) move.step *= view_.unit;
  for (int64_t d = 0; d < view_.dims.size(); ++d) {
    if (d != dimension_) moves->push_back({view_.strides[d], view_.dims[d] - 1});
  }
  int64_t low = view_.offset % (step() * members_), high = low;
  for (const Move& move : *moves) {
    if (!IsOuter(move.step)) (move.step < 0 ? low : high) += move.step * move.most;
  }
  return low >= 0 && high < step();
}

BatchedView::Part BatchedView::OfChunk(GraphBuilder& graph, Node* start, int64_t chunk) const {
  Part part{view_};
  part.view.dims[dimension_] = chunk;
  if (start != nullptr) part.start = graph.Reshape(start, part.view.dims);
  if (step() == 0) return part;
  const int64_t batch = step() * members_;
  for (int64_t& stride : part.view.strides) {
    if (IsOuter(stride)) stride = stride / members_ * chunk;
  }
  part.view.offset = view_.offset / batch * step() * chunk + view_.offset % batch;
  if (start == nullptr) return part;
  if (IsOuter(view_.unit)) {
    part.view.unit = view_.unit / members_ * chunk;
  } else if (std::ranges::any_of(*MovesOf(start_), [&](const Move& move) { return IsOuter(move.step * view_.unit); })) {
    // A start of -1 stays so, since division rounds towards zero.
    const auto number = [&](int64_t value) { return graph.Integer(start->shape.type, value); };
    Node* position = graph.Call("Multiply", {part.start, number(std::exchange(part.view.unit, 1))});
    Node* outer = graph.Call("Multiply", {graph.Call("Divide", {position, number(batch)}), number(step() * chunk)});
    part.start = graph.Call("Add", {outer, graph.Call("Remainder", {position, number(batch)})});
  }
  return part;
}

BatchedView::Part BatchedView::OfWhole(GraphBuilder& graph, Node* start, Node* numbers, int64_t array_elements) const {
  Part part{view_};
  part.view.dims[dimension_] = numbers->elements();
  part.view.strides[dimension_] = 0;
  const ElementType type = IndexType(array_elements);
  const auto number = [&](int64_t value) { return graph.Integer(type, value); };
  numbers = graph.Convert(numbers, type);
  if (step() < 0) {
    part.view.offset += step() * (members_ - 1);
    numbers = graph.Call("Subtract", {number(members_ - 1), numbers});
  }
  part.view.unit = start ? std::gcd(view_.unit, step()) : std::abs(step());
  numbers = graph.Call("Multiply", {numbers, number(std::abs(step()) / part.view.unit)});
  part.start = graph.Broadcast(numbers, part.view.dims, {dimension_});
  if (start == nullptr) return part;
  start = graph.Convert(graph.Reshape(start, part.view.dims), type);
  part.start = graph.Call("Add", {part.start, graph.Call("Multiply", {start, number(view_.unit / part.view.unit)})});
  return part;
}

}  // namespace thunkrt::hlo
