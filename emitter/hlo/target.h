// What the emitter knows of the device that it emits for. Import and the passes never see it.
//
// Times are an H100's, in microseconds. On another GPU they lead to other speeds, never to other results.
#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/status/statusor.h"
#include "emitter/hlo/options.h"

namespace thunkrt::hlo {

struct Target {
  bool is_host = false;
  int64_t multiprocessors = 0;
  // The most shared memory that one block may have.
  int64_t shared_bytes = 0;

  // From one kernel to the next that depends on it, and what a graph's loop adds to a trip and its branch to an arm.
  double launch_time = 1.1;
  double graph_loop_time = 4.8;
  double graph_branch_time = 7;
  double grid_barrier_time = 1.0;
  // From the moment that the last team posts a few words until all have collected them.
  double exchange_time = 1.2;
  // The least that a block takes for a stage whose data is on chip, and for one that reads what other blocks wrote.
  double local_stage_time = 0.08;
  double global_stage_time = 0.5;
  // Of one multiprocessor: simple instructions and loads, and its share of the bandwidth of memory.
  double work_per_microsecond = 130'000;
  double bytes_per_microsecond = 23'000;
  // Of the L2 cache against memory.
  double cache_speedup = 1.6;

  // Of the arithmetic and loads alone, when `work` is spread over that many blocks.
  double WorkTime(int64_t work, int64_t blocks) const {
    const int64_t busy = std::clamp<int64_t>(blocks, 1, multiprocessors);
    return static_cast<double>(work) / static_cast<double>(busy) / work_per_microsecond;
  }
};

// The error names the option that is wrong.
absl::StatusOr<Target> TargetOf(const HloOptions& options);

}  // namespace thunkrt::hlo
