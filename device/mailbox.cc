#include "device/mailbox.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstring>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/callback_scope.h"
#include "base/exceptions.h"
#include "base/per_process.h"
#include "base/worker_threads.h"
#include "device/kernels/mailbox_abi.h"

namespace thunkrt {
namespace {

using MailClock = std::chrono::steady_clock;

// Between two looks into a mailbox: an eighth of the time since its last call, within these bounds.
constexpr MailClock::duration kShortestPause = std::chrono::microseconds(10);
constexpr MailClock::duration kLongestPause = std::chrono::milliseconds(1);
// For how long a worker stays awake for the next message.
constexpr MailClock::duration kWorkerSpin = std::chrono::microseconds(200);
constexpr MailClock::duration kBetweenProbes = std::chrono::milliseconds(100);
// A stalled driver is nearly sure to be a deadlock, so it ends a call after this share of the timeout.
constexpr double kStallShare = 1.0 / 12;

constexpr std::string_view kHowToUseTheGpu =
    "A callback that uses the GPU or blocks for long must be host-driven (host_driven in its thunk, "
    "thunkrt.host_driven in Python)";

}  // namespace

uint64_t HashSizes(absl::Span<const Shape> shapes) {
  uint64_t hash = 0;
  for (const Shape& shape : shapes) hash = mailbox_abi::HashSize(hash, shape.bytes());
  return hash;
}

// The thread that looks into the mailboxes that have open runs. Its mutex guards all mailboxes, and nothing waits for a
// device or calls a function while it is held.
class Mailbox::Poller {
 public:
  // With the mutex held.
  absl::Status Add(State& mailbox) {
    if (!started_) {
      try {
        std::thread([this] { Poll(); }).detach();
      } catch (const std::system_error& error) {
        return absl::ResourceExhaustedError(absl::StrCat("there is no thread to answer callbacks: ", error.what()));
      }
      started_ = true;
    }
    if (open.empty()) wake.notify_one();
    open.push_back(&mailbox);
    return absl::OkStatus();
  }

  std::mutex mutex;
  std::condition_variable wake;
  std::vector<State*> open;

 private:
  [[noreturn]] void Poll();

  bool started_ = false;
};

// Workers share it, since a function that a stop has left behind may outlive the executor.
class Mailbox::State : public std::enable_shared_from_this<State> {
 public:
  struct Run {
    std::shared_ptr<StopToken> token;
    const volatile void* flag = nullptr;
  };

  State(std::shared_ptr<Device> device, std::map<std::string, Callback> functions, double timeout_seconds)
      : device_id(device->description().id()),
        device(std::move(device)),
        callbacks(std::make_shared<Callbacks>(std::move(functions))),
        timeout_seconds_(timeout_seconds) {}

  absl::Status Allocate() {
    THUNKRT_ASSIGN_OR_RETURN(memory_, device->AllocatePinned(sizeof(mailbox_abi::Mailbox)));
    std::memset(memory_.data(), 0, offsetof(mailbox_abi::Mailbox, window));
    box = static_cast<mailbox_abi::Mailbox*>(memory_.data());
    return absl::OkStatus();
  }

  absl::Status Open(Run run) {
    const std::lock_guard lock(poller.mutex);
    if (runs.empty()) {
      THUNKRT_RETURN_IF_ERROR(poller.Add(*this));
      probe_time_ = MailClock::now();
    }
    // A flag is used again only once its run has ended. That run's token goes after the lock.
    const auto earlier = std::ranges::find(runs, run.flag, &Run::flag);
    std::swap(earlier != runs.end() ? *earlier : runs.emplace_back(), run);
    // A program that has called is likely to again, and one that has not pays for no wake-up.
    if (last_call_ != MailClock::time_point()) NoteCall();
    return absl::OkStatus();
  }

  void Close(absl::FunctionRef<bool(const Run&)> which) {
    std::vector<Run> closed;
    const std::lock_guard lock(poller.mutex);
    const auto gone = std::ranges::partition(runs, [&](const Run& run) { return !which(run); });
    closed.assign(std::make_move_iterator(gone.begin()), std::make_move_iterator(gone.end()));
    runs.erase(gone.begin(), gone.end());
    if (!runs.empty()) return;
    std::erase(poller.open, this);
    Dismiss();
  }

  // The poller's visit, with the mutex held. Gives the time until the next.
  MailClock::duration Look(MailClock::time_point now) {
    if (caller) caller->Fail(CheckTimeout(now));
    if (caller && caller->IsRaised()) Dismiss();
    if (!attended_ && IsOurTurn()) {
      attended_ = RunOnWorkerThread([self = shared_from_this(), worker = worker_.load()] { self->Attend(worker); });
      if (!attended_) Refuse(absl::ResourceExhaustedError("there is no thread for a callback"));
    }
    if (!probing_ && now - probe_time_ >= kBetweenProbes) {
      probing_ = RunOnWorkerThread([self = shared_from_this()] { self->Probe(); });
      probe_time_ = now;
    }
    return attended_ ? kLongestPause : std::clamp((now - last_call_) / 8, kShortestPause, kLongestPause);
  }

  Poller& poller = PerProcess<Poller>();
  const std::string device_id;
  const std::shared_ptr<Device> device;
  const std::shared_ptr<Callbacks> callbacks;
  mailbox_abi::Mailbox* box = nullptr;
  std::vector<Run> runs;
  // Of the run whose call a worker is answering.
  std::shared_ptr<StopToken> caller;

 private:
  unsigned Message() const { return std::atomic_ref(box->message).load(std::memory_order_acquire); }
  bool IsOurTurn() const { return Message() >= mailbox_abi::kCall; }

  // These need the mutex.
  void Reply(mailbox_abi::Message message) const { std::atomic_ref(box->message).store(message); }

  std::shared_ptr<StopToken> FindCaller() const {
    const auto found = std::ranges::find(runs, box->function.stop_flag, &Run::flag);
    return found != runs.end() ? found->token : nullptr;
  }

  void Refuse(const absl::Status& reason) const {
    if (const std::shared_ptr<StopToken> token = FindCaller()) token->Fail(reason);
    Reply(mailbox_abi::kFailed);
  }

  void NoteCall() {
    last_call_ = MailClock::now();
    poller.wake.notify_one();
  }

  // The worker may no longer touch the mailbox. The next one tells the kernel that its call has failed.
  void Dismiss() {
    ++worker_;
    attended_ = false;
    caller = nullptr;
  }

  absl::Status CheckTimeout(MailClock::time_point now) const {
    const auto seconds_since = [&](MailClock::time_point time) {
      return std::chrono::duration<double>(now - time).count();
    };
    const bool stalled = probing_ && seconds_since(std::max(probe_time_, call_time_)) > kStallShare * timeout_seconds_;
    const bool is_stalled_gpu = stalled && device_id != "host";
    if (timeout_seconds_ == 0 || (!is_stalled_gpu && seconds_since(call_time_) <= timeout_seconds_))
      return absl::OkStatus();
    return absl::AbortedError(absl::StrCat(
        call_origin_, ": the device gave up waiting for callback \"", call_name_, "\"",
        is_stalled_gpu ? ", since a call of the driver, such as one that loads a kernel, was waiting for the device"
                       : "",
        ". ", kHowToUseTheGpu, "; or raise the option callback_timeout, which is ", timeout_seconds_, " seconds"));
  }

  // Asks the driver which runs have ended. That it does not come back is how the poller learns of a stall.
  void Probe() {
    std::unique_lock lock(poller.mutex);
    std::vector<Run> ended = runs;
    const bool is_calling = caller != nullptr;
    lock.unlock();
    // Making a stream enqueues nothing, but unlike a query it waits for a load that is under way.
    if (is_calling) device->CreateStream().IgnoreError();
    std::erase_if(ended, [](const Run& run) { return !run.token->HasEnded(); });
    Close([&](const Run& run) { return std::ranges::count(ended, run.token, &Run::token) > 0; });
    lock.lock();
    probing_ = false;
  }

  // A worker's job: it answers calls for as long as they follow one another closely.
  void Attend(uint64_t worker) {
    do {
      Answer(worker);
    } while (AwaitMessage(worker, /*patient=*/false));
    const std::lock_guard lock(poller.mutex);
    if (worker != worker_) return;
    attended_ = false;
    NoteCall();
  }

  bool AwaitMessage(uint64_t worker, bool patient) const {
    for (const MailClock::time_point start = MailClock::now(); worker == worker_; std::this_thread::yield()) {
      if (IsOurTurn()) return true;
      const MailClock::duration waited = MailClock::now() - start;
      if (waited < kWorkerSpin) continue;
      if (!patient) break;
      SleepAfterWaiting(waited);
    }
    return false;
  }

  void Answer(uint64_t worker) {
    // These go after the lock.
    std::shared_ptr<StopToken> token;
    std::shared_ptr<void> reservation;
    std::unique_lock lock(poller.mutex);
    if (worker != worker_) return;
    token = FindCaller();
    if (Message() != mailbox_abi::kCall || !token || token->IsRaised()) return Reply(mailbox_abi::kFailed);
    // A copy, since the program may be gone before the function returns.
    const CallbackSite site = *static_cast<const CallbackSite*>(box->function.site);
    call_origin_ = *static_cast<const std::string*>(box->function.origin);
    if (box->operands_hash != HashSizes(site.operands) || box->results_hash != HashSizes(site.results)) {
      return Refuse(Invalid(call_origin_, ": the arrays that it gives to CallHost() are not of the sizes that its ",
                            "argument declares for callback \"", site.name, "\""));
    }
    reservation = callbacks->Reserve(site);
    caller = token;
    call_name_ = site.name;
    call_time_ = MailClock::now();
    lock.unlock();
    const absl::Status status = CatchExceptions([&] { return Call(worker, site); });
    lock.lock();
    if (worker != worker_) return;
    // Before the reply, so that whatever sees the run end sees its error too.
    if (!status.ok()) token->Fail(At(call_origin_, status));
    caller = nullptr;
    Reply(status.ok() ? mailbox_abi::kDone : mailbox_abi::kFailed);
  }

  absl::Status Call(uint64_t worker, const CallbackSite& site) const {
    THUNKRT_ASSIGN_OR_RETURN(std::vector<HostArray> arrays, CreateArrays(site.operands));
    THUNKRT_RETURN_IF_ERROR(Transfer(worker, arrays, /*to_kernel=*/false));
    THUNKRT_ASSIGN_OR_RETURN(arrays, callbacks->Invoke(site, std::move(arrays), device_id));
    return Transfer(worker, arrays, /*to_kernel=*/true);
  }

  // It is the host's turn before and after.
  absl::Status Transfer(uint64_t worker, std::vector<HostArray>& arrays, bool to_kernel) const {
    int64_t used = 0;
    for (HostArray& array : arrays) {
      for (absl::Span<char> rest = array.as<char>(); !rest.empty();) {
        std::unique_lock lock(poller.mutex);
        if (worker != worker_) return StopToken::Cancelled();
        if (used == mailbox_abi::kWindowBytes) {
          Reply(mailbox_abi::kDone);
          lock.unlock();
          AwaitMessage(worker, /*patient=*/true);
          used = 0;
          continue;
        }
        const int64_t count = std::min<int64_t>(std::ssize(rest), mailbox_abi::kWindowBytes - used);
        char* const window = box->window + used;
        std::memcpy(to_kernel ? window : rest.data(), to_kernel ? rest.data() : window, count);
        used += mailbox_abi::Padded(count);
        rest.remove_prefix(count);
      }
    }
    return absl::OkStatus();
  }

  const double timeout_seconds_;
  Memory memory_;

  // The number of the only worker that may touch the mailbox, and whether it has been started.
  std::atomic<uint64_t> worker_ = 0;
  bool attended_ = false;
  MailClock::time_point last_call_;
  // Of the call that is being answered.
  std::string call_origin_, call_name_;
  MailClock::time_point call_time_;
  bool probing_ = false;
  MailClock::time_point probe_time_;
};

void Mailbox::Poller::Poll() {
  std::unique_lock lock(mutex);
  while (true) {
    wake.wait(lock, [this] { return !open.empty(); });
    const MailClock::time_point now = MailClock::now();
    MailClock::duration pause = kLongestPause;
    for (State* mailbox : open) pause = std::min(pause, mailbox->Look(now));
    wake.wait_for(lock, pause);
  }
}

Mailbox::Mailbox(std::shared_ptr<Device> device, std::map<std::string, Callback> callbacks, double timeout_seconds)
    : state_(std::make_shared<State>(std::move(device), std::move(callbacks), timeout_seconds)) {}

Mailbox::~Mailbox() {
  state_->Close([](const State::Run&) { return true; });
  state_->callbacks->Drain();
}

Callbacks& Mailbox::callbacks() const { return *state_->callbacks; }
bool Mailbox::IsConnected() const { return state_->box != nullptr; }

absl::StatusOr<StructArgument> Mailbox::Connect(const CallbackSite& site, const std::string& origin,
                                                const Operand& flag) {
  if (!IsConnected()) THUNKRT_RETURN_IF_ERROR(state_->Allocate());
  return StructArgument{BytesOf(mailbox_abi::Function{state_->box, nullptr, &site, &origin}),
                        {{offsetof(mailbox_abi::Function, stop_flag), flag}}};
}

absl::Status Mailbox::Open(std::shared_ptr<StopToken> token, const uint32_t* flag) {
  return IsConnected() ? state_->Open({std::move(token), flag}) : absl::OkStatus();
}

void Mailbox::Close(const StopToken& token) {
  state_->Close([&](const State::Run& run) { return run.token.get() == &token; });
}

bool Mailbox::IsCalling() const {
  const std::lock_guard lock(state_->poller.mutex);
  return state_->caller != nullptr || state_->callbacks->IsAwaited();
}

absl::Status Mailbox::CheckMayLoad(const Device& device) {
  if (device.description().platform == "host" || WaitingDevice() != device.description().id()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("no kernel can be loaded on ", WaitingDevice(),
                                                    " while it waits for this callback. ", kHowToUseTheGpu));
}

absl::Status Mailbox::AwaitRunsBeforeLoad(const Device& device) {
  THUNKRT_RETURN_IF_ERROR(CheckMayLoad(device));
  const std::string id = device.description().id();
  std::vector<std::shared_ptr<const Event>> ends;
  {
    auto& poller = PerProcess<Poller>();
    const std::lock_guard lock(poller.mutex);
    for (const State* mailbox : poller.open) {
      // A run that has no end yet may be waiting for this very load.
      for (const State::Run& run : mailbox->runs) ends.push_back(mailbox->device_id == id ? run.token->end() : nullptr);
    }
  }
  const auto is_reached = [](const auto& end) { return !end || end->Reached().value_or(true); };
  return PollUntil([&] { return std::ranges::all_of(ends, is_reached); }, absl::OkStatus);
}

}  // namespace thunkrt
