// Builds one kernel out of stages: gives buffers their homes, and puts barriers between stages that conflict.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "emitter/hlo/kernel_form/builder.h"
#include "emitter/hlo/kernel_form/merging/merging.h"

namespace thunkrt::hlo::form {

class Composer : public Builder {
 public:
  // What has been touched since the last barrier of each kind.
  struct Pending {
    Footprint in_block, in_grid;
    // What RunBeside() has handed out.
    int64_t scratch_bytes = 0, threads = 0;
  };

  // Before anything uses the buffer.
  void KeepInShared(BufferRef buffer) { kernel().homes.push_back({buffer}); }
  // Moves those of `buffers`, which are in shared memory, whose every element is touched by just one thread to that
  // thread's registers. `stages` are all that touch them, and each is given to RunInBlock().
  void PromoteToRegisters(const Buffers& buffers, const std::vector<KernelPtr>& stages);
  // Each thread is a team by itself, and needs no barrier.
  void KeepThreadsApart() { threads_are_apart_ = true; }
  // Promises that the kernel writes no others, so reading those needs no barrier.
  void WritesOnly(absl::flat_hash_set<BufferRef> buffers) { written_ = std::move(buffers); }
  Footprint InGlobalMemory(Footprint footprint) const;

  // These say whether they added a barrier across the grid. The first adds any barrier that work with this footprint
  // must wait at, and notes the work.
  bool Order(Footprint footprint, bool uses_scratch = false);
  bool Order(const Kernel& stage) { return Order(FootprintOf(stage), stage.scratch_bytes > 0); }
  bool Barrier(bool whole_grid);
  Pending& pending() { return pending_; }

  // Runs that block of the stage. `at_wait` adds what stands in place of its Wait.
  void Run(const KernelPtr& stage, const Index& block, absl::FunctionRef<void()> at_wait = [] {});
  // The stage that was just run loads its weights only once.
  void KeepWeightsOfLast();
  // Runs all of its blocks in this one.
  void RunInBlock(const KernelPtr& stage);
  // Orders it too, and where it can gives it other warps and other scratch than the stages since the last barrier.
  void RunBeside(const KernelPtr& stage, int64_t scratch_limit, absl::FunctionRef<void()> after_barrier);
  void Transfer(BufferRef buffer, bool is_inward);

 private:
  bool IsInRegisters(BufferRef buffer) const;

  Pending pending_;
  std::optional<absl::flat_hash_set<BufferRef>> written_;
  std::vector<std::string> stems_;
  // Of one thread, in words.
  int64_t registers_ = 0;
  bool threads_are_apart_ = false;
};

}  // namespace thunkrt::hlo::form
