// The order that an executor keeps between thunks, as opposed to between their commands.
#pragma once

#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "runtime/executor.h"

namespace thunkrt::diagnose {

// One command for each thunk that has work, with the operands of all of its commands. It is to order, not to run.
Block MergeByThunk(const Block& commands);

// Orders merged thunks as the executor's schedule does. Which loops and branches that chains up is read from it, since
// it depends on what was unrolled, guarded or left to the host.
class ThunkOrder {
 public:
  // `executor` outlives it.
  explicit ThunkOrder(const Executor& executor);

  // Sets `after`, in nested blocks too. A thunk that waits for a later one is moved behind that.
  void Apply(absl::Span<Command> thunks) const;

 private:
  using Origin = const std::string*;

  void Read(const std::vector<Step>& steps);
  // `owner` is the loop or branch that the block is recorded in, if any; `before` are those that all of it follows.
  void Read(const Block& block, Origin owner, bool nested, const std::vector<Origin>& before);
  void Chain(absl::Span<Command> thunks, Origin owner) const;

  const Executor& executor_;
  // For each recorded loop and branch, by its owner and itself: those that it directly follows, if it is nested.
  absl::flat_hash_map<std::pair<Origin, Origin>, std::vector<Origin>> follows_;
};

// The origins of the thunks that are in no recording.
absl::flat_hash_set<const std::string*> FindHostDriven(const Executor& executor);

}  // namespace thunkrt::diagnose
