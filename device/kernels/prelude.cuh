// What every kernel can use without an #include, on both devices. docs/kernels.md is the guide.
//
// It follows cuda_prelude.cuh or host_prelude.h, which supply WaitForInputs(), Nanoseconds() and the f16 conversions.
// Saved programs are compiled against it, so nothing here may be removed or change its meaning.

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
typedef unsigned long long uintptr_t;

#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295u
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX 9223372036854775807ll
#define INT64_MIN (-INT64_MAX - 1)
#define UINT64_MAX 18446744073709551615ull
#define FLT_MAX 3.40282346638528859812e+38f
#define FLT_MIN 1.17549435082228750797e-38f
#define FLT_EPSILON 1.1920928955078125e-7f
#define DBL_MAX 1.79769313486231570815e+308
#define DBL_MIN 2.22507385850720138309e-308
#define DBL_EPSILON 2.22044604925031308085e-16

namespace thunkrt {

// This thread's number in a one-dimensional launch, and how many there are.
__device__ inline int64_t GlobalThread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t GridThreads() { return int64_t{gridDim.x} * blockDim.x; }

// `flag` is a stop_flag argument. A read crosses to host memory and takes microseconds, so let one thread ask, now and
// then, and share the answer.
__device__ inline bool StopRequested(const volatile unsigned* flag) { return *flag != 0; }

// Waits for all threads of a cooperative launch, and makes their writes visible. `barrier` is a grid_barrier argument.
__device__ inline void GridBarrier(unsigned* barrier) {
  __syncthreads();
  if ((threadIdx.x | threadIdx.y | threadIdx.z) == 0) {
    // The blocks' steps add up to 2^31: the last arrival flips the top bit and leaves the others as they were.
    const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
    const unsigned step = (blockIdx.x | blockIdx.y | blockIdx.z) == 0 ? 0x80000000u - (blocks - 1) : 1;
    __threadfence();
    const unsigned before = atomicAdd(barrier, step);
    while (((before ^ *static_cast<volatile unsigned*>(barrier)) & 0x80000000u) == 0) detail::Pause();
    __threadfence();
  }
  __syncthreads();
}

namespace detail {
// Rounds to odd, so that rounding the result once more to a narrow float equals rounding `x` directly.
__device__ inline float Narrow(double x) {
  const float rounded = static_cast<float>(x);
  if (rounded == x || x != x) return rounded;
  return __uint_as_float((__float_as_uint(rounded) - (fabs(static_cast<double>(rounded)) > fabs(x))) | 1);
}
}  // namespace detail

// The narrow floats are for storage: they read as float, and are made from a number by rounding to nearest even.
struct f16 {
  static constexpr int kMantissaBits = 10;
  uint16_t bits;
  f16() = default;
  __device__ f16(float x) : bits(detail::FloatToHalf(x)) {}
  template <typename T>
  __device__ f16(T x) : f16(detail::Narrow(x)) {}
  __device__ operator float() const { return detail::HalfToFloat(bits); }
};

struct bf16 {
  static constexpr int kMantissaBits = 7;
  uint16_t bits;
  bf16() = default;
  __device__ bf16(float x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
    const unsigned wide = __float_as_uint(x);
    bits = x != x ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
#endif
  }
  template <typename T>
  __device__ bf16(T x) : bf16(detail::Narrow(x)) {}
  __device__ operator float() const { return __uint_as_float(unsigned{bits} << 16); }
};

// An 8-bit float. Overflow gives infinity, or NaN if it has none. The GPU's own conversions saturate instead, so both
// devices run this code. Without a negative zero, that encoding is the only NaN.
template <int kMantissa, bool kHasInfinity, int kBias = (1 << (6 - kMantissa)) - 1, bool kHasNegativeZero = true>
struct Minifloat {
  static constexpr int kMantissaBits = kMantissa;
  uint8_t bits;
  Minifloat() = default;
  __device__ Minifloat(float x) {
    const unsigned wide = __float_as_uint(x) & 0x7fffffff;
    // A float whose last bit is worth the smallest subnormal number. Adding it rounds to a multiple of that.
    constexpr unsigned kAligner = (kRebias + 1 + kDropped) << 23;
    const unsigned subnormal = __float_as_uint(__uint_as_float(wide) + __uint_as_float(kAligner)) - kAligner;
    const unsigned normal = (wide - (kRebias << 23) + (1u << (kDropped - 1)) - 1 + (wide >> kDropped & 1)) >> kDropped;
    const unsigned rounded = wide < (kRebias + 1) << 23 ? subnormal : normal < kNonFinite ? normal : kNonFinite;
    bits = (__float_as_uint(x) >> 24 & 0x80) | (wide > 0x7f800000 ? kNonFinite | 1u << (kMantissa - 1) : rounded);
    if (!kHasNegativeZero && rounded % kNonFinite == 0) bits = rounded;
  }
  template <typename T>
  __device__ Minifloat(T x) : Minifloat(detail::Narrow(x)) {}
  __device__ operator float() const {
    if (!kHasNegativeZero && bits == kNonFinite) return __uint_as_float(0x7fc00000);
    const unsigned magnitude = bits & 0x7fu;
    unsigned wide = (magnitude << kDropped) + (kRebias << 23);
    if (magnitude < 1u << kMantissa)
      wide = __float_as_uint(magnitude * __uint_as_float((kRebias + 1 - kMantissa) << 23));
    if (magnitude >= kNonFinite) wide = kHasInfinity && magnitude == kNonFinite ? 0x7f800000 : 0x7fc00000;
    return __uint_as_float((bits & 0x80u) << 24 | wide);
  }

 private:
  // How many more mantissa bits a float has, and by how much its exponent's bias is larger.
  static constexpr unsigned kDropped = 23 - kMantissa, kRebias = 127 - kBias;
  // The encoding that follows the largest finite number.
  static constexpr unsigned kNonFinite = 0x80 - (kHasInfinity ? 1u << kMantissa : kHasNegativeZero);
};
using f8e4m3fn = Minifloat<3, false>;
using f8e5m2 = Minifloat<2, true>;
using f8e3m4 = Minifloat<4, true>;
using f8e4m3 = Minifloat<3, true>;
using f8e4m3fnuz = Minifloat<3, false, 8, false>;
using f8e4m3b11fnuz = Minifloat<3, false, 11, false>;
using f8e5m2fnuz = Minifloat<2, false, 16, false>;

// A power of two from 2^-127 to 2^127, or NaN, which is what overflow and any number that is not positive give. It is a
// template so that only the kernels that use it take time to compile it.
template <int kMantissa>
struct ExponentOnly {
  static constexpr int kMantissaBits = kMantissa;
  uint8_t bits;
  ExponentOnly() = default;
  __device__ ExponentOnly(float x) {
    const unsigned wide = __float_as_uint(x);
    bits = !(x > 0) ? 0xff : wide < 0x600000 ? 0 : (wide + 0x400000) >> 23;
  }
  template <typename T>
  __device__ ExponentOnly(T x) : ExponentOnly(detail::Narrow(x)) {}
  __device__ operator float() const {
    return __uint_as_float(unsigned{bits} << 23 | (bits == 0 || bits == 0xff ? 0x400000 : 0));
  }
};
using f8e8m0fnu = ExponentOnly<0>;

template <typename T>
struct alignas(2 * sizeof(T)) Complex {
  T re, im;
  __device__ friend Complex operator-(Complex a) { return {-a.re, -a.im}; }
  __device__ friend Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  __device__ friend Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  __device__ friend Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  __device__ friend Complex operator*(Complex a, T b) { return {a.re * b, a.im * b}; }
  __device__ friend Complex operator*(T a, Complex b) { return b * a; }
  __device__ friend Complex conj(Complex a) { return {a.re, -a.im}; }
};
using c64 = Complex<float>;
using c128 = Complex<double>;

// How the runtime learns a kernel's parameters; see KernelParameter. The codes are those of format/element_type.h.
namespace detail {
template <typename T>
constexpr char kTypeCode = '?';
#define THUNKRT_TYPE(type, code) \
  template <>                    \
  constexpr char kTypeCode<type> = code;
#define THUNKRT_INTEGER(type) \
  THUNKRT_TYPE(signed type, '0' + sizeof(type)) THUNKRT_TYPE(unsigned type, '0' + sizeof(type))
THUNKRT_INTEGER(char)
THUNKRT_INTEGER(short)
THUNKRT_INTEGER(int)
THUNKRT_INTEGER(long)
THUNKRT_INTEGER(long long)
THUNKRT_TYPE(bool, '1')
THUNKRT_TYPE(char, '1')
THUNKRT_TYPE(f8e4m3fn, 'e')
THUNKRT_TYPE(f8e5m2, 'E')
THUNKRT_TYPE(f8e3m4, 'm')
THUNKRT_TYPE(f8e4m3, 'n')
THUNKRT_TYPE(f8e4m3fnuz, 'z')
THUNKRT_TYPE(f8e4m3b11fnuz, 'y')
THUNKRT_TYPE(f8e5m2fnuz, 'Z')
THUNKRT_TYPE(f8e8m0fnu, 'x')
THUNKRT_TYPE(f16, 'h')
THUNKRT_TYPE(bf16, 'b')
THUNKRT_TYPE(float, 'f')
THUNKRT_TYPE(double, 'd')
THUNKRT_TYPE(c64, 'F')
THUNKRT_TYPE(c128, 'D')
#undef THUNKRT_INTEGER
#undef THUNKRT_TYPE

template <typename T>
struct Parameter {
  static constexpr char form = 'v', type = kTypeCode<T>;
};
template <typename T>
struct Parameter<T*> {
  static constexpr char form = 'p', type = kTypeCode<T>;
};
template <typename T>
struct Parameter<const T*> {
  static constexpr char form = 'c', type = kTypeCode<T>;
};

// All the forms, then all the types.
template <char... kCodes>
struct Codes {
  static constexpr char text[] = {kCodes..., 0};
};
template <typename Kernel>
struct Signature;
template <typename... Parameters>
struct Signature<void (*)(Parameters...)> {
  using type = Codes<Parameter<Parameters>::form..., Parameter<Parameters>::type...>;
};
#ifdef __CUDACC__
// The mangled name of an instance spells out the codes.
template <typename Codes>
__device__ char spelled;
#endif
}  // namespace detail

}  // namespace thunkrt
