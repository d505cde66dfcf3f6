// One rank's place among those that run a program together. device/registry.h makes them; docs/distributed.md is the
// guide.
//
// All ranks create the same executors, and start the same runs, in the same order. One thread at a time may use a
// communicator and its executors. When a run fails on one rank, it fails on all, and the next one connects them again.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/watch.h"
#include "device/collective.h"
#include "device/device.h"
#include "device/stop_token.h"

namespace thunkrt {

struct CommunicatorOptions {
  // For how long a rank waits for the others, in one collective or to connect, before it fails.
  double timeout_seconds = 120;
};

class Communicator;

// A collective of an executor's. Its operand is copied to operand() before it, and its result from out() after it.
class PlannedCollective final : public Operation {
 public:
  absl::Status Run(void* native_stream, absl::Span<void* const>) override { return planned_->Run(native_stream, {}); }
  const void* recording() const override { return planned_->recording(); }

  void* operand() const { return staging_->data(); }
  const void* out() const { return site_.out; }
  // As Command::Call has it.
  const std::string& unrecordable() const { return unrecordable_; }

 private:
  friend class Communicator;

  // The members after it go first.
  std::shared_ptr<Communicator> communicator_;
  std::shared_ptr<const Memory> staging_;
  CollectiveSite site_;
  std::string unrecordable_;
  std::shared_ptr<Operation> planned_;
  int64_t connection_ = 0;
};

class Communicator : public std::enable_shared_from_this<Communicator> {
 public:
  // What the ranks in one process share, so that they hear of a failure at once.
  class Neighbours {
    friend class Communicator;
    struct Failure {
      absl::Status status;
      int64_t run = 0;
      // Or else of the creation of an executor before that run.
      bool is_of_run = false;
      int64_t generation = 0;
    };
    std::mutex mutex_;
    std::vector<std::weak_ptr<Communicator>> members_;
    // Of the ranks that are connected now. They get a new one when they connect again.
    std::shared_ptr<Failure> current_;
  };

  static absl::StatusOr<std::shared_ptr<Communicator>> Create(std::shared_ptr<Device> device, int rank, int rank_count,
                                                              std::unique_ptr<CollectiveLibrary> library,
                                                              std::shared_ptr<Neighbours> neighbours,
                                                              const CommunicatorOptions& options);

  int rank() const { return rank_; }
  int rank_count() const { return rank_count_; }
  Device& device() const { return *device_; }
  // With another rank in this process.
  bool shares_gpu() const;

  // In place of creating the next executor, for which ranks in this process would otherwise wait until their timeout.
  void Withdraw(const absl::Status& reason);

  // The rest is for executors and thunks.

  // Waits for all ranks, and refuses them if their fingerprints differ.
  absl::Status Agree(uint64_t fingerprint);
  // All ranks call these together: after Agree(), or in a run before any of its work is enqueued.
  absl::StatusOr<std::shared_ptr<PlannedCollective>> Plan(CollectiveProblem problem, std::string description,
                                                          bool record);
  // Plans again those of the commands' collectives that are from an earlier connection().
  absl::Status Renew(absl::Span<const Command> commands);
  int64_t connection() const { return connections_; }

  // Waits for the run before, and from then on fails `run` when another rank fails, and the reverse. After an error the
  // run counts as failed.
  absl::Status BeginRun(std::shared_ptr<StopToken> run);
  // Nothing more is enqueued for that run. If any of it may be in flight, its token has an end.
  void EndRun(const absl::Status& status);
  // In place of BeginRun(), for a run that is refused. It does not wait.
  void SkipRun(const absl::Status& reason);
  // How many times Agree(), Withdraw(), BeginRun() and SkipRun() have been called.
  int64_t turns() const { return turns_; }
  // Ends the creation of an executor, on all ranks.
  void Fail(const absl::Status& reason);

  // In pinned memory, for the kernels that copy a collective's operand and result.
  struct Marks {
    // The device is in a collective.
    uint32_t is_inside;
    // It has entered one since the host last looked.
    uint32_t has_entered;
    uint32_t is_aborted;
  };
  Marks* marks() const { return static_cast<Marks*>(marks_.data()); }

 private:
  Communicator() = default;

  // Calls `wait`, which waits for the other ranks, with a check that ends that wait after so many timeouts.
  absl::Status WaitForOthers(std::string_view what, absl::FunctionRef<absl::Status(StopCheck)> wait, int timeouts = 1);
  // Also waits until the neighbours know whether theirs has failed.
  absl::Status AwaitLastRun(StopCheck check_stop);
  // Unless it is connected. Gives the highest `next_run` of any rank that connects.
  absl::StatusOr<int64_t> Connect(int64_t next_run);
  absl::Status PlanSite(PlannedCollective& collective, bool record);
  std::optional<Watch::Clock::time_point> Look();

  // These need the mutex.
  // Gives false if it is connected already.
  bool JoinNeighbours();
  // A failure elsewhere, in the run of this number or before it.
  absl::Status FindFailure(int64_t run);
  void Disconnect(const absl::Status& reason, int64_t run);
  void FollowRun();
  // Tells the others of `refusal_`, once no run is in flight that this would spoil.
  void AnnounceRefusal();
  absl::Status TimedOut(std::string_view what, double seconds) const;

  std::shared_ptr<Device> device_;
  int rank_ = 0;
  int rank_count_ = 1;
  CommunicatorOptions options_;
  Memory marks_;
  std::unique_ptr<CollectiveLibrary> library_;
  std::shared_ptr<Neighbours> neighbours_;
  // For all collectives, since they follow one another. Those that were planned before it grew keep the old one.
  std::shared_ptr<const Memory> staging_;
  uint64_t sites_ = 0;
  int64_t connections_ = 0;
  int64_t turns_ = 0;
  // Other ranks have given up on the runs before this one.
  int64_t first_live_run_ = 0;

  std::mutex mutex_;
  // Null while it is not connected.
  std::shared_ptr<Neighbours::Failure> failure_;
  std::shared_ptr<Neighbours::Failure> last_failure_;
  int64_t runs_ = 0;
  // The last one, until it is known to have ended.
  std::shared_ptr<StopToken> run_;
  int64_t run_number_ = 0;
  Neighbours::Failure refusal_;
  bool is_enqueued_ = false;
  Watch::Clock::time_point deadline_;
  bool is_watching_ = false;
  // Last, so that it goes before what its function uses.
  std::optional<Watch> watch_;
};

// For code that may refuse a run before an executor hears of it. Unless the communicator has by the end of the scope,
// the run is skipped, so that the other ranks do not take the next one for it.
class ExpectedRun {
 public:
  explicit ExpectedRun(Communicator* communicator)
      : communicator_(communicator), turns_(communicator ? communicator->turns() : 0) {}
  ExpectedRun(const ExpectedRun&) = delete;
  ~ExpectedRun() {
    if (communicator_ && communicator_->turns() == turns_)
      communicator_->SkipRun(reason_.ok() ? absl::AbortedError("its run was refused") : reason_);
  }

  // What the others are then told.
  void SetReason(const absl::Status& reason) { reason_ = reason; }

 private:
  Communicator* const communicator_;
  const int64_t turns_;
  absl::Status reason_;
};

// Calls `work` for each rank, on a thread of its own, and waits. Of their errors it gives one that is not just the
// result of another's.
absl::Status ForEachRank(int rank_count, absl::FunctionRef<absl::Status(int rank)> work);

}  // namespace thunkrt
