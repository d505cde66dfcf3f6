// Putting several trips of a counted loop into one body.
//
// State that cannot be updated in place, such as a stencil's, then goes back and forth between two buffers and is not
// copied. Where a trip has little arithmetic, one kernel also recomputes what it needs of the trips before.
#include <algorithm>

#include "emitter/hlo/fusion/fusion.h"
#include "emitter/hlo/graph/rewrite.h"
#include "emitter/hlo/selection/selector.h"
#include "emitter/hlo/selection/stencils.h"

namespace thunkrt::hlo {
namespace {

// Fewer do not pay for compiling more copies of the body.
constexpr int64_t kMinGroups = 4;
// Of a loop whose trips overlap in one kernel: how many make a body, and the most kernels that each may have.
constexpr int64_t kJoinedTrips = 8;
constexpr size_t kMaxJoinedKernels = 12;

struct Grouping {
  int64_t trips = 1;
  // How many in a row share a kernel.
  int64_t fused = 1;
};

// Has the values that are computed from `start` on, on the way to `value`, computed wherever they are read.
void MakeVirtual(Node* value, int start) {
  if (value->id < start || !value->is_computable() || value->op == Op::kConstant || value->is_virtual) return;
  value->is_virtual = true;
  for (Node* operand : value->operands) MakeVirtual(operand, start);
}

// A body like the given one, whose trip number counts groups.
GraphPtr GroupOfTrips(const Graph& body, const Grouping& grouping) {
  GraphBuilder graph;
  Nodes arguments = ParametersLike(body, graph);
  const ElementType type = arguments.back()->shape.type;
  Node* first = graph.Call("Multiply", {arguments.back(), graph.Integer(type, grouping.trips)});
  Nodes state;
  for (int64_t i = 0; i < grouping.trips; ++i) {
    arguments.back() = graph.Call("Add", {first, graph.Integer(type, i)});
    const int start = graph.size();
    state = graph.Inline(body, arguments);
    std::ranges::copy(state, arguments.begin());
    if ((i + 1) % grouping.fused == 0) continue;
    for (Node* value : state) MakeVirtual(value, start);
  }
  return graph.Finish(state);
}

// Whether some of the next state cannot take the place of the old.
bool CopiesStateBack(const Graph& body, const Fusion& fusion) {
  const std::vector<int> last_read = FindLastReads(body, fusion);
  for (size_t i = 0; i < body.results.size(); ++i) {
    const Node* next = Underlying(body.results[i]);
    const Node* old = body.parameters[i];
    if (next == old) continue;
    if (next->op == Op::kParameter) return true;
    const int group = fusion[next].group;
    const bool is_update = next->op == Op::kResult && next->operands[0]->op == Op::kUpdate;
    if (group < 0 || last_read[old->id] < group || is_update) continue;
    const auto input = fusion.groups[group].inputs.find(old);
    if (last_read[old->id] > group || input == fusion.groups[group].inputs.end() || !input->second) return true;
  }
  return false;
}

// How many trips of a stencil share a kernel.
int64_t CountFusedTrips(const Graph& body, int64_t count, const Target& target) {
  int64_t trips = ChooseFusedTrips(body, target, count).value_or(FusedTrips{}).trips;
  while (trips > 1 && Fuse(*GroupOfTrips(body, {trips, trips}), /*fuse=*/true).groups.size() != 1) --trips;
  return trips;
}

// Whether a trip's last transform shares a kernel with the next trip's first.
bool JoinsTransforms(const Graph& body, const Fusion& fusion) {
  return fusion.groups.size() <= kMaxJoinedKernels &&
         FindNode(body, [](const Node& node) { return node.op == Op::kFourierPass; }) &&
         Fuse(*GroupOfTrips(body, {.trips = 2}), /*fuse=*/true).groups.size() < 2 * fusion.groups.size();
}

Grouping ChooseGrouping(const Graph& body, int64_t count, const Selector& selector) {
  const HloOptions& options = selector.options;
  // Nested loops would double their code at each level, and copying a body would merge what a barrier keeps apart.
  const auto is_control = [](const auto& node) {
    return node->traits().has(OpTraits::kControl) || node->op == Op::kBarrier;
  };
  if (!options.alternate_state || count < 2 * kMinGroups || std::ranges::any_of(body.nodes, is_control)) return {};
  const Fusion fusion = Fuse(body, options.fuse);
  const bool fuses = options.fuse_trips && options.fuse;
  if (fuses && count >= kJoinedTrips && JoinsTransforms(body, fusion)) return {.trips = kJoinedTrips};
  if (!CopiesStateBack(body, fusion)) return {};
  const int64_t fused = fuses ? CountFusedTrips(body, count, selector.target) : 1;
  return {2 * fused, fused};
}

}  // namespace

Nodes SelectLoop(Selector& selector, const Node& step) {
  GraphBuilder& graph = selector.graph;
  const Graph& body = *step.graphs[0];
  const std::optional<int64_t> count = step.get<Loop>().count;
  const Grouping grouping = count && !selector.teams ? ChooseGrouping(body, *count, selector) : Grouping{};
  if (grouping.trips == 1) return graph.Keep(step);
  Node grouped = step;
  grouped.attributes = Loop{*count / grouping.trips};
  grouped.graphs = {GroupOfTrips(body, grouping)};
  Nodes state = graph.Keep(std::move(grouped));
  Nodes arguments = step.operands;
  arguments.emplace_back();
  for (int64_t trip = *count - *count % grouping.trips; trip < *count; ++trip) {
    std::ranges::copy(state, arguments.begin());
    arguments.back() = graph.Integer(body.parameters.back()->shape.type, trip);
    state = graph.Inline(body, arguments);
  }
  return state;
}

}  // namespace thunkrt::hlo
