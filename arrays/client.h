// Arrays that are ready later, on one device: their memory, and the work in flight that uses them. This is the layer
// between an Executor and a framework. Runner, in runner.h, runs programs on them.
//
// Everything in this folder may be used from any thread. A client outlives its arrays, runners, arenas and loans.
//
// The library has no thread of its own: work that has ended is noticed, and its arrays are let go, in later calls. So a
// lender's release function is called on a thread that is calling the library or dropping an array, with none of the
// library's locks held and outside Waiter::Block(). The same goes for dropping a stream that was given to it.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "arrays/array.h"
#include "arrays/memory_pool.h"
#include "base/status.h"
#include "device/device.h"

namespace thunkrt::arrays {

class ArenaPool;

class Client {
 public:
  static absl::StatusOr<std::unique_ptr<Client>> Create(std::shared_ptr<Device> device);
  // Stops the runs in flight, and waits for them.
  ~Client();

  const std::shared_ptr<Device>& device() const { return device_; }
  bool is_host() const { return is_host_; }
  // On a GPU: a stream on which producers can be asked to make their arrays available. Only waits are enqueued on it.
  const std::shared_ptr<Stream>& arrivals() const { return arrivals_; }

  // The contents of these two are unspecified. For a shape that `varies` from run to run the memory is rounded up, so
  // that a few blocks of the pool serve them all.
  absl::StatusOr<ArrayPtr> Allocate(Shape shape, Waiter& waiter, bool varies = false);
  absl::StatusOr<ArrayPtr> AllocatePinned(Shape shape, Waiter& waiter);
  // `memory` is on the device and holds the shape. It is released once no work uses it.
  ArrayPtr Borrow(Shape shape, Memory memory);

  // Waits until it has ended or failed, and gives its status. An interrupt stops it, and those of the runs that make
  // its inputs which this thread started.
  absl::Status Await(const std::shared_ptr<Execution>& execution, Waiter& waiter);
  // Lets go of what has ended.
  void Reap() { Reap(nullptr); }
  // Stops all runs, and gives them a moment to end.
  void StopAll(const absl::Status& reason, Waiter& waiter);
  // After an interrupt that no wait of this library saw: gives the runs that this thread started a second to end, so
  // that what they were donated is not lost, and stops those that go on.
  void InterruptOwnRuns(Waiter& waiter);

  // Of arrays alone.
  MemoryPool::Use memory_use() const { return pool_.use(); }
  // Waits for the work in flight, and frees the memory that no array holds. `stop`, if given, ends the wait.
  absl::Status ReleaseMemory(Waiter& waiter, const StopToken* stop = nullptr);
  // Calls `allocate`, which gives a StatusOr, and calls it again after ReleaseMemory() if memory was short.
  template <typename Function>
  auto RetryWithMoreMemory(const Function& allocate, Waiter& waiter, const StopToken* stop = nullptr)
      -> decltype(allocate()) {
    THUNKRT_RETURN_IF_ERROR(CheckProcess());
    auto result = allocate();
    if (!absl::IsResourceExhausted(result.status())) return result;
    THUNKRT_RETURN_IF_ERROR(ReleaseMemory(waiter, stop));
    return allocate();
  }

  // A forked child lacks the threads and the driver's state. After this call there, the client refuses work, frees
  // nothing, and must not be dropped.
  void Abandon() { abandoned_ = true; }
  bool is_abandoned() const { return abandoned_; }
  absl::Status CheckProcess() const;
  void DropUnlessAbandoned(std::shared_ptr<const void> thing);

 private:
  friend class Arena;
  friend class ArenaPool;
  friend class Array;
  friend class Loan;
  friend class Runner;
  using Executions = std::vector<std::shared_ptr<Execution>>;
  struct Returned {
    ArrayPtr array;
    std::shared_ptr<Stream> peer;
  };

  Client(std::shared_ptr<Device> device, std::shared_ptr<Stream> pool_stream);

  absl::StatusOr<ArrayPtr> Allocate(Shape&& shape, Waiter& waiter, bool varies, const StopToken* stop);
  // `ended`, if given, is known to have.
  void Reap(const Execution* ended);
  void TakeReturned();
  Executions InFlight();
  // Until they have ended, well or not. An interrupt, or `stop`, ends only the wait.
  absl::Status AwaitEnds(const Executions& executions, Waiter& waiter, const StopToken* stop);
  // Stops the run that a wait was for, and then as StopSources().
  void Interrupt(const Execution& execution);
  // Stops those of the runs that make its inputs which this thread started, but none of `spared`.
  void StopSources(const Execution& execution, const absl::Status& reason, const Runner* spared);
  // Stopped work still writes for a moment, perhaps to memory that the caller goes on to use.
  void AwaitBriefly(const Executions& stopped, Waiter& waiter);
  void AwaitFor(double seconds, const Executions& executions, Waiter& waiter);
  absl::Status CopyAndWait(const void* from, void* to, int64_t bytes);

  const std::shared_ptr<Device> device_;
  const bool is_host_;
  MemoryPool pool_;
  std::shared_ptr<Stream> arrivals_;
  std::atomic<bool> abandoned_ = false;
  std::vector<std::shared_ptr<const void>> kept_;

  std::mutex copies_mutex_;
  std::shared_ptr<Stream> copies_;
  std::mutex returned_mutex_;
  std::vector<Returned> returned_;
  std::mutex arena_pools_mutex_;
  absl::flat_hash_set<ArenaPool*> arena_pools_;

  // Guards the order of work: this list, and what arrays, executions and runners say that it guards. Nothing waits for
  // the device, or drops an array, while it is held.
  std::mutex mutex_;
  // In the order in which they were started.
  Executions in_flight_;
};

// Whether two streams stand for the same queue of work.
inline bool IsSameQueue(const Stream& a, const Stream& b) {
  return &a == &b || (a.native_handle() != nullptr && a.native_handle() == b.native_handle());
}

// The status of runs that an interrupt has stopped.
inline absl::Status Interrupted() { return absl::CancelledError("the run was stopped: it was interrupted"); }

}  // namespace thunkrt::arrays
