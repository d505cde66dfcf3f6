// Decides which values have no place of their own. Unless they are virtual, the rule bounds the code that any one use
// can grow to.
#include <algorithm>
#include <cmath>
#include <optional>

#include "base/math.h"
#include "emitter/hlo/fusion/fusion.h"
#include "emitter/hlo/fusion/recomputation.h"

namespace thunkrt::hlo {
namespace {

// Costs count loads and simple instructions.
constexpr int64_t kCheap = 6;
constexpr int64_t kCheapScalar = 20;
constexpr int64_t kCheapReduced = 20;
constexpr int64_t kMaxInlined = 160;
constexpr double kManyUses = 2;
// Fewer do not fill a sector of memory.
constexpr int64_t kMinGateColumns = 8;
// Every block of a product computes the first operand anew. That is worth it for movement and a conversion; arithmetic
// is better off at the end of the kernel before.
constexpr int64_t kMaxMovedFactor = 32;
constexpr int64_t kMaxComputedFactor = 2;

// Whether it reads some element of its first operand several times.
bool Repeats(const Node& node) {
  if (node.op == Op::kPad) return node.elements() > 2 * node.operands[0]->elements();
  return node.op == Op::kView && node.elements() > node.operands[0]->elements();
}

// How often each element is wanted, up to kManyUses. A view's uses are its operand's, and gates share them out.
std::vector<double> CountUses(const Graph& graph) {
  std::vector<double> uses(graph.nodes.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const Node& user = **node;
    double each = Repeats(user) ? kManyUses : user.op == Op::kView ? std::max(uses[user.id], 1.0) : 1;
    if (GateColumns(user) > 0)
      each *= static_cast<double>(user.elements()) / static_cast<double>(user.operands[0]->elements());
    for (const Node* operand : user.operands) uses[operand->id] = std::min(uses[operand->id] + each, kManyUses);
  }
  return uses;
}

// The values that only reductions across rows use, all of the same rows. Those share a pass, which computes each
// element once, and which a stored value could not join.
std::vector<bool> FindOnlyReducedAcross(const Graph& graph) {
  // Null for any other use.
  std::vector<std::optional<const Rows*>> uses(graph.nodes.size());
  std::vector<bool> found(graph.nodes.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const Node& user = **node;
    const Rows* rows = uses[user.id].value_or(nullptr);
    found[user.id] = rows != nullptr;
    if (!user.is_computable() || Repeats(user) || user.op == Op::kConcatenate) rows = nullptr;
    if (user.op == Op::kRowReduce && user.get<Rows>().across_rows) rows = &user.get<Rows>();
    for (const Node* operand : user.operands) {
      const Rows* known = uses[operand->id].value_or(rows);
      uses[operand->id] = known && rows && *known == *rows ? rows : nullptr;
    }
  }
  return found;
}

// The most that each value may cost and still be inlined, as far as products are concerned.
std::vector<int64_t> LimitFactors(const Graph& graph) {
  std::vector<int64_t> limits(graph.nodes.size(), kMaxInlined);
  for (const auto& node : graph.nodes) {
    const bool is_product = node->op == Op::kSkinnyProduct || node->op == Op::kStreamedProduct;
    for (size_t side = 0; is_product && side < 2; ++side) {
      const Node* factor = node->operands[side];
      while (factor->op == Op::kView) factor = factor->operands[0];
      if (side == 1 && factor->elements() >= kMinUnpackedWeights) continue;
      const int64_t limit = factor->op != Op::kElementwise ? kMaxMovedFactor : side == 0 ? kMaxComputedFactor : kCheap;
      limits[factor->id] = std::min(limits[factor->id], limit);
    }
  }
  return limits;
}

// In a block, a stage costs little more than a barrier. So what each thread would compute many times is stored, and so
// is what can be ready before an exchange ends.
void LimitInBlock(const Graph& graph, int64_t threads, std::vector<int64_t>& limits) {
  constexpr int64_t kManyTurns = 8;
  int last_collect = -1;
  for (const auto& node : graph.nodes) {
    if (node->op == Op::kCollect) last_collect = node->id;
    for (const Node* operand : node->operands) {
      const bool is_repeated = Repeats(*node) && node->elements() >= kManyTurns * threads;
      while (operand->is_static_view()) operand = operand->operands[0];
      int64_t& limit = limits[operand->id];
      if (is_repeated && operand->elements() > 1 && operand->op != Op::kIota &&
          node->elements() >= 4 * operand->elements())
        limit = 0;
      if (operand->id < last_collect) limit = std::min(limit, kMaxPostponedCost);
    }
  }
}

bool AddsUpParts(const Node& value) {
  const Node* x = &value;
  for (int depth = 0; depth < kCheapReduced && (x->Calls("Convert") || x->Calls("Add") || x->is_static_view()); ++depth)
    x = x->operands[0];
  return x->op == Op::kResult && x->operands[0]->op == Op::kStreamedProduct;
}

}  // namespace

int64_t OwnCost(const Node& node) {
  if (node.op == Op::kElementwise) return std::max(node.get<Function>().cost, 1);
  if (node.op == Op::kView) return node.is_static_view() && node.operands[0]->op != Op::kView ? 0 : 1;
  return node.op == Op::kConstant ? 0 : 1;
}

int64_t GateColumns(const Node& view) {
  if (!view.is_static_view() || view.elements() < kMinGateColumns) return 0;
  const int64_t columns = view.shape.dims.back();
  const int64_t gates = view.operands[0]->elements() / view.elements();
  if ((gates != 2 && gates != 4) || gates * view.elements() != view.operands[0]->elements() ||
      columns < kMinGateColumns)
    return 0;
  const Strided& given = view.get<Strided>();
  const Dims strides = DenseStrides(Join({{given.dims.begin(), given.dims.end() - 1}, {gates * columns}}));
  for (size_t d = 0; d < strides.size(); ++d) {
    if (given.dims[d] > 1 && given.strides[d] != strides[d]) return 0;
  }
  return given.offset % columns == 0 ? columns : 0;
}

absl::Span<Node* const> UpdatedBy(const Node& node) {
  return absl::MakeSpan(node.operands).first(node.op == Op::kUpdate || node.op == Op::kLoop ? node.results.size() : 0);
}

absl::Span<Node* const> FusedOperands(const Node& node) {
  if (node.traits().kind == OpTraits::Kind::kCall || node.op == Op::kResult) return {};
  return absl::MakeSpan(node.operands)
      .subspan(node.op == Op::kSweep ? node.get<Sweep>().lines.size() : UpdatedBy(node).size());
}

absl::Span<Node* const> WholeOperands(const Node& member) {
  return absl::MakeSpan(member.operands).first(member.operands.size() - FusedOperands(member).size());
}

bool IsFill(const Node* node) {
  const HostArray* splat = SplatOf(node);
  // A NaN's bits would not survive being written as text.
  return splat != nullptr && (IsComplex(node->shape.type) ? splat->Get(0) == 0.0 : !std::isnan(splat->Get(0).real()));
}

std::vector<Fusion::Entry> ChooseInlined(const Graph& graph, bool fuse, const Teams* teams) {
  std::vector<Fusion::Entry> entries(graph.nodes.size());
  std::vector<bool> overwritten(graph.nodes.size());
  const auto store = [&](Node* value) { entries[Underlying(value)->id].stored = !IsFill(value); };
  std::ranges::for_each(graph.results, store);
  std::vector<bool> is_rotated(graph.nodes.size());
  std::vector<int64_t> users(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    for (const Node* operand : node->operands) ++users[operand->id];
    if (node->op == Op::kRotate) is_rotated[node->operands[0]->id] = true;
    if (!node->is_step()) continue;
    std::for_each(node->operands.begin(), node->operands.end() - std::ssize(FusedOperands(*node)), store);
    for (Node* target : UpdatedBy(*node)) overwritten[Underlying(target)->id] = !IsFill(target);
  }

  const std::vector<double> uses = CountUses(graph);
  Recomputation recomputation(graph, overwritten);
  const std::vector<bool> only_reduced = FindOnlyReducedAcross(graph);
  std::vector<int64_t> limits = LimitFactors(graph);
  if (teams != nullptr && !teams->are_threads()) LimitInBlock(graph, teams->threads, limits);
  for (const auto& node : graph.nodes) {
    Fusion::Entry& entry = entries[node->id];
    entry.cost = OwnCost(*node);
    for (const Node* operand : FusedOperands(*node)) {
      const Fusion::Entry& given = entries[operand->id];
      // A virtual value's users share each element that they compute, and a stencil's neighbours most of them.
      const bool is_stencil = operand->is_virtual && is_rotated[operand->id];
      const int64_t sharers = !operand->is_virtual ? 1
                              : is_stencil         ? CeilDiv(2 * users[operand->id], 3)
                                                   : users[operand->id];
      entry.cost = SaturatingAdd(entry.cost, given.inlined ? CeilDiv(given.cost, sharers) : 1);
      entry.recomputes |= given.inlined && (is_stencil || given.recomputes);
    }
    if (!node->is_computable()) continue;
    if (teams == nullptr) entry.cost = recomputation.SharedCost(*node, entry.cost);
    if (node->op == Op::kConstant || IsFill(node.get()) || IsReshape(*node)) {
      entry.inlined = true;
    } else if (node->op == Op::kView) {
      // A small part of an array is read before the array is updated, or the whole would have to be copied.
      const Node* whole = node->operands[0];
      while (entries[whole->id].inlined && whole->op == Op::kView) whole = whole->operands[0];
      const bool is_taken_first = overwritten[whole->id] && node->elements() < whole->elements();
      entry.inlined = !entry.stored && !is_taken_first && (entry.cost <= kMaxInlined || node->is_virtual);
    } else {
      int64_t limit = uses[node->id] <= 1 ? kMaxInlined : node->elements() == 1 ? kCheapScalar : kCheap;
      // The sums of a product's parts are not worth a kernel.
      if (AddsUpParts(*node)) limit = std::max(limit, kCheapReduced);
      if (only_reduced[node->id] && teams == nullptr) limit = std::max(limit, kCheapReduced);
      if (teams == nullptr && recomputation.BeatsStoring(*node, entry.cost)) limit = kMaxInlined;
      entry.inlined = !entry.stored && (node->is_virtual || (fuse && entry.cost <= std::min(limit, limits[node->id])));
    }
    if (entry.inlined) recomputation.NoteInlined(*node);
  }
  return entries;
}

}  // namespace thunkrt::hlo
