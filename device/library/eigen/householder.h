// What is made of Householder reflections, with LAPACK's signs and storage, from which Eigen's differ.
//
// A reflection is H = I - tau v v^H. The first element of v is 1, and whatever is stored in its place is not read.
#pragma once

#include <numeric>

#include "device/library/eigen/matrix.h"

namespace thunkrt::eigen {

// Gives tau such that H^H x is real, and 0 but for its first element. That element and the rest of v replace x.
template <typename Scalar>
Scalar MakeReflection(Scalar* x, Index count) {
  const Scalar alpha = x[0];
  const double tail = Length(x + 1, count - 1);
  if (tail == 0 && std::imag(alpha) == 0) return 0;
  const double beta = -std::copysign(std::hypot(std::abs(alpha), tail), std::real(alpha));
  for (Index i = 1; i < count; ++i) x[i] /= alpha - beta;
  x[0] = beta;
  return (beta - alpha) / beta;
}

// c = H c, for the part of c from (row, column) on.
template <typename Scalar>
void Reflect(const Scalar* v, Scalar tau, Matrix<Scalar>& c, Index row, Index column) {
  const Index tail = c.rows() - row - 1;
  for (Index j = column; j < c.cols() && tau != Scalar(0); ++j) {
    Scalar* const x = &c(row, j);
    const Scalar step = tau * (x[0] + Dot(v + 1, x + 1, tail));
    x[0] -= step;
    AddMultiple(-step, v + 1, x + 1, tail);
  }
}

// c = Q c, or Q^H c. Reflection k lies in column k of `a`, from row k + `shift` on.
template <typename Scalar>
void ApplyQ(const Matrix<Scalar>& a, const Vector<Scalar>& taus, Matrix<Scalar>& c, bool adjoint = false,
            Index shift = 0) {
  for (Index step = 0; step < taus.size(); ++step) {
    const Index k = adjoint ? step : taus.size() - 1 - step;
    Reflect<Scalar>(&a.coeffRef(k + shift, k), adjoint ? conj(taus(k)) : taus(k), c, k + shift, 0);
  }
}

// Step k of a QR decomposition. Gives its tau.
template <typename Scalar>
Scalar ClearColumn(Matrix<Scalar>& a, Index k) {
  const Scalar tau = MakeReflection(&a(k, k), a.rows() - k);
  Reflect<Scalar>(&a(k, k), conj(tau), a, k, k + 1);
  return tau;
}

// Gives the taus, as do the functions below.
template <typename Scalar>
Vector<Scalar> FactorQr(Matrix<Scalar>& a) {
  Vector<Scalar> taus(std::min(a.rows(), a.cols()));
  for (Index k = 0; k < taus.size(); ++k) taus(k) = ClearColumn(a, k);
  return taus;
}

// `order` is at first not 0 for the columns that go to the front, and in the end says where each column came from.
template <typename Scalar>
Vector<Scalar> FactorPivotedQr(Matrix<Scalar>& a, Vector<int>& order) {
  const Vector<int> leading = order;
  std::iota(order.data(), order.data() + order.size(), 0);
  const auto swap = [&](Index j, Index k) {
    std::swap(order(j), order(k));
    for (Index i = 0; i < a.rows(); ++i) std::swap(a(i, j), a(i, k));
  };
  Index fixed = 0;
  for (Index j = 0; j < a.cols(); ++j) {
    if (leading(j) != 0) swap(j, fixed++);
  }
  Vector<Scalar> taus(std::min(a.rows(), a.cols()));
  for (Index k = 0; k < taus.size(); ++k) {
    Index best = k;
    double longest = 0;
    for (Index j = k; j < a.cols() && k >= fixed; ++j) {
      if (const double length = Length(&a(k, j), a.rows() - k); length > longest) best = j, longest = length;
    }
    swap(k, best);
    taus(k) = ClearColumn(a, k);
  }
  return taus;
}

// a = Q H Q^H, where the reflections have a shift of 1. The first subdiagonal of H is real.
template <typename Scalar>
Vector<Scalar> ReduceToHessenberg(Matrix<Scalar>& a) {
  const Index n = a.rows();
  Vector<Scalar> taus(n - 1), product(n);
  for (Index k = 0; k + 1 < n; ++k) {
    const Scalar tau = taus(k) = MakeReflection(&a(k + 1, k), n - k - 1);
    if (tau == Scalar(0)) continue;
    const auto v = [&](Index j) { return j == k + 1 ? Scalar(1) : a(j, k); };
    product.setZero();
    for (Index j = k + 1; j < n; ++j) AddMultiple(v(j), &a(0, j), product.data(), n);
    for (Index j = k + 1; j < n; ++j) AddMultiple<Scalar>(-tau * conj(v(j)), product.data(), &a(0, j), n);
    Reflect<Scalar>(&a(k + 1, k), conj(tau), a, k + 1, k + 1);
  }
  return taus;
}

// The same for the Hermitian matrix in the lower triangle. The rest of `a` is left as it is.
template <typename Scalar>
Vector<Scalar> ReduceToTridiagonal(Matrix<Scalar>& a) {
  Matrix<Scalar> whole = FromLowerTriangle(a);
  Vector<Scalar> taus = ReduceToHessenberg(whole);
  for (Index j = 0; j < a.cols(); ++j) {
    for (Index i = j; i < a.rows(); ++i) a(i, j) = i == j ? Scalar(std::real(whole(j, j))) : whole(i, j);
  }
  return taus;
}

}  // namespace thunkrt::eigen
