// HLO's elementwise operations on preds, integers and floats, with XLA's results in every corner. The narrow floats are
// computed as float, and rounded by whoever keeps the result.

namespace hlo {

// clang-format off
#define HLO_COMPARISON(name, mark) \
  template <typename T> __device__ inline bool name(T a, T b) { return a mark b; }
HLO_COMPARISON(Equal, ==)
HLO_COMPARISON(NotEqual, !=)
HLO_COMPARISON(Less, <)
HLO_COMPARISON(LessOrEqual, <=)
HLO_COMPARISON(Greater, >)
HLO_COMPARISON(GreaterOrEqual, >=)

#define HLO_PRED(name, value) __device__ inline bool name(bool a, bool b) { return value; }
HLO_PRED(Add, a | b)
HLO_PRED(Or, a | b)
HLO_PRED(Maximum, a | b)
HLO_PRED(Multiply, a & b)
HLO_PRED(And, a & b)
HLO_PRED(Minimum, a & b)
HLO_PRED(Xor, a != b)
__device__ inline bool Not(bool a) { return !a; }

// S and U are T with and without a sign, and W is unsigned and at least as wide as an int.
#define HLO_INTEGER(name, parameters, ...)                                                                   \
  template <typename T, typename S = typename IntegerTraits<T>::Signed,                                      \
            typename U = typename IntegerTraits<T>::Unsigned, typename W = typename IntegerTraits<T>::Wide,  \
            bool kSigned = IntegerTraits<T>::kIsSigned, unsigned kBits = 8 * sizeof(T)>                      \
  __device__ inline T name parameters { return T(__VA_ARGS__); }
HLO_INTEGER(Add, (T a, T b), W(a) + W(b))
HLO_INTEGER(Subtract, (T a, T b), W(a) - W(b))
HLO_INTEGER(Multiply, (T a, T b), W(a) * W(b))
HLO_INTEGER(Negate, (T a), -W(a))
HLO_INTEGER(Abs, (T a), kSigned && S(a) < 0 ? -W(a) : W(a))
HLO_INTEGER(Sign, (T a), kSigned && S(a) < 0 ? -1 : a != 0)
HLO_INTEGER(Divide, (T a, T b), b == 0 ? T(-1) : kSigned && b == T(-1) ? Negate(a) : T(a / b))
HLO_INTEGER(Remainder, (T a, T b), b == 0 ? a : kSigned && b == T(-1) ? T(0) : T(a % b))
HLO_INTEGER(Maximum, (T a, T b), a > b ? a : b)
HLO_INTEGER(Minimum, (T a, T b), a < b ? a : b)
HLO_INTEGER(And, (T a, T b), a & b)
HLO_INTEGER(Or, (T a, T b), a | b)
HLO_INTEGER(Xor, (T a, T b), a ^ b)
HLO_INTEGER(Not, (T a), ~a)
HLO_INTEGER(ShiftLeft, (T a, T b), U(b) < kBits ? W(a) << U(b) : 0)
HLO_INTEGER(ShiftRightLogical, (T a, T b), U(b) < kBits ? U(a) >> U(b) : 0)
HLO_INTEGER(ShiftRightArithmetic, (T a, T b), S(a) >> (U(b) < kBits ? U(b) : kBits - 1))
HLO_INTEGER(PopulationCount, (T a), kBits == 64 ? __popcll(U(a)) : __popc(U(a)))
HLO_INTEGER(CountLeadingZeros, (T a), __clzll(U(a)) - (64 - kBits))
HLO_INTEGER(MultiplyHigh, (T a, T b), kBits < 64 ? uint64_t(a) * uint64_t(b) >> kBits % 64
            : __umul64hi(a, b) - (kSigned && S(a) < 0 ? W(b) : 0) - (kSigned && S(b) < 0 ? W(a) : 0))

// These round as the float operations and a conversion do, in one instruction in place of four.
#if __CUDA_ARCH__ >= 900
#define HLO_HALF_AS(Half, name, instruction)                                   \
  template <typename T> requires kSame<T, Half>                                \
  __device__ inline T name(T a, T b) {                                         \
    asm(instruction ".rn." #Half " %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits)); \
    return a;                                                                  \
  }
#define HLO_HALF(...) HLO_HALF_AS(f16, __VA_ARGS__) HLO_HALF_AS(bf16, __VA_ARGS__)
HLO_HALF(Add, "add")
HLO_HALF(Subtract, "sub")
HLO_HALF(Multiply, "mul")
#endif

// T is float or double. HLO_A, HLO_AB and HLO_ABC name one, two and three parameters.
#define HLO_FLOAT_AS(F, name, parameters, ...) \
  __device__ inline auto name parameters(F) { using T = F; return T(__VA_ARGS__); }
#define HLO_FLOAT(...) HLO_FLOAT_AS(float, __VA_ARGS__) HLO_FLOAT_AS(double, __VA_ARGS__)
#define HLO_A(F) (F a)
#define HLO_AB(F) (F a, F b)
#define HLO_ABC(F) (F a, F b, F c)
HLO_FLOAT(Add, HLO_AB, a + b)
HLO_FLOAT(Subtract, HLO_AB, a - b)
HLO_FLOAT(Multiply, HLO_AB, a * b)
HLO_FLOAT(Fma, HLO_ABC, fma(a, b, c))
HLO_FLOAT(Divide, HLO_AB, a / b)
// a / b, where b is a constant from 2^-20 to 2^20 in size. One correction makes the product with the rounded reciprocal
// the rounded quotient (Markstein), and a GPU's own division is slow for a numerator of 0.
__device__ inline float DivideByConstant(float a, float b) {
  const float reciprocal = 1 / b, first = a * reciprocal, size = fabsf(a);
  if (a != 0 && !(size > 1e-24f && size < 1e24f)) return a / b;
  return a == 0 ? first : fmaf(fmaf(-first, b, a), reciprocal, first);
}
HLO_FLOAT(Remainder, HLO_AB, fmod(a, b))
#define HLO_EXTREMES(F)                                                                       \
  HLO_FLOAT_AS(F, Maximum, HLO_AB, a > b || a != a ? a : a == b && a == 0 ? a + b : b)        \
  HLO_FLOAT_AS(F, Minimum, HLO_AB, a < b || a != a ? a : a == b && a == 0 ? -(-a - b) : b)
HLO_EXTREMES(double)
#if __CUDA_ARCH__ >= 800
// The same in one instruction.
__device__ inline float Maximum(float a, float b) { asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
__device__ inline float Minimum(float a, float b) { asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a; }
#else
HLO_EXTREMES(float)
#endif
HLO_FLOAT(Power, HLO_AB, pow(a, b))
HLO_FLOAT(Atan2, HLO_AB, atan2(a, b))
HLO_FLOAT(Negate, HLO_A, -a)
HLO_FLOAT(Abs, HLO_A, fabs(a))
HLO_FLOAT(Sign, HLO_A, a > 0 ? 1 : a < 0 ? -1 : a)
HLO_FLOAT(Real, HLO_A, a)
HLO_FLOAT(Imag, HLO_A, 0)
HLO_FLOAT(Conjugate, HLO_A, a)
HLO_FLOAT(Ceil, HLO_A, ceil(a))
HLO_FLOAT(Floor, HLO_A, floor(a))
HLO_FLOAT(RoundAway, HLO_A, round(a))
HLO_FLOAT(RoundEven, HLO_A, rint(a))
HLO_FLOAT(Sqrt, HLO_A, sqrt(a))
HLO_FLOAT(Rsqrt, HLO_A, rsqrt(a))
HLO_FLOAT(Cbrt, HLO_A, cbrt(a))
HLO_FLOAT(Exp, HLO_A, exp(a))
HLO_FLOAT(Exp2, HLO_A, exp2(a))
HLO_FLOAT(Expm1, HLO_A, expm1(a))
HLO_FLOAT(Log, HLO_A, log(a))
HLO_FLOAT(Log2, HLO_A, log2(a))
HLO_FLOAT(Log1p, HLO_A, log1p(a))
HLO_FLOAT(Logistic, HLO_A, 1 / (1 + exp(-a)))
HLO_FLOAT(Erf, HLO_A, erf(a))
HLO_FLOAT(Sin, HLO_A, sin(a))
HLO_FLOAT(Cos, HLO_A, cos(a))
HLO_FLOAT(Tan, HLO_A, tan(a))
HLO_FLOAT(Sinh, HLO_A, sinh(a))
HLO_FLOAT(Cosh, HLO_A, cosh(a))
HLO_FLOAT(Tanh, HLO_A, tanh(a))
HLO_FLOAT(Asin, HLO_A, asin(a))
HLO_FLOAT(Acos, HLO_A, acos(a))
HLO_FLOAT(Asinh, HLO_A, asinh(a))
HLO_FLOAT(Acosh, HLO_A, acosh(a))
HLO_FLOAT(Atanh, HLO_A, atanh(a))
// clang-format on
#undef HLO_COMPARISON
#undef HLO_PRED
#undef HLO_INTEGER
#undef HLO_EXTREMES
#undef HLO_FLOAT_AS
#undef HLO_FLOAT
#undef HLO_A
#undef HLO_AB
#undef HLO_ABC

__device__ inline bool IsFinite(float a) { return fabs(a) < INFINITY; }
__device__ inline bool IsFinite(double a) { return fabs(a) < INFINITY; }

// Through float a narrow type would round twice, and a product halfway between two results would lose a small `c`. In
// double the product is exact, and the sum is rounded to odd, which keeps the side that it lies on.
template <typename T, int = T::kMantissaBits>
__device__ inline T Fma(T a, T b, T c) {
  const double product = double(float(a)) * float(b), addend = float(c);
  const double sum = product + addend, added = sum - product;
  const double lost = (product - (sum - added)) + (addend - added);
  if (!IsFinite(sum) || lost == 0) return T(sum);
  return T(Bitcast<double>((Bitcast<uint64_t>(sum) - ((lost < 0) != (sum < 0))) | 1));
}

// A negative power is 0, except of 1 and -1.
template <typename T>
__device__ inline Integer<T> Power(T base, T exponent) {
  if (Sign(exponent) == T(-1) && Abs(base) != 1) return 0;
  T result = 1;
  for (; exponent != 0; exponent = ShiftRightLogical(exponent, T(1)), base = Multiply(base, base)) {
    if (exponent & 1) result = Multiply(result, base);
  }
  return result;
}

template <typename SignedType, int kMantissa>
struct FloatLayout {
  using Signed = SignedType;
  static constexpr int kMantissaBits = kMantissa;
  static constexpr int kExponentBits = 8 * sizeof(Signed) - 1 - kMantissa;
};
template <int kBytes>
struct NarrowBits {
  using Signed = int16_t;
};
template <>
struct NarrowBits<1> {
  using Signed = int8_t;
};
template <typename T>
struct FloatTraits : FloatLayout<typename NarrowBits<sizeof(T)>::Signed, T::kMantissaBits> {};
template <>
struct FloatTraits<float> : FloatLayout<int32_t, 23> {};
template <>
struct FloatTraits<double> : FloatLayout<int64_t, 52> {};

// An integer that orders -NaN < -inf < ... < -0 < +0 < ... < inf < NaN.
template <typename T, typename S = typename FloatTraits<T>::Signed>
__device__ inline S TotalOrder(T a) {
  const S bits = Bitcast<S>(a);
  return bits < 0 ? bits ^ IntegerTraits<S>::kHighest : bits;
}

// Rounds to nearest even in a narrower format that has no subnormal numbers. T has an infinity.
template <int kExponent, int kMantissa, typename T>
__device__ inline T ReducePrecision(T a) {
  using Layout = FloatTraits<T>;
  using U = typename IntegerTraits<typename Layout::Signed>::Unsigned;
  if (a != a) return a;
  U bits = Bitcast<U>(a);
  if constexpr (kMantissa < Layout::kMantissaBits) {
    constexpr U kLastKept = U(1) << (Layout::kMantissaBits - kMantissa);
    bits = (bits + kLastKept / 2 - ((bits & kLastKept) == 0)) & ~(kLastKept - 1);
  }
  if constexpr (kExponent < Layout::kExponentBits) {
    constexpr int kAllOnes = (1 << Layout::kExponentBits) - 1;
    constexpr int kReach = (1 << (kExponent - 1)) - 1;
    const int exponent = static_cast<int>(bits >> Layout::kMantissaBits & kAllOnes) - kAllOnes / 2;
    const U sign = bits & U(1) << (8 * sizeof(U) - 1);
    if (exponent > kReach) bits = sign | U(kAllOnes) << Layout::kMantissaBits;
    if (exponent <= -kReach) bits = sign;
  }
  return Bitcast<T>(bits);
}

}  // namespace hlo
