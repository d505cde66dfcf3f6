#include "device/communicator.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include "base/exceptions.h"
#include "base/math.h"
#include "base/status.h"

namespace thunkrt {
namespace {

constexpr double kSecondsBetweenLooks = 0.002;

// All exchanges are of one size, so that ranks that are at different ones can still say so.
struct Offer {
  enum Purpose : uint64_t { kConnect, kAgree, kPlan, kRecord };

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

absl::Status Communicator::FindFailure(int64_t run) {
  THUNKRT_RETURN_IF_ERROR(library_->Poll());
  const std::lock_guard lock(neighbours_->mutex_);
  return failure_->run <= run ? failure_->status : absl::OkStatus();
}

void Communicator::Disconnect(const absl::Status& reason, int64_t run) {
  // First, so that nothing takes what the collectives leave for a result.
  if (run_) run_->Fail(reason);
  if (!failure_) return;
  {
    const std::lock_guard lock(neighbours_->mutex_);
    const bool is_shared =
        reason.message().starts_with(kRanksDisagree) || reason.message().starts_with(kFailedElsewhere);
    if (failure_->status.ok()) {
      failure_->status =
          is_shared ? reason : absl::AbortedError(absl::StrCat(kFailedElsewhere, rank_, " failed: ", reason.message()));
      failure_->run = run;
      failure_->is_of_run = run <= runs_;
    }
  }
  failure_ = nullptr;
  std::atomic_ref(marks()->is_aborted) = 1;
  library_->Abort();
}

void Communicator::Fail(const absl::Status& reason) {
  const std::lock_guard lock(mutex_);
  Disconnect(reason, run_ ? run_number_ : runs_ + 1);
}

bool Communicator::JoinNeighbours() {
  if (failure_) return false;
  const std::lock_guard lock(neighbours_->mutex_);
  // One that failed before this rank came is still news to it.
  std::shared_ptr<Neighbours::Failure>& current = neighbours_->current_;
  if (current == last_failure_)
    current =
        std::make_shared<Neighbours::Failure>(Neighbours::Failure{.generation = current ? current->generation + 1 : 0});
  failure_ = last_failure_ = current;
  return true;
}

void Communicator::AnnounceRefusal() {
  if (run_ || refusal_.status.ok()) return;
  const Neighbours::Failure refusal = std::exchange(refusal_, {});
  if (failure_ && !FindFailure(refusal.run - 1).ok()) Disconnect(FindFailure(refusal.run - 1), refusal.run - 1);
  JoinNeighbours();
  Disconnect(refusal.status, refusal.run);
}

void Communicator::Withdraw(const absl::Status& reason) {
  const std::lock_guard lock(mutex_);
  ++turns_;
  if (refusal_.status.ok()) refusal_ = {reason, runs_ + 1};
  FollowRun();
}

void Communicator::SkipRun(const absl::Status& reason) {
  const std::lock_guard lock(mutex_);
  ++turns_;
  ++runs_;
  if (refusal_.status.ok()) refusal_ = {reason, runs_};
  FollowRun();
}

void Communicator::FollowRun() {
  if (!run_) return AnnounceRefusal();
  const std::shared_ptr<const Event> end = run_->end();
  const absl::StatusOr<bool> has_ended = end ? end->Reached() : is_enqueued_;
  absl::Status status = run_->status();
  status.Update(has_ended.status());
  if (status.ok() && !*has_ended && failure_) {
    status = FindFailure(run_number_);
    if (std::atomic_ref(marks()->has_entered).exchange(0) != 0 || std::atomic_ref(marks()->is_inside) == 0) {
      deadline_ = Watch::After(options_.timeout_seconds);
    } else if (Watch::Clock::now() > deadline_) {
      status.Update(TimedOut("in a collective", options_.timeout_seconds));
    }
  }
  if (!status.ok()) Disconnect(status, run_number_);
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
  std::shared_ptr<Neighbours::Failure> shared;
  const auto has_ended = [&] {
    const std::lock_guard lock(mutex_);
    FollowRun();
    shared = failure_;
    return run_ == nullptr;
  };
  THUNKRT_RETURN_IF_ERROR(PollUntil(has_ended, check_stop));
  // Otherwise one whose run was stopped at its very end would spoil the next.
  for (const std::weak_ptr<Communicator>& member : neighbours_->members_) {
    const std::shared_ptr<Communicator> other = member.lock();
    const auto knows = [&] {
      const std::lock_guard lock(other->mutex_);
      if (other->run_ && other->run_number_ <= runs_) other->FollowRun();
      return !other->run_ || other->run_number_ > runs_ || other->failure_ != shared;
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
    if (!failure_) return absl::AbortedError("the communicator has failed");
    THUNKRT_RETURN_IF_ERROR(FindFailure(INT64_MAX));
    return Watch::Clock::now() > deadline ? TimedOut(what, seconds) : absl::OkStatus();
  };
  absl::Status status = check_stop();
  if (status.ok()) status = wait(check_stop);
  if (!status.ok()) Fail(status);
  return status;
}

absl::StatusOr<int64_t> Communicator::Connect(int64_t next_run) {
  {
    const std::lock_guard lock(mutex_);
    if (!JoinNeighbours()) return next_run;
    *marks() = {};
  }
  ++connections_;
  const auto connect = [&](StopCheck check_stop) {
    THUNKRT_RETURN_IF_ERROR(library_->Connect(last_failure_->generation, check_stop));
    THUNKRT_ASSIGN_OR_RETURN(next_run, Settle(*library_, {Offer::kConnect, 0, uint64_t(next_run)}, "", check_stop));
    return absl::OkStatus();
  };
  // After a failure, a rank in another process may need one timeout just to learn of it.
  THUNKRT_RETURN_IF_ERROR(WaitForOthers("to connect", connect, connections_ > 1 ? 2 : 1));
  return next_run;
}

absl::Status Communicator::Agree(uint64_t fingerprint) {
  ++turns_;
  THUNKRT_RETURN_IF_ERROR(AwaitLastRun(absl::OkStatus));
  {
    const std::lock_guard lock(mutex_);
    if (const absl::Status failure = failure_ ? FindFailure(runs_) : absl::OkStatus(); !failure.ok())
      Disconnect(failure, runs_);
  }
  THUNKRT_RETURN_IF_ERROR(Connect(runs_ + 1).status());
  return WaitForOthers("to create an executor", [&](StopCheck check_stop) {
    THUNKRT_ASSIGN_OR_RETURN(const uint64_t runs,
                             Settle(*library_, {Offer::kAgree, fingerprint, uint64_t(runs_)},
                                    "were given different programs, or sizes for them", check_stop));
    const std::lock_guard lock(mutex_);
    first_live_run_ = runs_ = static_cast<int64_t>(runs);
    return absl::OkStatus();
  });
}

absl::Status Communicator::BeginRun(std::shared_ptr<StopToken> run) {
  absl::Status status = AwaitLastRun([&] { return run->status(); });
  std::unique_lock lock(mutex_);
  const int64_t number = ++runs_;
  ++turns_;
  if (!status.ok()) {
    if (refusal_.status.ok()) refusal_ = {status, number};
    AnnounceRefusal();
    return status;
  }
  if (failure_ && !FindFailure(number - 1).ok()) Disconnect(FindFailure(number - 1), number - 1);
  if (!failure_ && last_failure_) {
    // A neighbour that has refused this run will not come to connect for it.
    const std::lock_guard neighbours_lock(neighbours_->mutex_);
    if (last_failure_->is_of_run && last_failure_->run >= number) return last_failure_->status;
  }
  run_ = std::move(run);
  run_number_ = number;
  is_enqueued_ = false;
  deadline_ = Watch::After(options_.timeout_seconds);
  lock.unlock();
  const absl::StatusOr<int64_t> furthest = Connect(number);
  first_live_run_ = std::max(first_live_run_, furthest.value_or(0));
  lock.lock();
  if (!furthest.ok() || number < first_live_run_) {
    run_ = nullptr;
    THUNKRT_RETURN_IF_ERROR(furthest.status());
    return absl::AbortedError("the run was stopped: it has already failed on another rank");
  }
  if (std::exchange(is_watching_, true)) return absl::OkStatus();
  lock.unlock();
  watch_.emplace(Watch::After(kSecondsBetweenLooks), [this] { return Look(); });
  return absl::OkStatus();
}

void Communicator::EndRun(const absl::Status& status) {
  const std::lock_guard lock(mutex_);
  if (!run_ || run_number_ != runs_) return;
  is_enqueued_ = true;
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
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (int rank = 0; rank < rank_count; ++rank)
      threads.emplace_back([&, rank] { results[rank] = CatchExceptions([&] { return work(rank); }); });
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
