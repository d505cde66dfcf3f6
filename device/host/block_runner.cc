#include "device/host/block_runner.h"

#include <sys/mman.h>

#include <atomic>
#include <bit>
#include <boost/context/detail/fcontext.hpp>
#include <csignal>
#include <new>
#include <thread>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "base/math.h"
#include "base/status.h"

namespace thunkrt::host {
namespace {

using boost::context::detail::fcontext_t;
using boost::context::detail::jump_fcontext;

// A GPU thread's local memory is at most 512 KiB. Pages are only touched as they are used.
constexpr size_t kStackBytes = size_t{640} << 10;

// A guard page costs a stack two of the 65,530 memory mappings that a process has. Stacks without one merge.
constexpr int64_t kMaxGuardedStacks = 16 << 10;
constexpr size_t kGuardBytes = 4 << 10;
std::atomic<int64_t> stacks_alive = 0;

// Room for the process's crash handler, if it has one, when a kernel overflows its stack.
class SignalStack {
 public:
  SignalStack() {
    if (stack_t present{}; sigaltstack(nullptr, &present) != 0 || (present.ss_flags & SS_DISABLE) == 0) return;
    bytes_.resize(size_t{64} << 10);
    const stack_t ours{.ss_sp = bytes_.data(), .ss_size = bytes_.size()};
    sigaltstack(&ours, nullptr);
  }
  ~SignalStack() {
    const stack_t none{.ss_flags = SS_DISABLE};
    if (!bytes_.empty()) sigaltstack(&none, nullptr);
  }

 private:
  std::vector<char> bytes_;
};

}  // namespace

class FiberStack {
 public:
  FiberStack()
      : memory_(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK,
                     -1, 0)) {
    if (memory_ == MAP_FAILED) throw std::bad_alloc();
    // Merged stacks would be backed by huge pages, though each touches only its top.
    madvise(memory_, kBytes, MADV_NOHUGEPAGE);
    if (++stacks_alive <= kMaxGuardedStacks) mprotect(memory_, kGuardBytes, PROT_NONE);
  }
  FiberStack(const FiberStack&) = delete;
  ~FiberStack() {
#ifdef __SANITIZE_ADDRESS__
    // The frames that never returned would stay poisoned for the next user of these addresses.
    ASAN_UNPOISON_MEMORY_REGION(top() - kStackBytes, kStackBytes);
#endif
    munmap(memory_, kBytes);
    --stacks_alive;
  }

  char* top() const { return static_cast<char*>(memory_) + kBytes; }

 private:
  static constexpr size_t kBytes = kStackBytes + kGuardBytes;
  void* const memory_;
};

// Bare contexts, because boost::context::fiber keeps a pointer to its system thread's exception state, and an idle
// fiber here may next run on another thread. Nothing on these stacks needs unwinding.
struct BlockRunner::Fiber {
  static void Work(boost::context::detail::transfer_t from) {
    auto* self = static_cast<BlockRunner*>(from.data);
    self->current_->scheduler = from.fctx;
    while (true) {
      self->launch_->kernel.run(self, self->launch_->arguments);
      self->idle_.push_back(self->current_);
      self->Suspend();
    }
  }

  FiberStack stack;
  fcontext_t self = nullptr;
  fcontext_t scheduler = nullptr;
};

BlockRunner::BlockRunner() : host_abi::Block{} {
  ended = [](Block* block, unsigned thread) { static_cast<BlockRunner*>(block)->Ended(thread); };
  sync_block = [](Block* block, unsigned thread, bool vote) {
    return static_cast<BlockRunner*>(block)->SyncBlock(thread, vote);
  };
  sync_warp = [](Block* block, unsigned thread, unsigned lanes, unsigned long long value, unsigned source_lane) {
    return static_cast<BlockRunner*>(block)->SyncWarp(thread, lanes, value, source_lane);
  };
  trap = [](Block* block) { static_cast<BlockRunner*>(block)->Trap(); };
  pause = [](Block* block) {
    auto* self = static_cast<BlockRunner*>(block);
    if (self->launch_->failed) self->Trap();
    std::this_thread::yield();
  };
}

BlockRunner::~BlockRunner() = default;

absl::Status BlockRunner::Run(GridLaunch& launch, int64_t number) {
  thread_local const SignalStack kSignalStack;
  launch_ = &launch;
  for (int axis = 0; axis < 3; ++axis) {
    grid[axis] = launch.dimensions.grid[axis];
    size[axis] = launch.dimensions.block[axis];
    index[axis] = number % grid[axis];
    number /= grid[axis];
  }
  threads = size[0] * size[1] * size[2];
  next = alive_ = 0;
  waited = trapped_ = false;

  std::string_view fault;
  while (!trapped_ && (!ready_.empty() || next < threads)) {
    if (!ready_.empty()) {
      current_ = ready_.front();
      ready_.pop_front();
    } else if (current_ = IdleFiber(); current_ == nullptr) {
      fault = "there is no memory for its threads' stacks";
      break;
    }
    current_->self = jump_fcontext(current_->self, this).fctx;
  }
  if (trapped_) fault = "a thread trapped or failed an assertion";
  if (fault.empty() && alive_ > 0) fault = "its threads wait at different barriers or warp operations";
  if (fault.empty()) return absl::OkStatus();

  ready_.clear();
  idle_.clear();
  fibers_.clear();
  // Only the first block to fail has the cause.
  if (launch.failed.exchange(true)) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("block (", index[0], ",", index[1], ",", index[2], ") faulted: ", fault));
}

BlockRunner::Fiber* BlockRunner::IdleFiber() {
  if (!idle_.empty()) {
    Fiber* fiber = idle_.back();
    idle_.pop_back();
    return fiber;
  }
  try {
    fibers_.push_back(std::make_unique<Fiber>());
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  Fiber* fiber = fibers_.back().get();
  fiber->self = boost::context::detail::make_fcontext(fiber->stack.top(), kStackBytes, Fiber::Work);
  return fiber;
}

void BlockRunner::Suspend() {
  Fiber* fiber = current_;
  fiber->scheduler = jump_fcontext(fiber->scheduler, nullptr).fctx;
}

void BlockRunner::Trap() {
  trapped_ = true;
  Suspend();
}

// Until now each thread ran to its end, so those before `thread` have ended and the others are alive.
void BlockRunner::StartWaiting(unsigned thread) {
  if (waited) return;
  waited = true;
  alive_ = threads - thread;
  threads_.resize(threads);
  warps_.assign(CeilDiv(threads, kWarpSize), {});
  for (unsigned other = thread; other < threads; ++other) warps_[other / kWarpSize].alive |= 1u << other % kWarpSize;
  at_barrier_.clear();
  yes_votes_ = 0;
}

// As on a GPU, nobody waits for a thread that has ended.
void BlockRunner::Ended(unsigned thread) {
  --alive_;
  Warp& warp = warps_[thread / kWarpSize];
  warp.alive &= ~(1u << thread % kWarpSize);
  for (unsigned lanes = warp.arrived; lanes != 0; lanes = (lanes & (lanes - 1)) & warp.arrived) {
    ReleaseWarpIfComplete(thread - thread % kWarpSize + std::countr_zero(lanes));
  }
  ReleaseBlockIfComplete();
}

host_abi::Votes BlockRunner::SyncBlock(unsigned thread, bool vote) {
  StartWaiting(thread);
  at_barrier_.push_back(current_);
  yes_votes_ += vote;
  ReleaseBlockIfComplete();
  Suspend();
  // Still this barrier's: the next one cannot complete without this thread.
  return last_votes_;
}

void BlockRunner::ReleaseBlockIfComplete() {
  if (at_barrier_.size() != alive_) return;
  last_votes_ = {alive_, std::exchange(yes_votes_, 0)};
  ready_.insert(ready_.end(), at_barrier_.begin(), at_barrier_.end());
  at_barrier_.clear();
}

host_abi::Exchange BlockRunner::SyncWarp(unsigned thread, unsigned lanes, unsigned long long value,
                                         unsigned source_lane) {
  StartWaiting(thread);
  threads_[thread] = {.fiber = current_, .lanes = lanes, .source_lane = source_lane, .value = value};
  warps_[thread / kWarpSize].arrived |= 1u << thread % kWarpSize;
  ReleaseWarpIfComplete(thread);
  Suspend();
  return threads_[thread].result;
}

void BlockRunner::ReleaseWarpIfComplete(unsigned thread) {
  Warp& warp = warps_[thread / kWarpSize];
  Thread* const lanes = &threads_[thread - thread % kWarpSize];
  const unsigned members = threads_[thread].lanes & warp.alive;
  if ((members & ~warp.arrived) != 0) return;
  unsigned ballot = 0;
  for (unsigned rest = members; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    // That lane is at another operation, with other lanes.
    if (lanes[lane].lanes != threads_[thread].lanes) return;
    if (lanes[lane].value != 0) ballot |= 1u << lane;
  }
  for (unsigned rest = members; rest != 0; rest &= rest - 1) {
    Thread& lane = lanes[std::countr_zero(rest)];
    lane.result = {(members >> lane.source_lane & 1) != 0 ? lanes[lane.source_lane].value : lane.value, ballot};
    ready_.push_back(lane.fiber);
  }
  warp.arrived &= ~members;
}

}  // namespace thunkrt::host
