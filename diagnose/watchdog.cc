#include "diagnose/watchdog.h"

#include <atomic>

#include "base/status.h"
#include "diagnose/feeds.h"

namespace thunkrt::diagnose {

absl::StatusOr<std::unique_ptr<Watchdog>> Watchdog::Create(Device& device, const StopOptions& options) {
  if (options.timeout_seconds && !(*options.timeout_seconds >= 0)) {
    return Invalid("the timeout is ", *options.timeout_seconds, " seconds but must be 0 or more");
  }
  ASSIGN_OR_RETURN(Memory flag, device.AllocatePinned(kStopOperand.bytes));
  *static_cast<uint32_t*>(flag.data()) = 0;
  std::unique_ptr<Watchdog> watchdog(new Watchdog(std::move(flag), options));
  if (options.timeout_seconds || options.interrupt) watchdog->thread_ = std::thread(&Watchdog::Watch, watchdog.get());
  return watchdog;
}

Watchdog::~Watchdog() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    ended_ = true;
  }
  ending_.notify_one();
  thread_.join();
}

absl::Status Watchdog::Check() const {
  const std::lock_guard lock(mutex_);
  return stopped_;
}

void Watchdog::Watch() {
  std::unique_lock lock(mutex_);
  do {
    if (stopped_.ok() && options_.interrupt) stopped_ = options_.interrupt();
    const std::chrono::duration<double> spent = Clock::now() - start_;
    if (stopped_.ok() && options_.timeout_seconds && spent.count() >= *options_.timeout_seconds) {
      stopped_ = absl::DeadlineExceededError("the run was stopped: it passed its timeout");
    }
    if (stopped_.ok()) continue;
    std::atomic_ref(*static_cast<uint32_t*>(flag())).store(1);
    // Again each time, in case a run has just begun.
    if (running_ != nullptr) running_->Cancel();
  } while (!ending_.wait_for(lock, std::chrono::milliseconds(10), [this] { return ended_; }));
}

void Watchdog::SetRunning(Variant* variant) {
  const std::lock_guard lock(mutex_);
  running_ = variant;
}

absl::StatusOr<Watchdog::Result> Watchdog::Run(Variant& variant, Repeater& repeater) {
  RETURN_IF_ERROR(repeater.Restore());
  Feeds feeds(variant.program(), repeater.inputs());
  const RunOptions options{.feeds = feeds.queues()};
  SetRunning(&variant);
  const Clock::time_point start = Clock::now();
  const absl::Status status = variant.Run(repeater.arguments().bindings(), options);
  Result result{.seconds = std::chrono::duration<double>(Clock::now() - start).count()};
  SetRunning(nullptr);
  RETURN_IF_ERROR(Check());
  ASSIGN_OR_RETURN(result.outfeeds, feeds.Finish(status));
  return result;
}

}  // namespace thunkrt::diagnose
