// What a kernel needs to run a whole loop by itself. All threads of the launch call these together.

namespace hlo {

// As thunkrt::GridBarrier(), with the fences folded into the accesses.
__device__ inline void SyncGrid(unsigned* barrier) {
#if __CUDA_ARCH__ >= 700
  __syncthreads();
  if (threadIdx.x == 0) {
    const unsigned step = blockIdx.x == 0 ? 0x80000000u - (gridDim.x - 1) : 1;
    unsigned before, now;
    asm volatile("atom.add.release.gpu.u32 %0, [%1], %2;" : "=r"(before) : "l"(barrier), "r"(step) : "memory");
    do {
      asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(now) : "l"(barrier) : "memory");
    } while (((before ^ now) & 0x80000000u) == 0);
  }
  __syncthreads();
#else
  thunkrt::GridBarrier(barrier);
#endif
}

// Whether the run is to stop, for a launch of one block. Only one thread looks, so that all agree.
__device__ inline bool BlockStops(const volatile unsigned* flag) {
  return __syncthreads_or(threadIdx.x == 0 && thunkrt::StopRequested(flag));
}

// Whether the run is to stop, for many threads that ask when they like. Reads of the flag take turns on the bus, at up
// to a microsecond each, so only one thread looks now and then. `relay` starts as 0, and holds the time of the next
// look or else the answer.
__device__ inline bool RelayedStop(const volatile unsigned* flag, uint64_t* relay) {
  constexpr uint64_t kStopped = ~0ull, kNanosecondsBetweenLooks = 400000;
  volatile uint64_t& word = *relay;
  const uint64_t due = word;
  if (due == kStopped) return true;
#ifdef __CUDA_ARCH__
  if (threadIdx.x % 32 != __ffs(__activemask()) - 1) return false;
#endif
  const uint64_t now = thunkrt::Nanoseconds();
  if (now < due || atomicCAS(relay, due, now + kNanosecondsBetweenLooks) != due) return false;
  if (!thunkrt::StopRequested(flag)) return false;
  word = kStopped;
  return true;
}

// For each of many blocks.
__device__ inline bool BlockStops(const volatile unsigned* flag, uint64_t* relay) {
  return __syncthreads_or(threadIdx.x == 0 && RelayedStop(flag, relay));
}

// The same for a cooperative launch, which must pass another barrier before it asks again.
__device__ inline bool GridStops(const volatile unsigned* flag, uint8_t* verdict, unsigned* barrier) {
  if (blockIdx.x == 0 && threadIdx.x == 0) *verdict = thunkrt::StopRequested(flag);
  SyncGrid(barrier);
  return *verdict;
}

// For a profile, the grid's first thread adds up the runs and the time of each stage. Otherwise these are nothing.
#ifdef THUNKRT_PROFILE_STAGES
struct StageClock {
  __device__ ~StageClock() { Begin(-1); }
  __device__ void Begin(int next) {
    if (threadIdx.x != 0 || blockIdx.x != 0) return;
#ifdef __CUDA_ARCH__
    const uint64_t now = clock64();
#else
    const uint64_t now = thunkrt::Nanoseconds();
#endif
    if (stage >= 0) atomicAdd(&log[2 * stage], 1ull), atomicAdd(&log[2 * stage + 1], now - start);
    stage = next, start = now;
  }

  uint64_t* const log;
  int stage = -1;
  uint64_t start = 0;
};
#define HLO_STAGE_LOG , uint64_t* stage_log
#define HLO_STAGE_CLOCK \
  hlo::StageClock stage_clock { stage_log }
#define HLO_BEGIN_STAGE(stage) stage_clock.Begin(stage)
#else
#define HLO_STAGE_LOG
#define HLO_STAGE_CLOCK
#define HLO_BEGIN_STAGE(stage)
#endif

// An operand of thunkrt::CallHost() of which each thread has its own copy.
template <typename T>
__device__ inline auto ValueToHost(const T& value) {
  return thunkrt::ToHost(&value);
}

}  // namespace hlo
