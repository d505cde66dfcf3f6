// The ways in which tasks come to share a launch, in the order in which they are tried.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "emitter/hlo/kernel_form/merging/launches.h"

namespace thunkrt::hlo::form {

struct Merging {
  KernelPtr Generate(const Stage& stage, const Team& team) const {
    return form::Generate(*stage.task, options, target, team);
  }
  double WorkTime(const Kernel& kernel) const { return target.WorkTime(kernel.work, kernel.blocks); }

  const HloOptions& options;
  const Target& target;
  // How often the program's tasks and its caller name each buffer.
  absl::flat_hash_map<BufferRef, int> mentions;
};

// The buffers that some work touches. Stages never use views, so different buffers do not overlap.
struct Footprint {
  absl::flat_hash_set<BufferRef> reads, writes;

  void Add(const Footprint& other);
  // Whether the order of the two matters.
  bool ConflictsWith(const Footprint& other) const;
};
Footprint FootprintOf(const Kernel& kernel);

// The kernel of a Task::InTeams. `builder` gets temporaries for the teams' exchanges and for what does not fit on chip.
absl::StatusOr<KernelPtr> ComposeTeams(const Task& task, const Merging& merging, ProgramBuilder& builder);
// Replaces each loop or branch that is faster as one kernel.
absl::Status MakePersistent(Launches& launches, const Merging& merging, ProgramBuilder& builder);
// Puts tiny stages at the start of the launch that needs them first.
void MergeProducers(Launches& launches, const Merging& merging);
// Lets independent small launches share one.
void MergeSiblings(Launches& launches, const Merging& merging);
// Lets kernels that read their weights before their wait start sooner.
void ReleaseEarly(Launches& launches);

// The kernel of some chains, or null if that needs too much shared memory.
std::shared_ptr<Kernel> ComposeChains(const std::vector<Chain>& chains, const Merging& merging);

}  // namespace thunkrt::hlo::form
