// Updates of elements that other threads may be updating too.

namespace hlo {

template <typename T>
__device__ inline void AtomicAdd(T* address, T value) {
  if constexpr (kIsComplex<T>) {
    atomicAdd(&address->re, value.re);
    atomicAdd(&address->im, value.im);
  } else if constexpr (IntegerTraits<T>::kIsInteger) {
    using Unsigned = typename IntegerTraits<T>::Unsigned;
    atomicAdd(reinterpret_cast<Unsigned*>(address), Unsigned(value));
  } else {
    atomicAdd(address, value);
  }
}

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

// A block's own sums, in shared memory. All its threads call these.
template <typename T, int kCount>
__device__ inline void ClearBins(T (&bins)[kCount]) {
  for (int i = threadIdx.x; i < kCount; i += blockDim.x) bins[i] = T{};
  __syncthreads();
}

template <typename T, int kCount>
__device__ inline void AddBins(T (&bins)[kCount], T* target) {
  __syncthreads();
  for (int i = threadIdx.x; i < kCount; i += blockDim.x) AtomicAdd(target + i, bins[i]);
}

}  // namespace hlo
