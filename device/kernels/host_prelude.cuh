// CUDA C++'s keywords, thread indices, barriers, warp operations and atomics, for the system's C++ compiler.
// It follows host_abi.h. Like NVRTC it offers no C++ library, which also keeps compiling quick.

#include <math.h>

extern "C" int printf(const char*, ...);
typedef unsigned long size_t;
#define memcpy __builtin_memcpy
#define memset __builtin_memset

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// A block stays on one system thread from start to end.
#define __shared__ thread_local

#define THUNKRT_VECTORS(name, T)                                                \
  struct name##1 { T x; };                                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct name##3 { T x, y, z; };                                                \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }            \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
THUNKRT_VECTORS(char, signed char)
THUNKRT_VECTORS(uchar, unsigned char)
THUNKRT_VECTORS(short, short)
THUNKRT_VECTORS(ushort, unsigned short)
THUNKRT_VECTORS(int, int)
THUNKRT_VECTORS(uint, unsigned)
THUNKRT_VECTORS(longlong, long long)
THUNKRT_VECTORS(ulonglong, unsigned long long)
THUNKRT_VECTORS(float, float)
THUNKRT_VECTORS(double, double)
#undef THUNKRT_VECTORS
struct dim3 : uint3 {
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : uint3{x, y, z} {}
  constexpr dim3(uint3 size) : uint3(size) {}
};

static thread_local uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

namespace thunkrt {

inline void WaitForInputs() {}

inline unsigned long long Nanoseconds() {
  extern int ClockGetTime(int clock, long* time) asm("clock_gettime");
  long time[2];
  ClockGetTime(/*CLOCK_MONOTONIC*/ 1, time);
  return time[0] * 1000000000ull + time[1];
}

namespace detail {

static thread_local host_abi::Block* block;

inline void Pause() { block->pause(block); }
inline void AwaitHost(unsigned looks) {
  extern int SleepMicroseconds(unsigned time) asm("usleep");
  if (looks > 1000) SleepMicroseconds(50);
  Pause();
}
inline unsigned short FloatToHalf(float x) { return __builtin_bit_cast(unsigned short, static_cast<_Float16>(x)); }
inline float HalfToFloat(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

inline unsigned Thread() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
inline int Lane() { return Thread() % 32; }

// Other threads run, and set threadIdx, before a barrier or a warp operation returns.
inline host_abi::Votes SyncBlock(bool vote) {
  const uint3 self = threadIdx;
  const host_abi::Votes votes = block->sync_block(block, Thread(), vote);
  threadIdx = self;
  return votes;
}

inline host_abi::Exchange SyncWarp(unsigned lanes, unsigned long long value, unsigned source_lane) {
  const uint3 self = threadIdx;
  const host_abi::Exchange exchange = block->sync_warp(block, Thread(), lanes, value, source_lane);
  threadIdx = self;
  return exchange;
}

template <typename T>
T Shuffle(unsigned lanes, T value, int source_lane) {
  static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = SyncWarp(lanes, bits, source_lane).value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

template <typename T, typename Change>
T Atomically(T* address, Change change) {
  T before, after;
  __atomic_load(address, &before, __ATOMIC_RELAXED);
  do {
    after = change(before);
  } while (!__atomic_compare_exchange(address, &before, &after, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
  return before;
}

template <typename T>
struct Same {
  using type = T;
};

}  // namespace detail
}  // namespace thunkrt

inline void __syncthreads() { thunkrt::detail::SyncBlock(false); }
inline int __syncthreads_count(int vote) { return thunkrt::detail::SyncBlock(vote).yes; }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) { thunkrt::detail::Pause(); }
inline void __trap() { thunkrt::detail::block->trap(thunkrt::detail::block); }
#define assert(condition) ((condition) ? void() : __trap())

inline unsigned __ballot_sync(unsigned lanes, int vote) {
  return thunkrt::detail::SyncWarp(lanes, vote != 0, 0).ballot;
}
inline int __any_sync(unsigned lanes, int vote) { return __ballot_sync(lanes, vote) != 0; }
inline int __all_sync(unsigned lanes, int vote) { return __ballot_sync(lanes, !vote) == 0; }
inline void __syncwarp(unsigned lanes = ~0u) { __ballot_sync(lanes, 0); }

template <typename T>
T __shfl_sync(unsigned lanes, T value, int source, int width = 32) {
  return thunkrt::detail::Shuffle(lanes, value, (thunkrt::detail::Lane() & -width) | (source & (width - 1)));
}
template <typename T>
T __shfl_up_sync(unsigned lanes, T value, unsigned delta, int width = 32) {
  const unsigned lane = thunkrt::detail::Lane();
  return thunkrt::detail::Shuffle(lanes, value, lane % width >= delta ? lane - delta : lane);
}
template <typename T>
T __shfl_down_sync(unsigned lanes, T value, unsigned delta, int width = 32) {
  const unsigned lane = thunkrt::detail::Lane();
  return thunkrt::detail::Shuffle(lanes, value, lane % width + delta < width ? lane + delta : lane);
}
template <typename T>
T __shfl_xor_sync(unsigned lanes, T value, int flip, int width = 32) {
  const int lane = thunkrt::detail::Lane();
  return thunkrt::detail::Shuffle(lanes, value, (lane ^ flip) / width <= lane / width ? lane ^ flip : lane);
}

#define THUNKRT_ATOMIC(name, result)                                                 \
  template <typename T>                                                              \
  T name(T* address, typename thunkrt::detail::Same<T>::type x) {                    \
    return thunkrt::detail::Atomically(address, [x](T old) -> T { return result; }); \
  }
THUNKRT_ATOMIC(atomicAdd, old + x)
THUNKRT_ATOMIC(atomicSub, old - x)
THUNKRT_ATOMIC(atomicExch, x)
THUNKRT_ATOMIC(atomicMin, x < old ? x : old)
THUNKRT_ATOMIC(atomicMax, x > old ? x : old)
THUNKRT_ATOMIC(atomicAnd, old& x)
THUNKRT_ATOMIC(atomicOr, old | x)
THUNKRT_ATOMIC(atomicXor, old ^ x)
THUNKRT_ATOMIC(atomicInc, old >= x ? 0 : old + 1)
THUNKRT_ATOMIC(atomicDec, old == 0 || old > x ? x : old - 1)
#undef THUNKRT_ATOMIC
template <typename T>
T atomicCAS(T* address, typename thunkrt::detail::Same<T>::type expected, typename thunkrt::detail::Same<T>::type x) {
  __atomic_compare_exchange(address, &expected, &x, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  return expected;
}

template <typename T>
T __ldg(const T* address) {
  return *address;
}
template <typename T>
T __ldcg(const T* address) {
  return *address;
}
