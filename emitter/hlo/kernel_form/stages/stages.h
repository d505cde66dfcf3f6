// Generates the kernel form of one task: a group, a copy or a fill.
#pragma once

#include <memory>
#include <optional>

#include "emitter/hlo/kernel_form/form.h"
#include "emitter/hlo/options.h"
#include "emitter/hlo/placement/task.h"
#include "emitter/hlo/target.h"

namespace thunkrt::hlo::form {

// The threads that a task gets when it is one stage of a larger kernel.
struct Team {
  // How many blocks run at once. The stage may ask for more, which then take turns.
  int64_t blocks = 1;
  // Exactly this many threads are in each: a power of two, and whole warps. Or 1, for a *serial* stage, which each
  // thread that runs it does all by itself.
  int64_t threads = kWarpSize;
  // Its arrays are mostly on chip, and those that are not are slices of larger ones.
  bool has_slices = false;

  bool is_serial() const { return threads == 1; }
};

// Whether Generate() takes the task, and whether it does so with a team.
bool HasKernel(const Task& task);
bool CanBeStage(const Task& task);

// Without a team, the kernel has a launch of its own.
std::shared_ptr<Kernel> Generate(const Task& task, const HloOptions& options, const Target& target,
                                 const std::optional<Team>& team = std::nullopt);

}  // namespace thunkrt::hlo::form
