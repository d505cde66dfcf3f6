// CUDA's mathematical functions and bit intrinsics, where C's <math.h> lacks them. It follows host_prelude.cuh.

// CUDA overloads each function for float. The templates take integers and mixed types as double.
#define THUNKRT_UNARY(name)                        \
  inline auto name(float x) { return name##f(x); } \
  template <typename T>                            \
  auto name(T x) {                                 \
    return name(static_cast<double>(x));           \
  }
#define THUNKRT_BINARY(name)                                     \
  inline float name(float x, float y) { return name##f(x, y); }  \
  template <typename X, typename Y>                              \
  double name(X x, Y y) {                                        \
    return name(static_cast<double>(x), static_cast<double>(y)); \
  }

#define THUNKRT_EXTRA(name, value)               \
  inline double name(double x) { return value; } \
  inline float name##f(float x) { return name(static_cast<double>(x)); }

// Newer C libraries declare these themselves.
#define rsqrt thunkrt_rsqrt
#define rsqrtf thunkrt_rsqrtf
#define sinpi thunkrt_sinpi
#define sinpif thunkrt_sinpif
#define cospi thunkrt_cospi
#define cospif thunkrt_cospif
THUNKRT_EXTRA(thunkrt_rsqrt, 1 / sqrt(x))
THUNKRT_EXTRA(thunkrt_sinpi, x == rint(x) && x - x == 0 ? copysign(0.0, x) : sin(M_PI * remainder(x, 2.0)))
THUNKRT_EXTRA(thunkrt_cospi, sinpi(0.5 - fabs(remainder(x, 2.0))))
THUNKRT_EXTRA(rcbrt, 1 / cbrt(x))
THUNKRT_EXTRA(normcdf, 0.5 * erfc(-x * M_SQRT1_2))

// clang-format off
THUNKRT_UNARY(acos) THUNKRT_UNARY(acosh) THUNKRT_UNARY(asin) THUNKRT_UNARY(asinh) THUNKRT_UNARY(atan)
THUNKRT_UNARY(atanh) THUNKRT_UNARY(cbrt) THUNKRT_UNARY(ceil) THUNKRT_UNARY(cos) THUNKRT_UNARY(cosh)
THUNKRT_UNARY(erf) THUNKRT_UNARY(erfc) THUNKRT_UNARY(exp) THUNKRT_UNARY(exp10) THUNKRT_UNARY(exp2)
THUNKRT_UNARY(expm1) THUNKRT_UNARY(fabs) THUNKRT_UNARY(floor) THUNKRT_UNARY(lgamma) THUNKRT_UNARY(log)
THUNKRT_UNARY(log10) THUNKRT_UNARY(log1p) THUNKRT_UNARY(log2) THUNKRT_UNARY(nearbyint) THUNKRT_UNARY(rint)
THUNKRT_UNARY(round) THUNKRT_UNARY(sin) THUNKRT_UNARY(sinh) THUNKRT_UNARY(sqrt) THUNKRT_UNARY(tan)
THUNKRT_UNARY(tanh) THUNKRT_UNARY(tgamma) THUNKRT_UNARY(trunc)
THUNKRT_UNARY(thunkrt_rsqrt) THUNKRT_UNARY(thunkrt_sinpi) THUNKRT_UNARY(thunkrt_cospi)
THUNKRT_BINARY(atan2) THUNKRT_BINARY(copysign) THUNKRT_BINARY(fdim) THUNKRT_BINARY(fmax) THUNKRT_BINARY(fmin)
THUNKRT_BINARY(fmod) THUNKRT_BINARY(hypot) THUNKRT_BINARY(nextafter) THUNKRT_BINARY(pow) THUNKRT_BINARY(remainder)
// clang-format on
#undef THUNKRT_EXTRA
#undef THUNKRT_UNARY
#undef THUNKRT_BINARY

                                        inline float fma(float x, float y, float z) {
  return fmaf(x, y, z);
}
inline void sincospi(double x, double* s, double* c) { *s = sinpi(x), *c = cospi(x); }
inline void sincospif(float x, float* s, float* c) { *s = sinpif(x), *c = cospif(x); }

// The second test makes a NaN lose, as in fmin and fmax.
template <typename X, typename Y>
auto min(X x, Y y) -> decltype(x + y) {
  return y < x || x != x ? y : x;
}
template <typename X, typename Y>
auto max(X x, Y y) -> decltype(x + y) {
  return y > x || x != x ? y : x;
}
inline int abs(int x) { return __builtin_abs(x); }
inline long abs(long x) { return __builtin_labs(x); }
inline long long abs(long long x) { return __builtin_llabs(x); }
inline long long llabs(long long x) { return __builtin_llabs(x); }
inline float abs(float x) { return fabsf(x); }
inline double abs(double x) { return fabs(x); }

// Macros, since the C library reserves several of these names.
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __sincosf sincosf
#define __powf powf
#define __fmaf_rn fmaf
#define __fsqrt_rn sqrtf
inline float __fdividef(float x, float y) { return x / y; }
inline float __fadd_rn(float x, float y) { return x + y; }
inline float __fsub_rn(float x, float y) { return x - y; }
inline float __fmul_rn(float x, float y) { return x * y; }
inline float __fdiv_rn(float x, float y) { return x / y; }
inline float __frcp_rn(float x) { return 1 / x; }
inline double __dadd_rn(double x, double y) { return x + y; }
inline double __dmul_rn(double x, double y) { return x * y; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

// As on a GPU, these saturate and make NaN 0.
inline int __float2int_rz(float x) {
  return x != x ? 0 : x >= 0x1p31f ? 0x7fffffff : static_cast<int>(fmaxf(x, -0x1p31f));
}
inline int __float2int_rn(float x) { return __float2int_rz(rintf(x)); }
inline int __float2int_rd(float x) { return __float2int_rz(floorf(x)); }
inline int __float2int_ru(float x) { return __float2int_rz(ceilf(x)); }

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __umulhi(unsigned x, unsigned y) { return static_cast<unsigned long long>(x) * y >> 32; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return static_cast<unsigned __int128>(x) * y >> 64;
}
inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
  return reversed;
}
