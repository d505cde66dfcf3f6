// Builds the statements that compute single elements of a group's values. The files beside this one decide which
// threads take which elements.
#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "emitter/hlo/kernel_form/builder.h"
#include "emitter/hlo/kernel_form/stages/stages.h"

namespace thunkrt::hlo::form {

// A record with a field for each of a step's arrays, and its combiner or comparator on two of those.
struct ItemFunction {
  Type type;
  Expr function;
};

class GroupBuilder : public Builder {
 public:
  GroupBuilder(const Task::Compute& task, const HloOptions& options, const Target& target,
               const std::optional<Team>& team)
      : task_(task), options_(options), target_(target), team_(team) {}

  // One for the same group, with no statements yet.
  GroupBuilder Fresh() const { return {task_, options_, target_, team_}; }

  const Fusion& fusion() const { return *task_.fusion; }
  const Group& group() const { return fusion().groups[task_.group]; }
  const HloOptions& options() const { return options_; }
  const Target& target() const { return target_; }
  const std::optional<Team>& team() const { return team_; }
  bool is_serial() const { return team_ && team_->is_serial(); }
  // Otherwise it is loaded.
  bool Computes(const Node* value) const { return fusion()[value].inlined || fusion()[value].group == task_.group; }
  BufferRef BufferOf(const Node* value) const { return (*task_.buffers)[value->id]; }
  // Whether `test` holds for all that is in memory or a step's result among what `value` is computed from.
  bool AllSources(const Node* value, absl::FunctionRef<bool(const Node*)> test) const;
  // No thunk writes any of those.
  bool IsReadOnly(const Node* value) const;

  // A variable or literal for element `index` of `value`, which must exist.
  Expr Element(const Node* value, const Index& index);
  Exprs Elements(absl::Span<Node* const> values, const Index& index);
  // Adds just the loads that Element() will need. A compiler does not move a load above the branches in a division or
  // an exponential, and each one left behind would add the whole latency of memory.
  void LoadAhead(absl::Span<Node* const> values, const Index& index);
  // `loads_before` is what loads() gave before the first LoadAhead().
  void FinishLoadingAhead(int loads_before);
  // Of single elements, so far.
  int loads() const { return loads_; }
  // Where element `index` of a view or an update lies. `start` may be null.
  Index Position(const Strided& view, const Index& index, const Node* start, int64_t array_elements);
  // From now on every element of `value` is this.
  void Bind(const Node* value, Expr element) { bound_[value] = std::move(element); }
  // Threads take this many neighbouring elements from now on, so that aligned loads can be as wide.
  void SetWidth(int width) { width_ = width; }

  // Calls a combiner or comparator on scalars.
  Exprs Apply(const Graph& function, const Exprs& arguments);
  ItemFunction DefineItem(const Node& step);
  // If a team reduces the terms of a real product: `total` plus that term, rounded once.
  std::optional<Expr> AddProduct(const Node& step, const Index& index, Expr total);

  // As the function below, with the team's threads or else a good number.
  Index OneThreadEach(int64_t count);
  // What the group's cost leaves out.
  void AddWork(int64_t work);

 private:
  Expr Compute(const Node& value, const Index& index);
  Index PositionIn(const Node& view, const Index& index);
  Expr LoadElement(const Node* value, const Index& index);
  Expr Elementwise(const Node& value, Exprs operands);
  Expr Pad(const Node& value, const Index& index);
  Expr Rotate(const Node& value, const Index& index);
  Expr Concatenate(const Node& value, const Index& index);

  const Task::Compute& task_;
  const HloOptions& options_;
  const Target& target_;
  const std::optional<Team> team_;
  absl::flat_hash_map<const Node*, Expr> bound_;
  int width_ = 1;
  int loads_ = 0;
  bool has_slow_path_ = false;
};

// Sets the launch, and gives the number of each of `count` threads. The others leave. A single thread takes them in
// turn.
Index OneThreadEach(Builder& builder, int64_t count, int64_t threads);

// What builds each kind of kernel.
void BuildLoop(GroupBuilder& builder);
void BuildRows(GroupBuilder& builder, const Nodes& outputs);
void BuildSerial(GroupBuilder& builder, const Nodes& outputs);
void BuildProduct(GroupBuilder& builder, const Nodes& outputs);
void BuildFourier(GroupBuilder& builder, const Node& step);
void BuildScan(GroupBuilder& builder, const Node& step);
void BuildSort(GroupBuilder& builder, const Node& step);
void BuildRadixPass(GroupBuilder& builder, const Node& step);
void BuildStreamedProduct(GroupBuilder& builder, const Node& step);
void BuildSweep(GroupBuilder& builder, const Node& step);
void BuildScatter(GroupBuilder& builder, const Node& step);
void BuildTeams(GroupBuilder& builder, const Node& step);

// How many neighbouring elements each thread of a loop takes.
int ChooseWidth(const GroupBuilder& builder, const Nodes& outputs);
// Of a stored value, or how many elements an update writes.
int64_t SizeOf(const Node* output);
// Stores `width` elements from `first` on, of `domain`. An output with fewer is stored by the first element that has
// it. Everything is read before anything is written, so an output may take an input's place.
void StoreOutputs(GroupBuilder& builder, const Nodes& outputs, int64_t domain, const Index& first, int width);

// The cost up to which one thread's code is written out several times.
inline constexpr int64_t kMaxUnrolledCost = 1024;

// What one element of an update needs, computed ahead of any store.
struct PendingUpdate {
  // Unset if it always happens.
  std::optional<Expr> condition;
  Index position;
  Exprs values;
};
PendingUpdate PrepareUpdate(GroupBuilder& builder, const Node& step, const Index& index);
// `updates` are of neighbouring elements.
void StoreUpdates(GroupBuilder& builder, const Node& step, const std::vector<PendingUpdate>& updates);

}  // namespace thunkrt::hlo::form
