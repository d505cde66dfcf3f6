// An executor that runs on Buffers: it orders each run after what made its inputs, allocates outputs, and lets any
// number of Python threads take turns. Calls need the GIL, and release it while they wait.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "python/extension/arena.h"
#include "python/extension/context.h"
#include "runtime/executor.h"

namespace thunkrt::python {

struct Call {
  // A Buffer for each of the program's parameters. Outputs that are null are allocated, and in-out buffers that may not
  // be overwritten are replaced by copies. Those of the state are null too.
  std::vector<nb::object> buffers;
  // More Buffers that the run is ordered with, as if they were inputs.
  std::vector<nb::object> companions;
  // They have passed Program::CheckSizes().
  Sizes sizes;
  // The executor's own if null.
  std::shared_ptr<Stream> stream;
  // In-out buffers are overwritten only if nobody else can see that.
  bool donate = false;
  bool wait = false;
  // Implies `wait`.
  std::optional<double> timeout;
  // For each of the program's feeds, a function of thunkrt/_feeds.py.
  nb::object feeds;
};

class Runner : public std::enable_shared_from_this<Runner> {
 public:
  // `state` has, for each parameter, the Buffer that every run gets, or null. They are bound like any others, and not
  // as ExecutorOptions::state, since each run must be ordered with their other users in any case.
  Runner(Context& context, std::unique_ptr<Executor> executor, std::vector<nb::object> state,
         std::shared_ptr<Arena> arena);
  ~Runner();

  Context& context() const { return context_; }
  Executor& executor() const { return *executor_; }

  void Run(Call& call);
  // Waits for the runs so far, and throws once if the last one failed.
  void Wait();
  // Lends the idle executor to `use`, without the GIL. The interrupt gives an error once that is to stop.
  using Interrupt = std::function<absl::Status()>;
  void Lend(std::optional<double> timeout, absl::FunctionRef<void(Executor&, const Interrupt&)> use);

  // Stops the runs in flight, and fails the calls that are waiting to start one.
  void Cancel();
  // For Context: stops what is in flight or being started. The next run first waits for that to end.
  void RaiseStop(const absl::Status& reason);

 private:
  std::shared_ptr<Work> StartInTurn(Call& call, Clock::time_point deadline);
  void TakeTurn(Clock::time_point deadline);
  void CheckNotCancelledSince(int64_t cancels) const;
  void MakeRoom(Clock::time_point deadline, bool until_idle);
  std::exception_ptr Supervise(absl::FunctionRef<void()> function, Clock::time_point deadline,
                               absl::Span<const std::shared_ptr<Work>> sources);
  void Capture(const Call& call);
  std::shared_ptr<Work> Start(Call& call, Clock::time_point deadline);
  std::vector<std::pair<size_t, nb::object>> Complete(Call& call, Work& work);
  void Order(const Call& call, Work& work);
  void Enqueue(const Call& call, Work& work, Clock::time_point deadline);
  bool MayBlock(const Sizes& sizes) const;
  void NotePlanned(const Sizes& sizes);
  void Bind(const Call& call);
  Role role(size_t parameter) const { return roles_[parameter]; }

  Context& context_;
  std::shared_ptr<Executor> executor_;
  const bool host_driven_;
  const std::vector<nb::object> state_;
  const std::shared_ptr<Arena> arena_;
  // The hashes of sizes that the executor has plans for. It may drop any of those when it plans new sizes.
  absl::flat_hash_set<size_t> planned_;
  int64_t new_sizes_ = 0;
  std::vector<Role> roles_;
  std::vector<Binding> bindings_;
  std::shared_ptr<Work> last_;
  // A thread is starting a run.
  std::atomic<bool> busy_ = false;
  int64_t cancels_ = 0;
  // Why the executor's stop flag is up, and whether it is, for reading without the GIL.
  absl::Status stopped_;
  std::atomic<bool> stop_raised_ = false;
};

// What Python holds. Work in flight shares the runner, and may outlive this.
struct RunnerHandle {
  std::shared_ptr<Runner> runner;
};

}  // namespace thunkrt::python
