#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "diagnose/explain.h"
#include "diagnose/outline.h"
#include "diagnose/text.h"
#include "diagnose/thunk_order.h"

namespace thunkrt::diagnose {
namespace {

// Graphviz fails on a long string, and a long label cannot be read anyway.
constexpr size_t kMaxLabelBytes = 160;

std::string Quoted(std::string_view text) {
  std::string line = OneLine(text);
  if (size_t end = kMaxLabelBytes; line.size() > end) {
    while (end > 0 && (line[end] & 0xC0) == 0x80) --end;
    line.replace(end, line.npos, "...");
  }
  return absl::StrCat("\"", absl::StrReplaceAll(line, {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}}), "\"");
}

// Each slot that a thunk, or one nested in it, touches, and whether it is written.
absl::flat_hash_map<int32_t, bool> Footprint(const Command& thunk) {
  absl::flat_hash_map<int32_t, bool> slots;
  ForEachCommand({&thunk, 1}, [&](const Command& inner) {
    for (const Operand& operand : inner.operands) slots[operand.slot] |= operand.writes();
  });
  return slots;
}

class GraphWriter {
 public:
  explicit GraphWriter(const Executor& executor)
      : outline_(executor.executable().program()), host_driven_(FindHostDriven(executor)) {}

  std::string Write(const Block& thunks) && {
    text_ = "digraph program {\ncompound=true\nnode [shape=box]\n";
    WriteBlock(thunks);
    return text_ + "}\n";
  }

 private:
  // Nodes are numbered in order, so the first of the block gets the next number.
  void WriteBlock(const Block& thunks) {
    std::vector<int64_t> nodes;
    std::vector<absl::flat_hash_map<int32_t, bool>> footprints;
    for (const Command& thunk : thunks) {
      const int64_t node = nodes.emplace_back(next_node_++);
      footprints.push_back(Footprint(thunk));
      absl::StrAppend(&text_, "n", node, " [label=", Quoted(outline_.Label(outline_.IndexOf(thunk))),
                      host_driven_.contains(thunk.origin) ? " style=filled" : "", "]\n");
      for (const int32_t earlier : thunk.after) {
        absl::StrAppend(&text_, "n", nodes[earlier], " -> n", node, " [", Cause(footprints[earlier], footprints.back()),
                        "]\n");
      }
      for (size_t i = 0; i < thunk.blocks.size(); ++i) {
        if (thunk.blocks[i].empty()) continue;
        const int64_t first = next_node_;
        const std::string label = !IsLoop(thunk)            ? absl::StrCat("branch ", i)
                                  : thunk.blocks.size() > 1 ? absl::StrCat("trip ", i)
                                                            : "each trip";
        absl::StrAppend(&text_, "subgraph cluster", first, " {\nlabel=", Quoted(label), "\n");
        WriteBlock(thunk.blocks[i]);
        absl::StrAppend(&text_, "}\nn", node, " -> n", first, " [lhead=cluster", first, " style=dotted]\n");
      }
    }
  }

  std::string Cause(const absl::flat_hash_map<int32_t, bool>& a, const absl::flat_hash_map<int32_t, bool>& b) const {
    if (a.size() > b.size()) return Cause(b, a);
    std::set<std::string_view> names;
    for (const auto& [slot, written] : a) {
      const auto other = b.find(slot);
      if (other == b.end() || !(written || other->second)) continue;
      if (const Buffer* buffer = outline_.BufferOf(slot)) names.insert(buffer->name);
      if (slot == kEffectsSlot) names.insert("(effects)");
    }
    return names.empty() ? "style=dashed" : "label=" + Quoted(absl::StrJoin(names, ", "));
  }

  const Outline outline_;
  const absl::flat_hash_set<const std::string*> host_driven_;
  std::string text_;
  int64_t next_node_ = 0;
};

}  // namespace

std::string DependencyGraph(const Executor& executor) {
  Block thunks = MergeByThunk(executor.commands());
  ThunkOrder(executor).Apply(absl::MakeSpan(thunks));
  return GraphWriter(executor).Write(thunks);
}

}  // namespace thunkrt::diagnose
