#include "emitter/hlo/selection/stencils.h"

#include <algorithm>
#include <set>

#include "emitter/hlo/fusion/fusion.h"
#include "emitter/hlo/graph/graph_builder.h"

namespace thunkrt::hlo {
namespace {

// Fewer launches do not pay for compiling a larger kernel.
constexpr int64_t kMinKernels = 8;
// These bound the work of one thread.
constexpr int64_t kMaxFusedTrips = 4;
constexpr int64_t kMaxPackCost = 800;
// Up to here one block runs the whole loop, and its time is the arithmetic.
constexpr int64_t kOneBlockElements = 4096;
// Of plain arithmetic, against the usual mix with loads and positions.
constexpr double kArithmeticSpeedup = 1.5;
// Fewer threads than this take a multiprocessor just as long.
constexpr double kLeastThreads = 128;

// The elements of a value that one thread needs, by their distance from its first.
using Offsets = std::set<uint64_t>;

// Rotations commute, so that different paths meet again. After any other movement they are taken not to.
uint64_t Moved(const Node& node, uint64_t offset) {
  if (node.op == Op::kElementwise || IsReshape(node)) return offset;
  if (node.op != Op::kRotate) return (offset + node.id) * 0x9E3779B97F4A7C15;
  const Rotation& rotation = node.get<Rotation>();
  return offset + NearestShift(node) * DenseStrides(node.shape.dims)[rotation.dimension];
}

// Goes one trip back: `state` becomes what is needed of the state before it. Gives the cost of that trip.
int64_t CostOfTrip(const Graph& body, std::vector<Offsets>& state) {
  std::vector<Offsets> needed(body.nodes.size());
  for (size_t i = 0; i < state.size(); ++i) needed[body.results[i]->id].merge(state[i]);
  int64_t cost = 0;
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend() && cost <= kMaxPackCost; ++node) {
    const Node& value = **node;
    const bool chooses = value.op == Op::kPad || value.operands.size() > 1;
    const int64_t each = value.op == Op::kElementwise ? std::max(value.get<Function>().cost, 1) : chooses;
    cost += each * std::ssize(needed[value.id]);
    for (const Node* operand : value.operands) {
      for (const uint64_t offset : needed[value.id])
        needed[operand->id].insert(operand->elements() == 1 ? 0 : Moved(value, offset));
    }
  }
  for (size_t i = 0; i < state.size(); ++i) state[i] = needed[body.parameters[i]->id];
  return cost;
}

}  // namespace

std::optional<FusedTrips> ChooseFusedTrips(const Graph& body, const Target& target, int64_t count) {
  if (body.results.empty() || std::ranges::any_of(body.nodes, &Node::is_step)) return std::nullopt;
  const auto moves = [](const auto& node) { return node->traits().has(OpTraits::kMovesElements); };
  if (std::ranges::none_of(body.nodes, moves)) return std::nullopt;
  const int64_t elements = body.results[0]->elements();
  if (elements <= kOneBlockElements ||
      std::ranges::count(body.results, elements, &Node::elements) != body.results.size())
    return std::nullopt;
  const auto multiprocessors = static_cast<double>(target.multiprocessors);
  const double threads = std::max(static_cast<double>(elements) / kStencilWidth / multiprocessors, kLeastThreads);
  double memory = 0;
  for (const Node* array : body.results)
    memory += 2 * static_cast<double>(array->shape.bytes()) / multiprocessors / target.bytes_per_microsecond;

  Offsets pack;
  for (uint64_t i = 0; i < kStencilWidth; ++i) pack.insert(i);
  std::vector<Offsets> state(body.results.size(), pack);
  std::optional<FusedTrips> best;
  int64_t cost = 0;
  // The host has no wide loads, and so shares nothing between neighbours.
  const int64_t most = std::min(count / kMinKernels, target.is_host ? 2 : kMaxFusedTrips);
  for (int64_t trips = 1; trips <= most; ++trips) {
    cost += CostOfTrip(body, state);
    if (cost > kMaxPackCost) break;
    const double work = static_cast<double>(cost) * threads / target.work_per_microsecond / kArithmeticSpeedup;
    const double time = (target.launch_time + std::max(work, memory)) / static_cast<double>(trips);
    if (!best || time < best->time) best = {trips, time};
  }
  return best;
}

}  // namespace thunkrt::hlo
