// Gives each stored value of one graph its memory, as the graph's groups are emitted in order.
//
// A value goes straight into the buffer that its graph must leave it in whenever what is there is no longer needed, and
// an update takes over its operand's buffer. Everything else gets a temporary of its own, which the runtime lays out.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "emitter/hlo/plan/plan.h"
#include "emitter/program_builder.h"

namespace thunkrt::hlo {

// Constants, which all graphs of a program share.
using ConstantBuffers = absl::flat_hash_map<Literal, BufferRef>;

// The caller's side of a graph. A buffer may be both a parameter and a destination; other parameters are only read.
// Types and sizes agree with the graph's, but dimensions need not.
struct Boundary {
  std::vector<BufferRef> parameters;
  std::vector<BufferRef> destinations;
};

class Placement {
 public:
  Placement(ProgramBuilder& builder, ConstantBuffers& constants, const Graph& graph, const Plan& plan,
            const Boundary& boundary, bool in_place);

  // Finds memory for all that the group reads and writes, and adds any fills and copies that must come before it.
  absl::Status Prepare(int group);
  // Copies the results that are not yet in their destinations.
  absl::Status Finish();

  // By node.
  const std::vector<BufferRef>& buffers() const { return buffers_; }
  // Of a prepared operand or result.
  BufferRef Of(Node* value) const { return buffers_[Underlying(value)->id]; }
  // The same memory as an array of `shape`, `skip` elements in.
  absl::StatusOr<BufferRef> As(BufferRef buffer, const Shape& shape, int64_t skip = 0);

 private:
  absl::Status Load(const Node* value);
  absl::Status Assign(const Node* value, int group, bool may_replace);
  absl::Status AssignStep(const Node& step, int group);
  bool CanTake(const Node* value, int group) const;
  void Put(const Node* value, BufferRef buffer);
  absl::Status Copy(Node* value, BufferRef to);

  ProgramBuilder& builder_;
  ConstantBuffers& constants_;
  const Graph& graph_;
  const Plan& plan_;
  const Boundary& boundary_;
  const bool in_place_;
  // By node.
  std::vector<BufferRef> buffers_;
  std::vector<BufferRef> wanted_;
  std::vector<int> last_read_;
  // Each buffer that may be written, and the value in it, if any.
  absl::flat_hash_map<BufferRef, const Node*> occupants_;
  // How often the group being prepared names each value as a whole operand.
  absl::flat_hash_map<const Node*, int> mentions_;
};

}  // namespace thunkrt::hlo
