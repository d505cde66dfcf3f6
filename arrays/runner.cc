// A runner's calls: taking turns, holding back and stopping. start_run.cc has what a call does in its turn.
#include "arrays/runner.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/container/inlined_vector.h"
#include "base/callback_scope.h"
#include "device/mailbox.h"

namespace thunkrt::arrays {
namespace {

// A caller that never waits is held back here, since each run in flight keeps its outputs.
constexpr int kMaxRunsInFlight = 32;
constexpr int kRunsAlwaysAllowed = 2;
constexpr int64_t kMaxBytesInFlight = int64_t{256} << 20;

// A callback that runs the program which is waiting for it, itself or through others, would wait for ever. Another
// thread's call of that program is given some time to end.
absl::Status CheckNotRecursive(const Mailbox* mailbox, Waiter& waiter) {
  constexpr double kSecondsForOtherCalls = 2;
  if (mailbox == nullptr || !IsInCallback()) return absl::OkStatus();
  const Watch::Clock::time_point end = Watch::After(kSecondsForOtherCalls);
  bool is_calling = true;
  THUNKRT_RETURN_IF_ERROR(waiter.Until([&] {
    is_calling = mailbox->IsCalling();
    return !is_calling || Watch::Clock::now() >= end;
  }));
  if (!is_calling) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "a callback cannot run an executor or a jitted function that is waiting for a callback; make a second one");
}

}  // namespace

// While it lasts, Cancel() reaches `stop`.
class Runner::Turn {
 public:
  Turn(Runner& runner, StopToken& stop) : runner_(runner), stop_(stop) {
    const std::lock_guard lock(runner_.client_.mutex_);
    runner_.starting_.push_back(&stop_);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (taken_) runner_.busy_ = false;
    const std::lock_guard lock(runner_.client_.mutex_);
    std::erase(runner_.starting_, &stop_);
  }

  absl::Status Take(Waiter& waiter) {
    while (runner_.busy_.exchange(true)) THUNKRT_RETURN_IF_ERROR(waiter.Until([&] { return !runner_.busy_; }, &stop_));
    taken_ = true;
    return absl::OkStatus();
  }

 private:
  Runner& runner_;
  StopToken& stop_;
  bool taken_ = false;
};

absl::StatusOr<std::shared_ptr<Runner>> Runner::Create(Client& client,
                                                       const std::shared_ptr<const Executable>& executable,
                                                       RunnerOptions options, Waiter& waiter) {
  const std::shared_ptr<Communicator> communicator = options.executor.communicator;
  const ExpectedTurn expected(communicator.get());
  if (communicator) THUNKRT_RETURN_IF_ERROR(communicator->CheckNotInCallback());
  if (!executable || executable->device().description().id() != client.device()->description().id())
    return Invalid("a runner needs an executable on its client's device");
  if (options.executor.arena || !options.executor.state.empty())
    return Invalid("a runner takes its arena and its state as its own options, not as its executor's");
  const size_t parameters = executable->program().parameters().size();
  if (!options.state.empty() && options.state.size() != parameters)
    return Invalid("the program has ", parameters, " parameters but the state has ", options.state.size());
  options.state.resize(parameters);
  for (const ArrayPtr& array : options.state) {
    if (array && &array->client() != &client) return Invalid("an array of the state is on another device");
  }
  if (options.arena) options.executor.arena = options.arena->shared_;
  if (const std::shared_ptr<ArenaPool>& pool = options.arena_pool) {
    if (&pool->client() != &client) return Invalid("the pool of arenas is on another device");
    options.executor.arena_per_run = true;
    options.executor.allocator = [pool](int64_t bytes) { return pool->Take(nullptr, bytes, nullptr); };
  }
  const auto create = [&] { return waiter.Blocking([&] { return Executor::Create(executable, options.executor); }); };
  // A rank cannot try again without the others.
  THUNKRT_ASSIGN_OR_RETURN(std::unique_ptr<Executor> executor,
                           communicator ? create() : client.RetryWithMoreMemory(create, waiter));
  return std::shared_ptr<Runner>(new Runner(client, std::move(executor), std::move(options)));
}

Runner::Runner(Client& client, std::unique_ptr<Executor> executor, RunnerOptions options)
    : client_(client),
      executor_(std::move(executor)),
      host_driven_(executor_->options().mode == Mode::kStream || executor_->options().communicator ||
                   !executor_->host_driven().empty()),
      state_(std::move(options.state)),
      arena_(std::move(options.arena)),
      arena_pool_(std::move(options.arena_pool)) {
  for (const Buffer* parameter : executor_->parameters()) roles_.push_back(parameter->role);
  bindings_.resize(roles_.size());
  if (arena_ && host_driven_) arena_->host_driven_ = true;
  const std::lock_guard lock(client_.mutex_);
  for (const ArrayPtr& array : state_) {
    if (array) ++array->holders_;
  }
}

Runner::~Runner() {
  client_.DropUnlessAbandoned(std::move(executor_));
  if (client_.is_abandoned()) return;
  const std::lock_guard lock(client_.mutex_);
  for (const ArrayPtr& array : state_) {
    if (array) --array->holders_;
  }
}

absl::Status Runner::CheckCall(const Call& call) const {
  THUNKRT_RETURN_IF_ERROR(client_.CheckProcess());
  if (call.arrays.size() != roles_.size())
    return Invalid("the program has ", roles_.size(), " parameters but is given ", call.arrays.size());
  for (size_t i = 0; i < roles_.size(); ++i) {
    const ArrayPtr& array = state_[i] ? state_[i] : call.arrays[i];
    const std::string_view fault = !array                         ? (roles_[i] == Role::kOutput ? "" : "is not given")
                                   : &array->client() != &client_ ? "is on another device"
                                   : roles_[i] == Role::kOutput && !array->is_writable() ? "cannot be written to"
                                                                                         : "";
    if (!fault.empty()) return Invalid(Name(roles_[i]), " \"", executor_->parameters()[i]->name, "\" ", fault);
  }
  const auto is_ours = [&](const ArrayPtr& array) { return array && &array->client() == &client_; };
  if (!std::ranges::all_of(call.companions, is_ours) || (call.arena && !is_ours(call.arena)))
    return Invalid("a companion or the arena of the call is not on its device");
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Execution>> Runner::Run(Call& call, Waiter& waiter) {
  ExpectedTurn expected(executor_->communicator());
  THUNKRT_RETURN_IF_ERROR(CheckCall(call));
  if (Communicator* ranks = executor_->communicator()) THUNKRT_RETURN_IF_ERROR(ranks->CheckNotInCallback());
  THUNKRT_RETURN_IF_ERROR(CheckNotRecursive(executor_->mailbox(), waiter));
  for (size_t i = 0; i < roles_.size(); ++i) {
    if (state_[i]) call.arrays[i] = state_[i];
  }
  auto execution = std::make_shared<Execution>();
  execution->thread_ = call.thread;
  std::optional<Watch::Clock::time_point> deadline;
  if (call.timeout_seconds) {
    if (*call.timeout_seconds >= 0) deadline = Watch::After(*call.timeout_seconds);
    THUNKRT_RETURN_IF_ERROR(execution->stop_->StopAfter(*call.timeout_seconds));
  }
  const absl::StatusOr<bool> captured = StartInTurn(call, execution, waiter);
  expected.SetReason(captured.status());
  if (captured.ok() && *captured) return nullptr;
  if (captured.ok() && !call.wait && !deadline) return execution;

  absl::Status status = captured.status();
  if (status.ok() && deadline) {
    // Its sources are stopped before the wait for it to end.
    status = waiter.Until([&] { return execution->HasEnded(); }, execution->stop_.get(), !client_.is_host());
    if (!status.ok() && execution->status().ok()) client_.Interrupt(*execution);
  }
  if (absl::IsDeadlineExceeded(status) && deadline && Watch::Clock::now() >= *deadline)
    client_.StopSources(*execution, status, this);
  if (status.ok()) {
    THUNKRT_RETURN_IF_ERROR(client_.Await(execution, waiter));
    return execution;
  }
  if (!execution->status().ok() && execution->end_) client_.AwaitBriefly({execution}, waiter);
  return status;
}

absl::StatusOr<bool> Runner::StartInTurn(Call& call, const std::shared_ptr<Execution>& execution, Waiter& waiter) {
  // Until the run is in flight, nothing else tells another thread that the inputs are yet to be read.
  const auto hold_inputs = [&](int change) {
    const std::lock_guard lock(client_.mutex_);
    for (size_t i = 0; i < roles_.size(); ++i) {
      if (roles_[i] == Role::kInput) call.arrays[i]->holders_ += change;
    }
  };
  hold_inputs(1);
  const absl::Cleanup let_go = [&] { hold_inputs(-1); };
  Turn turn(*this, *execution->stop_);
  THUNKRT_RETURN_IF_ERROR(turn.Take(waiter));
  if (call.stream && call.stream->IsCapturing()) {
    THUNKRT_RETURN_IF_ERROR(Capture(call, waiter));
    return true;
  }
  THUNKRT_RETURN_IF_ERROR(MakeRoom(call, *execution->stop_, waiter));
  THUNKRT_RETURN_IF_ERROR(execution->status());
  THUNKRT_RETURN_IF_ERROR(Start(call, execution, waiter));
  return false;
}

const void* Runner::ArenaUser(const Call& call) const {
  return call.stream ? static_cast<const void*>(this) : &executor_->stream();
}

absl::Status Runner::MakeRoom(const Call& call, const StopToken& stop, Waiter& waiter) {
  while (true) {
    client_.Reap();
    // Of each runner that counts.
    absl::InlinedVector<const Runner*, 2> runners;
    absl::InlinedVector<std::shared_ptr<Execution>, 2> oldest;
    int runs = 0;
    int64_t bytes = 0;
    {
      const std::lock_guard lock(client_.mutex_);
      for (const std::shared_ptr<Execution>& execution : client_.in_flight_) {
        const Runner* runner = execution->held_.runner.get();
        if (runner != this && !(runner && arena_pool_ && runner->arena_pool_ == arena_pool_)) continue;
        ++runs;
        bytes += execution->held_.new_bytes;
        if (std::ranges::count(runners, runner) > 0) continue;
        runners.push_back(runner);
        oldest.push_back(execution);
      }
    }
    const bool is_full = runs >= kMaxRunsInFlight || (runs >= kRunsAlwaysAllowed && bytes > kMaxBytesInFlight) ||
                         (runners.size() > 1 && arena_pool_->IsCrowded(ArenaUser(call)));
    if (!is_full) return absl::OkStatus();
    const auto one_has_ended = [&] { return std::ranges::any_of(oldest, &Execution::HasEnded); };
    THUNKRT_RETURN_IF_ERROR(waiter.Until(one_has_ended, &stop, /*spin=*/!client_.is_host()));
  }
}

Client::Executions Runner::OwnRuns() {
  Client::Executions runs;
  const std::lock_guard lock(client_.mutex_);
  std::ranges::copy_if(client_.in_flight_, std::back_inserter(runs),
                       [&](const auto& execution) { return execution->held_.runner.get() == this; });
  return runs;
}

absl::Status Runner::Wait(Waiter& waiter) {
  THUNKRT_RETURN_IF_ERROR(client_.CheckProcess());
  std::unique_lock lock(client_.mutex_);
  const std::shared_ptr<Execution> last = std::exchange(last_, nullptr);
  lock.unlock();
  const Client::Executions runs = OwnRuns();
  const auto have_ended = [&] { return std::ranges::all_of(runs, &Execution::HasEnded); };
  absl::Status interrupt = runs.empty() ? absl::OkStatus() : waiter.Until(have_ended, nullptr, !client_.is_host());
  if (!interrupt.ok()) {
    for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
      if ((*run)->thread_ == std::this_thread::get_id()) client_.Interrupt(**run);
    }
    client_.AwaitBriefly(runs, waiter);
    return interrupt;
  }
  client_.Reap();
  return last ? last->status() : absl::OkStatus();
}

void Runner::Cancel() {
  if (client_.is_abandoned()) return;
  const std::lock_guard lock(client_.mutex_);
  // The last first, so that none starts once the one before it has stopped.
  for (StopToken* stop : starting_) stop->Stop();
  for (auto run = client_.in_flight_.rbegin(); run != client_.in_flight_.rend(); ++run) {
    if ((*run)->held_.runner.get() == this) (*run)->Stop();
  }
}

absl::Status Runner::WithExecutor(std::optional<double> timeout_seconds, Waiter& waiter,
                                  absl::FunctionRef<void(Executor&, const StopToken&)> use) {
  THUNKRT_RETURN_IF_ERROR(client_.CheckProcess());
  if (Communicator* ranks = executor_->communicator()) THUNKRT_RETURN_IF_ERROR(ranks->CheckNotInCallback());
  StopToken stop;
  if (timeout_seconds) THUNKRT_RETURN_IF_ERROR(stop.StopAfter(*timeout_seconds));
  Turn turn(*this, stop);
  THUNKRT_RETURN_IF_ERROR(turn.Take(waiter));
  THUNKRT_RETURN_IF_ERROR(client_.AwaitEnds(OwnRuns(), waiter, &stop));
  THUNKRT_RETURN_IF_ERROR(stop.status());
  const auto use_idle = [&] {
    // Those runs have their errors already.
    executor_->Wait().IgnoreError();
    use(*executor_, stop);
  };
  THUNKRT_RETURN_IF_ERROR(waiter.BlockInterruptibly(use_idle, [&] { stop.Stop(Interrupted()); }));
  return stop.status();
}

}  // namespace thunkrt::arrays
