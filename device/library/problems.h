// What a Gemm, Fft or Convolution thunk computes, as plain values. The thunks have checked them; docs/libraries.md
// gives their meaning.
#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <string>

#include "device/command.h"
#include "format/element_type.h"

namespace thunkrt {

// In the order of proto::Activation.
enum class Activation : uint8_t { kNone, kRelu, kGelu };
// "none", "relu", "gelu"
std::string_view Name(Activation activation);

// The type in which products of `type` are added up.
ElementType SumType(ElementType type);

// An optional operand is absent when it has no bytes.
inline bool IsPresent(const Operand& operand) { return operand.bytes != 0; }

// In elements, of a row-major matrix as it is stored.
struct MatrixStrides {
  int64_t row = 0;
  int64_t batch = 0;

  bool operator==(const MatrixStrides&) const = default;
};

// out[batch, m, n] = activation(alpha * op(lhs)[batch, m, k] * op(rhs)[batch, k, n] + beta * c + bias[n])
struct GemmProblem {
  // Of lhs and rhs.
  ElementType type = ElementType::kF32;
  // Of c, bias and out.
  ElementType out_type = ElementType::kF32;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t batch = 1;
  bool transpose_lhs = false;
  bool transpose_rhs = false;
  MatrixStrides lhs, rhs, c, out;
  std::complex<double> alpha = 1;
  std::complex<double> beta = 0;
  Activation activation = Activation::kNone;
  bool allow_tf32 = false;

  // Whether the elements of out are one run, in row-major order.
  bool out_is_dense() const { return (m == 1 || out.row == n) && (batch == 1 || out.batch == m * n); }
  // Differs for any two problems that differ, like those below.
  std::string ToString() const;
};

struct GemmOperands {
  Operand lhs, rhs;
  // Absent when beta is 0, and when out stands for it; the strides of c are then those of out.
  Operand c;
  // Optional.
  Operand bias;
  Operand out;
};

// Sizes of up to three dimensions, with 1 in the leading ones that are not used.
using Extents = std::array<int64_t, 3>;

struct FftProblem {
  // In the order of proto::Fft::Kind.
  enum class Kind : uint8_t { kForward, kInverse, kReal, kInverseReal };

  Kind kind = Kind::kForward;
  // Of the spectrum: c64 or c128.
  ElementType type = ElementType::kC64;
  // Of the signal.
  Extents lengths = {1, 1, 1};
  int64_t batch = 1;

  bool real() const { return kind == Kind::kReal || kind == Kind::kInverseReal; }
  bool inverse() const { return kind == Kind::kInverse || kind == Kind::kInverseReal; }
  // The last dimension of the spectrum.
  int64_t bins() const { return real() ? lengths[2] / 2 + 1 : lengths[2]; }
  ElementType operand_type() const { return kind == Kind::kReal ? RealType(type) : type; }
  ElementType out_type() const { return kind == Kind::kInverseReal ? RealType(type) : type; }
  std::string ToString() const;
};

struct FftOperands {
  Operand operand, out;
};

// An array of a convolution, in the order outer (N or K), channel, then three spatial dimensions, whatever its layout.
struct Tensor {
  std::array<int64_t, 5> dims;
  // In elements.
  std::array<int64_t, 5> strides;
};

struct ConvolutionProblem {
  // In the order of proto::Convolution::Kind.
  enum class Kind : uint8_t { kForward, kBackwardData, kBackwardFilter };

  Kind kind = Kind::kForward;
  ElementType type = ElementType::kF32;
  int64_t batch = 0;
  int64_t input_channels = 0;
  int64_t output_channels = 0;
  int64_t groups = 1;
  Extents input = {1, 1, 1};
  Extents window = {1, 1, 1};
  Extents output = {1, 1, 1};
  Extents strides = {1, 1, 1};
  Extents dilation = {1, 1, 1};
  Extents padding_low = {0, 0, 0};
  Extents padding_high = {0, 0, 0};
  bool channels_last = false;
  Activation activation = Activation::kNone;
  bool allow_tf32 = false;

  // Whether the first of the three spatial dimensions does anything.
  bool is_3d() const { return input[0] != 1 || window[0] != 1 || padding_low[0] != 0 || padding_high[0] != 0; }
  Tensor input_tensor() const;
  Tensor filter_tensor() const;
  Tensor output_tensor() const;
  std::string ToString() const;
};

// The one that `kind` computes has write access.
struct ConvolutionOperands {
  Operand input, filter, output;
  // Optional.
  Operand bias;
};

}  // namespace thunkrt
