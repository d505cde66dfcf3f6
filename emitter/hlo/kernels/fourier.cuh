// Fourier transforms of short lines, each within one block: Stockham's algorithm in shared memory.

namespace hlo {

// e^(-2 pi i turns), or its conjugate.
template <bool kInverse>
__device__ inline c64 Root(float turns) {
  float sine, cosine;
  sincospif(2 * turns, &sine, &cosine);
  return {cosine, kInverse ? sine : -sine};
}

// Keeps the compiler from putting off the work for `x`. It is no instruction.
__device__ inline c64 Pinned(c64 x) {
#ifdef __CUDA_ARCH__
  asm volatile("" : "+f"(x.re), "+f"(x.im));
#endif
  return x;
}

// In fused multiply-adds, which the compiler is told not to make by itself.
__device__ inline c64 Times(c64 a, c64 b) { return {fmaf(a.re, b.re, -a.im * b.im), fmaf(a.re, b.im, a.im * b.re)}; }

// Transforms kRadix numbers.
template <bool kInverse, int kRadix>
__device__ inline void Butterfly(c64 (&x)[kRadix]) {
  if constexpr (kRadix == 2) {
    const c64 difference = x[0] - x[1];
    x[0] = x[0] + x[1], x[1] = difference;
  } else if constexpr (kRadix == 4) {
    const c64 a = x[0] + x[2], b = x[0] - x[2], c = x[1] + x[3], d = x[1] - x[3];
    const c64 turned = kInverse ? c64{-d.im, d.re} : c64{d.im, -d.re};
    x[0] = a + c, x[1] = b + turned, x[2] = a - c, x[3] = b - turned;
  } else {
    c64 roots[kRadix], given[kRadix];
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      roots[i] = i <= kRadix / 2 ? Root<kInverse>(float(i) / kRadix) : conj(roots[kRadix - i]);
      given[i] = x[i];
    }
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      x[i] = given[0];
#pragma unroll
      for (int j = 1; j < kRadix; ++j) x[i] = x[i] + (i == 0 ? given[j] : Times(given[j], roots[i * j % kRadix]));
    }
  }
}

// One thread's part in the passes that follow once runs of kDone are transformed. kLanes threads share a line of
// kLength, which has no prime factor over 7. The roots are found first, while the kernel before still runs.
template <int kLength, int kLanes, int kStride, int kDone = 1, int kHalf = 0>
class Passes {
 public:
  __device__ explicit Passes(int lane) : lane_(lane), next_(lane) {
#pragma unroll
    for (int turn = 0; turn < kTurns && kDone > 1; ++turn)
      roots_[turn] = Pinned(Root<false>(float(unsigned(turn * kLanes + lane) % kDone) / (kDone * kRadix)));
  }

  // `line` has room for 2 * kLength numbers, kStride apart.
  template <bool kInverse, typename Load, typename Store>
  __device__ void Run(c64* line, Load load, Store store) const {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const int number = turn * kLanes + lane_;
      if (kButterflies % kLanes != 0 && number >= kButterflies) break;
      const int phase = unsigned(number) % kDone;
      c64 x[kRadix], twiddles[kRadix];
      if constexpr (kDone > 1) twiddles[1] = kInverse ? conj(roots_[turn]) : roots_[turn];
#pragma unroll
      for (int i = 0; i < kRadix; ++i) {
        if constexpr (kDone == 1) {
          x[i] = load(number + i * kButterflies);
        } else {
          x[i] = line[((1 - kHalf) * kLength + number + i * kButterflies) * kStride];
          if (i > 1) twiddles[i] = Times(twiddles[i / 2], twiddles[i - i / 2]);
          if (i > 0) x[i] = Times(x[i], twiddles[i]);
        }
      }
      Butterfly<kInverse>(x);
#pragma unroll
      for (int i = 0; i < kRadix; ++i) {
        const int position = (number - phase) * kRadix + phase + i * kDone;
        if constexpr (kLeft == kRadix) {
          store(position, kInverse ? x[i] * (1.0f / kLength) : x[i]);
        } else {
          line[(kHalf * kLength + position) * kStride] = x[i];
        }
      }
    }
    if constexpr (kLeft != kRadix) {
      __syncthreads();
      next_.template Run<kInverse>(line, load, store);
    }
  }

 private:
  static constexpr int kLeft = kLength / kDone;
  static constexpr int kRadix = kLeft % 4 == 0 ? 4 : kLeft % 2 == 0 ? 2 : kLeft % 3 == 0 ? 3 : kLeft % 5 == 0 ? 5 : 7;
  static constexpr int kButterflies = kLength / kRadix;
  static constexpr int kTurns = (kButterflies + kLanes - 1) / kLanes;

  const int lane_;
  c64 roots_[kTurns];
  const Passes<kLength, kLanes, kStride, kDone * kRadix, 1 - kHalf> next_;
};

template <int kLength, int kLanes, int kStride, int kHalf>
class Passes<kLength, kLanes, kStride, kLength, kHalf> {
 public:
  __device__ explicit Passes(int) {}
};

// All of the block's threads must call this. wait() comes before any load(i) or store(i, x), which take positions in
// the line. The line's room in `scratch` is from number `start` on.
template <int kLength, int kLanes, int kStride, bool kInverse, typename Wait, typename Load, typename Store>
__device__ inline void Transform(int lane, void* scratch, int start, Wait wait, Load load, Store store) {
  const Passes<kLength, kLanes, kStride> passes(lane);
  wait();
  passes.template Run<kInverse>(static_cast<c64*>(scratch) + start, load, store);
}

// Then transforms between(i, x) of each element x of the result, which takes room for one more copy of the line. Past
// the first kKept, x is the element that i mirrors.
template <int kLength, int kLanes, int kStride, bool kInverse, bool kThenInverse, int kKept, typename Wait,
          typename Load, typename Between, typename Store>
__device__ inline void TransformTwice(int lane, void* scratch, int start, Wait wait, Load load, Between between,
                                      Store store) {
  c64* const line = static_cast<c64*>(scratch) + start;
  c64* const kept = line + 2 * kLength * kStride;
  const Passes<kLength, kLanes, kStride> passes(lane);
  wait();
  passes.template Run<kInverse>(line, load, [=](int i, c64 x) { kept[i * kStride] = x; });
  __syncthreads();
  passes.template Run<kThenInverse>(
      line, [&](int i) { return between(i, kept[(kKept == kLength || i < kKept ? i : kLength - i) * kStride]); },
      store);
}

}  // namespace hlo
