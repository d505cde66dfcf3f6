#include "emitter/hlo/selection/memory_order.h"

#include <algorithm>
#include <climits>

#include "absl/container/flat_hash_map.h"
#include "emitter/hlo/fusion/fusion.h"

namespace thunkrt::hlo {
namespace {

// To save less, the text's order is kept, in which steps more often share a kernel.
constexpr double kMinSavedBytes = 48 << 20;

// Of the temporaries, if none takes another's place.
double PeakBytes(const Graph& graph, bool fuse) {
  const Fusion fusion = Fuse(graph, fuse);
  const std::vector<int> last_reads = FindLastReads(graph, fusion);
  std::vector<double> changes(fusion.groups.size() + 1);
  for (const auto& node : graph.nodes) {
    const Fusion::Entry& entry = fusion[node.get()];
    if (node->is_step() || !entry.stored || entry.group < 0 || last_reads[node->id] == INT_MAX) continue;
    changes[entry.group] += static_cast<double>(node->shape.bytes());
    changes[std::max(last_reads[node->id], entry.group) + 1] -= static_cast<double>(node->shape.bytes());
  }
  double live = 0, peak = 0;
  for (const double change : changes) peak = std::max(peak, live += change);
  return peak;
}

std::vector<int> EagerPlaces(const Graph& graph) {
  std::vector<int> places(graph.nodes.size());
  // By node: the earliest place for it, and the largest result of a step that it is computed from.
  std::vector<int> earliest(graph.nodes.size());
  std::vector<int64_t> largest(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    const int id = places[node->id] = node->id;
    for (const Node* operand : node->operands) {
      earliest[id] = std::max(earliest[id], earliest[operand->id]);
      largest[id] = std::max(largest[id], largest[operand->id]);
    }
    if (node->op == Op::kResult) largest[id] = node->shape.bytes();
    if (!node->is_step()) continue;
    int64_t given = 0;
    for (const Node* result : node->results) given += result->shape.bytes();
    const bool is_eager = given < largest[id] && !node->has_effects && node->op != Op::kBarrier &&
                          !node->traits().has(OpTraits::kOverwrites);
    places[id] = earliest[id] = is_eager ? earliest[id] : id;
  }
  return places;
}

}  // namespace

void OrderForMemory(Graph& graph, bool fuse) {
  double all_bytes = 0;
  for (const auto& node : graph.nodes) all_bytes += static_cast<double>(node->shape.bytes());
  const double before = all_bytes < kMinSavedBytes ? 0 : PeakBytes(graph, fuse);
  if (before < kMinSavedBytes) return;
  absl::flat_hash_map<const Node*, int> first_ids;
  for (const auto& node : graph.nodes) first_ids[node.get()] = node->id;
  Schedule(graph, EagerPlaces(graph));
  if (PeakBytes(graph, fuse) + kMinSavedBytes < before) return;
  std::ranges::sort(graph.nodes, {}, [&](const auto& node) { return first_ids.at(node.get()); });
  for (int id = 0; id < graph.nodes.size(); ++id) graph.nodes[id]->id = id;
}

}  // namespace thunkrt::hlo
