#include "arrays/client.h"

#include <algorithm>
#include <cstring>

#include "absl/container/inlined_vector.h"
#include "arrays/arena_pool.h"
#include "arrays/runner.h"
#include "base/poll.h"

namespace thunkrt::arrays {
namespace {

constexpr int64_t kIdleShareOfMemory = 8;
constexpr double kSecondsForStoppedWork = 0.5;
constexpr double kSecondsBeforeInterrupting = 1;

bool AllHaveEnded(const std::vector<std::shared_ptr<Execution>>& executions) {
  return std::ranges::all_of(executions, &Execution::HasEnded);
}

}  // namespace

Client::Client(std::shared_ptr<Device> device, std::shared_ptr<Stream> pool_stream)
    : device_(std::move(device)),
      is_host_(device_->description().platform == "host"),
      pool_(std::move(pool_stream), device_->description().memory_bytes / kIdleShareOfMemory) {}

absl::StatusOr<std::unique_ptr<Client>> Client::Create(std::shared_ptr<Device> device) {
  if (!device) return Invalid("a client needs a device");
  THUNKRT_ASSIGN_OR_RETURN(std::shared_ptr<Stream> pool_stream, device->CreateStream());
  std::unique_ptr<Client> client(new Client(std::move(device), std::move(pool_stream)));
  if (client->is_host_) return client;
  THUNKRT_ASSIGN_OR_RETURN(client->arrivals_, client->device_->CreateStream());
  THUNKRT_ASSIGN_OR_RETURN(client->copies_, client->device_->CreateStream());
  return client;
}

Client::~Client() {
  Waiter waiter;
  StopAll(absl::CancelledError("the run was stopped: its client was dropped"), waiter);
  // What is let go can end a loan, which leaves a fence in flight.
  do {
    AwaitEnds(InFlight(), waiter, nullptr).IgnoreError();
    Reap();
  } while (!in_flight_.empty() || !returned_.empty());
}

absl::StatusOr<ArrayPtr> Client::Allocate(Shape shape, Waiter& waiter, bool varies) {
  THUNKRT_RETURN_IF_ERROR(shape.Check());
  return Allocate(std::move(shape), waiter, varies, nullptr);
}

absl::StatusOr<ArrayPtr> Client::Allocate(Shape&& shape, Waiter& waiter, bool varies, const StopToken* stop) {
  const int64_t bytes = shape.bytes();
  const auto take = [&] { return pool_.Take(std::exchange(varies, false) ? RoundUpToSizeClass(bytes) : bytes); };
  absl::StatusOr<Memory> memory = RetryWithMoreMemory(take, waiter, stop);
  if (memory.ok()) return std::make_shared<Array>(*this, std::move(shape), *std::move(memory), Array::Storage::kPooled);
  if (!absl::IsResourceExhausted(memory.status())) return memory.status();
  return At(absl::StrCat("an array of ", shape), memory.status());
}

absl::StatusOr<ArrayPtr> Client::AllocatePinned(Shape shape, Waiter& waiter) {
  THUNKRT_RETURN_IF_ERROR(CheckProcess());
  THUNKRT_RETURN_IF_ERROR(shape.Check());
  THUNKRT_ASSIGN_OR_RETURN(Memory memory, waiter.Blocking([&] { return device_->AllocatePinned(shape.bytes()); }));
  return std::make_shared<Array>(*this, std::move(shape), std::move(memory), Array::Storage::kPinned);
}

ArrayPtr Client::Borrow(Shape shape, Memory memory) {
  return std::make_shared<Array>(*this, std::move(shape), std::move(memory), Array::Storage::kBorrowed);
}

absl::Status Client::CheckProcess() const {
  if (!abandoned_) return absl::OkStatus();
  return Invalid("this was made before the process forked; make it anew, or start processes by spawn");
}

void Client::DropUnlessAbandoned(std::shared_ptr<const void> thing) {
  if (!abandoned_) return;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  kept_.push_back(std::move(thing));
}

void Client::Reap(const Execution* ended) {
  if (abandoned_) return;
  TakeReturned();
  // These go after the lock.
  absl::InlinedVector<Execution::Held, 2> released;
  const std::lock_guard lock(mutex_);
  // A runner's runs end in order.
  absl::InlinedVector<const Runner*, 4> busy;
  const auto is_settled = [](const std::shared_ptr<Execution>& execution) { return execution->settled_.load(); };
  for (const std::shared_ptr<Execution>& execution : in_flight_) {
    Execution::Held& held = execution->held_;
    if (execution.get() != ended && std::ranges::count(busy, held.runner.get()) > 0) continue;
    if (!std::ranges::all_of(held.sources, is_settled) || !execution->HasEnded()) {
      if (held.runner) busy.push_back(held.runner.get());
      continue;
    }
    execution->stop_->Fail(execution->end_->Wait());
    for (const std::shared_ptr<Execution>& source : held.sources) execution->stop_->Fail(source->status());
    if (execution->status().ok()) {
      for (const ArrayPtr& array : held.arrays) {
        if (array->writer_ == execution) array->writer_.reset();
      }
    }
    execution->settled_ = true;
    released.push_back(std::exchange(held, {}));
  }
  if (!released.empty()) std::erase_if(in_flight_, is_settled);
}

void Client::TakeReturned() {
  std::unique_lock returned_lock(returned_mutex_);
  if (returned_.empty()) return;
  std::vector<Returned> loans = std::exchange(returned_, {});
  returned_lock.unlock();
  const std::lock_guard lock(mutex_);
  for (Returned& loan : loans) {
    Array& array = *loan.array;
    if (loan.peer && loan.peer->IsCapturing()) {
      const std::lock_guard again(returned_mutex_);
      returned_.push_back(std::move(loan));
      continue;
    }
    if (loan.peer) {
      // PyTorch and CuPy let go of an array while their kernels still use it. A stream that fails has none running.
      array.Fence(loan.peer).IgnoreError();
      array.peers_.erase(std::ranges::find(array.peers_, loan.peer));
    }
    --array.holders_;
  }
}

Client::Executions Client::InFlight() {
  const std::lock_guard lock(mutex_);
  return in_flight_;
}

absl::Status Client::Await(const std::shared_ptr<Execution>& execution, Waiter& waiter) {
  THUNKRT_RETURN_IF_ERROR(CheckProcess());
  while (!execution->settled_) {
    const auto is_over = [&] { return execution->HasEnded() || execution->stop_->IsRaised(); };
    const absl::Status interrupt = waiter.Until(is_over, nullptr, /*spin=*/!is_host_);
    if (!interrupt.ok()) Interrupt(*execution);
    if (const absl::Status status = interrupt.ok() ? execution->status() : interrupt; !status.ok()) {
      AwaitBriefly({execution}, waiter);
      return status;
    }
    Reap(execution.get());
  }
  return execution->status();
}

void Client::Interrupt(const Execution& execution) {
  // The run that was waited for may lie behind fences, which are not ours to stop.
  std::shared_ptr<Execution> behind;
  const Execution* run = &execution;
  {
    const std::lock_guard lock(mutex_);
    for (; !run->held_.runner; run = behind.get()) {
      if (run->held_.sources.empty()) return;
      behind = run->held_.sources[0];
    }
  }
  run->stop_->Stop(Interrupted());
  StopSources(*run, Interrupted(), nullptr);
}

void Client::StopSources(const Execution& execution, const absl::Status& reason, const Runner* spared) {
  const std::lock_guard lock(mutex_);
  absl::flat_hash_set<const Execution*> needed;
  for (const std::shared_ptr<Execution>& source : execution.held_.sources) needed.insert(source.get());
  // Sources come before their users, so one pass from the back finds them all.
  for (auto each = in_flight_.rbegin(); each != in_flight_.rend(); ++each) {
    const Execution& other = **each;
    const Runner* runner = other.held_.runner.get();
    const bool is_spared = runner && (runner == spared || other.thread_ != std::this_thread::get_id());
    if (is_spared || !needed.contains(&other)) continue;
    for (const std::shared_ptr<Execution>& source : other.held_.sources) needed.insert(source.get());
    if (runner) other.stop_->Stop(reason);
  }
}

void Client::StopAll(const absl::Status& reason, Waiter& waiter) {
  if (abandoned_) return;
  Executions runs;
  {
    const std::lock_guard lock(mutex_);
    std::ranges::copy_if(in_flight_, std::back_inserter(runs),
                         [](const auto& each) { return each->held_.runner != nullptr; });
  }
  for (auto run = runs.rbegin(); run != runs.rend(); ++run) (*run)->Stop(reason);
  AwaitBriefly(runs, waiter);
}

void Client::InterruptOwnRuns(Waiter& waiter) {
  if (abandoned_) return;
  Executions runs;
  {
    const std::lock_guard lock(mutex_);
    std::ranges::copy_if(in_flight_, std::back_inserter(runs), [](const auto& each) {
      return each->held_.runner != nullptr && each->thread_ == std::this_thread::get_id();
    });
  }
  AwaitFor(kSecondsBeforeInterrupting, runs, waiter);
  for (auto run = runs.rbegin(); run != runs.rend(); ++run) (*run)->Stop(Interrupted());
  AwaitBriefly(runs, waiter);
}

void Client::AwaitBriefly(const Executions& stopped, Waiter& waiter) {
  AwaitFor(kSecondsForStoppedWork, stopped, waiter);
}

void Client::AwaitFor(double seconds, const Executions& executions, Waiter& waiter) {
  const Watch::Clock::time_point end = Watch::After(seconds);
  const auto is_over = [&] { return AllHaveEnded(executions) || Watch::Clock::now() >= end; };
  waiter.Block([&] { PollUntil(is_over, absl::OkStatus).IgnoreError(); });
  Reap();
}

absl::Status Client::AwaitEnds(const Executions& executions, Waiter& waiter, const StopToken* stop) {
  if (!executions.empty()) THUNKRT_RETURN_IF_ERROR(waiter.Until([&] { return AllHaveEnded(executions); }, stop));
  Reap();
  return absl::OkStatus();
}

absl::Status Client::ReleaseMemory(Waiter& waiter, const StopToken* stop) {
  THUNKRT_RETURN_IF_ERROR(CheckProcess());
  Reap();
  THUNKRT_RETURN_IF_ERROR(AwaitEnds(InFlight(), waiter, stop));
  {
    const std::lock_guard lock(arena_pools_mutex_);
    for (ArenaPool* arenas : arena_pools_) arenas->FreeIdle();
  }
  pool_.Release();
  return absl::OkStatus();
}

absl::Status Client::CopyAndWait(const void* from, void* to, int64_t bytes) {
  if (is_host_) {
    std::memmove(to, from, bytes);
    return absl::OkStatus();
  }
  const std::lock_guard lock(copies_mutex_);
  THUNKRT_RETURN_IF_ERROR(copies_->Copy(from, to, bytes));
  return copies_->Wait();
}

}  // namespace thunkrt::arrays
