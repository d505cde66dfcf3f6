// The types of under 8 bits, whose values are held as int8_t, uint8_t or f16. A "code" is a value's bits, in the low
// ones of a byte.

namespace hlo {

template <int kBits>
__device__ inline uint8_t CodeAt(uint8_t byte, uint8_t position) {
  return byte >> position * kBits & ((1 << kBits) - 1);
}

// These two keep only the low bits, and so wrap round.
template <int kBits, typename T>
__device__ inline uint8_t ZeroExtend(T x) {
  return x & ((1 << kBits) - 1);
}

template <int kBits, typename T>
__device__ inline int8_t SignExtend(T x) {
  return static_cast<int>(static_cast<unsigned>(x) << (32 - kBits)) >> (32 - kBits);
}

// For a float with no infinity and no NaN. Moved into a float's fields, the code is right but for the exponent's bias.
template <int kExponent, int kMantissa>
__device__ inline float DecodeSmallFloat(uint8_t code) {
  constexpr unsigned kSign = 1 << (kExponent + kMantissa), kRebias = 128 - (1 << (kExponent - 1));
  const unsigned moved = (code & kSign) << (31 - kExponent - kMantissa) | (code & (kSign - 1)) << (23 - kMantissa);
  return __uint_as_float(moved) * __uint_as_float((127 + kRebias) << 23);
}

// Rounds to nearest even, and saturates. NaN gives a zero of the other sign, as in ml_dtypes.
template <int kExponent, int kMantissa>
__device__ inline uint8_t EncodeSmallFloat(float x) {
  constexpr unsigned kSign = 1 << (kExponent + kMantissa);
  const unsigned sign = __float_as_uint(x) >> 31 != (x != x) ? kSign : 0;
  unsigned code = 0;
#pragma unroll
  for (unsigned next = 1; next < kSign; ++next) {
    const float middle =
        (DecodeSmallFloat<kExponent, kMantissa>(next - 1) + DecodeSmallFloat<kExponent, kMantissa>(next)) / 2;
    code += next % 2 == 0 ? fabs(x) >= middle : fabs(x) > middle;
  }
  return sign | code;
}

template <int kExponent, int kMantissa>
__device__ inline uint8_t EncodeSmallFloat(double x) {
  return EncodeSmallFloat<kExponent, kMantissa>(thunkrt::detail::Narrow(x));
}

}  // namespace hlo
