// One rank's place among those that run a program together. device/registry.h makes them; docs/distributed.md is the
// guide.
//
// All ranks create the same executors, and start the same runs, in the same order; each of those is a *turn*. One
// thread at a time may use a communicator and its executors. When a turn fails on one rank, it fails on all, and the
// next one connects them again.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/watch.h"
#include "device/callback.h"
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
      int64_t turn = 0;
    };
    // The ranks from when they connect until the first of them fails.
    struct Link {
      int64_t generation = 0;
      // With the first turn that it spoils.
      Failure failure;
    };
    std::mutex mutex_;
    std::vector<std::weak_ptr<Communicator>> members_;
    // All earlier ones have failed.
    std::shared_ptr<Link> newest_;
    // The last turn that any rank has failed. One that is behind fails up to there without touching a link.
    Failure given_up_;
    // By turn, the `hold_` of each rank that has enqueued what another has not yet.
    std::multimap<int64_t, std::shared_ptr<void>> holds_;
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

  // In place of the next turn, which then fails on all ranks. Those in this process hear at once.
  void Withdraw(const absl::Status& reason);

  // The rest is for executors and thunks.

  // Agree() and BeginRun() call it. So must code that leaves those to another thread.
  absl::Status CheckNotInCallback();
  // Begins the creation of an executor: waits for all ranks, and refuses them if their fingerprints differ.
  absl::Status Agree(uint64_t fingerprint);
  // Ends it, with success only if all ranks give that.
  absl::Status EndCreation(const absl::Status& status);
  // All ranks call these together: after Agree(), or in a run before any of its work is enqueued.
  absl::StatusOr<std::shared_ptr<PlannedCollective>> Plan(CollectiveProblem problem, std::string description,
                                                          bool record);
  // Plans again those of the commands' collectives that are from an earlier connection().
  absl::Status Renew(absl::Span<const Command> commands);
  int64_t connection() const { return connections_; }

  // Waits for the run before, and from then on fails `run` when another rank fails, and the reverse. After an error the
  // run counts as failed.
  absl::Status BeginRun(std::shared_ptr<StopToken> run, bool has_callbacks);
  // Waits until all ranks have nothing left to do for that run but to enqueue it.
  absl::Status AwaitLaunch();
  // Nothing more is enqueued for that run. If any of it may be in flight, its token has an end.
  void EndRun(const absl::Status& status);
  // Agree(), Withdraw() and BeginRun() each raise it.
  int64_t turns() const { return turns_; }
  // What a kernel calls with the number of a rank that has not succeeded.
  const CallbackSite& failed_vote() const { return failed_vote_; }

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
  std::shared_ptr<void> HoldStalls() const;
  // It also fails if another rank connects for a later turn.
  absl::Status Connect(int64_t generation);
  absl::Status PlanSite(PlannedCollective& collective, bool record);
  std::optional<Watch::Clock::time_point> Look();

  // Lets each rank in this process fail its run for the first cause among them.
  static void ShareFailures(Neighbours& neighbours);

  // These need the mutex.
  // Gives the generation of a new link, if it must connect, and an error if the others have given this turn up.
  absl::StatusOr<std::optional<int64_t>> BeginTurn(std::shared_ptr<void> hold);
  // This rank enqueues nothing more in its turn.
  void PassOnHold();
  // A failure elsewhere, in this turn or before it.
  absl::Status FindFailure(int64_t turn);
  // Fails on all ranks the turns from `first_turn` to this rank's last.
  void GiveUp(const absl::Status& reason, int64_t first_turn);
  void Leave(const absl::Status& reason);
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
  CallbackSite failed_vote_;

  std::mutex mutex_;
  // Null while it is not connected.
  std::shared_ptr<Neighbours::Link> link_;
  std::atomic<int64_t> turns_ = 0;
  // A clean-up that waited for one rank's kernel would stall the rank for which that kernel waits.
  std::shared_ptr<void> hold_;
  // The last one, until it is known to have ended.
  std::shared_ptr<StopToken> run_;
  int64_t run_turn_ = 0;
  bool run_has_callbacks_ = false;
  Neighbours::Failure refusal_;
  bool is_enqueued_ = false;
  Watch::Clock::time_point deadline_;
  bool is_watching_ = false;
  // Last, so that it goes before what its function uses.
  std::optional<Watch> watch_;
};

// For code that may refuse a turn before the communicator hears of it. Unless it has by the end of the scope, the rank
// withdraws, so that the others do not take its next turn for this one.
class ExpectedTurn {
 public:
  explicit ExpectedTurn(Communicator* communicator)
      : communicator_(communicator), turns_(communicator ? communicator->turns() : 0) {}
  ExpectedTurn(const ExpectedTurn&) = delete;
  ~ExpectedTurn() {
    if (communicator_ && communicator_->turns() == turns_)
      communicator_->Withdraw(reason_.ok() ? absl::AbortedError("its call was refused") : reason_);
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
