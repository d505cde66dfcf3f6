// Updates of elements that other threads may be updating too.

namespace hlo {

template <int kBytes>
struct WordOf {
  using Type = uint32_t;
};
template <>
struct WordOf<8> {
  using Type = uint64_t;
};

// Replaces the element by change(element). One of under four bytes is changed within its aligned word.
template <typename T, typename Change>
__device__ inline void AtomicChange(T* address, Change change) {
  using Word = typename WordOf<sizeof(T)>::Type;
  const unsigned offset = reinterpret_cast<uintptr_t>(address) % sizeof(Word);
  Word* word = reinterpret_cast<Word*>(reinterpret_cast<char*>(address) - offset);
  const Word mask = Word(-1) >> 8 * (sizeof(Word) - sizeof(T)) << 8 * offset;
  for (Word seen = *static_cast<volatile Word*>(word);;) {
    Word bits = (seen & mask) >> 8 * offset;
    T element;
    memcpy(&element, &bits, sizeof element);
    element = change(element);
    memcpy(&bits, &element, sizeof element);
    const Word before = seen;
    const Word after = (before & ~mask) | bits << 8 * offset;
    if (after == before || (seen = atomicCAS(word, before, after)) == before) return;
  }
}

template <typename T>
__device__ inline void AtomicAdd(T* address, T value) {
  if constexpr (kIsComplex<T>) {
    AtomicAdd(&address->re, value.re);
    AtomicAdd(&address->im, value.im);
  } else if constexpr (IntegerTraits<T>::kIsInteger) {
    using Unsigned = typename IntegerTraits<T>::Unsigned;
    atomicAdd(reinterpret_cast<Unsigned*>(address), Unsigned(value));
  } else if (kSame<T, float> && fabs(value) < 0x1p-100f) {
    // The instruction flushes subnormal numbers to zero. Beside a larger value they are lost in the rounding anyway,
    // and the sum cannot be one.
    AtomicChange(address, [value](T old) { return old + value; });
  } else {
    atomicAdd(address, value);
  }
}

// To four aligned neighbours in global memory, which from sm_90 on takes one instruction.
__device__ inline void AtomicAdd(float* address, Pack<float, 4> values) {
#if __CUDA_ARCH__ >= 900
  const float (&x)[4] = values.at;
  if (fminf(fminf(fabsf(x[0]), fabsf(x[1])), fminf(fabsf(x[2]), fabsf(x[3]))) >= 0x1p-100f) {
    asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(address), "f"(x[0]), "f"(x[1]), "f"(x[2]),
                 "f"(x[3]));
    return;
  }
#endif
#pragma unroll
  for (int i = 0; i < 4; ++i) AtomicAdd(address + i, values.at[i]);
}

// A block's own sums for `target`, in scratch. All its threads call these. A negative zero changes nothing that it is
// added to.
template <int kCount, typename T>
__device__ inline void ClearBins(void* bins, const T*) {
  for (int i = threadIdx.x; i < kCount; i += blockDim.x) static_cast<T*>(bins)[i] = -T{};
  __syncthreads();
}

template <int kCount, typename T>
__device__ inline void AddBins(void* bins, T* target) {
  __syncthreads();
  for (int i = threadIdx.x; i < kCount; i += blockDim.x) AtomicAdd(target + i, static_cast<T*>(bins)[i]);
}

// The same for a function such as the maximum, to which it does no harm to start from what the target has so far.
template <int kCount, typename T>
__device__ inline void CopyBins(void* bins, const T* target) {
  CopyInBlock<kCount>(target, static_cast<T*>(bins));
  __syncthreads();
}

template <int kCount, typename T, typename Merge>
__device__ inline void MergeBins(void* bins, T* target, Merge merge) {
  __syncthreads();
  for (int i = threadIdx.x; i < kCount; i += blockDim.x)
    AtomicChange(target + i, [&](T old) { return merge(old, static_cast<T*>(bins)[i]); });
}

}  // namespace hlo
