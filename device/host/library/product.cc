#include "device/host/library/product.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numbers>

namespace thunkrt::host {
namespace {

// Small enough that Eigen packs its operands on the stack.
constexpr int64_t kTile = 120;

using Plane = Eigen::Map<Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

// Real and imaginary parts are kept apart, so that one real product serves every type.
struct Tile {
  Tile(double* memory, int64_t rows, int64_t columns, bool complex)
      : real(memory, rows, columns), imag(memory + real.size(), complex ? rows : 0, columns) {}
  double* end() { return imag.data() + imag.size(); }

  Plane real, imag;
};

Number Gather(const GatheredMatrix& matrix, const Place& row, const Place& column) {
  int64_t offset = row.offset + column.offset;
  for (int d = 0; matrix.grid && d < 3; ++d) {
    int64_t position = row.position[d] + column.position[d];
    if (const int64_t step = matrix.grid->step[d]; step != 1) position = position % step == 0 ? position / step : -1;
    if (position < 0 || position >= matrix.grid->size[d]) return 0;
    offset += position * matrix.grid->strides[d];
  }
  return matrix.elements.Get(offset);
}

void Load(const GatheredMatrix& matrix, int64_t first_row, int64_t first_column, Tile& tile) {
  std::array<Place, kTile> columns;
  for (int64_t j = 0; j < tile.real.cols(); ++j) columns[j] = matrix.column(first_column + j);
  for (int64_t i = 0; i < tile.real.rows(); ++i) {
    const Place row = matrix.row(first_row + i);
    for (int64_t j = 0; j < tile.real.cols(); ++j) {
      const Number x = Gather(matrix, row, columns[j]);
      tile.real(i, j) = x.real();
      if (tile.imag.size() != 0) tile.imag(i, j) = x.imag();
    }
  }
}

void Accumulate(double sign, const Plane& a, const Plane& b, Plane& sum) { sum.noalias() += sign * a * b; }

void Accumulate(const Tile& a, const Tile& b, Tile& sum) {
  Accumulate(1, a.real, b.real, sum.real);
  if (sum.imag.size() == 0) return;
  Accumulate(-1, a.imag, b.imag, sum.real);
  Accumulate(1, a.real, b.imag, sum.imag);
  Accumulate(1, a.imag, b.real, sum.imag);
}

}  // namespace

int64_t Product::scratch_bytes() const {
  const int64_t rows = std::min(m, kTile), columns = std::min(n, kTile), depth = std::min(k, kTile);
  return (rows * columns + rows * depth + depth * columns) * (IsComplex(type) ? 16 : 8);
}

void Product::Run(const GatheredMatrix& lhs, const GatheredMatrix& rhs, void* scratch,
                  absl::FunctionRef<void(int64_t, int64_t, Number)> store) const {
  const bool complex = IsComplex(type);
  for (int64_t row = 0; row < m; row += kTile) {
    for (int64_t column = 0; column < n; column += kTile) {
      const int64_t rows = std::min(m - row, kTile), columns = std::min(n - column, kTile);
      Tile sum(static_cast<double*>(scratch), rows, columns, complex);
      std::fill(sum.real.data(), sum.end(), 0.0);
      for (int64_t inner = 0; inner < k; inner += kTile) {
        const int64_t depth = std::min(k - inner, kTile);
        Tile a(sum.end(), rows, depth, complex);
        Tile b(a.end(), depth, columns, complex);
        Load(lhs, row, inner, a);
        Load(rhs, inner, column, b);
        Accumulate(a, b, sum);
      }
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < columns; ++j)
          store(row + i, column + j, {sum.real(i, j), complex ? sum.imag(i, j) : 0});
      }
    }
  }
}

double Activate(double x, Activation activation) {
  if (activation == Activation::kRelu) return x < 0 ? 0 : x;
  if (activation == Activation::kNone) return x;
  return x / (1 + std::exp(-std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

}  // namespace thunkrt::host
