// Enqueues one run: launches the recordings, and drives from the host whatever lies between them.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "runtime/counters.h"
#include "runtime/options.h"
#include "runtime/schedule.h"
#include "runtime/slot_table.h"
#include "runtime/stop_signal.h"

namespace thunkrt {

class RunDriver final : private HostSide {
 public:
  RunDriver(const ExecutorOptions& options, const RunOptions& run, SlotTable& slots, StopSignal& stop,
            Counters& counters)
      : options_(options), run_(run), slots_(slots), stop_(stop), counters_(counters) {}

  absl::Status Drive(std::vector<Step>& steps);

 private:
  Stream& stream() override { return *options_.stream; }
  FeedQueue& queue(const std::string& name) override { return *run_.feeds.at(name); }
  absl::Status CheckStop() override { return stop_.Check(); }

  absl::Status Launch(Step& step);
  absl::Status DriveOne(const Command& command, std::vector<std::vector<Step>>& blocks);
  absl::Status Repeat(const Command& loop, std::vector<Step>& body);
  absl::StatusOr<int> ReadChoice(const Command& command, int branches);
  absl::Status RoundTrip();

  const ExecutorOptions& options_;
  const RunOptions& run_;
  SlotTable& slots_;
  StopSignal& stop_;
  Counters& counters_;
  bool may_have_stopped_ = false;
};

}  // namespace thunkrt
