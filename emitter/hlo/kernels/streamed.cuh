// A product of a few rows of 16-bit floats with a large matrix, whose time all goes into reading that once.
//
// The matrix goes straight into registers, as the first factor of a tensor core. In a *step*, four lanes of a warp take
// kDepth neighbouring terms each, and eight take kGroup neighbouring columns each. A block's warps take the steps in
// turn, and each keeps kHeld of them in flight.

namespace hlo {

// Starts to bring aligned elements into the cache, once for the warp.
template <int kCount, typename T>
__device__ inline void Prefetch(const T* array, int64_t first) {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x % 32 == 0)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(array + first), "n"(kCount * sizeof(T)));
#endif
}

// Two to a register, in their order in memory.
template <typename T, int kCount>
__device__ inline Pack<unsigned, kCount / 2> InWords(const Pack<T, kCount>& x) {
  Pack<unsigned, kCount / 2> words;
#pragma unroll
  for (int i = 0; i < kCount / 2; ++i) words.at[i] = x.at[2 * i].bits | unsigned{x.at[2 * i + 1].bits} << 16;
  return words;
}

__device__ inline unsigned JoinHalves(unsigned low, unsigned high, int half) {
#ifdef __CUDA_ARCH__
  return __byte_perm(low, high, half == 0 ? 0x5410 : 0x7632);
#else
  return half == 0 ? (low & 0xffff) | high << 16 : low >> 16 | (high & 0xffff0000);
#endif
}

// Of the warp's own steps, load_matrix(step) gives a lane's elements, with the terms innermost if kAlongTerms, and
// load_rows(step, eighth) its kDepth terms of one of eight rows. The first kHeld steps come before wait(), and
// prefetch(step) is kAhead steps before the products. store(row, column, total) takes the block's results.
template <int kEighths, int kGroup, int kDepth, bool kAlongTerms, int kWarps, int kSteps, int kHeld, int kAhead,
          int kUnrolled>
__device__ inline void StreamProduct(void* scratch, auto load_matrix, auto prefetch, auto wait, auto load_rows,
                                     auto store) {
  using T = typename decltype(load_rows(0, 0))::Element;
  Pack<unsigned, kGroup * kDepth / 2> matrix[kHeld];
  Pack<unsigned, kDepth / 2> rows[kHeld][kEighths];
  float sums[kEighths][kGroup / 2][4] = {};
  const auto hold_rows = [&](int slot, int step) {
#pragma unroll
    for (int eighth = 0; eighth < kEighths; ++eighth) rows[slot][eighth] = InWords(load_rows(step, eighth));
  };
  const auto multiply = [&](int slot) {
    const auto pair = [&](int k, int column) {
      const unsigned* words = matrix[slot].at;
      if constexpr (kAlongTerms) return words[(column * kDepth + k) / 2];
      return JoinHalves(words[(k * kGroup + column) / 2], words[((k + 1) * kGroup + column) / 2], column % 2);
    };
#pragma unroll
    for (int i = 0; i < kDepth / 4 * kGroup / 2; ++i) {
      const int k = i / (kGroup / 2) * 4, column = i % (kGroup / 2) * 2;
      const unsigned a[4] = {pair(k, column), pair(k, column + 1), pair(k + 2, column), pair(k + 2, column + 1)};
#pragma unroll
      for (int eighth = 0; eighth < kEighths; ++eighth)
        thunkrt::tiles::MultiplyInWarp<T>(sums[eighth][column / 2], a, rows[slot][eighth].at[k / 2],
                                          rows[slot][eighth].at[k / 2 + 1]);
    }
  };

#pragma unroll 4
  for (int step = 0; step < kAhead; ++step) prefetch(step);
#pragma unroll
  for (int slot = 0; slot < kHeld; ++slot) matrix[slot] = InWords(load_matrix(slot));
  wait();
#pragma unroll
  for (int slot = 0; slot < kHeld; ++slot) hold_rows(slot, slot);
#pragma unroll kUnrolled
  for (int first = 0; first < kSteps; first += kHeld) {
#pragma unroll
    for (int slot = 0; slot < kHeld; ++slot) {
      const int step = first + slot;
      if (kSteps % kHeld != 0 && step >= kSteps) break;
      if (kAhead > 0 && step + kAhead < kSteps) prefetch(step + kAhead);
      multiply(slot);
      if (step + kHeld >= kSteps) continue;
      matrix[slot] = InWords(load_matrix(step + kHeld));
      hold_rows(slot, step + kHeld);
    }
  }

  constexpr int kColumns = 8 * kGroup, kElements = 8 * kEighths * kColumns;
  float* const partial = static_cast<float*>(scratch);
#pragma unroll
  for (int i = 0; i < kEighths * kGroup; ++i) {
    const int row = i / kGroup * 8 + threadIdx.x % 4 * 2 + i % 2;
    const float* of = sums[i / kGroup][i % kGroup / 2];
    StorePack<2>(partial,
                 threadIdx.x / 32 * kElements + row * kColumns + threadIdx.x % 32 / 4 * kGroup + i % kGroup / 2 * 2,
                 {{of[i % 2], of[2 + i % 2]}});
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kElements; i += 32 * kWarps) {
    float total = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) total += partial[warp * kElements + i];
    store(i / kColumns, i % kColumns, total);
  }
}

}  // namespace hlo
