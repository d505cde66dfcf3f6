#include "pjrt/queue.h"

#include <algorithm>
#include <iterator>

#include "absl/cleanup/cleanup.h"
#include "base/callback_scope.h"

namespace thunkrt::pjrt {

bool Queue::TryToTakeTurn() {
  std::thread::id nobody;
  return turn_.compare_exchange_strong(nobody, std::this_thread::get_id());
}

absl::StatusOr<bool> Queue::AwaitTurn(arrays::Waiter& waiter) {
  constexpr double kSecondsForACallback = 0.1;
  if (TryToTakeTurn()) return true;
  const Watch::Clock::time_point end = Watch::After(kSecondsForACallback);
  bool has_turn = false;
  THUNKRT_RETURN_IF_ERROR(waiter.Until([&] {
    has_turn = TryToTakeTurn();
    return has_turn || (turn_may_call_host_ && Watch::Clock::now() >= end);
  }));
  return has_turn;
}

absl::Status Queue::WithRunner(const std::shared_ptr<const Executable>& executable, const ExecutorOptions& options,
                               std::shared_ptr<arrays::Runner>& runner, arrays::Waiter& waiter,
                               absl::FunctionRef<absl::Status(arrays::Runner&)> use) {
  THUNKRT_RETURN_IF_ERROR(client_.CheckProcess());
  // A signal's handler may call in the middle of this thread's turn.
  bool has_turn = false;
  if (!IsInCallback() && turn_ != std::this_thread::get_id()) {
    THUNKRT_ASSIGN_OR_RETURN(has_turn, AwaitTurn(waiter));
  }
  if (!has_turn) {
    THUNKRT_ASSIGN_OR_RETURN(const auto apart, arrays::Runner::Create(client_, executable, {options}, waiter));
    return use(*apart);
  }
  const absl::Cleanup end_turn = [&] {
    turn_may_call_host_ = false;
    turn_ = std::thread::id();
  };
  DropRetired();
  if (!runner) {
    arrays::RunnerOptions shared{.executor = options, .arena_pool = arenas_};
    shared.executor.stream = stream_;
    THUNKRT_ASSIGN_OR_RETURN(runner, arrays::Runner::Create(client_, executable, std::move(shared), waiter));
  }
  turn_may_call_host_ = !executable->program().callbacks().empty();
  return use(*runner);
}

void Queue::Retire(std::shared_ptr<arrays::Runner> runner) {
  if (client_.is_abandoned()) return client_.DropUnlessAbandoned(std::move(runner));
  if (!runner) return;
  {
    const std::lock_guard lock(retired_mutex_);
    retired_.push_back(std::move(runner));
  }
  if (!TryToTakeTurn()) return;
  const absl::Cleanup end_turn = [&] { turn_ = std::thread::id(); };
  DropRetired();
}

void Queue::DropRetired() {
  std::unique_lock lock(retired_mutex_);
  if (retired_.empty() || !stream_->CheckIdle().value_or(true)) return;
  std::vector<std::shared_ptr<arrays::Runner>> runners = std::exchange(retired_, {});
  lock.unlock();
  client_.Reap();
  // A run that another thread is letting go of may still share one.
  std::erase_if(runners, [](const auto& runner) { return runner.use_count() == 1; });
  lock.lock();
  std::ranges::move(runners, std::back_inserter(retired_));
}

}  // namespace thunkrt::pjrt
