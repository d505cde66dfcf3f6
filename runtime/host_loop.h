// Enqueues one run: launches the recordings, and drives from the host whatever lies between them.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "device/stop_token.h"
#include "runtime/counters.h"
#include "runtime/options.h"
#include "runtime/schedule.h"
#include "runtime/slot_table.h"

namespace thunkrt {

class HostLoop final : private HostSide {
 public:
  // `home` makes the recordings, and `stream` gets the work. `stop` is attached to the flag in kStopSlot.
  HostLoop(const ExecutorOptions& options, const RunOptions& run, Stream& home, Stream& stream, SlotTable& slots,
           std::shared_ptr<StopToken> stop, Counters& counters)
      : options_(options),
        run_(run),
        home_(home),
        stream_(stream),
        slots_(slots),
        stop_(std::move(stop)),
        counters_(counters) {}

  // Otherwise each step is recorded when a run first gets to it.
  absl::Status RecordAll(std::vector<Step>& steps);
  // In stream mode, SlotTable::trail() follows the origin of the command that the device is at.
  absl::Status Run(Schedule& schedule);
  // False if that failed before any of the program could run.
  bool started() const { return started_; }

 private:
  Stream& stream() override { return stream_; }
  FeedQueue& queue(const std::string& name) override { return *run_.feeds.at(name); }
  absl::Status CheckStop() override { return stop_->status(); }

  absl::Status AwaitEarlierWork();
  absl::Status Drive(std::vector<Step>& steps);
  absl::Status LeaveTrail(const std::string* origin);
  absl::Status Record(Step& step);
  absl::Status Launch(Step& step);
  absl::Status DriveOne(Step& step);
  absl::Status Repeat(Step& step);
  // Brings a scalar operand to SlotTable::readback().
  absl::Status ReadBack(const Command& command, int operand);
  absl::Status RoundTrip();

  const ExecutorOptions& options_;
  const RunOptions& run_;
  Stream& home_;
  Stream& stream_;
  SlotTable& slots_;
  const std::shared_ptr<StopToken> stop_;
  Counters& counters_;
  bool started_ = false;
  bool may_have_stopped_ = false;
};

}  // namespace thunkrt
