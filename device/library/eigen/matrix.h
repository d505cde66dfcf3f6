// The matrices that this folder computes with. A scalar is double or Complex, and no other type is instantiated.
//
// Eigen takes many seconds to compile each blocked product, so the code here works a column at a time.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <type_traits>

namespace thunkrt::eigen {

using Eigen::Index;
using Eigen::numext::conj;
using Complex = std::complex<double>;

template <typename Scalar>
using Matrix = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic>;
template <typename Scalar>
using Vector = Eigen::Matrix<Scalar, Eigen::Dynamic, 1>;

template <typename Scalar>
Scalar NotANumber() {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  if constexpr (std::is_same_v<Scalar, Complex>) {
    return {kNan, kNan};
  } else {
    return kNan;
  }
}

// The size by which LAPACK compares complex numbers.
template <typename Scalar>
double OneNorm(Scalar x) {
  return std::abs(std::real(x)) + std::abs(std::imag(x));
}

// A power of two near the largest of `count` numbers. Dividing by it is exact, and keeps their squares in range.
template <typename Scalar>
double MagnitudeOf(const Scalar* x, Index count) {
  double largest = 0;
  for (Index i = 0; i < count; ++i) largest = std::max({largest, std::abs(std::real(x[i])), std::abs(std::imag(x[i]))});
  return largest == 0 ? 1 : std::ldexp(1.0, std::clamp(std::ilogb(largest), -1000, 1000));
}

// The Euclidean length, with no overflow or underflow on the way.
template <typename Scalar>
double Length(const Scalar* x, Index count) {
  const double scale = 1 / MagnitudeOf(x, count);
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += Eigen::numext::abs2(x[i] * scale);
  return std::sqrt(sum) / scale;
}

// Divides `a` by its magnitude, and gives that.
template <typename Scalar>
double Normalize(Matrix<Scalar>& a) {
  const double magnitude = MagnitudeOf(a.data(), a.size());
  for (Index i = 0; i < a.size(); ++i) a(i) /= magnitude;
  return magnitude;
}

// y += factor * x, and the sum of conj(x) * y, over `count` neighbouring elements.
template <typename Scalar>
void AddMultiple(Scalar factor, const Scalar* x, Scalar* y, Index count) {
  Vector<Scalar>::Map(y, count) += factor * Vector<Scalar>::Map(x, count);
}
template <typename Scalar>
Scalar Dot(const Scalar* x, const Scalar* y, Index count) {
  return Vector<Scalar>::Map(x, count).dot(Vector<Scalar>::Map(y, count));
}

// The Hermitian matrix that has the lower triangle of `a`.
template <typename Scalar>
Matrix<Scalar> FromLowerTriangle(Matrix<Scalar> a) {
  for (Index j = 0; j < a.cols(); ++j) {
    a(j, j) = std::real(a(j, j));
    for (Index i = j + 1; i < a.rows(); ++i) a(j, i) = conj(a(i, j));
  }
  return a;
}

}  // namespace thunkrt::eigen
