// Gathers what is not inlined into groups, from the last node to the first. A node joins the first group that reads it,
// if each of that group's threads reads only what it computed itself; or else a group that reads the same memory. It
// never moves past a reader, so there can be no cycle.
#include "emitter/hlo/fusion/fusion.h"

#include <algorithm>
#include <climits>
#include <set>
#include <tuple>

namespace thunkrt::hlo {
namespace {

constexpr int64_t kMaxGroupCost = 1200;
// For members that many threads compute again.
constexpr int64_t kMaxRepeatedCost = 96;
// Up to here a kernel's time is mostly its launch.
constexpr int64_t kSmall = int64_t{1} << 14;
// From here on it is mostly that of memory.
constexpr int64_t kLarge = int64_t{1} << 20;
constexpr int kMaxReductions = 6;
// With fewer rows than this, most of the device is idle, and a row's block gets only so much to do.
constexpr int64_t kFewRows = 64;
constexpr int64_t kMaxRowWork = int64_t{1} << 20;

// The reader's element i uses the value's element i / divisor. 0 is any other pattern.
struct Access {
  Node* value;
  int64_t divisor;
  // If it uses the same element of a gate: how many columns that has.
  int64_t gate = 0;
};

// How many neighbours share each of the operand's elements, if they come in order; else 0.
int64_t RepeatsOf(const Node& view) {
  const Strided& s = view.get<Strided>();
  int64_t repeats = 1;
  int64_t stride = 1;
  for (size_t d = s.dims.size(); d-- > 0;) {
    if (s.dims[d] == 1) continue;
    if (s.strides[d] != stride && (s.strides[d] != 0 || stride != 1)) return 0;
    (s.strides[d] == 0 ? repeats : stride) *= s.dims[d];
  }
  return view.is_static_view() && stride == view.operands[0]->elements() ? repeats : 0;
}

int64_t DomainOf(const Node& node) {
  if (node.op == Op::kSkinnyProduct) return node.results[0]->elements();
  return node.op == Op::kUpdate                     ? node.operands.back()->elements()
         : node.is_step() && !node.operands.empty() ? node.operands[0]->elements()
                                                    : node.elements();
}

Group::Kind KindOf(const Node& node) {
  if (node.traits().kind == OpTraits::Kind::kCall) return Group::Kind::kCall;
  const Scatter::Method method = node.op == Op::kUpdate ? node.get<Scatter>().method : Scatter::Method::kPlain;
  const bool is_alone = node.traits().kind == OpTraits::Kind::kKernel || method == Scatter::Method::kHistogram ||
                        method == Scatter::Method::kInOrder;
  return is_alone ? Group::Kind::kKernel : Group::Kind::kLoop;
}

// Groups are numbered from the last to run until Finish() turns them round.
class Fuser {
 public:
  Fuser(const Graph& graph, bool fuse, const Teams* teams)
      : fuse_(fuse), fusion_{.entries = ChooseInlined(graph, fuse, teams)}, readers_(graph.nodes.size()) {}

  void Place(Node* node) {
    if (fusion_[node].inlined || !(node->is_step() || node->is_computable())) return;
    std::vector<Access> reads;
    followed_.clear();
    Collect(*node, 1, DomainOf(*node), reads);
    const Nodes values = node->is_step() ? node->results : Nodes{node};
    int number = fuse_ && KindOf(*node) == Group::Kind::kLoop ? Choose(*node, values, reads) : -1;
    if (fuse_ && node->op == Op::kFourierPass) number = FollowingPass(*node, reads);
    if (number < 0) {
      number = static_cast<int>(fusion_.groups.size());
      fusion_.groups.push_back({.kind = KindOf(*node), .elements = DomainOf(*node)});
      loads_.emplace_back();
    }
    Join(node, number, values);
    if (node->op == Op::kCollect) collect_ = number;
    for (const Access& read : reads) Record(*node, number, read);
    for (Node* operand : absl::MakeSpan(node->operands).first(node->operands.size() - FusedOperands(*node).size())) {
      Read(Underlying(operand), number).is_local = false;
    }
    for (Node* target : UpdatedBy(*node)) readers_[Underlying(target)->id].overwriter = number;
  }

  Fusion Finish() {
    for (size_t i = 0; i < fusion_.groups.size(); ++i) {
      Group& group = fusion_.groups[i];
      std::ranges::reverse(group.members);
      absl::erase_if(group.inputs, [&](const auto& input) { return fusion_[input.first].group == i; });
      for (auto& [value, can_replace] : group.inputs) {
        can_replace &= group.kind == Group::Kind::kLoop && (value->elements() == group.elements || !loads_[i].shares);
      }
    }
    std::ranges::reverse(fusion_.groups);
    for (Fusion::Entry& entry : fusion_.entries) {
      if (entry.group >= 0) entry.group = static_cast<int>(fusion_.groups.size()) - 1 - entry.group;
    }
    return std::move(fusion_);
  }

 private:
  struct Readers {
    // The group that runs first among them, and what holds for its reads.
    int first = -1;
    bool is_local = true;
    bool is_shared = false;
    std::optional<int64_t> gate;
    int stage = 0;
    bool has_others = false;
    int overwriter = -1;
  };

  struct Load {
    int64_t repeated_cost = 0;
    int reductions = 0;
    // Some member's element is used by several threads.
    bool shares = false;
  };

  // The values in memory, or in other members, that `node` reads through whatever is inlined into it.
  void Collect(const Node& node, int64_t divisor, int64_t domain, std::vector<Access>& reads, int64_t gate = 0) {
    // No cost bounds the number of paths to a virtual value.
    if (node.is_virtual && !followed_.emplace(&node, divisor, gate).second) return;
    const absl::Span<Node* const> operands = FusedOperands(node);
    for (size_t i = 0; i < operands.size(); ++i) {
      int64_t next = node.traits().has(OpTraits::kMovesElements) ? 0 : divisor;
      if (node.op == Op::kView && i == 0) next *= RepeatsOf(node);
      if (operands[i]->elements() == 1) next = domain;
      const bool is_same_place = node.op == Op::kElementwise || IsReshape(node);
      const int64_t next_gate = is_same_place ? gate : divisor == 1 ? GateColumns(node) : 0;
      if (fusion_[operands[i]].inlined) {
        Collect(*operands[i], next, domain, reads, next_gate);
      } else {
        reads.push_back({operands[i], next, next_gate});
      }
    }
  }

  Readers& Read(const Node* value, int number) {
    Readers& readers = readers_[value->id];
    readers.has_others |= readers.first >= 0 && readers.first != number;
    if (number > readers.first)
      readers = {.first = number, .has_others = readers.has_others, .overwriter = readers.overwriter};
    return readers;
  }

  void Record(const Node& node, int number, const Access& read) {
    fusion_.groups[number].inputs.try_emplace(read.value, true).first->second &= read.divisor == 1;
    Readers& readers = Read(read.value, number);
    if (readers.first != number) return;
    readers.is_local &= read.divisor != 0;
    readers.is_shared |= read.divisor > 1;
    const int64_t gate = DomainOf(node) == fusion_.groups[number].elements ? read.gate : 0;
    readers.gate = readers.gate.value_or(gate) == gate ? gate : 0;
    readers.stage = std::max(readers.stage, fusion_[&node].stage + (node.op == Op::kRowReduce));
  }

  // Whether it is a product of which a thread can finish the same element of every gate, and so all that needs them.
  bool IsReadByGates(const Node& node) const {
    if (node.op != Op::kSkinnyProduct) return false;
    const SkinnyProduct& product = node.get<SkinnyProduct>();
    const Readers& readers = readers_[node.results[0]->id];
    return readers.gate > 0 && !readers.has_others && !fusion_[node.results[0]].stored && product.parts == 1 &&
           !product.is_transposed && product.m * *readers.gate == fusion_.groups[readers.first].elements;
  }

  bool Fits(const Node& node, int number, bool is_read_there) const {
    const Group& group = fusion_.groups[number];
    const int64_t cost = fusion_[&node].cost;
    const int64_t domain = DomainOf(node);
    if (group.kind == Group::Kind::kCall || group.cost + cost > kMaxGroupCost) return false;
    if (group.kind == Group::Kind::kKernel) {
      return is_read_there && !node.is_step() && domain == group.elements && !fusion_[&node].stored &&
             !readers_[node.id].has_others;
    }
    if (node.op == Op::kSkinnyProduct)
      return is_read_there && (domain == group.elements || IsReadByGates(node)) && !group.reduction && !group.product;
    if (node.op == Op::kRowReduce && group.product) return false;
    const Rows* r = node.op == Op::kRowReduce ? &node.get<Rows>() : group.reduction ? &*group.reduction : nullptr;
    if (node.op == Op::kRowReduce && !group.reduction && group.elements == r->rows) return is_read_there;
    if (domain < group.elements && node.op != Op::kRowReduce) {
      return is_read_there && (group.elements <= kSmall || loads_[number].repeated_cost + cost <= kMaxRepeatedCost);
    }
    if (domain != group.elements) return false;
    if (r == nullptr) return true;
    if (r->rows < kFewRows && r->columns * (group.cost + cost) > kMaxRowWork) return false;
    if (node.op != Op::kRowReduce || !group.reduction) return !r->across_rows;
    return *r == *group.reduction && loads_[number].reductions < kMaxReductions;
  }

  // The group of a pass along the same lines that alone needs this one's result, element by element; or -1.
  int FollowingPass(const Node& pass, const std::vector<Access>& reads) const {
    const Node* result = pass.results[0];
    const Readers& readers = readers_[result->id];
    if (readers.first < 0 || !readers.is_local || readers.is_shared || readers.has_others || fusion_[result].stored)
      return -1;
    const auto is_overwritten = [&](const Access& read) {
      return readers_[read.value->id].overwriter >= readers.first;
    };
    const Group& group = fusion_.groups[readers.first];
    const Node* next = group.members.front();
    const bool follows = next->op == Op::kFourierPass && std::ranges::count(group.members, next->op, &Node::op) == 1 &&
                         next->get<FourierPass>().lines == pass.get<FourierPass>().lines;
    return follows && group.elements == result->elements() && std::ranges::none_of(reads, is_overwritten)
               ? readers.first
               : -1;
  }

  // The group to join, or -1.
  int Choose(const Node& node, const Nodes& values, const std::vector<Access>& reads) {
    int reader = -1;
    for (const Node* value : values) reader = std::max(reader, readers_[value->id].first);
    // It must run before this group.
    int overwriter = fusion_[&node].cost > kMaxPostponedCost || node.is_step() ? collect_ : -1;
    for (const Access& read : reads) overwriter = std::max(overwriter, readers_[read.value->id].overwriter);
    for (Node* target : UpdatedBy(node)) overwriter = std::max(overwriter, readers_[Underlying(target)->id].overwriter);

    const auto is_local = [&](const Node* value) {
      return readers_[value->id].first != reader || readers_[value->id].is_local;
    };
    if (reader > overwriter && node.op != Op::kUpdate &&
        (std::ranges::all_of(values, is_local) || IsReadByGates(node)) && Fits(node, reader, true)) {
      return reader;
    }
    const auto can_share = [&](int number) {
      const auto reads_target = [&](Node* target) {
        return fusion_.groups[number].inputs.contains(Underlying(target));
      };
      return number > std::max(reader, overwriter) && Fits(node, number, false) &&
             std::ranges::none_of(UpdatedBy(node), reads_target);
    };
    int64_t largest = 0;
    for (const Access& read : reads) largest = std::max(largest, read.value->elements());
    for (const Access& read : reads) {
      // Sharing a small array would only keep it from the other readers of a large one.
      if (largest >= kLarge && read.value->elements() < largest / 2) continue;
      const int sibling = readers_[read.value->id].first;
      if ((read.value->elements() > 1 || DomainOf(node) == 1) && can_share(sibling)) return sibling;
    }
    if (largest >= kLarge && DomainOf(node) >= kLarge) return -1;
    if ((node.op == Op::kUpdate ? DomainOf(node) : values[0]->elements()) > 4 * kSmall) return -1;
    // Small values that are first needed at the same time can wait for one another.
    int& last = last_small_.try_emplace({DomainOf(node), reader}, -1).first->second;
    if (can_share(last)) return last;
    last = static_cast<int>(fusion_.groups.size());
    return -1;
  }

  void Join(Node* node, int number, const Nodes& values) {
    Group& group = fusion_.groups[number];
    Fusion::Entry& entry = fusion_.entries[node->id];
    entry.group = number;
    group.members.push_back(node);
    group.cost += entry.cost;
    if (node->op == Op::kRowReduce) {
      group.reduction = node->get<Rows>();
      group.elements = DomainOf(*node);
      ++loads_[number].reductions;
    }
    if (node->op == Op::kSkinnyProduct) group.product = node;
    if (DomainOf(*node) < group.elements) loads_[number].repeated_cost += entry.cost;
    const bool keeps_values =
        node->op != Op::kUpdate && (KindOf(*node) == Group::Kind::kLoop || group.members.size() > 1);
    for (const Node* value : values) {
      const Readers& readers = readers_[value->id];
      fusion_.entries[value->id].group = number;
      fusion_.entries[value->id].stored |=
          !keeps_values || readers.has_others || (readers.first >= 0 && readers.first != number);
      if (readers.first != number) continue;
      entry.stage = std::max(entry.stage, readers.stage);
      loads_[number].shares |= readers.is_shared;
    }
  }

  const bool fuse_;
  Fusion fusion_;
  std::vector<Readers> readers_;
  std::vector<Load> loads_;
  // The virtual values that Collect() has gone through for one node, each with its divisor and gate.
  std::set<std::tuple<const Node*, int64_t, int64_t>> followed_;
  // The group of the next exchange to end.
  int collect_ = -1;
  // By domain and first reader.
  absl::flat_hash_map<std::pair<int64_t, int>, int> last_small_;
};

void FuseWithBodies(const Graph& graph, bool fuse, const Teams* teams, Fusions& fusions) {
  fusions[&graph] = Fuse(graph, fuse, teams);
  for (const auto& node : graph.nodes) {
    for (const GraphPtr& inner : node->graphs) {
      if (node->traits().has(OpTraits::kControl))
        FuseWithBodies(*inner, fuse, node->op == Op::kTeams ? &node->get<Teams>() : teams, fusions);
    }
  }
}

}  // namespace

Fusion Fuse(const Graph& graph, bool fuse, const Teams* teams) {
  Fuser fuser(graph, fuse, teams);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) fuser.Place(node->get());
  return fuser.Finish();
}

Fusions FuseAll(const Graph& graph, bool fuse) {
  Fusions fusions;
  FuseWithBodies(graph, fuse, nullptr, fusions);
  return fusions;
}

std::vector<int> FindLastReads(const Graph& graph, const Fusion& fusion) {
  std::vector<int> last_read(graph.nodes.size(), -1);
  for (int g = 0; g < fusion.groups.size(); ++g) {
    for (const auto& input : fusion.groups[g].inputs) last_read[input.first->id] = g;
    for (const Node* member : fusion.groups[g].members) {
      for (Node* operand : WholeOperands(*member)) last_read[Underlying(operand)->id] = g;
    }
  }
  for (Node* result : graph.results) last_read[Underlying(result)->id] = INT_MAX;
  return last_read;
}

}  // namespace thunkrt::hlo
