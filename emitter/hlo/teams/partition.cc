#include "emitter/hlo/teams/partition.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "emitter/hlo/teams/estimate.h"

namespace thunkrt::hlo {
namespace {

constexpr size_t kMaxSeeds = 6;
// Up to here it may be better that every team has all of an array and repeats the work on it, than that they exchange
// its sums.
constexpr int64_t kRepeatedElements = 4096;

// Who reads each value of a loop, and which values are one array on the two sides of a loop or branch.
struct Links {
  explicit Links(const Node& loop) {
    const Graph& body = *loop.graphs[0];
    for (size_t i = 0; i < body.results.size(); ++i) Tie(body.results[i], body.parameters[i]);
    Survey(body);
  }

  void Tie(const Node* a, const Node* b) { twins[a].push_back(b), twins[b].push_back(a); }

  void Survey(const Graph& graph) {
    if (!surveyed.insert(&graph).second) return;
    for (const auto& node : graph.nodes) {
      const auto is_literal = [&](const Node* operand) { return literals.contains(operand); };
      const bool is_computed = node->op == Op::kConstant || node->traits().kind == OpTraits::Kind::kComputed;
      if (is_computed && std::ranges::all_of(node->operands, is_literal)) {
        literals.insert(node.get());
      } else if (node->traits().has(OpTraits::kControl)) {
        SurveyControl(*node);
      } else if (node->op == Op::kBarrier) {
        for (size_t i = 0; i < node->results.size(); ++i) Tie(node->operands[i], node->results[i]);
      } else if (node->op != Op::kResult) {
        nodes.push_back(node.get());
        for (size_t i = 0; i < node->operands.size(); ++i) readers[node->operands[i]].emplace_back(node.get(), i);
      }
    }
  }

  void SurveyControl(const Node& step) {
    const size_t first = step.op == Op::kConditional ? 1 : 0;
    for (const GraphPtr& inner : step.graphs) {
      for (size_t i = first; i < step.operands.size(); ++i) Tie(step.operands[i], inner->parameters[i - first]);
      for (size_t i = 0; i < step.results.size(); ++i) {
        Tie(step.results[i], inner->results[i]);
        if (step.op == Op::kLoop) Tie(step.results[i], inner->parameters[i]);
      }
      Survey(*inner);
    }
  }

  // Without the literals, which any team can compute in any form.
  std::vector<const Node*> nodes;
  absl::flat_hash_set<const Node*> literals;
  absl::flat_hash_map<const Node*, std::vector<std::pair<const Node*, size_t>>> readers;
  absl::flat_hash_map<const Node*, std::vector<const Node*>> twins;
  absl::flat_hash_set<const Graph*> surveyed;
};

struct Seed {
  const Node* value;
  int64_t stride;
  int64_t members;
};

// Follows a batch from one value to all that it reaches, nearest first. It stops at arrays of up to `floor` elements.
class Propagation {
 public:
  Propagation(const Links& links, int64_t members, int64_t floor) : links_(links), floor_(floor), partition_{members} {}

  void From(const Node* value, int64_t stride) {
    pending_ = {{value, stride}};
    for (size_t next = 0; next < pending_.size(); ++next) Visit(pending_[next].first, pending_[next].second);
  }

  Partition& partition() { return partition_; }
  bool has_met_floor() const { return has_met_floor_; }

 private:
  void Visit(const Node* value, int64_t stride) {
    if (links_.literals.contains(value) || !AxisOf(value->shape.dims, stride, partition_.members)) return;
    has_met_floor_ |= value->elements() <= floor_;
    if (value->elements() <= floor_ || !partition_.strides.try_emplace(value, stride).second) return;
    const Node* maker = value->op == Op::kResult ? value->operands[0] : value;
    const size_t result = value->op == Op::kResult ? value->id - maker->id - 1 : 0;
    if (!partition_.rules.contains(maker)) Apply(*maker, RuleForResult(*maker, result, stride, partition_.members));
    if (const auto readers = links_.readers.find(value); readers != links_.readers.end()) {
      for (const auto& [reader, operand] : readers->second) {
        if (!partition_.rules.contains(reader))
          Apply(*reader, RuleForOperand(*reader, operand, stride, partition_.members));
      }
    }
    if (const auto twins = links_.twins.find(value); twins != links_.twins.end()) {
      for (const Node* twin : twins->second) pending_.emplace_back(twin, stride);
    }
  }

  void Apply(const Node& node, const std::optional<Rule>& rule) {
    if (!rule) return;
    partition_.rules[&node] = *rule;
    for (size_t i = 0; i < rule->results.size(); ++i) {
      if (rule->results[i] != kWhole) pending_.emplace_back(node.is_step() ? node.results[i] : &node, rule->results[i]);
    }
    for (size_t i = 0; i < rule->operands.size(); ++i) {
      if (rule->operands[i] != kWhole) pending_.emplace_back(node.operands[i], rule->operands[i]);
    }
  }

  const Links& links_;
  const int64_t floor_;
  Partition partition_;
  std::vector<std::pair<const Node*, int64_t>> pending_;
  bool has_met_floor_ = false;
};

// The dimensions of the arrays that take the most work, and of the state.
std::vector<Seed> SeedsOf(const Node& loop, const Links& links) {
  std::vector<const Node*> nodes = links.nodes;
  const auto heaviest = nodes.begin() + std::min<int64_t>(std::ssize(nodes), 3);
  std::ranges::partial_sort(nodes, heaviest, std::greater(), [](const Node* node) { return WorkOf(*node); });
  std::vector<const Node*> values;
  for (const Node* node : std::ranges::subrange(nodes.begin(), heaviest)) {
    if (!node->is_step()) values.push_back(node);
    if (node->is_step()) values.insert(values.end(), node->operands.begin(), node->operands.end());
  }
  const Graph& body = *loop.graphs[0];
  Nodes state(body.parameters.begin(), body.parameters.begin() + std::ssize(body.results));
  std::ranges::stable_sort(state, {}, [](const Node* value) { return value->shape.rank(); });
  values.insert(values.end(), state.begin(), state.end());
  std::vector<Seed> seeds;
  for (const Node* value : values) {
    for (int d = 0; d < value->shape.rank() && value->elements() > 0; ++d) {
      const Dims& dims = value->shape.dims;
      if (dims[d] > 1 && !links.literals.contains(value)) seeds.push_back({value, StrideOf(dims, {d}), dims[d]});
    }
  }
  std::ranges::stable_sort(seeds, std::greater(), &Seed::members);
  return seeds;
}

// State that the batch has not reached, but that has one dimension of its size, is most likely a part of it that keeps
// to itself.
void AddStrays(const Graph& body, Propagation& propagation) {
  const Partition& partition = propagation.partition();
  for (const Node* value : absl::MakeSpan(body.parameters).first(body.results.size())) {
    const Dims& dims = value->shape.dims;
    if (partition.strides.contains(value) || std::ranges::count(dims, partition.members) != 1) continue;
    propagation.From(value, StrideOf(dims, {std::ranges::find(dims, partition.members) - dims.begin()}));
  }
}

}  // namespace

std::vector<Partition> FindPartitions(const Node& loop) {
  const Links links(loop);
  std::vector<Partition> partitions;
  size_t tried = 0;
  for (const Seed& seed : SeedsOf(loop, links)) {
    const auto has_seed = [&](const Partition& known) {
      return known.members == seed.members && known.StrideOf(seed.value) == seed.stride;
    };
    if (std::ranges::any_of(partitions, has_seed)) continue;
    if (++tried > kMaxSeeds) break;
    for (const int64_t floor : {int64_t{0}, kRepeatedElements}) {
      Propagation propagation(links, seed.members, floor);
      propagation.From(seed.value, seed.stride);
      if (floor == 0) AddStrays(*loop.graphs[0], propagation);
      const bool is_new = floor == 0 || (propagation.has_met_floor() && !propagation.partition().rules.empty());
      if (is_new) partitions.push_back(std::move(propagation.partition()));
    }
  }
  return partitions;
}

}  // namespace thunkrt::hlo
