// Gives each stored value of one graph its memory, as the graph's groups are emitted in order.
//
// A value goes straight into the buffer that its graph must leave it in whenever what is there is no longer needed, and
// an update takes over its operand's buffer. Everything else gets a temporary of its own, which the runtime lays out.
// A team's temporaries are all there for as long as its kernel runs, so large ones are used again.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "emitter/hlo/fusion/fusion.h"
#include "emitter/hlo/placement/task.h"

namespace thunkrt::hlo {

// Constants, which all graphs of a program share.
using ConstantBuffers = absl::flat_hash_map<Literal, BufferRef>;

class BufferAssignment {
 public:
  // What it adds to.
  struct Output {
    ProgramBuilder& builder;
    ConstantBuffers& constants;
    Tasks& tasks;
    // By node. An entry is set once.
    std::vector<BufferRef>& buffers;
  };

  BufferAssignment(const Output& output, const Graph& graph, const Fusion& fusion, const Boundary& boundary,
                   bool in_place, bool in_team);

  // Finds memory for all that the group reads and writes, and adds any fills and copies that must come before it.
  absl::Status Prepare(int group);
  // Copies the results that are not yet in their destinations.
  absl::Status Finish();

  // Of a prepared operand or result.
  BufferRef Of(Node* value) const { return buffers_[Underlying(value)->id]; }

 private:
  absl::Status Load(const Node* value);
  BufferRef IdleResult(const Node* value, int group) const;
  absl::Status Assign(const Node* value, int group, bool may_replace);
  absl::Status AssignStep(const Node& step, int group);
  bool IsDead(const Node* value, int group) const;
  bool CanTake(const Node* value, int group) const;
  void Put(const Node* value, BufferRef buffer);
  absl::Status Copy(Node* value, BufferRef to);

  ProgramBuilder& builder_;
  ConstantBuffers& constants_;
  Tasks& tasks_;
  const Graph& graph_;
  const Fusion& fusion_;
  const Boundary& boundary_;
  const bool in_place_, in_team_;
  Buffers reusable_;
  // By node.
  std::vector<BufferRef>& buffers_;
  std::vector<BufferRef> wanted_;
  std::vector<int> last_read_;
  // Each buffer that may be written, and the value in it, if any.
  absl::flat_hash_map<BufferRef, const Node*> occupants_;
  // How often the group being prepared names each value as a whole operand.
  absl::flat_hash_map<const Node*, int> mentions_;
  // What fills and copies are named after.
  const Node* origin_ = nullptr;
  // For each destination, the first group that gives a value that is wanted there.
  absl::flat_hash_map<BufferRef, int> first_wanted_;
};

}  // namespace thunkrt::hlo
