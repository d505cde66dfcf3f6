#include <algorithm>
#include <queue>

#include "emitter/hlo/graph/graph.h"

namespace thunkrt::hlo {
namespace {

std::vector<bool> FindLive(const Graph& graph) {
  std::vector<bool> live(graph.nodes.size());
  Nodes pending = graph.results;
  for (const auto& node : graph.nodes) {
    if (node->has_effects || node->op == Op::kParameter) pending.push_back(node.get());
  }
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (live[node->id]) continue;
    live[node->id] = true;
    pending.insert(pending.end(), node->operands.begin(), node->operands.end());
    pending.insert(pending.end(), node->results.begin(), node->results.end());
  }
  return live;
}

// A node that an earlier one needs takes that one's place.
void PullOperandsForward(const Graph& graph, std::vector<int>& places) {
  const auto pull_operands = [&](const Node& node) {
    for (const Node* operand : node.operands) places[operand->id] = std::min(places[operand->id], places[node.id]);
  };
  for (const auto& node : graph.nodes) pull_operands(*node);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) pull_operands(**node);
}

}  // namespace

// Keeps the text's order, except that what may overwrite an array waits until nothing else can go, and so comes after
// that array's other readers wherever it can.
void Schedule(Graph& graph, std::vector<int> places) {
  const std::vector<bool> live = FindLive(graph);
  std::vector<Nodes> followers(graph.nodes.size());
  std::vector<size_t> waiting(graph.nodes.size());
  while (places.size() < graph.nodes.size()) places.push_back(static_cast<int>(places.size()));
  PullOperandsForward(graph, places);
  std::priority_queue<std::array<int, 3>, std::vector<std::array<int, 3>>, std::greater<>> ready;
  const auto release = [&](const Node& node) {
    const bool overwrites = node.traits().has(OpTraits::kOverwrites);
    ready.push({node.op == Op::kResult                ? 0
                : overwrites                          ? 3
                : node.traits().has(OpTraits::kWaits) ? 2
                                                      : 1,
                node.op == Op::kResult ? node.id : places[node.id], node.id});
  };
  const Node* last_effect = nullptr;
  for (const auto& node : graph.nodes) {
    if (!live[node->id]) continue;
    for (const Node* operand : node->operands) followers[operand->id].push_back(node.get());
    waiting[node->id] = node->operands.size();
    if (const Node* before = node->has_effects ? std::exchange(last_effect, node.get()) : nullptr) {
      followers[before->id].push_back(node.get());
      ++waiting[node->id];
    }
    if (waiting[node->id] == 0) release(*node);
  }
  graph.has_effects = last_effect != nullptr;

  std::vector<std::unique_ptr<Node>> ordered;
  while (!ready.empty()) {
    const int id = ready.top()[2];
    ready.pop();
    for (const Node* follower : followers[id]) {
      if (--waiting[follower->id] == 0) release(*follower);
    }
    ordered.push_back(std::move(graph.nodes[id]));
  }
  graph.nodes = std::move(ordered);
  for (int id = 0; id < graph.nodes.size(); ++id) graph.nodes[id]->id = id;
}

}  // namespace thunkrt::hlo
