#include "runtime/executor.h"

#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "runtime/bound_state.h"
#include "runtime/captured_run.h"
#include "runtime/host_loop.h"
#include "runtime/run_order.h"
#include "runtime/runs_in_flight.h"
#include "runtime/specialization_cache.h"

namespace thunkrt {
namespace {

absl::Status CheckDevice(std::string_view what, const Device& given, const Executable& executable) {
  if (&given == &executable.device()) return absl::OkStatus();
  const std::string device = executable.device().description().id();
  if (const std::string other = given.description().id(); other != device) {
    return Invalid(what, " is of ", other, " but the executable is loaded on ", device);
  }
  return absl::OkStatus();
}

absl::Status CheckRunOptions(const RunOptions& options, const Program& program) {
  for (const Feed& feed : program.feeds()) {
    const auto found = options.feeds.find(feed.name);
    if (found == options.feeds.end() || found->second == nullptr)
      return Invalid("no queue is given for feed \"", feed.name, "\"");
  }
  return absl::OkStatus();
}

absl::Status CheckExecutorOptions(const ExecutorOptions& options, const Executable& executable) {
  THUNKRT_RETURN_IF_ERROR(CheckDevice("the stream", options.stream->device(), executable));
  if (options.stream->IsCapturing()) {
    return absl::FailedPreconditionError("the stream is being captured; give it to the run instead of to the executor");
  }
  if (!(options.callback_timeout >= 0))
    return Invalid("callback_timeout is ", options.callback_timeout, " but must be 0 or more");
  if (options.kept_sizes.value_or(1) < 1)
    return Invalid("kept_sizes is ", *options.kept_sizes, " but must be at least 1");
  if (options.arena_per_run && (options.arena || !executable.program().sizes().empty()))
    return Invalid("arena_per_run goes with neither a shared arena nor run-time sizes");
  if (options.communicator) {
    THUNKRT_RETURN_IF_ERROR(CheckDevice("the communicator", options.communicator->device(), executable));
  } else if (executable.program().has_collectives()) {
    return Invalid("the program has collectives, so its executor needs a communicator");
  }
  return options.arena ? CheckDevice("the arena", options.arena->device(), executable) : absl::OkStatus();
}

}  // namespace

// Members go in reverse order, so the specializations go before their stream.
struct Executor::State {
  State(std::shared_ptr<const Executable> executable, ExecutorOptions options, std::shared_ptr<Stream> home)
      : executable(std::move(executable)),
        options(std::move(options)),
        order(std::move(home)),
        specializations(*this->executable, this->options, order) {}

  absl::Status Plan() {
    THUNKRT_RETURN_IF_ERROR(specializations.Start(*options.stream));
    const Specialization& specialized = specializations.largest();
    const Program& program = executable->program();
    THUNKRT_ASSIGN_OR_RETURN(bound, BoundState::Create(program, options.state, specialized.binder));
    runs.emplace(specialized.slots.stop_flags(), order,
                 /*single_launch=*/options.mode == Mode::kGraph && specializations.host_driven().empty(),
                 /*may_fail=*/program.calls_host());
    return absl::OkStatus();
  }

  absl::Status PlanWithRanks() {
    THUNKRT_RETURN_IF_ERROR(options.communicator->Agree(executable->program().fingerprint()));
    return options.communicator->EndCreation(Plan());
  }

  // Null unless its runs involve other ranks.
  Communicator* ranks() const { return executable->program().has_collectives() ? options.communicator.get() : nullptr; }

  bool IsNewToRanks(const Specialization& specialized) const {
    return ranks() && specialized.connection != ranks()->connection();
  }

  absl::Status Run(absl::Span<const Binding> bindings, const RunOptions& run) {
    const std::shared_ptr<Stream>& stream = run.stream ? run.stream : options.stream;
    THUNKRT_RETURN_IF_ERROR(CheckDevice("the stream", stream->device(), *executable));
    THUNKRT_ASSIGN_OR_RETURN(bindings, bound.With(bindings));
    if (stream->IsCapturing()) return Capture(bindings, run, *stream);
    THUNKRT_RETURN_IF_ERROR(CheckRunOptions(run, executable->program()));
    // Before specializing, which takes time and may wait for earlier runs.
    THUNKRT_ASSIGN_OR_RETURN(const RunsInFlight::Run* entry, runs->Add(run));
    const absl::Status begun =
        ranks() ? ranks()->BeginRun(entry->token, !executable->program().callbacks().empty()) : absl::OkStatus();
    const absl::StatusOr<Specialization*> specialized = begun.ok() ? Bind(bindings, run, *entry->token) : begun;
    if (!specialized.ok()) {
      runs->Withdraw();
      return specialized.status();
    }
    runs->FollowProducers((*specialized)->executable->program().parameters(), bindings);
    return Start(**specialized, run, *entry, stream);
  }

  absl::Status Capture(absl::Span<const Binding> bindings, const RunOptions& run, Stream& stream) {
    if (run.timeout_seconds || run.stop) return Invalid("a run that is captured cannot have a timeout or a stop token");
    if (executable->program().calls_host()) {
      return absl::FailedPreconditionError(
          "the stream is being captured, but the program has a callback, an Assert, a bound to check or a collective");
    }
    THUNKRT_ASSIGN_OR_RETURN(const Specialization* specialized,
                             specializations.Find(run.sizes, counters, absl::OkStatus));
    return CaptureRun(*specialized, options, bindings, stream);
  }

  absl::StatusOr<Specialization*> Bind(absl::Span<const Binding> bindings, const RunOptions& run,
                                       const StopToken& stop) {
    THUNKRT_ASSIGN_OR_RETURN(Specialization* const specialized,
                             specializations.Find(run.sizes, counters, [&] { return stop.status(); }));
    THUNKRT_RETURN_IF_ERROR(TakeArena(specialized->slots, run.arena));
    THUNKRT_RETURN_IF_ERROR(specialized->binder.Bind(bindings, specialized->slots.addresses()));
    for (size_t i = 0; options.arena && i < bindings.size(); ++i) {
      const Buffer& buffer = *specialized->executable->program().parameters()[i];
      if (options.arena->Overlaps(bindings[i].data, buffer.shape.bytes())) {
        return Invalid(Name(buffer.role), " \"", buffer.name, "\" overlaps the memory that was supplied for the arena");
      }
    }
    if (IsNewToRanks(*specialized)) {
      DropRecordings(specialized->schedule.steps);
      THUNKRT_RETURN_IF_ERROR(ranks()->Renew(specialized->commands));
    }
    return specialized;
  }

  absl::Status TakeArena(SlotTable& slots, const Binding& given) const {
    if (!options.arena_per_run)
      return given.data ? Invalid("the run is given an arena, but the executor has its own") : absl::OkStatus();
    if (slots.arena_bytes() == 0) return absl::OkStatus();
    if (given.bytes < slots.arena_bytes())
      return Invalid("the run's arena is ", given.bytes, " bytes, but ", slots.arena_bytes(), " are needed");
    if (given.data == slots.arena_base()) return absl::OkStatus();
    THUNKRT_RETURN_IF_ERROR(
        CheckMemory("the run's arena", Memory(given.data, given.bytes, nullptr), executable->device()));
    slots.PlaceArena(given.data);
    return absl::OkStatus();
  }

  absl::Status Launch(Specialization& specialized, HostLoop& loop) const {
    // To record, the driver may wait for the GPU and stall other threads. So no rank's kernel may be waiting yet.
    if (IsNewToRanks(specialized)) {
      THUNKRT_RETURN_IF_ERROR(loop.RecordAll(specialized.schedule.steps));
      THUNKRT_RETURN_IF_ERROR(ranks()->AwaitLaunch());
      specialized.connection = ranks()->connection();
    }
    return loop.Run(specialized.schedule);
  }

  absl::Status Enqueue(Specialization& specialized, HostLoop& loop, const StopToken& stop, Stream& stream) {
    // The caller's arena also orders runs that take nothing from it, which may share state with the others.
    if (!options.arena && (specializations.arena() == nullptr || specialized.slots.arena_bytes() == 0))
      return Launch(specialized, loop);
    const auto check_stop = [&] { return stop.status(); };
    return specializations.arena()->Use(specialized.slots.arena_bytes(), stream, check_stop, [&](void* base) {
      specialized.slots.PlaceArena(base);
      return Launch(specialized, loop);
    });
  }

  // Enqueues the run that was added last.
  absl::Status Start(Specialization& specialized, const RunOptions& run, const RunsInFlight::Run& entry,
                     const std::shared_ptr<Stream>& stream) {
    StopToken& stop = *entry.token;
    specialized.slots.addresses()[kStopSlot] = entry.flag;
    HostLoop loop(options, run, order.home(), *stream, specialized.slots, entry.token, counters);
    Mailbox* const mailbox = specializations.mailbox();
    absl::Status status = mailbox ? mailbox->Open(entry.token, entry.flag) : absl::OkStatus();
    if (status.ok()) status = order.Begin(*stream);
    if (status.ok()) {
      status = Enqueue(specialized, loop, stop, *stream);
      status.Update(order.End(stream));
    }
    if (run.stop) status = Locate(status);
    // What is in flight will give no result, and may never end without the rest.
    if (!status.ok() && loop.started() && !runs->IsShared()) stop.Fail(status);
    if (!entry.is_plain && (status.ok() || loop.started())) {
      const absl::StatusOr<std::shared_ptr<const Event>> end = order.EndOfRuns();
      stop.SetEnd(end.value_or(nullptr));
      status.Update(end.status());
      stop.Fail(end.status());
    }
    if (status.ok() || (run.stop && stop.end())) return status;
    if (!run.stop || loop.started()) {
      absl::Status device = stream->Wait();
      device.Update(order.Wait());
      if (!device.ok()) status = Locate(device);
    }
    if (mailbox) mailbox->Close(stop);
    runs->Withdraw();
    return status;
  }

  // Says of a kernel's fault which thunk it was in, or how to find out.
  absl::Status Locate(const absl::Status& status) const {
    if (!absl::StartsWith(status.message(), kKernelFault)) return status;
    if (options.mode == Mode::kGraph) {
      return {status.code(), absl::StrCat(status.message(), ". `thunkrt check` or stream mode names the thunk")};
    }
    const Command* command = specializations.FindOrigin(*specializations.largest().slots.trail());
    return command ? command->Blame(status) : status;
  }

  const std::shared_ptr<const Executable> executable;
  const ExecutorOptions options;
  RunOrder order;
  SpecializationCache specializations;
  // The leaves among the commands at the largest sizes, by their origin, once Launches() has been called.
  absl::flat_hash_map<const std::string*, std::vector<const Command*>> by_origin;
  BoundState bound;
  std::optional<RunsInFlight> runs;
  Counters counters;
};

Executor::Executor(std::unique_ptr<State> state) : state_(std::move(state)) {}

Executor::~Executor() {
  // The stream may hold later work of other executors, whose callbacks could be waiting for this thread.
  if (!state_->runs->HaveEnded()) state_->order.Drain();
}

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(std::shared_ptr<const Executable> executable,
                                                           ExecutorOptions options) {
  const std::shared_ptr<Communicator> communicator = options.communicator;
  ExpectedTurn expected(communicator.get());
  if (!executable) return Invalid("an executor needs an executable");
  if (!options.stream) {
    THUNKRT_ASSIGN_OR_RETURN(options.stream, executable->device().CreateStream());
  }
  if (absl::Status status = CheckExecutorOptions(options, *executable); !status.ok()) {
    expected.SetReason(status);
    return status;
  }
  // Two graphs with parallel paths in one CUDA context can wait for each other for ever (docs/distributed.md).
  if (communicator && communicator->shares_gpu()) options.overlap = false;
  // A borrowed stream may be capturing by the time that the executor's memory is freed.
  std::shared_ptr<Stream> home = options.stream;
  if (home->IsBorrowed()) {
    THUNKRT_ASSIGN_OR_RETURN(home, executable->device().CreateStream());
  }
  auto state = std::make_unique<State>(std::move(executable), std::move(options), std::move(home));
  THUNKRT_RETURN_IF_ERROR(communicator ? state->PlanWithRanks() : state->Plan());
  return std::unique_ptr<Executor>(new Executor(std::move(state)));
}

absl::Status Executor::Run(absl::Span<const Binding> bindings, const RunOptions& options) {
  Communicator* const ranks = state_->ranks();
  if (ranks == nullptr) return state_->Run(bindings, options);
  const int64_t turns = ranks->turns();
  absl::Status status = state_->Run(bindings, options);
  ranks->turns() == turns ? ranks->Withdraw(status) : ranks->EndRun(status);
  return status;
}

absl::Status Executor::Wait() {
  const absl::Status device = state_->order.Wait();
  const absl::Status stopped = state_->runs->Finish();
  return device.ok() ? stopped : state_->Locate(device);
}

void Executor::Cancel() { state_->runs->CancelAll(); }

bool Executor::IsSpecializedFor(const Sizes& sizes) const { return state_->specializations.Has(sizes); }
const Executable& Executor::executable() const { return *state_->executable; }
const std::vector<const Buffer*>& Executor::parameters() const { return state_->bound.parameters(); }
const std::vector<int64_t>& Executor::scratch_bytes() const { return state_->specializations.largest().scratch_bytes; }
Stream& Executor::stream() const { return *state_->options.stream; }
const ExecutorOptions& Executor::options() const { return state_->options; }
Communicator* Executor::communicator() const { return state_->ranks(); }
Mailbox* Executor::mailbox() const { return state_->specializations.mailbox(); }
const Block& Executor::commands() const { return state_->specializations.largest().commands; }
const Schedule& Executor::schedule() const { return state_->specializations.largest().schedule; }
const SlotTable& Executor::slots() const { return state_->specializations.largest().slots; }
const Counters& Executor::counters() const { return state_->counters; }
int64_t Executor::arena_bytes() const { return state_->specializations.arena_bytes(); }
const std::vector<std::string>& Executor::host_driven() const { return state_->specializations.host_driven(); }

absl::StatusOr<std::vector<KernelLaunch>> Executor::Launches(const Thunk& thunk) {
  if (state_->by_origin.empty()) {
    ForEachCommand(state_->specializations.largest().commands, [&](const Command& command) {
      // A thunk's commands lie side by side; any elsewhere are the second copy of a While's condition.
      std::vector<const Command*>& commands = state_->by_origin[command.origin];
      if (commands.empty() || commands.back() + 1 == &command) commands.push_back(&command);
    });
  }
  std::vector<KernelLaunch> launches;
  for (const Command* command : state_->by_origin[&thunk.where()]) {
    if (const auto* launch = command->get<Command::Launch>())
      launches.push_back({launch->kernel->name, launch->dimensions});
    const auto* call = command->get<Command::Call>();
    if (call == nullptr || !call->unrecordable.empty()) continue;
    const absl::StatusOr<std::vector<KernelLaunch>> recorded = state_->order.home().TrialRecord(*command);
    if (!recorded.ok() && !call->foreign) return command->Blame(recorded.status());
    if (recorded.ok()) launches.insert(launches.end(), recorded->begin(), recorded->end());
  }
  return launches;
}

}  // namespace thunkrt
