#include "tests/examples/references.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

namespace thunkrt::testing {
namespace {

constexpr int kSize = 256;
constexpr double kTurn = 2 * std::numbers::pi;
using Complex = std::complex<double>;

template <typename Function>
Grid Tabulate(Function function) {
  Grid grid(size_t{kSize} * kSize);
  for (int i = 0; i < kSize * kSize; ++i) grid[i] = function(i / kSize, i % kSize);
  return grid;
}

// Stockham's radix-2 transform of every column, then a transpose. `b` is scratch.
void TransformAndTranspose(std::vector<Complex>& a, std::vector<Complex>& b, double sign) {
  for (size_t half = kSize / 2, run = kSize; half >= 1; half /= 2, run *= 2) {
    for (size_t p = 0; p < half; ++p) {
      const Complex twiddle =
          std::polar(1.0, sign * std::numbers::pi * static_cast<double>(p) / static_cast<double>(half));
      for (size_t q = 0; q < run; ++q) {
        const Complex& low = a[p * run + q];
        const Complex& high = a[(p + half) * run + q];
        b[2 * p * run + q] = low + high;
        b[(2 * p + 1) * run + q] = (low - high) * twiddle;
      }
    }
    a.swap(b);
  }
  for (int i = 0; i < kSize * kSize; ++i) b[i % kSize * kSize + i / kSize] = a[i];
  a.swap(b);
}

// Multiplies each Fourier mode of `u` by its gain.
void Filter(Grid& u, const Grid& gain) {
  // Fresh memory for each of hundreds of calls would take longer than the transforms.
  static std::vector<Complex> modes(u.size());
  static std::vector<Complex> scratch(u.size());
  std::ranges::copy(u, modes.begin());
  for (int axis = 0; axis < 2; ++axis) TransformAndTranspose(modes, scratch, -1);
  for (size_t i = 0; i < u.size(); ++i) modes[i] *= gain[i];
  for (int axis = 0; axis < 2; ++axis) TransformAndTranspose(modes, scratch, 1);
  for (size_t i = 0; i < u.size(); ++i) u[i] = modes[i].real() / (kSize * kSize);
}

}  // namespace

Grid HeatReference() {
  Grid u = Tabulate([](int y, int x) { return y < 64 && x < 64 ? 100 : 0; });
  Filter(u, Tabulate([](int y, int x) {
           return std::pow(1 + 0.1 * (2 * std::cos(kTurn * y / kSize) + 2 * std::cos(kTurn * x / kSize) - 4), 1000);
         }));
  return u;
}

Grid SpectralReference() {
  Grid u = Tabulate([](int y, int x) {
    return 0.3 * std::sin(kTurn * 3 * x / kSize) * std::cos(kTurn * 5 * y / kSize) +
           0.2 * std::cos(kTurn * (17 * x + 11 * y) / kSize);
  });
  const auto frequency = [](int k) { return static_cast<double>(std::min(k, kSize - k)) / kSize; };
  const Grid decay =
      Tabulate([&](int y, int x) { return std::exp(-std::pow(frequency(y), 2) - std::pow(frequency(x), 2)); });
  for (int step = 0; step < 200; ++step) {
    for (double& cell : u) cell += 0.01 * (cell - cell * cell * cell);
    Filter(u, decay);
  }
  return u;
}

Grid SolveStencil(double centre, const Grid& b) {
  const int side = static_cast<int>(std::lround(std::sqrt(b.size())));
  Grid x(b.size());
  const auto at = [&](int row, int column) {
    return row < 0 || column < 0 || row == side || column == side ? 0 : x[row * side + column];
  };
  for (int sweep = 0; sweep < 1000; ++sweep) {
    for (int i = 0; i < side * side; ++i) {
      const int row = i / side;
      const int column = i % side;
      const double around = at(row - 1, column) + at(row + 1, column) + at(row, column - 1) + at(row, column + 1);
      x[i] += 1.9 * ((b[i] + around) / centre - x[i]);
    }
  }
  return x;
}

}  // namespace thunkrt::testing
