// A decomposition of each matrix of a batch. docs/libraries.md says what each kind gives.
//
// An implementation is given at least one result that is not empty, but the matrices themselves may be.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "device/library/problem.h"

namespace thunkrt {

// Something for each array of proto::Solver. The operand of one that a problem lacks is absent.
template <typename T>
struct SolverArrays {
  static constexpr int kCount = 9;

  static SolverArrays FromList(absl::Span<const T> x) { return {x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8]}; }
  std::vector<T> ToList() const { return {a, b, leading, out, taus, pivots, values, left_vectors, vectors}; }

  T a, b, leading, out, taus, pivots, values, left_vectors, vectors;
};
using SolverOperands = SolverArrays<Operand>;

struct SolverProblem {
  static constexpr std::string_view kName = "Solver";
  using Operands = SolverOperands;

  // In the order of proto::Solver's.
  enum class Kind : uint8_t {
    kCholesky,
    kLu,
    kQr,
    kPivotedQr,
    kFormQ,
    kApplyQ,
    kEigh,
    kSvd,
    kEig,
    kSchur,
    kHessenberg,
    kTridiagonal,
  };
  enum class Algorithm : uint8_t { kAutomatic, kQrIteration, kJacobi, kPolar };

  Kind kind = Kind::kCholesky;
  ElementType type = ElementType::kF32;
  // `a` is [batch, rows, columns].
  int64_t batch = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  // How many taus each matrix has.
  int64_t reflections = 0;
  int64_t b_columns = 0;
  bool adjoint = false;
  bool has_leading = false;
  bool has_left_vectors = false;
  bool has_vectors = false;
  // The singular vectors are square matrices.
  bool full = false;
  Algorithm algorithm = Algorithm::kAutomatic;

  int64_t rank() const { return std::min(rows, columns); }
  // "cholesky", "pivoted_qr"
  std::string_view name() const;
  std::string ToString() const;
};

}  // namespace thunkrt
