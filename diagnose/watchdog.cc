#include "diagnose/watchdog.h"

#include <chrono>

#include "base/status.h"
#include "device/mailbox.h"
#include "diagnose/feeds.h"

namespace thunkrt::diagnose {

absl::StatusOr<std::unique_ptr<Watchdog>> Watchdog::Create(Device& device, const StopOptions& options) {
  THUNKRT_ASSIGN_OR_RETURN(Memory flag, device.AllocatePinned(kStopOperand.bytes));
  std::unique_ptr<Watchdog> watchdog(new Watchdog(std::move(flag)));
  StopToken& stop = *watchdog->stop_;
  stop.Attach(static_cast<uint32_t*>(watchdog->flag()));
  if (options.timeout_seconds) THUNKRT_RETURN_IF_ERROR(stop.StopAfter(*options.timeout_seconds));
  if (options.interrupt) {
    watchdog->interrupt_.emplace(Watch::Clock::now(), [&stop, interrupt = options.interrupt] {
      if (stop.status().ok()) stop.Fail(interrupt());
      return Watch::After(0.01);
    });
  }
  return watchdog;
}

Watchdog::~Watchdog() {
  for (Mailbox* mailbox : mailboxes_) mailbox->Close(*stop_);
  stop_->Detach();
}

absl::Status Watchdog::AnswerCalls(const Executor& executor) {
  if (executor.mailbox() == nullptr) return absl::OkStatus();
  return mailboxes_.emplace_back(executor.mailbox())->Open(stop_, static_cast<const uint32_t*>(flag()));
}

absl::Status Watchdog::WithRanks(const Executor& executor, absl::FunctionRef<absl::StatusOr<bool>()> work) {
  if (executor.communicator() == nullptr) return work().status();
  Communicator& communicator = *executor.communicator();
  absl::Status status = communicator.BeginRun(stop_, !executor.executable().program().callbacks().empty());
  if (status.ok()) status = communicator.Renew(executor.commands());
  const absl::StatusOr<bool> is_whole = status.ok() ? work() : status;
  communicator.EndRun(is_whole.value_or(true) ? is_whole.status() : absl::AbortedError("check found a mistake there"));
  return is_whole.status();
}

absl::StatusOr<Watchdog::Result> Watchdog::Run(Variant& variant, Repeater& repeater) {
  THUNKRT_RETURN_IF_ERROR(repeater.Restore());
  Feeds feeds(variant.program(), repeater.inputs());
  const RunOptions options{.feeds = feeds.queues()};
  const auto stop = std::make_shared<StopToken>();
  stop_->AddDependent(stop);
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  const absl::Status status = variant.Run(repeater.arguments().bindings(), options, stop);
  Result result{.seconds = std::chrono::duration<double>(Clock::now() - start).count()};
  THUNKRT_RETURN_IF_ERROR(Check());
  THUNKRT_ASSIGN_OR_RETURN(result.outfeeds, feeds.Finish(status));
  return result;
}

}  // namespace thunkrt::diagnose
