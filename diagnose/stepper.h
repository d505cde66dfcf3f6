// Takes a program through one run, a thunk at a time, examining each.
#pragma once

#include <functional>
#include <vector>

#include "diagnose/examiner.h"
#include "diagnose/feeds.h"

namespace thunkrt::diagnose {

// What a stepper works with. It outlives the stepper.
struct Subject {
  Executor& executor;
  const Outline& outline;
  const NamedArrays& inputs;
  const CheckOptions& options;
  Watchdog& watchdog;
};

class Stepper {
 public:
  // Hears of each value that a thunk writes, in order. A finding ends the run.
  using Observer = std::function<absl::StatusOr<std::optional<Finding>>(const Thunk&, const Use&, const Value&,
                                                                        const std::vector<Finding::Trip>&)>;

  // `host` is as for an Examiner.
  Stepper(const Subject& subject, Executor* host, Observer observer);

  // Once. Gives the first mistake, if there is one.
  absl::StatusOr<std::optional<Finding>> Run();

  // Only the program's parameters are left in it after the run.
  ShadowMemory& memory() { return memory_; }
  Feeds& feeds() { return feeds_; }
  Sandbox& sandbox() { return examiner_.sandbox(); }
  int64_t executions() const { return executions_; }
  // What SuspectUnwritten() said of the thunk, at the latest execution where it said anything.
  std::string Suspicion(const Thunk* thunk) const { return suspicions_.contains(thunk) ? suspicions_.at(thunk) : ""; }

 private:
  absl::Status Step(absl::Span<const Command> commands);
  absl::Status StepBlock(const Block& block);
  absl::Status StepLeaf(const Thunk& thunk, absl::Span<const Command> commands);
  void Announce(const Finding* suspect) const;
  absl::Status StepLoop(const Thunk& thunk, const Command& loop);
  absl::StatusOr<int> Choose(const Thunk& thunk, size_t branches);
  absl::Status CheckResultsWritten();
  absl::Status Convict(Finding finding);

  const Subject& subject_;
  const Observer observer_;
  ShadowMemory memory_;
  Feeds feeds_;
  Examiner examiner_;
  std::vector<Finding::Trip> trips_;
  absl::flat_hash_map<const Thunk*, std::string> suspicions_;
  std::optional<Finding> mistake_;
  int64_t executions_ = 0;
};

}  // namespace thunkrt::diagnose
