// A persistent kernel runs a whole loop or branch, as stages that follow one another with barriers in between.
//
// A stage that is one block's work is done by every block, into its own homes, so it needs no barrier across the grid.
// All blocks then hold the same predicates, and so take the same path. A grid of several is a cooperative launch, which
// the driver starts only when all of it fits, so it cannot wait for a block that is not running.
#pragma once

#include <optional>
#include <vector>

#include "emitter/hlo/kernel_form/merging/loop_composer.h"

namespace thunkrt::hlo::form {

class PersistentKernel final : LoopComposer {
 public:
  // `root` is a loop or branch of single stages, calls of the host, barriers, loops and branches.
  PersistentKernel(const Launch& root, const Team& team, const Merging& merging);

  // Whether it must be given a pred[] for the kernel's own use.
  bool NeedsVerdict() const { return out_.kernel().polls && out_.kernel().is_cooperative; }
  // Makes the kernel, once. Gives its estimated time, or nothing if it cannot be launched.
  std::optional<double> Build(BufferRef verdict);
  std::shared_ptr<Kernel> Finish();

 private:
  void Survey(const Launch& launch);
  void ChooseHomes();
  bool RunsInBlock(const Launch& stage) const;

  double AddStage(const Launch& launch) override;
  // Of the stage that was just added, if they fit. Gives the time that a launch would spend on reading them.
  double KeepWeights(const Kernel& stage);
  double AddCall(const Task& task) override;
  Expr AsksToStop() override;

  const Launch& root_;
  const Team team_;
  // In the order of the text.
  std::vector<const Launch*> stages_;
  absl::flat_hash_map<const Launch*, KernelPtr> kernels_;
  // The predicates and indices of loops and branches, which all threads read.
  Buffers controls_;
  // The results of calls of the host.
  Buffers from_host_;
  int64_t most_blocks_ = 1;
  BufferRef verdict_;
};

}  // namespace thunkrt::hlo::form
