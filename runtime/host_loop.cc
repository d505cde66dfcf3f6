#include "runtime/host_loop.h"

#include <algorithm>
#include <chrono>

#include "base/math.h"
#include "base/poll.h"
#include "base/status.h"

namespace thunkrt {
namespace {

// A stop cannot take back what is enqueued, so a For waits for the device after each batch of trips. A batch grows
// while it is quick, but only as far as the data cannot make it slow.
constexpr int64_t kMaxBatch = 256;
constexpr std::chrono::milliseconds kQuickBatch(50);

}  // namespace

absl::Status HostLoop::Run(Schedule& schedule) {
  if (run_.stop && schedule.may_wait) THUNKRT_RETURN_IF_ERROR(AwaitEarlierWork());
  stream_.SetRun({stop_, /*fails_alone=*/run_.stop || options_.communicator});
  const absl::Status status = Drive(schedule.steps);
  stream_.SetRun({});
  return status.ok() ? LeaveTrail(nullptr) : status;
}

// A stop of this run ends only its own work, so a later wait that had other runs' work before it could last for ever.
absl::Status HostLoop::AwaitEarlierWork() {
  if (stream_.CheckIdle().value_or(true)) return absl::OkStatus();
  THUNKRT_ASSIGN_OR_RETURN(const std::shared_ptr<const Event> earlier, stream_.Mark());
  return PollUntil([&] { return earlier->Reached().value_or(true); }, [this] { return CheckStop(); });
}

absl::Status HostLoop::LeaveTrail(const std::string* origin) {
  if (options_.mode != Mode::kStream) return absl::OkStatus();
  return stream_.LeaveTrail(slots_.trail(), reinterpret_cast<uintptr_t>(origin));
}

absl::Status HostLoop::Drive(std::vector<Step>& steps) {
  for (Step& step : steps) {
    THUNKRT_RETURN_IF_ERROR(may_have_stopped_ ? RoundTrip() : CheckStop());
    THUNKRT_RETURN_IF_ERROR(step.recorded ? Launch(step) : DriveOne(step));
    may_have_stopped_ |= step.may_stop_on_device;
  }
  return absl::OkStatus();
}

absl::Status HostLoop::Record(Step& step) {
  if (step.recording) return absl::OkStatus();
  THUNKRT_ASSIGN_OR_RETURN(step.recording, home_.Record(step.commands, slots_.addresses(), options_.dependent_launch));
  ++counters_.recordings;
  return absl::OkStatus();
}

absl::Status HostLoop::RecordAll(std::vector<Step>& steps) {
  for (Step& step : steps) {
    if (step.recorded) THUNKRT_RETURN_IF_ERROR(Record(step));
    for (std::vector<Step>& block : step.blocks) THUNKRT_RETURN_IF_ERROR(RecordAll(block));
  }
  return absl::OkStatus();
}

absl::Status HostLoop::Launch(Step& step) {
  THUNKRT_RETURN_IF_ERROR(Record(step));
  ++counters_.graph_launches;
  THUNKRT_RETURN_IF_ERROR(step.recording->Launch(stream_, slots_.addresses()));
  started_ = true;
  return absl::OkStatus();
}

absl::Status HostLoop::DriveOne(Step& step) {
  started_ = true;
  const Command& command = step.commands[0];
  std::vector<std::vector<Step>>& blocks = step.blocks;
  if (command.get<Command::Repeat>()) return Repeat(step);
  if (const auto* on_host = command.get<Command::HostStep>()) {
    ++counters_.host_round_trips;
    return command.Blame(on_host->run(*this, command.Resolve(slots_.addresses())));
  }
  if (blocks.empty()) {
    ++counters_.direct_commands;
    THUNKRT_RETURN_IF_ERROR(LeaveTrail(command.origin));
    return stream().Enqueue(command, slots_.addresses());
  }
  // A While is a Switch of one branch that goes round again.
  do {
    THUNKRT_RETURN_IF_ERROR(ReadBack(command, 0));
    const int branch = ChooseBranch(slots_.readback(), command.operands[0].bytes, blocks.size());
    if (branch >= blocks.size()) break;
    THUNKRT_RETURN_IF_ERROR(Drive(blocks[branch]));
  } while (command.get<Command::While>());
  return absl::OkStatus();
}

absl::Status HostLoop::Repeat(Step& step) {
  using Clock = std::chrono::steady_clock;
  const Command& loop = step.commands[0];
  const int64_t max_batch = step.trip_time.TimedTrips(kMaxBatch);
  int64_t batch = FirstBatchOfTrips(step);
  int64_t batch_end = batch;
  Clock::time_point batch_start = Clock::now();
  const auto& repeat = *loop.get<Command::Repeat>();
  int64_t count = repeat.count;
  if (repeat.count_operand >= 0) {
    THUNKRT_RETURN_IF_ERROR(ReadBack(loop, repeat.count_operand));
    count = std::min(count, *static_cast<const int64_t*>(slots_.readback()));
  }
  for (int64_t trip = 0; trip < count; ++trip) {
    if (repeat.going_operand >= 0 && trip > 0) {
      THUNKRT_RETURN_IF_ERROR(ReadBack(loop, repeat.going_operand));
      if (*static_cast<const uint8_t*>(slots_.readback()) == 0) break;
    } else if (trip == batch_end) {
      THUNKRT_RETURN_IF_ERROR(RoundTrip());
      const Clock::time_point now = Clock::now();
      batch = now - std::exchange(batch_start, now) < kQuickBatch ? std::min(2 * batch, max_batch) : CeilDiv(batch, 2);
      batch_end += batch;
    }
    if (IndexOf(loop)) THUNKRT_RETURN_IF_ERROR(stream().Enqueue(MakeIndexFill(loop, trip), slots_.addresses()));
    THUNKRT_RETURN_IF_ERROR(Drive(step.blocks[BlockOfTrip(step.blocks.size(), trip)]));
  }
  return absl::OkStatus();
}

absl::Status HostLoop::ReadBack(const Command& command, int operand) {
  THUNKRT_RETURN_IF_ERROR(
      stream().Copy(command.Resolve(slots_.addresses())[operand], slots_.readback(), command.operands[operand].bytes));
  return RoundTrip();
}

absl::Status HostLoop::RoundTrip() {
  may_have_stopped_ = false;
  ++counters_.host_round_trips;
  THUNKRT_RETURN_IF_ERROR(stream().Wait());
  return CheckStop();
}

}  // namespace thunkrt
