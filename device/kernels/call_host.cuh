// Calling a function on the host from inside a kernel. It follows prelude.cuh and mailbox_abi.h, and docs/callbacks.md
// is the guide.

namespace thunkrt {

// A `callback` argument.
using HostFunction = mailbox_abi::Function;

// The threads that make a call together are the whole block, or else a mask of the lanes of one warp.
constexpr unsigned kWholeBlock = 0;

namespace detail {

struct HostOperand {
  const void* data;
  int64_t bytes;
};
struct HostResult {
  void* data;
  int64_t bytes;
};

// One call. Its large functions are not inlined, so that a call which is never made takes a loop few instructions and
// registers. It is a template so that other kernels do not pay for compiling it.
template <typename Mailbox = mailbox_abi::Mailbox>
class HostCall {
 public:
  __device__ __noinline__ void Begin(HostFunction function, unsigned team, uint64_t operands_hash,
                                     uint64_t results_hash) {
    const unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    mailbox_ = function.mailbox;
    team_ = team;
    rank_ = team == kWholeBlock ? thread : __popc(team & ((1u << thread % 32) - 1));
    size_ = team == kWholeBlock ? blockDim.x * blockDim.y * blockDim.z : __popc(team);
    for (unsigned tries = 0; !locked_; ++tries) {
      if (Any(rank_ == 0 && StopRequested(function.stop_flag))) return;
      locked_ = Any(rank_ == 0 && atomicCAS(&mailbox_->lock, 0u, 1u) == 0);
      if (!locked_) __nanosleep(1000u << (tries < 8 ? tries : 8));
    }
    ok_ = true;
    if (rank_ != 0) return;
    __threadfence_system();
    mailbox_->function = function;
    mailbox_->operands_hash = operands_hash;
    mailbox_->results_hash = results_hash;
  }

  __device__ __noinline__ void Send(HostOperand operand) {
    for (int64_t done = 0, count = 0; (count = Room(operand.bytes - done)) > 0; done += count) {
      Copy(static_cast<const char*>(operand.data) + done, mailbox_->window + used_, count);
      used_ += mailbox_abi::Padded(count);
    }
  }
  __device__ void Send(HostResult) {}

  // Gives the window to the host, and waits until it comes back.
  __device__ __noinline__ void Exchange() {
    if (!ok_) return;
    __threadfence_system();
    Any(false);
    unsigned answer = mailbox_abi::kDone;
    if (rank_ == 0) {
      volatile unsigned* const message = &mailbox_->message;
      __threadfence_system();
      *message = next_;
      for (unsigned looks = 0; (answer = *message) >= mailbox_abi::kCall; ++looks) AwaitHost(looks);
      __threadfence_system();
    }
    ok_ = !Any(answer == mailbox_abi::kFailed);
    next_ = mailbox_abi::kMore;
    used_ = 0;
  }

  __device__ __noinline__ void Receive(HostResult result) {
    char* const to = static_cast<char*>(result.data);
    int64_t done = 0;
    for (int64_t count = 0; (count = Room(result.bytes - done)) > 0; done += count) {
      Copy(mailbox_->window + used_, to + done, count);
      used_ += mailbox_abi::Padded(count);
    }
    for (int64_t i = done + rank_; i < result.bytes; i += size_) to[i] = 0;
  }
  __device__ void Receive(HostOperand) {}

  __device__ __noinline__ bool End() {
    __threadfence_system();
    Any(false);
    if (locked_ && rank_ == 0) atomicExch(&mailbox_->lock, 0u);
    return ok_;
  }

 private:
  // Also a barrier for the team.
  __device__ bool Any(bool vote) const {
    if (team_ == kWholeBlock) return __syncthreads_or(vote);
    __syncwarp(team_);
    return __any_sync(team_, vote);
  }

  // How many of so many bytes can go through the window next; 0 if the call has failed.
  __device__ int64_t Room(int64_t bytes) {
    if (bytes > 0 && used_ == mailbox_abi::kWindowBytes) Exchange();
    const int64_t room = ok_ ? mailbox_abi::kWindowBytes - used_ : 0;
    return bytes < room ? bytes : room;
  }

  template <typename Word>
  __device__ void CopyWords(const char* from, char* to, int bytes) const {
    const int words = bytes / sizeof(Word);
#pragma unroll 1
    for (int i = rank_; i < words; i += size_) reinterpret_cast<Word*>(to)[i] = reinterpret_cast<const Word*>(from)[i];
#pragma unroll 1
    for (int i = words * sizeof(Word) + rank_; i < bytes; i += size_) to[i] = from[i];
  }

  __device__ void Copy(const char* from, char* to, int bytes) const {
    const uintptr_t bits = reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to);
    if (bits % 16 == 0) return CopyWords<uint4>(from, to, bytes);
    bits % 4 == 0 ? CopyWords<unsigned>(from, to, bytes) : CopyWords<char>(from, to, bytes);
  }

  Mailbox* mailbox_ = nullptr;
  unsigned team_ = kWholeBlock;
  int rank_ = 0, size_ = 1;
  int used_ = 0;
  unsigned next_ = mailbox_abi::kCall;
  bool locked_ = false, ok_ = false;
};

__device__ inline void HashSizes(HostOperand x, uint64_t& hash, uint64_t&) {
  hash = mailbox_abi::HashSize(hash, x.bytes);
}
__device__ inline void HashSizes(HostResult x, uint64_t&, uint64_t& hash) {
  hash = mailbox_abi::HashSize(hash, x.bytes);
}

}  // namespace detail

// The operands and results of a call: `count` elements in any memory that the team can reach.
template <typename T>
__device__ detail::HostOperand ToHost(const T* data, int64_t count = 1) {
  return {data, count * int64_t{sizeof(T)}};
}
template <typename T>
__device__ detail::HostResult FromHost(T* data, int64_t count = 1) {
  return {data, count * int64_t{sizeof(T)}};
}

// Calls the function and waits for it. All threads of `team` call this with the same arguments, and it is a barrier for
// them. Teams that call at the same time take turns. Gives false if the run is stopping, as it is once a function has
// failed; the results that did not arrive are then zeros.
template <typename... Arrays>
__device__ bool CallHost(HostFunction function, unsigned team, Arrays... arrays) {
  uint64_t operands_hash = 0, results_hash = 0;
  (detail::HashSizes(arrays, operands_hash, results_hash), ...);
  detail::HostCall<> call;
  call.Begin(function, team, operands_hash, results_hash);
  (call.Send(arrays), ...);
  call.Exchange();
  (call.Receive(arrays), ...);
  return call.End();
}

}  // namespace thunkrt
