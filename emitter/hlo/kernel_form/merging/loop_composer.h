// What all persistent kernels have in common: loops and branches round their stages, and a look at the stop flag.
#pragma once

#include "emitter/hlo/kernel_form/merging/composer.h"

namespace thunkrt::hlo::form {

// Whether some stage may run so often that the kernel must look at the stop flag.
bool IsLong(const Task& task, double times = 1);

// For people: how much of its data a block keeps on chip.
std::string DescribeHomes(const Kernel& kernel);

class LoopComposer {
 protected:
  explicit LoopComposer(const Merging& merging) : merging_(merging) {}
  virtual ~LoopComposer() = default;

  // These give the estimated time of what they add.
  double Add(const Launches& launches);
  double AddLoop(const Launch& launch);
  double AddBranch(const Launch& launch);
  virtual double AddStage(const Launch& launch) = 0;
  virtual double AddCall(const Task& task) = 0;
  double TimeOf(bool grid_barrier) const { return grid_barrier ? merging_.target.grid_barrier_time : 0; }

  // For a profile: what follows is this part of the kernel. It comes after the barrier that the part before ends in.
  void Mark(std::string name, const Task& task);
  // Comes before any loop.
  void BeginPolling();
  // After something that may have stopped the run.
  void PollSoon();
  // A call that tells all of a team whether the run is to stop.
  virtual Expr AsksToStop() = 0;

  const Merging& merging_;
  Composer out_;

 private:
  void Poll(double trip_time);

  // Of the time that has been added to the present body, what its inner loops count towards a poll themselves.
  double polled_time_ = 0;
};

}  // namespace thunkrt::hlo::form
