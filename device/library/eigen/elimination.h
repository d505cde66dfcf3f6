// Cholesky and LU factors, in place.
#pragma once

#include "device/library/eigen/matrix.h"

namespace thunkrt::eigen {

// From the lower triangle. False at a pivot that is 0 or negative; one that is NaN only spreads.
template <typename Scalar>
bool FactorCholesky(Matrix<Scalar>& a) {
  const Index n = a.rows();
  // Each finished column is applied to a panel of this many, which stays in the cache.
  constexpr Index kPanel = 16;
  const auto eliminate = [&](Index k, Index j) { AddMultiple<Scalar>(-conj(a(j, k)), &a(j, k), &a(j, j), n - j); };
  for (Index first = 0; first < n; first += kPanel) {
    const Index end = std::min(first + kPanel, n);
    for (Index k = 0; k < first; ++k) {
      for (Index j = first; j < end; ++j) eliminate(k, j);
    }
    for (Index j = first; j < end; ++j) {
      for (Index k = first; k < j; ++k) eliminate(k, j);
      if (std::real(a(j, j)) <= 0) return false;
      const double root = std::sqrt(std::real(a(j, j)));
      for (Index i = 0; i < n; ++i) a(i, j) = i < j ? Scalar(0) : i == j ? Scalar(root) : a(i, j) / root;
    }
  }
  return true;
}

// Gives the pivots. Eigen's own takes only square matrices, and picks other complex pivots than LAPACK's.
template <typename Scalar>
Vector<int> FactorLu(Matrix<Scalar>& a) {
  Vector<int> pivots(std::min(a.rows(), a.cols()));
  for (Index k = 0; k < pivots.size(); ++k) {
    Index best = k;
    for (Index i = k + 1; i < a.rows(); ++i) {
      if (OneNorm(a(i, k)) > OneNorm(a(best, k))) best = i;
    }
    pivots(k) = static_cast<int>(best);
    for (Index j = 0; j < a.cols(); ++j) std::swap(a(k, j), a(best, j));
    for (Index i = k + 1; i < a.rows() && a(k, k) != Scalar(0); ++i) a(i, k) /= a(k, k);
    for (Index j = k + 1; j < a.cols(); ++j) AddMultiple(-a(k, j), &a(k, k) + 1, &a(k, j) + 1, a.rows() - k - 1);
  }
  return pivots;
}

}  // namespace thunkrt::eigen
