// The types of array elements, and the one table of what is known about each.
//
// Other code asks the table about a type's properties, and names a type only where it means that very one. So a new
// type is an enumerator and a row here, a storage type in device/kernels/prelude.cuh, and a using-declaration for that
// in emitter/hlo/kernels/basics.cuh. A packed type (packing.h) needs only the first two. The order of the enumerators
// means nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"

namespace thunkrt {

enum class ElementType : uint8_t {
  kPred,
  kS8,
  kS16,
  kS32,
  kS64,
  kU8,
  kU16,
  kU32,
  kU64,
  kF16,
  kBF16,
  kF32,
  kF64,
  kC64,
  kC128,
  kF8E4M3FN,
  kF8E5M2,
  kF8E3M4,
  kF8E4M3,
  kF8E4M3FNUZ,
  kF8E4M3B11FNUZ,
  kF8E5M2FNUZ,
  kF8E8M0FNU,
  kF4E2M1FN,
  kS1,
  kS2,
  kS4,
  kU1,
  kU2,
  kU4,
};

enum class ElementKind : uint8_t { kPred, kSigned, kUnsigned, kFloat, kComplex };

// What a float's highest exponent encodes.
enum class NonFinite : uint8_t {
  // Infinity if the mantissa is 0, and otherwise NaN.
  kIeee,
  // NaN if the mantissa is all ones, and otherwise a number. There is no infinity, and overflow gives NaN.
  kNanOnly,
  // Numbers. The encoding of -0 is the only NaN, and overflow gives it.
  kNanForNegativeZero,
  // Numbers. Overflow gives the largest, and NaN a zero.
  kNone,
};

struct ElementTypeInfo {
  ElementType type;
  // In programs and in HLO.
  std::string_view name;
  ElementKind kind;
  // Of one element in an array.
  int bits;

  // Of a float, which is a sign, an exponent and a mantissa. One with no mantissa has no sign and no zero either.
  int exponent_bits = 0;
  int mantissa_bits = 0;
  int exponent_bias = (1 << exponent_bits) / 2 - 1;
  NonFinite non_finite = NonFinite::kIeee;
  // The relative difference that rounding to this type may cause between two devices, if more than is usual for f32.
  double tolerance = 0;

  // The type in device code, and its detail::kTypeCode in the prelude. Integers of one size share a code. Kernels
  // have no packed types, and take their arrays as bytes.
  std::string_view kernel_type;
  char kernel_code;
  // A DLDataTypeCode.
  uint8_t dlpack_code;

  // Its names elsewhere; empty where it has none. `npy` is a descriptor without the byte order, and `numpy` is a dtype
  // of NumPy or of ml_dtypes.
  std::string_view npy, safetensors, numpy, triton, mlir;
};

// A row for each enumerator, in their order.
// clang-format off
inline constexpr ElementTypeInfo kElementTypes[] = {
    {.type = ElementType::kPred, .name = "pred", .kind = ElementKind::kPred, .bits = 8,
     .kernel_type = "bool", .kernel_code = '1', .dlpack_code = 6,
     .npy = "b1", .safetensors = "BOOL", .numpy = "bool", .triton = "i1", .mlir = "i1"},
    {.type = ElementType::kS8, .name = "s8", .kind = ElementKind::kSigned, .bits = 8,
     .kernel_type = "int8_t", .kernel_code = '1', .dlpack_code = 0,
     .npy = "i1", .safetensors = "I8", .numpy = "int8", .triton = "i8", .mlir = "i8"},
    {.type = ElementType::kS16, .name = "s16", .kind = ElementKind::kSigned, .bits = 16,
     .kernel_type = "int16_t", .kernel_code = '2', .dlpack_code = 0,
     .npy = "i2", .safetensors = "I16", .numpy = "int16", .triton = "i16", .mlir = "i16"},
    {.type = ElementType::kS32, .name = "s32", .kind = ElementKind::kSigned, .bits = 32,
     .kernel_type = "int32_t", .kernel_code = '4', .dlpack_code = 0,
     .npy = "i4", .safetensors = "I32", .numpy = "int32", .triton = "i32", .mlir = "i32"},
    {.type = ElementType::kS64, .name = "s64", .kind = ElementKind::kSigned, .bits = 64,
     .kernel_type = "int64_t", .kernel_code = '8', .dlpack_code = 0,
     .npy = "i8", .safetensors = "I64", .numpy = "int64", .triton = "i64", .mlir = "i64"},
    {.type = ElementType::kU8, .name = "u8", .kind = ElementKind::kUnsigned, .bits = 8,
     .kernel_type = "uint8_t", .kernel_code = '1', .dlpack_code = 1,
     .npy = "u1", .safetensors = "U8", .numpy = "uint8", .triton = "u8", .mlir = "ui8"},
    {.type = ElementType::kU16, .name = "u16", .kind = ElementKind::kUnsigned, .bits = 16,
     .kernel_type = "uint16_t", .kernel_code = '2', .dlpack_code = 1,
     .npy = "u2", .safetensors = "U16", .numpy = "uint16", .triton = "u16", .mlir = "ui16"},
    {.type = ElementType::kU32, .name = "u32", .kind = ElementKind::kUnsigned, .bits = 32,
     .kernel_type = "uint32_t", .kernel_code = '4', .dlpack_code = 1,
     .npy = "u4", .safetensors = "U32", .numpy = "uint32", .triton = "u32", .mlir = "ui32"},
    {.type = ElementType::kU64, .name = "u64", .kind = ElementKind::kUnsigned, .bits = 64,
     .kernel_type = "uint64_t", .kernel_code = '8', .dlpack_code = 1,
     .npy = "u8", .safetensors = "U64", .numpy = "uint64", .triton = "u64", .mlir = "ui64"},
    {.type = ElementType::kF16, .name = "f16", .kind = ElementKind::kFloat, .bits = 16,
     .exponent_bits = 5, .mantissa_bits = 10, .tolerance = 1e-2,
     .kernel_type = "f16", .kernel_code = 'h', .dlpack_code = 2,
     .npy = "f2", .safetensors = "F16", .numpy = "float16", .triton = "fp16", .mlir = "f16"},
    {.type = ElementType::kBF16, .name = "bf16", .kind = ElementKind::kFloat, .bits = 16,
     .exponent_bits = 8, .mantissa_bits = 7, .tolerance = 5e-2,
     .kernel_type = "bf16", .kernel_code = 'b', .dlpack_code = 4,
     .npy = "V2", .safetensors = "BF16", .numpy = "bfloat16", .triton = "bf16", .mlir = "bf16"},
    {.type = ElementType::kF32, .name = "f32", .kind = ElementKind::kFloat, .bits = 32,
     .exponent_bits = 8, .mantissa_bits = 23,
     .kernel_type = "float", .kernel_code = 'f', .dlpack_code = 2,
     .npy = "f4", .safetensors = "F32", .numpy = "float32", .triton = "fp32", .mlir = "f32"},
    {.type = ElementType::kF64, .name = "f64", .kind = ElementKind::kFloat, .bits = 64,
     .exponent_bits = 11, .mantissa_bits = 52,
     .kernel_type = "double", .kernel_code = 'd', .dlpack_code = 2,
     .npy = "f8", .safetensors = "F64", .numpy = "float64", .triton = "fp64", .mlir = "f64"},
    {.type = ElementType::kC64, .name = "c64", .kind = ElementKind::kComplex, .bits = 64,
     .kernel_type = "c64", .kernel_code = 'F', .dlpack_code = 5,
     .npy = "c8", .safetensors = "C64", .numpy = "complex64", .triton = "", .mlir = "complex<f32>"},
    {.type = ElementType::kC128, .name = "c128", .kind = ElementKind::kComplex, .bits = 128,
     .kernel_type = "c128", .kernel_code = 'D', .dlpack_code = 5,
     .npy = "c16", .safetensors = "", .numpy = "complex128", .triton = "", .mlir = "complex<f64>"},
    {.type = ElementType::kF8E4M3FN, .name = "f8e4m3fn", .kind = ElementKind::kFloat, .bits = 8,
     .exponent_bits = 4, .mantissa_bits = 3, .non_finite = NonFinite::kNanOnly, .tolerance = 0.125,
     .kernel_type = "f8e4m3fn", .kernel_code = 'e', .dlpack_code = 10,
     .npy = "", .safetensors = "F8_E4M3", .numpy = "float8_e4m3fn", .triton = "fp8e4nv", .mlir = "f8E4M3FN"},
    {.type = ElementType::kF8E5M2, .name = "f8e5m2", .kind = ElementKind::kFloat, .bits = 8,
     .exponent_bits = 5, .mantissa_bits = 2, .tolerance = 0.25,
     .kernel_type = "f8e5m2", .kernel_code = 'E', .dlpack_code = 12,
     .npy = "", .safetensors = "F8_E5M2", .numpy = "float8_e5m2", .triton = "fp8e5", .mlir = "f8E5M2"},
    {.type = ElementType::kF8E3M4, .name = "f8e3m4", .kind = ElementKind::kFloat, .bits = 8,
     .exponent_bits = 3, .mantissa_bits = 4, .tolerance = 0.0625,
     .kernel_type = "f8e3m4", .kernel_code = 'm', .dlpack_code = 7,
     .npy = "", .safetensors = "", .numpy = "float8_e3m4", .triton = "", .mlir = "f8E3M4"},
    {.type = ElementType::kF8E4M3, .name = "f8e4m3", .kind = ElementKind::kFloat, .bits = 8,
     .exponent_bits = 4, .mantissa_bits = 3, .tolerance = 0.125,
     .kernel_type = "f8e4m3", .kernel_code = 'n', .dlpack_code = 8,
     .npy = "", .safetensors = "", .numpy = "float8_e4m3", .triton = "", .mlir = "f8E4M3"},
    {.type = ElementType::kF8E4M3FNUZ, .name = "f8e4m3fnuz", .kind = ElementKind::kFloat, .bits = 8,
     .exponent_bits = 4, .mantissa_bits = 3, .exponent_bias = 8, .non_finite = NonFinite::kNanForNegativeZero,
     .tolerance = 0.125,
     .kernel_type = "f8e4m3fnuz", .kernel_code = 'z', .dlpack_code = 11,
     .npy = "", .safetensors = "F8_E4M3FNUZ", .numpy = "float8_e4m3fnuz", .triton = "", .mlir = "f8E4M3FNUZ"},
    {.type = ElementType::kF8E4M3B11FNUZ, .name = "f8e4m3b11fnuz", .kind = ElementKind::kFloat, .bits = 8,
     .exponent_bits = 4, .mantissa_bits = 3, .exponent_bias = 11, .non_finite = NonFinite::kNanForNegativeZero,
     .tolerance = 0.125,
     .kernel_type = "f8e4m3b11fnuz", .kernel_code = 'y', .dlpack_code = 9,
     .npy = "", .safetensors = "", .numpy = "float8_e4m3b11fnuz", .triton = "", .mlir = "f8E4M3B11FNUZ"},
    {.type = ElementType::kF8E5M2FNUZ, .name = "f8e5m2fnuz", .kind = ElementKind::kFloat, .bits = 8,
     .exponent_bits = 5, .mantissa_bits = 2, .exponent_bias = 16, .non_finite = NonFinite::kNanForNegativeZero,
     .tolerance = 0.25,
     .kernel_type = "f8e5m2fnuz", .kernel_code = 'Z', .dlpack_code = 13,
     .npy = "", .safetensors = "F8_E5M2FNUZ", .numpy = "float8_e5m2fnuz", .triton = "", .mlir = "f8E5M2FNUZ"},
    {.type = ElementType::kF8E8M0FNU, .name = "f8e8m0fnu", .kind = ElementKind::kFloat, .bits = 8,
     .exponent_bits = 8, .mantissa_bits = 0, .non_finite = NonFinite::kNanOnly, .tolerance = 1,
     .kernel_type = "f8e8m0fnu", .kernel_code = 'x', .dlpack_code = 14,
     .npy = "", .safetensors = "F8_E8M0", .numpy = "float8_e8m0fnu", .triton = "", .mlir = "f8E8M0FNU"},
    {.type = ElementType::kF4E2M1FN, .name = "f4e2m1fn", .kind = ElementKind::kFloat, .bits = 4,
     .exponent_bits = 2, .mantissa_bits = 1, .non_finite = NonFinite::kNone, .tolerance = 0.5,
     .kernel_type = "", .kernel_code = '1', .dlpack_code = 17,
     .npy = "", .safetensors = "F4", .numpy = "float4_e2m1fn", .triton = "", .mlir = "f4E2M1FN"},
    {.type = ElementType::kS1, .name = "s1", .kind = ElementKind::kSigned, .bits = 1,
     .kernel_type = "", .kernel_code = '1', .dlpack_code = 0,
     .npy = "", .safetensors = "", .numpy = "int1", .triton = "", .mlir = ""},
    {.type = ElementType::kS2, .name = "s2", .kind = ElementKind::kSigned, .bits = 2,
     .kernel_type = "", .kernel_code = '1', .dlpack_code = 0,
     .npy = "", .safetensors = "", .numpy = "int2", .triton = "", .mlir = "i2"},
    {.type = ElementType::kS4, .name = "s4", .kind = ElementKind::kSigned, .bits = 4,
     .kernel_type = "", .kernel_code = '1', .dlpack_code = 0,
     .npy = "", .safetensors = "", .numpy = "int4", .triton = "", .mlir = "i4"},
    {.type = ElementType::kU1, .name = "u1", .kind = ElementKind::kUnsigned, .bits = 1,
     .kernel_type = "", .kernel_code = '1', .dlpack_code = 1,
     .npy = "", .safetensors = "", .numpy = "uint1", .triton = "", .mlir = ""},
    {.type = ElementType::kU2, .name = "u2", .kind = ElementKind::kUnsigned, .bits = 2,
     .kernel_type = "", .kernel_code = '1', .dlpack_code = 1,
     .npy = "", .safetensors = "", .numpy = "uint2", .triton = "", .mlir = "ui2"},
    {.type = ElementType::kU4, .name = "u4", .kind = ElementKind::kUnsigned, .bits = 4,
     .kernel_type = "", .kernel_code = '1', .dlpack_code = 1,
     .npy = "", .safetensors = "", .numpy = "uint4", .triton = "", .mlir = "ui4"},
};
// clang-format on

constexpr const ElementTypeInfo& InfoOf(ElementType type) { return kElementTypes[static_cast<int>(type)]; }

// The type that has `name` in a column of names, such as &ElementTypeInfo::npy.
std::optional<ElementType> FindElementType(std::string_view ElementTypeInfo::* column, std::string_view name);

// "f32", "pred", ...
constexpr std::string_view Name(ElementType type) { return InfoOf(type).name; }
absl::StatusOr<ElementType> ParseElementType(std::string_view name);

constexpr int BitWidth(ElementType type) { return InfoOf(type).bits; }
// Several elements share a byte, as packing.h describes.
constexpr bool IsPacked(ElementType type) { return BitWidth(type) < 8; }
// Of a scalar. That of an array is Shape::bytes(), which for a packed type is no multiple of this.
constexpr int64_t ByteSize(ElementType type) { return (BitWidth(type) + 7) / 8; }

// The first byte of an array's element, and the first element that has a part in a byte.
constexpr int64_t ByteOffset(ElementType type, int64_t element) { return element * BitWidth(type) >> 3; }
constexpr int64_t ElementAtByte(ElementType type, int64_t byte) {
  return (8 * byte - (byte < 0 ? BitWidth(type) - 1 : 0)) / BitWidth(type);
}

constexpr bool IsSigned(ElementType type) { return InfoOf(type).kind == ElementKind::kSigned; }
constexpr bool IsUnsigned(ElementType type) { return InfoOf(type).kind == ElementKind::kUnsigned; }
constexpr bool IsInteger(ElementType type) { return IsSigned(type) || IsUnsigned(type); }
constexpr bool IsFloat(ElementType type) { return InfoOf(type).kind == ElementKind::kFloat; }
constexpr bool IsComplex(ElementType type) { return InfoOf(type).kind == ElementKind::kComplex; }

// A float that is only stored. Arithmetic on it is done in f32, which holds all its values.
constexpr bool IsNarrowFloat(ElementType type) { return IsFloat(type) && BitWidth(type) < 32; }
// A float that the vendors' libraries and tensor maps do not take as they take the others.
constexpr bool IsMinifloat(ElementType type) { return IsFloat(type) && BitWidth(type) < 16; }
// One of the two 8-bit floats that tensor cores multiply.
constexpr bool IsFp8(ElementType type) { return type == ElementType::kF8E4M3FN || type == ElementType::kF8E5M2; }
constexpr bool HasInfinity(ElementType type) { return IsFloat(type) && InfoOf(type).non_finite == NonFinite::kIeee; }

// A float whose values are the powers of two and NaN.
constexpr bool IsExponentOnly(ElementType type) { return IsFloat(type) && InfoOf(type).mantissa_bits == 0; }

// The type of a complex type's two parts; any other type itself.
constexpr ElementType RealType(ElementType type) {
  if (!IsComplex(type)) return type;
  return type == ElementType::kC64 ? ElementType::kF32 : ElementType::kF64;
}

// Of a float type.
double MaxFinite(ElementType type);
double LowestFinite(ElementType type);

// Between numbers and the bits of a narrow float. Encoding rounds to nearest even, and overflows as NonFinite says. A
// NaN keeps its sign where it can, but not its payload. A type that is only an exponent rounds ties up, and makes NaN
// of what is not positive.
uint32_t EncodeNarrowFloat(ElementType type, double value);
double DecodeNarrowFloat(ElementType type, uint32_t bits);

template <typename Sink>
void AbslStringify(Sink& sink, ElementType type) {
  sink.Append(Name(type));
}

}  // namespace thunkrt
