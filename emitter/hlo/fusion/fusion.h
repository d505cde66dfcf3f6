// Fusion: which values of a selected graph are computed together, in what order, and which of them reach memory.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "emitter/hlo/graph/graph.h"

namespace thunkrt::hlo {

// A thread of a stencil's fused trips takes at least this many neighbouring elements, which share much of what they
// recompute.
inline constexpr int kStencilWidth = 2;

// One thunk's work.
struct Group {
  enum class Kind : uint8_t {
    // A kernel over `elements`, perhaps as rows that are reduced. Any number of members share it; one with fewer
    // elements has one for each so many of them in turn. In place of reductions, one member may be a product.
    kLoop,
    // One step with a kernel of its own, which computes its operands, and any members before it, as it reads them. Of
    // those, only an earlier pass of a Fourier transform can be a step.
    kKernel,
    // One step whose operands are all in memory.
    kCall,
  };

  Kind kind = Kind::kLoop;
  // Values and steps; producers first.
  Nodes members;
  int64_t elements = 0;
  std::optional<Rows> reduction;
  // Its result has `elements`, or a few times as many if the members read it by gates.
  const Node* product = nullptr;
  // What it reads from memory, not counting what it updates. True if each element is read only by the thread that would
  // write the same element of a result, so that such a result can take its place.
  absl::flat_hash_map<const Node*, bool> inputs;
  int64_t cost = 0;
};

struct Fusion {
  struct Entry {
    // Computed anew wherever it is used.
    bool inlined = false;
    bool stored = false;
    // It inlines the earlier trips of a stencil, of which neighbouring elements need much the same.
    bool recomputes = false;
    // Of a member or a member's result; otherwise -1.
    int group = -1;
    // How many reductions, one after another, follow it in its group.
    int stage = 0;
    int64_t cost = 0;
  };

  const Entry& operator[](const Node* node) const { return entries[node->id]; }

  // In the order in which they run.
  std::vector<Group> groups;
  // By node.
  std::vector<Entry> entries;
};

// Takes time linear in the graph's size. No value is computed twice unless that is cheap.
// `teams` is null unless one of those runs the graph.
Fusion Fuse(const Graph& graph, bool fuse, const Teams* teams = nullptr);

// Of a graph and the bodies of its loops and branches.
using Fusions = absl::node_hash_map<const Graph*, Fusion>;
Fusions FuseAll(const Graph& graph, bool fuse);
// For people: each group with its members, what it reads and what it stores. Nodes are named as in Describe(graph).
std::string Describe(const Graph& graph, const Fusions& fusions);
// By node: the last group that reads it, -1 if none does, or INT_MAX for a result of the graph.
std::vector<int> FindLastReads(const Graph& graph, const Fusion& fusion);

// A *gate* is one of a few equal ranges of columns that a matrix is split into, as in a recurrent cell. If `view` is
// one: its number of columns. Otherwise 0.
int64_t GateColumns(const Node& view);

// Of one element, given those of its operands.
int64_t OwnCost(const Node& node);
// The first part of Fuse(): sets `inlined` and `cost`, and `stored` for what a step or the caller needs in memory.
std::vector<Fusion::Entry> ChooseInlined(const Graph& graph, bool fuse, const Teams* teams);
// A value that costs more is not put off until after an exchange, since it can be computed while that is under way.
inline constexpr int64_t kMaxPostponedCost = 12;

// The first operands of a step, which its results start as.
absl::Span<Node* const> UpdatedBy(const Node& node);
// The others, if a kernel computes them as it reads them.
absl::Span<Node* const> FusedOperands(const Node& node);
// The operands that it needs in memory as they are.
absl::Span<Node* const> WholeOperands(const Node& member);
// One number throughout, which a Fill writes when it is needed.
bool IsFill(const Node* node);

}  // namespace thunkrt::hlo
