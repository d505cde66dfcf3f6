#include "pjrt/event.h"

#include <algorithm>
#include <iterator>

#include "pjrt/entry.h"

namespace thunkrt::pjrt {

std::optional<absl::Status> Completion::Poll() {
  const std::lock_guard lock(mutex_);
  if (status_) return status_;
  absl::Status status = run_ ? run_->status() : absl::OkStatus();
  if (status.ok() && run_) {
    status = client_->CheckProcess();
    if (status.ok() && !run_->HasEnded()) return std::nullopt;
    arrays::Waiter waiter;
    status.Update(client_->Await(run_, waiter));
  }
  status_ = status.ok() && then_ ? then_() : status;
  run_ = nullptr;
  then_ = nullptr;
  return status_;
}

Notifier::~Notifier() {
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Notifier::Add(Request request) {
  std::unique_lock lock(mutex_);
  const bool must_wake = request.is_urgent || is_asleep_;
  added_.push_back(std::move(request));
  lock.unlock();
  if (must_wake) wake_.notify_one();
}

void Notifier::Serve() {
  constexpr std::chrono::milliseconds kPeriod(1);
  // For this long after the last request it keeps looking, so that a stream of calls never has to wake it.
  constexpr std::chrono::milliseconds kAlertTime(100);
  std::vector<Request> pending;
  Clock::time_point last_added, last_urgent, last_sweep;
  for (bool is_ending = false; !is_ending;) {
    {
      std::unique_lock lock(mutex_);
      const Clock::time_point now = Clock::now();
      const bool is_awaited = std::ranges::any_of(pending, &Request::is_urgent) && now - last_urgent < kAlertTime;
      if (pending.empty() && now - last_added > kAlertTime) {
        is_asleep_ = true;
        wake_.wait(lock, [&] { return is_ending_ || !added_.empty(); });
        is_asleep_ = false;
      } else if (!is_awaited || !spin_) {
        const Clock::duration time =
            is_awaited ? std::min<Clock::duration>((now - last_urgent) / 16, kPeriod) : kPeriod;
        wake_.wait_for(lock, time, [&] { return is_ending_ || std::ranges::any_of(added_, &Request::is_urgent); });
      }
      is_ending = is_ending_;
      if (!added_.empty()) last_added = Clock::now();
      if (std::ranges::any_of(added_, &Request::is_urgent)) last_urgent = last_added;
      std::ranges::move(added_, std::back_inserter(pending));
      added_.clear();
    }
    const bool sweeps = is_ending || Clock::now() - last_sweep >= kPeriod;
    if (sweeps) last_sweep = Clock::now();
    const auto answer = [&](const Request& request) {
      if (!sweeps && !request.is_urgent) return false;
      std::optional<absl::Status> status;
      const auto poll = [&] {
        status = request.completion->Poll();
        return absl::OkStatus();
      };
      if (PJRT_Error* const error = Enter(poll)) {
        error->vtable->destroy(error);
        status = absl::ResourceExhaustedError("out of host memory");
      }
      if (!status && is_ending) status = absl::CancelledError("the client was destroyed");
      if (status) request.callback(*status);
      return status.has_value();
    };
    std::erase_if(pending, answer);
  }
}

void DefineEvents(PJRT_Api& api) {
  Define(api.PJRT_Event_Destroy, [](auto& a) { delete a.event; });
  Define(api.PJRT_Event_IsReady, [](auto& a) { a.is_ready = a.event->completion->Poll().has_value(); });
  Define(api.PJRT_Event_Error, [](auto& a) {
    return a.event->completion->Poll().value_or(absl::FailedPreconditionError("the event is not ready"));
  });
  Define(api.PJRT_Event_Await, [](auto& a) {
    std::optional<absl::Status> status;
    const auto is_ready = [&] { return (status = a.event->completion->Poll()).has_value(); };
    THUNKRT_RETURN_IF_ERROR(InterruptibleWaiter().Until(is_ready, nullptr, /*spin=*/true));
    return status.value_or(absl::OkStatus());
  });
  Define(api.PJRT_Event_OnReady, [](auto& a) {
    const PJRT_Event& event = *a.event;
    const auto callback = [function = a.callback, argument = a.user_arg](const absl::Status& status) {
      function(ToError(status), argument);
    };
    if (const std::optional<absl::Status> status = event.is_urgent ? event.completion->Poll() : std::nullopt) {
      callback(*status);
    } else {
      event.notifier.Add({event.completion, event.is_urgent, callback});
    }
  });
}

}  // namespace thunkrt::pjrt
