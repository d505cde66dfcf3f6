#include "pjrt/ranks.h"

#include <algorithm>
#include <atomic>

#include "absl/cleanup/cleanup.h"
#include "base/poll.h"

namespace thunkrt::pjrt {

absl::StatusOr<std::unique_ptr<Ranks>> Ranks::Load(PJRT_Client& client, const std::vector<int>& ids,
                                                   const std::shared_ptr<const Program>& program) {
  ExecutorOptions options = client.executor_options;
  if (TheEmbedder().add_functions) THUNKRT_RETURN_IF_ERROR(TheEmbedder().add_functions(*program, options));
  std::unique_ptr<Ranks> made(new Ranks);
  arrays::Waiter waiter;
  std::map<const Device*, std::shared_ptr<const Executable>> loaded;
  for (const int id : ids) {
    PJRT_Device& device = *client.devices[id];
    THUNKRT_RETURN_IF_ERROR(device.Open());
    std::shared_ptr<const Executable>& executable = loaded[device.arrays().device().get()];
    if (!executable) {
      const auto load = [&] { return Executable::Load(program, device.arrays().device()); };
      THUNKRT_ASSIGN_OR_RETURN(executable, device.arrays().RetryWithMoreMemory(load, waiter));
    }
    made->devices_.push_back(&device);
    made->ranks_.push_back({executable, options});
  }
  if (program->has_collectives()) {
    THUNKRT_ASSIGN_OR_RETURN(const PJRT_Client::Communicators communicators, client.CommunicatorsOf(ids));
    for (size_t i = 0; i < ids.size(); ++i) made->ranks_[i].options.communicator = communicators[i];
    InterruptibleWaiter interruptible;
    const absl::Status status =
        made->WithAllQueues(interruptible, [&] { return made->CreateRunnersTogether(interruptible); });
    THUNKRT_RETURN_IF_ERROR(status);
    made->arena_bytes_ = made->ranks_[0].runner->executor().arena_bytes();
    return made;
  }
  for (size_t i = 0; i < ids.size(); ++i) {
    THUNKRT_RETURN_IF_ERROR(made->WithRunner(i, waiter, [&](const arrays::Runner& runner) {
      made->arena_bytes_ = runner.executor().arena_bytes();
      return absl::OkStatus();
    }));
  }
  return made;
}

Ranks::~Ranks() {
  for (size_t i = 0; i < ranks_.size(); ++i) devices_[i]->queue().Retire(std::move(ranks_[i].runner));
}

void Ranks::InterruptOwnRuns() const {
  arrays::Waiter uninterrupted;
  for (const PJRT_Device* device : devices_) device->arrays().InterruptOwnRuns(uninterrupted);
}

absl::Status Ranks::WithRunner(size_t rank, arrays::Waiter& waiter,
                               absl::FunctionRef<absl::Status(arrays::Runner&)> use) {
  Rank& own = ranks_[rank];
  return devices_[rank]->queue().WithRunner(own.executable, own.options, own.runner, waiter, use);
}

absl::Status Ranks::WithAllQueues(arrays::Waiter& waiter, absl::FunctionRef<absl::Status()> use) {
  // All threads take them in one order, so that no two wait for each other.
  std::vector<PJRT_Device*> in_order = devices_;
  std::ranges::sort(in_order, {}, [](const PJRT_Device* device) { return device->description.id; });
  size_t taken = 0;
  const absl::Cleanup end_turns = [&] {
    while (taken > 0) in_order[--taken]->queue().EndTurn();
  };
  for (; taken < in_order.size(); ++taken)
    THUNKRT_RETURN_IF_ERROR(in_order[taken]->queue().TakeTurn(program(), waiter));
  return use();
}

absl::Status Ranks::CreateRunnersTogether(arrays::Waiter& waiter) {
  absl::Status status;
  const auto create = [&] {
    status = ForEachRank(static_cast<int>(ranks_.size()), [&](int i) -> absl::Status {
      arrays::Waiter own;
      Rank& rank = ranks_[i];
      THUNKRT_ASSIGN_OR_RETURN(rank.runner, devices_[i]->queue().CreateRunner(rank.executable, rank.options, own));
      return absl::OkStatus();
    });
  };
  // They wait for the communicators' last run, which may never end.
  const auto stop = [&] { InterruptOwnRuns(); };
  THUNKRT_RETURN_IF_ERROR(waiter.BlockInterruptibly(create, stop));
  if (!absl::IsResourceExhausted(status)) return status;
  for (const PJRT_Device* device : devices_) THUNKRT_RETURN_IF_ERROR(device->arrays().ReleaseMemory(waiter));
  THUNKRT_RETURN_IF_ERROR(waiter.BlockInterruptibly(create, stop));
  return status;
}

absl::Status Ranks::StartTogether(absl::Span<RankCall> calls, arrays::Waiter& waiter) {
  std::atomic<size_t> starting = calls.size();
  const auto all_have_returned = [&] { return starting == 0; };
  const auto cancel = [&] {
    for (const Rank& rank : ranks_) rank.runner->Cancel();
    return absl::OkStatus();
  };
  const auto start_one = [&](int i) {
    const absl::Cleanup has_returned = [&] { --starting; };
    arrays::Waiter own;
    THUNKRT_ASSIGN_OR_RETURN(calls[i].run, ranks_[i].runner->Run(calls[i].call, own));
    return absl::OkStatus();
  };
  absl::Status status;
  const auto start = [&] {
    status = ForEachRank(static_cast<int>(calls.size()), start_one);
    // If the system lacked a thread, some never began.
    starting = 0;
  };
  const auto stop = [&] {
    InterruptOwnRuns();
    PollUntil(all_have_returned, cancel).IgnoreError();
  };
  THUNKRT_RETURN_IF_ERROR(waiter.BlockInterruptibly(start, stop));
  return status;
}

absl::Status Ranks::Start(absl::Span<RankCall> calls, arrays::Waiter& waiter) {
  if (program().has_collectives()) return WithAllQueues(waiter, [&] { return StartTogether(calls, waiter); });
  for (size_t i = 0; i < calls.size(); ++i) {
    THUNKRT_RETURN_IF_ERROR(WithRunner(i, waiter, [&](arrays::Runner& runner) -> absl::Status {
      THUNKRT_ASSIGN_OR_RETURN(calls[i].run, runner.Run(calls[i].call, waiter));
      return absl::OkStatus();
    }));
  }
  return absl::OkStatus();
}

}  // namespace thunkrt::pjrt
