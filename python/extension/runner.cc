#include "python/extension/runner.h"

#include <algorithm>
#include <deque>
#include <future>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "python/extension/feeds.h"

namespace thunkrt::python {
namespace {

// A caller that never waits is held back here, since each run in flight keeps its outputs.
constexpr int kMaxRunsInFlight = 32;
constexpr int kRunsAlwaysAllowed = 2;
constexpr int64_t kMaxBytesInFlight = int64_t{256} << 20;

Clock::time_point DeadlineOf(std::optional<double> timeout) {
  if (!timeout) return kNever;
  if (!(*timeout >= 0)) Raise(Invalid("the timeout is ", *timeout, " seconds but must be 0 or more"));
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(std::min(*timeout, 1e9)));
}

absl::Status CancelledByCaller() { return absl::CancelledError("the run was stopped: it was cancelled"); }

bool MayOverwrite(const Buffer& buffer, bool donate) {
  return buffer.writable && (!donate || (buffer.pooled && buffer.holders == 0 && buffer.bound == 1));
}

// Calls `function` with each peer of the buffer that is not `stream` itself.
void ForOtherPeers(const Buffer& buffer, const Stream& stream,
                   absl::FunctionRef<void(const std::shared_ptr<Stream>&)> function) {
  for (const auto& peer : buffer.peers) {
    if (peer->stream->native_handle() != stream.native_handle() && !peer->stream->IsCapturing()) function(peer->stream);
  }
}

// Makes the streams on which other libraries may use the buffers wait for the work.
void HoldBackOthers(const Work& work) {
  const Stream* last = nullptr;
  const auto hold_back = [&](const std::shared_ptr<Stream>& stream) {
    if (std::exchange(last, stream.get()) != stream.get()) Check(stream->WaitFor(work.end));
  };
  for (const nb::object& object : work.buffers) {
    const Buffer& buffer = AsBuffer(object);
    if (buffer.lender_stream) hold_back(buffer.lender_stream->stream);
    if (!buffer.peers.empty()) ForOtherPeers(buffer, *work.stream, hold_back);
  }
}

}  // namespace

Runner::Runner(Context& context, std::unique_ptr<Executor> executor, std::vector<nb::object> state,
               std::shared_ptr<Arena> arena)
    : context_(context),
      executor_(std::move(executor)),
      host_driven_(executor_->options().mode == Mode::kStream || !executor_->host_driven().empty()),
      state_(std::move(state)),
      arena_(std::move(arena)) {
  for (const auto* parameter : executor_->parameters()) roles_.push_back(parameter->role);
  bindings_.resize(roles_.size());
  for (const nb::object& buffer : state_) {
    if (buffer) ++AsBuffer(buffer).holders;
  }
  if (arena_) arena_->host_driven |= host_driven_;
}

Runner::~Runner() {
  context_.Drop(std::move(executor_));
  for (const nb::object& buffer : state_) {
    if (buffer) --AsBuffer(buffer).holders;
  }
}

void Runner::Run(Call& call) {
  if (call.buffers.size() != roles_.size())
    Raise(Invalid("the program has ", roles_.size(), " parameters but is given ", call.buffers.size()));
  for (size_t i = 0; i < roles_.size(); ++i) {
    if (state_[i]) call.buffers[i] = state_[i];
  }
  const Clock::time_point deadline = DeadlineOf(call.timeout);
  const std::shared_ptr<Work> work = StartInTurn(call, deadline);
  if (!work || (!call.wait && !call.timeout)) return;
  context_.AwaitEnd(work, deadline);
  if (last_ == work) last_.reset();
  Check(work->status);
}

void Runner::Wait() {
  if (const std::shared_ptr<Work> work = std::exchange(last_, nullptr)) {
    context_.AwaitEnd(work);
    Check(work->status);
  }
}

void Runner::Lend(std::optional<double> timeout, absl::FunctionRef<void(Executor&, const Interrupt&)> use) {
  const Clock::time_point deadline = DeadlineOf(timeout);
  const int64_t cancels = cancels_;
  TakeTurn(deadline);
  const absl::Cleanup release = [&] { busy_ = false; };
  MakeRoom(deadline, /*until_idle=*/true);
  CheckNotCancelledSince(cancels);
  const Interrupt interrupt = [&] { return stop_raised_ ? absl::CancelledError() : absl::OkStatus(); };
  if (const std::exception_ptr error = Supervise([&] { use(*executor_, interrupt); }, deadline, {}))
    std::rethrow_exception(error);
  Check(stopped_);
}

void Runner::Cancel() {
  ++cancels_;
  context_.Stop(*this, CancelledByCaller());
}

void Runner::CheckNotCancelledSince(int64_t cancels) const {
  if (cancels_ != cancels) Raise(CancelledByCaller());
}

void Runner::RaiseStop(const absl::Status& reason) {
  stopped_.Update(reason);
  stop_raised_ = true;
  executor_->Cancel();
}

// Gives null for a run that is captured.
std::shared_ptr<Work> Runner::StartInTurn(Call& call, Clock::time_point deadline) {
  // Until the work is in flight, nothing else tells another thread that the inputs are yet to be read.
  const auto hold_inputs = [&](int change) {
    for (size_t i = 0; i < roles_.size(); ++i) {
      if (role(i) == Role::kInput) AsBuffer(call.buffers[i]).holders += change;
    }
  };
  hold_inputs(1);
  const absl::Cleanup let_go = [&] { hold_inputs(-1); };
  const int64_t cancels = cancels_;
  TakeTurn(deadline);
  const absl::Cleanup release = [&] { busy_ = false; };
  if (call.stream && call.stream->IsCapturing()) {
    Capture(call);
    return nullptr;
  }
  MakeRoom(deadline, /*until_idle=*/false);
  CheckNotCancelledSince(cancels);
  return Start(call, deadline);
}

void Runner::TakeTurn(Clock::time_point deadline) {
  context_.CheckProcess();
  while (busy_.exchange(true)) Poll([&] { return !busy_; }, deadline, /*spin=*/false);
}

void Runner::MakeRoom(Clock::time_point deadline, bool until_idle) {
  context_.Reap();
  while (true) {
    std::shared_ptr<Work> oldest;
    int runs = 0;
    int64_t bytes = 0;
    for (const auto& work : context_.in_flight()) {
      if (work->runner.get() != this) continue;
      if (runs++ == 0) oldest = work;
      bytes += work->new_bytes;
    }
    const bool full = runs >= kMaxRunsInFlight || (runs >= kRunsAlwaysAllowed && bytes > kMaxBytesInFlight);
    if (!oldest || (!full && !until_idle && stopped_.ok())) break;
    context_.AwaitEnd(oldest, deadline);
  }
  stop_raised_ = false;
  // That lowers the stop flag. The runs that it covered have their errors already.
  if (!std::exchange(stopped_, absl::OkStatus()).ok() || until_idle)
    WithoutGil([&] { return executor_->Wait(); }).IgnoreError();
}

// The caller's graph outlives the call, so nothing can be allocated, copied or waited for on its behalf.
void Runner::Capture(const Call& call) {
  if (call.wait || call.timeout)
    Raise(Invalid("the stream is being captured, so the run can have no timeout and no array in host memory"));
  for (size_t i = 0; i < roles_.size(); ++i) {
    const nb::object& buffer = call.buffers[i];
    if (call.donate || !buffer || (role(i) != Role::kInput && !AsBuffer(buffer).writable)) {
      Raise(Invalid("the stream is being captured, so \"", executor_->executable().program().parameters()[i]->name,
                    "\" must be given as an array that the graph can write to on each replay"));
    }
    AwaitContents(buffer);
  }
  Bind(call);
  Check(WithoutGil([&] { return executor_->Run(bindings_, {.stream = call.stream, .sizes = call.sizes}); }));
}

std::shared_ptr<Work> Runner::Start(Call& call, Clock::time_point deadline) {
  auto work = std::make_shared<Work>(
      Work{.stream = call.stream ? call.stream : executor_->stream().shared_from_this(), .runner = shared_from_this()});
  Stream& stream = *work->stream;
  const std::vector<std::pair<size_t, nb::object>> originals = Complete(call, *work);
  work->buffers = call.buffers;
  for (const auto& [parameter, original] : originals) work->buffers.push_back(original);
  work->buffers.insert(work->buffers.end(), call.companions.begin(), call.companions.end());
  Order(call, *work);

  // From here on the buffers must be held until the stream is past them, whatever happens.
  std::exception_ptr error;
  try {
    for (const auto& [parameter, original] : originals) {
      Check(stream.Copy(AsBuffer(original).data, AsBuffer(call.buffers[parameter]).data, bindings_[parameter].bytes));
    }
    Enqueue(call, *work, deadline);
  } catch (...) {
    error = std::current_exception();
  }
  work->end = Value(stream.Mark());
  context_.Add(work);
  HoldBackOthers(*work);
  // A refused run leaves what it was given as it was.
  if (error && work->status.ok()) std::rethrow_exception(error);
  for (size_t i = 0; i < roles_.size(); ++i) {
    if (role(i) != Role::kInput) AsBuffer(call.buffers[i]).writer = work;
  }
  if (error) std::rethrow_exception(error);
  last_ = work;
  // A stop may have come, for this run or its sources, while the GIL was released.
  absl::Status late = stopped_;
  for (const auto& source : work->sources) late.Update(source->status);
  if (!late.ok()) {
    work->status = late;
    context_.Stop(*this, late);
  }
  return work;
}

// Allocates what the call lacks. Gives the parameters that are to start as a copy, each with its original.
std::vector<std::pair<size_t, nb::object>> Runner::Complete(Call& call, Work& work) {
  std::vector<std::pair<size_t, nb::object>> originals;
  if (std::ranges::count(roles_, Role::kInOut) > 0) {
    for (const nb::object& buffer : call.buffers) {
      if (buffer) AsBuffer(buffer).bound = 0;
    }
    for (const nb::object& buffer : call.buffers) {
      if (buffer) ++AsBuffer(buffer).bound;
    }
    for (size_t i = 0; i < roles_.size(); ++i) {
      if (role(i) == Role::kInOut && !MayOverwrite(AsBuffer(call.buffers[i]), call.donate))
        originals.emplace_back(i, std::move(call.buffers[i]));
    }
  }
  for (size_t i = 0; i < roles_.size(); ++i) {
    if (call.buffers[i]) continue;
    const auto& parameter = *executor_->executable().program().parameters()[i];
    const Shape shape = Value(parameter.ShapeAt(call.sizes));
    call.buffers[i] = parameter.in_host_memory ? NewPinnedBuffer(context_, shape)
                                               : NewBuffer(context_, shape, !parameter.sized_type.empty());
    work.new_bytes += shape.bytes();
  }
  return originals;
}

// Makes the stream wait for what writes the buffers, and for what still reads those that the run writes.
void Runner::Order(const Call& call, Work& work) {
  std::vector<const Work*> awaited;
  const auto wait_for = [&](const Work& other) {
    if (other.settled || other.stream == work.stream || std::ranges::count(awaited, &other) > 0) return;
    awaited.push_back(&other);
    Check(work.stream->WaitFor(other.end));
  };
  absl::flat_hash_set<PyObject*> written;
  for (size_t i = 0; i < work.buffers.size(); ++i) {
    const nb::object& object = work.buffers[i];
    const Buffer& buffer = AsBuffer(object);
    const Role its_role = i < roles_.size() ? role(i) : Role::kInput;
    if (!buffer.peers.empty())
      ForOtherPeers(buffer, *work.stream, [&](const auto& peer) { context_.Fence(object, peer); });
    if (its_role != Role::kInput && !context_.in_flight().empty()) written.insert(object.ptr());
    if (!buffer.writer) continue;
    wait_for(*buffer.writer);
    if (its_role == Role::kOutput) continue;
    // State cannot be replaced, so a run that failed must not bar those that write it next.
    if (its_role == Role::kInOut && state_[i] && !buffer.writer->status.ok()) continue;
    Check(buffer.writer->status);
    if (std::ranges::count(work.sources, buffer.writer) == 0) work.sources.push_back(buffer.writer);
  }
  const auto is_written = [&](const nb::object& object) { return written.contains(object.ptr()); };
  for (const auto& other : context_.in_flight()) {
    if (other->stream != work.stream && std::ranges::any_of(other->buffers, is_written)) wait_for(*other);
  }
  Bind(call);
}

void Runner::Bind(const Call& call) {
  for (size_t i = 0; i < roles_.size(); ++i) {
    const Buffer& buffer = AsBuffer(call.buffers[i]);
    bindings_[i] = {buffer.data, buffer.shape.bytes()};
  }
}

// Whether Executor::Run() may wait for the device, or for another thread's run.
bool Runner::MayBlock(const Sizes& sizes) const {
  if (host_driven_ || (arena_ && arena_->host_driven)) return true;
  if (context_.in_flight().empty()) return false;
  // A refused or captured run may have been planned too.
  if (executor_->counters().new_sizes != new_sizes_) return true;
  if (arena_ && arena_->shared->bytes() < arena_->shared->needed_bytes()) return true;
  return !sizes.empty() && !planned_.contains(absl::HashOf(sizes));
}

void Runner::NotePlanned(const Sizes& sizes) {
  const int64_t new_sizes = executor_->counters().new_sizes;
  if (std::exchange(new_sizes_, new_sizes) != new_sizes) planned_.clear();
  planned_.insert(absl::HashOf(sizes));
}

// If it throws, `work.status` says whether anything may have run.
void Runner::Enqueue(const Call& call, Work& work, Clock::time_point deadline) {
  RunOptions options{.stream = call.stream, .sizes = call.sizes};
  const auto run = [&] {
    const absl::Status status = executor_->Run(bindings_, options);
    if (status.ok() && !call.sizes.empty()) NotePlanned(call.sizes);
    return status;
  };
  if (!MayBlock(call.sizes)) return Check(WithoutGil(run));

  std::exception_ptr error;
  std::deque<FunctionFeed> feeds;
  for (const Feed& feed : executor_->executable().program().feeds()) {
    options.feeds[feed.name] = &feeds.emplace_back(call.feeds[feed.name.c_str()], error);
  }
  const Counters before = executor_->counters();
  absl::Status status;
  const std::exception_ptr interruption = Supervise([&] { status = run(); }, deadline, work.sources);
  const Counters& after = executor_->counters();
  if (after.graph_launches + after.direct_commands + after.host_round_trips !=
      before.graph_launches + before.direct_commands + before.host_round_trips) {
    work.status = stopped_.ok() ? status : stopped_;
  }
  if (interruption || error) std::rethrow_exception(interruption ? interruption : error);
  Check(stopped_.ok() ? status : stopped_);
}

// Calls `function` on another thread, since only the main one sees signals. Gives the exception that stopped it, if
// any.
std::exception_ptr Runner::Supervise(absl::FunctionRef<void()> function, Clock::time_point deadline,
                                     absl::Span<const std::shared_ptr<Work>> sources) {
  std::future<void> result = std::async(std::launch::async, function);
  const auto returned = [&] {
    // Executor::Run() lowers the flag as it starts.
    if (stop_raised_) executor_->Cancel();
    return result.wait_for(std::chrono::milliseconds(5)) == std::future_status::ready;
  };
  std::exception_ptr interruption;
  try {
    Poll(returned, deadline, /*spin=*/true);
  } catch (const nb::python_error&) {
    interruption = std::current_exception();
    context_.Stop(*this, StopReason(deadline));
    for (const auto& source : sources) context_.StopWithSources(*source, StopReason(deadline));
    const ReleasedGil release;
    while (!returned()) std::this_thread::yield();
  }
  result.get();
  return interruption;
}

}  // namespace thunkrt::python
