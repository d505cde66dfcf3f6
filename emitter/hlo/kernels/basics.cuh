// Types, conversions and memory access for kernels made from HLO. These headers travel inside each program.

namespace hlo {

using thunkrt::bf16;
using thunkrt::c128;
using thunkrt::c64;
using thunkrt::Complex;
using thunkrt::f16;
using thunkrt::f8e3m4;
using thunkrt::f8e4m3;
using thunkrt::f8e4m3b11fnuz;
using thunkrt::f8e4m3fn;
using thunkrt::f8e4m3fnuz;
using thunkrt::f8e5m2;
using thunkrt::f8e5m2fnuz;
using thunkrt::f8e8m0fnu;

// Only integer types have these members. Arithmetic is done in `Wide`, where it wraps round.
template <typename T>
struct IntegerTraits {
  static constexpr bool kIsInteger = false;
};
#define HLO_INTEGER(T, bits, WideType)                       \
  template <>                                                \
  struct IntegerTraits<T> {                                  \
    using Self = T;                                          \
    using Signed = int##bits##_t;                            \
    using Unsigned = uint##bits##_t;                         \
    using Wide = WideType;                                   \
    static constexpr bool kIsInteger = true;                 \
    static constexpr bool kIsSigned = T(-1) < T(1);          \
    static constexpr T kHighest = Unsigned(-1) >> kIsSigned; \
    static constexpr T kLowest = T(~kHighest);               \
  };
#define HLO_INTEGERS(bits, Wide) HLO_INTEGER(int##bits##_t, bits, Wide) HLO_INTEGER(uint##bits##_t, bits, Wide)
HLO_INTEGERS(8, uint32_t)
HLO_INTEGERS(16, uint32_t)
HLO_INTEGERS(32, uint32_t)
HLO_INTEGERS(64, uint64_t)
#undef HLO_INTEGERS
#undef HLO_INTEGER

// T itself, for functions that exist only for integers.
template <typename T>
using Integer = typename IntegerTraits<T>::Self;

template <typename A, typename B>
constexpr bool kSame = false;
template <typename A>
constexpr bool kSame<A, A> = true;
template <typename T>
constexpr bool kIsComplex = kSame<T, c64> || kSame<T, c128>;
// The prelude's storage types, which are computed with as float.
template <typename T, typename = const int>
constexpr bool kIsNarrowFloat = false;
template <typename T>
constexpr bool kIsNarrowFloat<T, decltype(T::kMantissaBits)> = true;

template <typename To, typename From>
__device__ inline To Bitcast(From x) {
  static_assert(sizeof(To) == sizeof(From), "a bitcast keeps the size");
  To result;
  memcpy(&result, &x, sizeof result);
  return result;
}

// From a float to an integer it saturates, and NaN gives 0. From a complex to a real number it takes the real part.
template <typename To, typename From>
__device__ inline To Convert(From x) {
  if constexpr (kIsNarrowFloat<From>) {
    return Convert<To>(static_cast<float>(x));
  } else if constexpr (kIsComplex<To> && kIsComplex<From>) {
    return {Convert<decltype(To::re)>(x.re), Convert<decltype(To::re)>(x.im)};
  } else if constexpr (kIsComplex<To>) {
    return {Convert<decltype(To::re)>(x), 0};
  } else if constexpr (kIsComplex<From>) {
    return kSame<To, bool> && x.im != 0 ? To(1) : Convert<To>(x.re);
  } else if constexpr (IntegerTraits<To>::kIsInteger && (kSame<From, float> || kSame<From, double>)) {
    constexpr To kLowest = IntegerTraits<To>::kLowest;
    constexpr To kHighest = IntegerTraits<To>::kHighest;
    return x != x ? To(0) : x <= From(kLowest) ? kLowest : x >= From(kHighest) ? kHighest : To(x);
  } else if constexpr (IntegerTraits<From>::kIsInteger && sizeof(From) == 1 &&
                       (kSame<To, float> || kIsNarrowFloat<To>)) {
    // Quantised weights come this way, and the instruction for it has an eighth of the speed of an addition.
    const float exact = __int_as_float(0x4b400000 + x) - 0x1.8p23f;
    if constexpr (kSame<To, bf16>) return Bitcast<bf16>(uint16_t(__float_as_uint(exact) >> 16));
    return To(exact);
  } else {
    return To(x);
  }
}

template <typename T>
__device__ inline T Select(bool condition, T if_true, T if_false) {
  return condition ? if_true : if_false;
}

// The maximum comes first. In the other order ptxas merges the two, often wrongly, and the runtime would have to
// compile the module without optimisation.
template <typename T>
__device__ inline T Clamp(T index, T last) {
  return min(max(index, T(0)), last);
}

__device__ inline int GridBlocks() { return gridDim.x; }

// Neighbouring elements that one instruction loads or stores.
template <typename T, int kWidth>
struct alignas(sizeof(T) * kWidth) Pack {
  using Element = T;
  T at[kWidth];
};

template <typename T, typename... More>
__device__ inline Pack<T, 1 + sizeof...(More)> PackOf(T first, More... more) {
  return {{first, more...}};
}

template <int kWidth, typename T>
__device__ inline Pack<T, kWidth> LoadPack(const T* array, int64_t first) {
  return *reinterpret_cast<const Pack<T, kWidth>*>(array + first);
}

template <int kWidth, typename T>
__device__ inline void StorePack(T* array, int64_t first, Pack<T, kWidth> pack) {
  *reinterpret_cast<Pack<T, kWidth>*>(array + first) = pack;
}

__device__ inline void LoadFence() { asm volatile("" ::: "memory"); }

// Lets the next kernel start up. It still waits for this one to end, and so for all that this one waits for.
__device__ inline void ReleaseNextKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// All threads of a block copy an array between them.
template <int kElements, typename T>
__device__ inline void CopyInBlock(const T* from, T* to) {
#pragma unroll 4
  for (int i = threadIdx.x; i < kElements; i += blockDim.x) to[i] = from[i];
}

template <int kElements, typename From, typename To>
__device__ inline void CopyInThread(const From& from, To&& to) {
#pragma unroll
  for (int i = 0; i < kElements; ++i) to[i] = from[i];
}

// One thread's elements of an array in which those of kStride threads are interleaved.
template <int64_t kStride, typename T>
struct Interleaved {
  __device__ T& operator[](int64_t i) const { return first[i * kStride]; }
  T* first;
};

template <int64_t kStride, typename T>
__device__ inline Interleaved<kStride, T> EveryNth(T* first) {
  return {first};
}

// Calls `copy` with the place of each of this thread's registers, and that of its element in an array.
template <int kElements, int kThreads, int kWidth, int kTurns, typename Copy>
__device__ inline void ForOwnElements(Copy copy) {
#pragma unroll
  for (int own = 0; own < kTurns * kWidth; ++own) {
    const int element = (own / kWidth * kThreads + threadIdx.x) * kWidth + own % kWidth;
    if (element < kElements) copy(own, element);
  }
}

}  // namespace hlo
