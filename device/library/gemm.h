// A matrix product with its epilogue. An implementation is given no size of 0, and no alpha of 0.
#pragma once

#include <complex>
#include <cstdint>
#include <string>

#include "device/library/problem.h"

namespace thunkrt {

// In elements, of a row-major matrix as it is stored.
struct MatrixStrides {
  int64_t row = 0;
  int64_t batch = 0;

  bool operator==(const MatrixStrides&) const = default;
};

struct GemmOperands {
  Operand lhs, rhs;
  // Absent when beta is 0, and when out stands for it; the strides of c are then those of out.
  Operand c;
  // Optional.
  Operand bias;
  Operand out;
  // Optional, and only for 8-bit floats: one f32 each, which multiplies the product.
  Operand lhs_scale, rhs_scale;
};

// out[batch, m, n] = activation(alpha * op(lhs)[batch, m, k] * op(rhs)[batch, k, n] + beta * c + bias[n])
struct GemmProblem {
  static constexpr std::string_view kName = "Gemm";
  using Operands = GemmOperands;

  // Of lhs, and of rhs, which differs only if both are 8-bit floats.
  ElementType type = ElementType::kF32;
  ElementType rhs_type = type;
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
  std::string ToString() const;
};

// A batch that shares its rhs is one tall product, if the rows of all its matrices are evenly spaced.
GemmProblem FoldBatch(GemmProblem problem);

}  // namespace thunkrt
