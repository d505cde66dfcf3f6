#include "emitter/hlo/fusion/recomputation.h"

#include <algorithm>

#include "emitter/hlo/fusion/fusion.h"

namespace thunkrt::hlo {
namespace {

constexpr int64_t kMinRecomputedBytes = 4 << 20;
// The bytes that memory moves in the time of one simple instruction.
constexpr double kBytesPerInstruction = 0.12;
constexpr int64_t kMaxRecomputedCost = 64;
constexpr size_t kMaxSources = 12;
constexpr size_t kMaxVisits = 320;

}  // namespace

Recomputation::Recomputation(const Graph& graph, const std::vector<bool>& overwritten)
    : overwritten_(overwritten), reads_(graph.nodes.size()), passes_(graph.nodes.size()), inlined_(graph.nodes.size()) {
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const Node& user = **node;
    for (auto operand = user.operands.begin(); operand != user.operands.end(); ++operand) {
      if (std::find(user.operands.begin(), operand, *operand) != operand || (*operand)->elements() == 0) continue;
      const bool is_view = user.op == Op::kView;
      const double share = is_view || user.op == Op::kPad
                               ? static_cast<double>(user.elements()) / static_cast<double>((*operand)->elements())
                               : 1;
      reads_[(*operand)->id] += share * (is_view ? std::max(reads_[user.id], 1.0) : 1);
      passes_[(*operand)->id] += std::min(share, 1.0) * (is_view ? std::max(passes_[user.id], 1.0) : 1);
    }
  }
}

Recomputation::Sources Recomputation::SourcesOf(const Node& value) const {
  Sources sources;
  for (const Node* operand : value.operands) {
    const std::optional<Sources>& inner = inlined_[operand->id];
    for (const auto& source : inner ? *inner : Sources{{operand, static_cast<double>(operand->shape.bytes())}}) {
      if (std::ranges::count(sources, source) == 0) sources.push_back(source);
    }
  }
  if (value.is_static_view() && value.elements() < value.operands[0]->elements()) {
    // A part of an array may be all that is read of it.
    const double share = static_cast<double>(value.elements()) / static_cast<double>(value.operands[0]->elements());
    for (auto& [array, bytes] : sources) bytes *= share;
    if (sources.size() == 1 && !overwritten_[sources[0].first->id]) sources[0].first = &value;
  }
  if (sources.size() > kMaxSources) sources = {{&value, HUGE_VAL}};
  return sources;
}

void Recomputation::NoteInlined(const Node& value) { inlined_[value.id] = SourcesOf(value); }

int64_t Recomputation::SharedCost(const Node& value, int64_t cost) const {
  if (value.shape.bytes() < kMinRecomputedBytes) return cost;
  // Each node with the visit that chose its element: the nearest user that moves elements.
  std::vector<std::pair<const Node*, size_t>> visits = {{&value, 0}};
  int64_t total = 0;
  for (size_t next = 0; next < visits.size(); ++next) {
    if (total >= cost || visits.size() > kMaxVisits) return cost;
    const auto [node, chooser] = visits[next];
    const bool is_computed = next == 0 || inlined_[node->id];
    total += is_computed ? OwnCost(*node) : 1;
    const size_t of_operands = node->op == Op::kElementwise || IsReshape(*node) ? chooser : next + 1;
    for (const Node* operand : node->operands) {
      const std::pair visit(operand, operand->elements() == 1 ? 0 : of_operands);
      if (is_computed && std::ranges::count(visits, visit) == 0) visits.push_back(visit);
    }
  }
  return std::min(total, cost);
}

bool Recomputation::BeatsStoring(const Node& value, int64_t cost) const {
  if (value.shape.bytes() < kMinRecomputedBytes || cost > kMaxRecomputedCost) return false;
  double read = 0;
  for (const auto& [array, bytes] : SourcesOf(value)) read += overwritten_[array->id] ? HUGE_VAL : bytes;
  read /= static_cast<double>(value.elements());
  const auto own = static_cast<double>(ByteSize(value.shape.type));
  const double passes = passes_[value.id];
  const double again = passes * read + (reads_[value.id] - 1) * static_cast<double>(cost) * kBytesPerInstruction;
  return (passes <= 1 || read <= 1.05 * own) && again <= read + (1 + passes) * own;
}

}  // namespace thunkrt::hlo
