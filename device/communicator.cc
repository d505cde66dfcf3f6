#include "device/communicator.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <future>
#include <thread>

#include "base/callback_scope.h"
#include "base/exceptions.h"
#include "base/math.h"
#include "base/status.h"

namespace thunkrt {
namespace {

constexpr double kSecondsBetweenLooks = 0.002;

// All exchanges are of one size, so that ranks that are at different ones can still say so.
struct Offer {
  enum Purpose : uint64_t { kConnect, kAgree, kPlan, kRecord, kLaunch };

  Purpose purpose = kConnect;
  // The same on all ranks.
  uint64_t hash = 0;
  // The highest counts.
  uint64_t number = 0;
};

// `difference` reads on from "ranks 0 and 2".
absl::StatusOr<uint64_t> Settle(CollectiveLibrary& library, const Offer& mine, std::string_view difference,
                                StopCheck check_stop) {
  THUNKRT_ASSIGN_OR_RETURN(const std::string bytes, library.Exchange(BytesOf(mine), check_stop));
  std::vector<Offer> offers(bytes.size() / sizeof mine);
  std::memcpy(offers.data(), bytes.data(), bytes.size());
  for (size_t rank = 1; rank < offers.size(); ++rank) {
    if (offers[rank].purpose != offers[0].purpose) difference = "do not create and run their executors in one order";
    if (offers[rank].purpose != offers[0].purpose || offers[rank].hash != offers[0].hash)
      return Invalid(kRanksDisagree, ": ranks 0 and ", rank, " ", difference);
  }
  return std::ranges::max(offers, {}, &Offer::number).number;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Communicator>> Communicator::Create(std::shared_ptr<Device> device, int rank,
                                                                   int rank_count,
                                                                   std::unique_ptr<CollectiveLibrary> library,
                                                                   std::shared_ptr<Neighbours> neighbours,
                                                                   const CommunicatorOptions& options) {
  if (!(options.timeout_seconds > 0))
    return Invalid("the communicator's timeout is ", options.timeout_seconds, " seconds but must be more than 0");
  std::shared_ptr<Communicator> made(new Communicator);
  THUNKRT_ASSIGN_OR_RETURN(made->marks_, device->AllocatePinned(sizeof(Marks)));
  made->device_ = std::move(device);
  made->rank_ = rank;
  made->rank_count_ = rank_count;
  made->options_ = options;
  made->library_ = std::move(library);
  made->neighbours_ = neighbours ? std::move(neighbours) : std::make_shared<Neighbours>();
  made->failed_vote_ = {.operands = {Shape{ElementType::kS64}},
                        .failure = std::string(kFailedElsewhere),
                        .failure_end = " failed",
                        .before_failure = [neighbours = made->neighbours_] { ShareFailures(*neighbours); }};
  const std::lock_guard lock(made->neighbours_->mutex_);
  made->neighbours_->members_.push_back(made);
  return made;
}

bool Communicator::shares_gpu() const {
  const DeviceDescription& own = device_->description();
  return own.platform != "host" && std::ranges::any_of(neighbours_->members_, [&](const auto& member) {
           const std::shared_ptr<Communicator> other = member.lock();
           return other && other.get() != this && other->device_->description().ordinal == own.ordinal;
         });
}

absl::Status Communicator::TimedOut(std::string_view what, double seconds) const {
  return absl::DeadlineExceededError(
      absl::StrCat("rank ", rank_, " waited ", seconds, " seconds for the others ", what, ", which is its timeout"));
}

absl::Status Communicator::FindFailure(int64_t turn) {
  THUNKRT_RETURN_IF_ERROR(library_->Poll());
  const std::lock_guard lock(neighbours_->mutex_);
  return link_->failure.turn <= turn ? link_->failure.status : absl::OkStatus();
}

void Communicator::GiveUp(const absl::Status& reason, int64_t first_turn) {
  // First, so that nothing takes what the collectives leave for a result.
  if (run_) run_->Fail(reason);
  const bool is_shared = reason.message().starts_with(kRanksDisagree) || reason.message().starts_with(kFailedElsewhere);
  const absl::Status news =
      is_shared ? reason : absl::AbortedError(absl::StrCat(kFailedElsewhere, rank_, " failed: ", reason.message()));
  {
    const std::lock_guard lock(neighbours_->mutex_);
    // Otherwise the others know, and the newest link may already be for a later turn.
    if (turns_ > neighbours_->given_up_.turn) {
      neighbours_->given_up_ = {news, turns_};
      if (const auto& newest = neighbours_->newest_; newest && newest->failure.status.ok())
        newest->failure = {news, first_turn};
    }
    hold_ = nullptr;
    neighbours_->holds_.erase(neighbours_->holds_.begin(), neighbours_->holds_.upper_bound(turns_));
    if (link_ && link_->failure.status.ok()) return;
  }
  Leave(news);
}

void Communicator::Leave(const absl::Status& reason) {
  if (!link_) return;
  {
    const std::lock_guard lock(neighbours_->mutex_);
    link_->failure.status.Update(reason);
  }
  link_ = nullptr;
  std::atomic_ref(marks()->is_aborted) = 1;
  library_->Abort();
}

absl::StatusOr<std::optional<int64_t>> Communicator::BeginTurn(std::shared_ptr<void> hold) {
  ++turns_;
  if (const absl::Status failure = link_ ? FindFailure(INT64_MAX) : absl::OkStatus(); !failure.ok()) Leave(failure);
  const std::lock_guard lock(neighbours_->mutex_);
  if (turns_ <= neighbours_->given_up_.turn) return neighbours_->given_up_.status;
  hold_ = std::move(hold);
  if (link_) return std::nullopt;
  std::shared_ptr<Neighbours::Link>& newest = neighbours_->newest_;
  if (!newest || !newest->failure.status.ok())
    newest = std::make_shared<Neighbours::Link>(Neighbours::Link{.generation = newest ? newest->generation + 1 : 0});
  link_ = newest;
  *marks() = {};
  return link_->generation;
}

std::shared_ptr<void> Communicator::HoldStalls() const {
  return neighbours_->members_.size() > 1 ? library_->HoldStalls() : nullptr;
}

void Communicator::PassOnHold() {
  if (!hold_) return;
  const std::lock_guard lock(neighbours_->mutex_);
  auto& holds = neighbours_->holds_;
  holds.emplace(turns_, std::move(hold_));
  if (holds.count(turns_) == neighbours_->members_.size() || turns_ <= neighbours_->given_up_.turn) holds.erase(turns_);
}

void Communicator::AnnounceRefusal() {
  if (run_ || refusal_.status.ok()) return;
  const Neighbours::Failure refusal = std::exchange(refusal_, {});
  GiveUp(refusal.status, refusal.turn);
}

absl::Status Communicator::CheckNotInCallback() {
  if (!IsInCallback()) return absl::OkStatus();
  const std::lock_guard lock(mutex_);
  FollowRun();
  if (!run_ || !run_has_callbacks_) return absl::OkStatus();
  return absl::FailedPreconditionError("a callback cannot use a communicator whose run may be waiting for it");
}

void Communicator::Withdraw(const absl::Status& reason) {
  // What it was refused is no turn that the others take.
  if (!CheckNotInCallback().ok()) return;
  const std::lock_guard lock(mutex_);
  ++turns_;
  if (refusal_.status.ok()) refusal_ = {reason, turns_};
  FollowRun();
}

void Communicator::ShareFailures(Neighbours& neighbours) {
  // Once for the rank that failed to tell, and once for the others to hear.
  for (int pass = 0; pass < 2; ++pass) {
    for (const std::weak_ptr<Communicator>& member : neighbours.members_) {
      const std::shared_ptr<Communicator> rank = member.lock();
      if (!rank) continue;
      const std::lock_guard lock(rank->mutex_);
      rank->FollowRun();
    }
  }
}

void Communicator::FollowRun() {
  if (!run_) return AnnounceRefusal();
  const std::shared_ptr<const Event> end = run_->end();
  const absl::StatusOr<bool> has_ended = end ? end->Reached() : is_enqueued_;
  absl::Status status = run_->status();
  status.Update(has_ended.status());
  if (status.ok() && !*has_ended && link_) {
    status = FindFailure(run_turn_);
    if (std::atomic_ref(marks()->has_entered).exchange(0) != 0 || std::atomic_ref(marks()->is_inside) == 0) {
      deadline_ = Watch::After(options_.timeout_seconds);
    } else if (Watch::Clock::now() > deadline_) {
      status.Update(TimedOut("in a collective", options_.timeout_seconds));
    }
  }
  if (!status.ok()) GiveUp(status, run_turn_);
  if (is_enqueued_ && has_ended.value_or(true)) run_ = nullptr;
  AnnounceRefusal();
}

std::optional<Watch::Clock::time_point> Communicator::Look() {
  const std::lock_guard lock(mutex_);
  // It goes on once more after a run, so that runs that follow closely keep one watch.
  is_watching_ = run_ != nullptr;
  FollowRun();
  return is_watching_ ? std::optional(Watch::After(kSecondsBetweenLooks)) : std::nullopt;
}

absl::Status Communicator::AwaitLastRun(StopCheck check_stop) {
  THUNKRT_RETURN_IF_ERROR(CheckNotInCallback());
  std::shared_ptr<Neighbours::Link> shared;
  const auto has_ended = [&] {
    const std::lock_guard lock(mutex_);
    FollowRun();
    shared = link_;
    return run_ == nullptr;
  };
  THUNKRT_RETURN_IF_ERROR(PollUntil(has_ended, check_stop));
  // Otherwise one whose run was stopped at its very end would spoil the next.
  for (const std::weak_ptr<Communicator>& member : neighbours_->members_) {
    const std::shared_ptr<Communicator> other = member.lock();
    const auto knows = [&] {
      const std::lock_guard lock(other->mutex_);
      if (other->run_ && other->run_turn_ <= turns_) other->FollowRun();
      return !other->run_ || other->run_turn_ > turns_ || other->link_ != shared;
    };
    if (other && shared) THUNKRT_RETURN_IF_ERROR(PollUntil(knows, check_stop));
  }
  return absl::OkStatus();
}

absl::Status Communicator::WaitForOthers(std::string_view what, absl::FunctionRef<absl::Status(StopCheck)> wait,
                                         int timeouts) {
  const double seconds = timeouts * options_.timeout_seconds;
  const Watch::Clock::time_point deadline = Watch::After(seconds);
  const auto check_stop = [&] {
    const std::lock_guard lock(mutex_);
    if (run_) THUNKRT_RETURN_IF_ERROR(run_->status());
    if (!link_) return absl::AbortedError("the communicator has failed");
    THUNKRT_RETURN_IF_ERROR(FindFailure(INT64_MAX));
    return Watch::Clock::now() > deadline ? TimedOut(what, seconds) : absl::OkStatus();
  };
  absl::Status status = check_stop();
  if (status.ok()) status = wait(check_stop);
  if (status.ok()) return status;
  const std::lock_guard lock(mutex_);
  GiveUp(status, turns_);
  return status;
}

absl::Status Communicator::Connect(int64_t generation) {
  ++connections_;
  int64_t furthest = 0;
  const auto connect = [&](StopCheck check_stop) {
    THUNKRT_RETURN_IF_ERROR(library_->Connect(generation, check_stop));
    THUNKRT_ASSIGN_OR_RETURN(furthest, Settle(*library_, {Offer::kConnect, 0, uint64_t(turns())}, "", check_stop));
    return absl::OkStatus();
  };
  // After a failure, a rank in another process may need one timeout just to learn of it.
  THUNKRT_RETURN_IF_ERROR(WaitForOthers("to connect", connect, connections_ > 1 ? 2 : 1));
  if (turns_ == furthest) return absl::OkStatus();
  // Ranks in other processes have gone on, and wait on this link.
  const std::lock_guard lock(neighbours_->mutex_);
  neighbours_->given_up_ = {absl::AbortedError("it has already failed on another rank"), furthest - 1};
  return neighbours_->given_up_.status;
}

absl::Status Communicator::Agree(uint64_t fingerprint) {
  THUNKRT_RETURN_IF_ERROR(AwaitLastRun(absl::OkStatus));
  std::shared_ptr<void> hold = HoldStalls();
  std::unique_lock lock(mutex_);
  THUNKRT_ASSIGN_OR_RETURN(const std::optional<int64_t> generation, BeginTurn(std::move(hold)));
  lock.unlock();
  if (generation) THUNKRT_RETURN_IF_ERROR(Connect(*generation));
  return WaitForOthers("to create an executor", [&](StopCheck check_stop) {
    return Settle(*library_, {Offer::kAgree, fingerprint}, "were given different programs, or sizes for them",
                  check_stop)
        .status();
  });
}

absl::Status Communicator::EndCreation(const absl::Status& status) {
  if (status.ok()) {
    THUNKRT_RETURN_IF_ERROR(WaitForOthers("to create an executor", [&](StopCheck check_stop) {
      return Settle(*library_, {Offer::kAgree}, "", check_stop).status();
    }));
  }
  const std::lock_guard lock(mutex_);
  status.ok() ? PassOnHold() : GiveUp(status, turns_);
  return status;
}

absl::Status Communicator::BeginRun(std::shared_ptr<StopToken> run, bool has_callbacks) {
  if (absl::Status status = AwaitLastRun([&] { return run->status(); }); !status.ok()) {
    Withdraw(status);
    return status;
  }
  std::shared_ptr<void> hold = HoldStalls();
  std::unique_lock lock(mutex_);
  THUNKRT_ASSIGN_OR_RETURN(const std::optional<int64_t> generation, BeginTurn(std::move(hold)));
  run_ = std::move(run);
  run_turn_ = turns_;
  run_has_callbacks_ = has_callbacks;
  is_enqueued_ = false;
  deadline_ = Watch::After(options_.timeout_seconds);
  lock.unlock();
  absl::Status connected = generation ? Connect(*generation) : absl::OkStatus();
  lock.lock();
  if (!connected.ok()) {
    run_ = nullptr;
    return connected;
  }
  if (std::exchange(is_watching_, true)) return absl::OkStatus();
  lock.unlock();
  watch_.emplace(Watch::After(kSecondsBetweenLooks), [this] { return Look(); });
  return absl::OkStatus();
}

absl::Status Communicator::AwaitLaunch() {
  return WaitForOthers("to start a run", [&](StopCheck check_stop) {
    return Settle(*library_, {Offer::kLaunch}, "", check_stop).status();
  });
}

void Communicator::EndRun(const absl::Status& status) {
  const std::lock_guard lock(mutex_);
  if (!run_ || is_enqueued_) return;
  is_enqueued_ = true;
  PassOnHold();
  run_->Fail(status);
  if (!run_->status().ok()) FollowRun();
}

absl::Status Communicator::PlanSite(PlannedCollective& collective, bool record) {
  CollectiveSite& site = collective.site_;
  collective.connection_ = connections_;
  return WaitForOthers("to plan a collective", [&](StopCheck check_stop) {
    const std::string difference = absl::StrCat("differ in their sizes or mode, at ", site.description);
    THUNKRT_ASSIGN_OR_RETURN(
        site.number, Settle(*library_, {Offer::kPlan, site.problem.Hash() + record, ++sites_}, difference, check_stop));
    sites_ = site.number;
    if (record) {
      const absl::StatusOr<std::shared_ptr<Operation>> recorded = library_->Plan(site, /*record=*/true, check_stop);
      if (!absl::IsUnimplemented(recorded.status())) THUNKRT_RETURN_IF_ERROR(recorded.status());
      // NCCL needs all ranks to record a call, or none.
      THUNKRT_ASSIGN_OR_RETURN(const uint64_t any_cannot,
                               Settle(*library_, {Offer::kRecord, 0, !recorded.ok()}, "", check_stop));
      if (!any_cannot) {
        collective.planned_ = *recorded;
        return absl::OkStatus();
      }
      collective.unrecordable_ = recorded.ok() ? "another rank cannot record it" : recorded.status().message();
    }
    THUNKRT_ASSIGN_OR_RETURN(collective.planned_, library_->Plan(site, /*record=*/false, check_stop));
    return absl::OkStatus();
  });
}

absl::StatusOr<std::shared_ptr<PlannedCollective>> Communicator::Plan(CollectiveProblem problem,
                                                                      std::string description, bool record) {
  const int64_t out_offset = RoundUp(problem.operand_bytes, kMaxAlignment);
  const int64_t bytes = out_offset + problem.out_bytes;
  if (!staging_ || staging_->bytes() < bytes) {
    THUNKRT_ASSIGN_OR_RETURN(Memory memory, library_->Allocate(std::max(bytes, staging_ ? 2 * staging_->bytes() : 0)));
    staging_ = std::make_shared<const Memory>(std::move(memory));
  }
  auto collective = std::make_shared<PlannedCollective>();
  collective->communicator_ = shared_from_this();
  collective->staging_ = staging_;
  collective->site_ = {std::move(problem), staging_->data(), static_cast<char*>(staging_->data()) + out_offset,
                       std::move(description)};
  if (!record) collective->unrecordable_ = "its executor is in stream mode";
  THUNKRT_RETURN_IF_ERROR(PlanSite(*collective, record));
  return collective;
}

absl::Status Communicator::Renew(absl::Span<const Command> commands) {
  absl::Status status;
  ForEachCommand(commands, [&](const Command& command) {
    const auto* call = command.get<Command::Call>();
    auto* collective = call ? dynamic_cast<PlannedCollective*>(call->operation.get()) : nullptr;
    if (status.ok() && collective && collective->connection_ != connections_)
      status = command.Blame(PlanSite(*collective, collective->unrecordable_.empty()));
  });
  return status;
}

absl::Status ForEachRank(int rank_count, absl::FunctionRef<absl::Status(int rank)> work) {
  std::vector<absl::Status> results(std::max(rank_count, 0));
  THUNKRT_RETURN_IF_ERROR(CatchExceptions([&] {
    // None begins unless all can, since the others would then be a turn ahead for good.
    bool all_exist = false;
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    std::promise<void> start;
    const std::shared_future<void> started = start.get_future();
    for (int rank = 0; rank < rank_count; ++rank) {
      threads.emplace_back([&, rank, started] {
        started.wait();
        if (all_exist) results[rank] = CatchExceptions([&] { return work(rank); });
      });
    }
    all_exist = true;
    start.set_value();
    return absl::OkStatus();
  }));
  absl::Status any;
  for (int rank = 0; rank < rank_count; ++rank) {
    const absl::Status& result = results[rank];
    if (result.ok() || result.message().find(kFailedElsewhere) != std::string_view::npos) {
      any.Update(result);
    } else {
      return rank_count == 1 || result.message().starts_with(kRanksDisagree) ? result
                                                                             : At(absl::StrCat("rank ", rank), result);
    }
  }
  return any;
}

}  // namespace thunkrt
