// Schur forms, and the eigenvectors of general matrices that follow from them. Each is nothing if the matrix is not
// finite, or if Eigen's iteration does not converge.
#pragma once

#include <Eigen/Eigenvalues>
#include <optional>

#include "device/library/eigen/spectra.h"

namespace thunkrt::eigen {

// a = vectors * form * vectors^H. A real form has a block of two rows for each pair of complex eigenvalues.
template <typename Scalar>
struct SchurForm {
  // Changes columns i and i + 1 of the basis by the rotation whose first column is the unit vector (c, s).
  void Rotate(Index i, Scalar c, Scalar s) {
    const auto turn = [](Scalar& x, Scalar& y, Scalar cosine, Scalar sine) {
      y = y * conj(cosine) - std::exchange(x, x * cosine + y * sine) * conj(sine);
    };
    for (Index j = 0; j < form.rows(); ++j) turn(vectors(j, i), vectors(j, i + 1), c, s);
    for (Index j = 0; j <= i + 1; ++j) turn(form(j, i), form(j, i + 1), c, s);
    for (Index j = i; j < form.cols(); ++j) turn(form(i, j), form(i + 1, j), conj(c), conj(s));
  }

  Matrix<Scalar> form, vectors;
};

// Makes the two diagonal elements of each block equal, as LAPACK does. They are then the real part of its eigenvalues.
inline void StandardizeBlocks(SchurForm<double>& schur) {
  Matrix<double>& t = schur.form;
  for (Index i = 0; i + 1 < t.rows(); ++i) {
    if (t(i + 1, i) == 0 || t(i, i) == t(i + 1, i + 1)) continue;
    const double angle = std::atan((t(i + 1, i + 1) - t(i, i)) / (t(i, i + 1) + t(i + 1, i))) / 2;
    schur.Rotate(i, std::cos(angle), std::sin(angle));
    t(i, i) = t(i + 1, i + 1) = (t(i, i) + t(i + 1, i + 1)) / 2;
  }
}

template <typename Scalar>
std::optional<SchurForm<Scalar>> Schur(Matrix<Scalar> a) {
  constexpr bool kIsReal = std::is_same_v<Scalar, double>;
  if (!a.allFinite()) return std::nullopt;
  const Index n = a.rows();
  const double magnitude = Normalize(a);
  const Vector<Scalar> taus = ReduceToHessenberg(a);
  Matrix<Scalar> q = Matrix<Scalar>::Identity(n, n);
  ApplyQ(a, taus, q, /*adjoint=*/false, /*shift=*/1);
  for (Index j = 0; j < n; ++j) {
    for (Index i = j + 2; i < n; ++i) a(i, j) = 0;
  }
  std::conditional_t<kIsReal, Eigen::RealSchur<Matrix<double>>, Eigen::ComplexSchur<Matrix<Complex>>> solver(n);
  solver.computeFromHessenberg(a, q, /*computeU=*/true);
  if (solver.info() != Eigen::Success) return std::nullopt;
  SchurForm<Scalar> result{solver.matrixT(), solver.matrixU()};
  if constexpr (kIsReal) StandardizeBlocks(result);
  for (Index i = 0; i < n * n; ++i) result.form(i) *= magnitude;
  return result;
}

// Splits each block, with the eigenvalue of positive imaginary part first.
inline SchurForm<Complex> MakeTriangular(const SchurForm<double>& real) {
  SchurForm<Complex> schur{real.form.cast<Complex>(), real.vectors.cast<Complex>()};
  for (Index i = 0; i + 1 < real.form.rows(); ++i) {
    const double mean = real.form(i, i), above = real.form(i, i + 1), below = real.form(i + 1, i);
    if (below == 0) continue;
    const double x = std::sqrt(std::abs(above)), y = std::sqrt(std::abs(below)), length = std::hypot(x, y);
    // Rounding can leave a block whose eigenvalues are real after all.
    const Complex unit = std::signbit(above) != std::signbit(below) ? Complex(0, 1) : Complex(1);
    schur.Rotate(i, std::copysign(x / length, above), unit * (y / length));
    schur.form(i, i) = mean + unit * (x * y);
    schur.form(i + 1, i + 1) = mean - unit * (x * y);
    schur.form(i + 1, i) = 0;
  }
  return schur;
}
inline SchurForm<Complex> MakeTriangular(SchurForm<Complex> schur) { return schur; }

// By back substitution in a triangular form whose elements are about 1. Their lengths are arbitrary.
inline Matrix<Complex> EigenvectorsOf(const SchurForm<Complex>& schur) {
  // Equal eigenvalues are moved apart by at least the first, and a vector that grows past the second is scaled down.
  constexpr double kLeastGap = 1e-150, kLargest = 1e100;
  const Matrix<Complex>& t = schur.form;
  const Index n = t.rows();
  Matrix<Complex> vectors = Matrix<Complex>::Zero(n, n);
  Vector<Complex> x(n);
  for (Index j = 0; j < n; ++j) {
    const double least = std::max(std::numeric_limits<double>::epsilon() * OneNorm(t(j, j)), kLeastGap);
    x.setZero();
    x(j) = 1;
    for (Index i = j; i >= 0; --i) {
      const Complex gap = t(j, j) - t(i, i);
      if (i < j) x(i) /= OneNorm(gap) < least ? least : gap;
      if (const double size = OneNorm(x(i)); size > kLargest) {
        for (Index k = 0; k <= j; ++k) x(k) /= size;
      }
      AddMultiple(x(i), &t.coeffRef(0, i), x.data(), i);
    }
    for (Index i = 0; i <= j; ++i) AddMultiple(x(i), &schur.vectors.coeffRef(0, i), &vectors(0, j), n);
  }
  return vectors;
}

// The Schur form of the conjugate transpose, which has the eigenvalues in the opposite order.
inline SchurForm<Complex> Adjoint(const SchurForm<Complex>& schur) {
  SchurForm<Complex> adjoint = schur;
  const Index last = schur.form.rows() - 1;
  for (Index j = 0; j <= last; ++j) {
    for (Index i = 0; i <= last; ++i) {
      adjoint.form(i, j) = conj(schur.form(last - j, last - i));
      adjoint.vectors(i, j) = schur.vectors(i, last - j);
    }
  }
  return adjoint;
}

// Replaces `a` by D^-1 a D, whose rows are about as long as its columns, and gives D. The eigenvalues of a badly scaled
// matrix, such as a polynomial's companion, are then far more accurate.
template <typename Scalar>
Vector<double> Balance(Matrix<Scalar>& a) {
  constexpr int kMaxPasses = 100;
  constexpr double kMaxScale = 0x1p256;
  const Index n = a.rows();
  Vector<double> scales = Vector<double>::Ones(n);
  Vector<Scalar> row(n);
  bool changed = true;
  for (int pass = 0; changed && pass < kMaxPasses; ++pass) {
    changed = false;
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j < n; ++j) row(j) = a(i, j);
      const double across = Length(row.data(), n), down = Length(&a(0, i), n);
      if (across == 0 || down == 0) continue;
      const double factor = std::ldexp(1.0, (std::ilogb(across) - std::ilogb(down)) / 2);
      if (down * factor + across / factor >= 0.95 * (down + across)) continue;
      if (const double scale = scales(i) * factor; scale > kMaxScale || scale < 1 / kMaxScale) continue;
      for (Index j = 0; j < n; ++j) a(i, j) /= factor, a(j, i) *= factor;
      scales(i) *= factor;
      changed = true;
    }
  }
  return scales;
}

// As LAPACK has them: each of length 1, with its largest element real. Those of a real matrix are real, or come in
// conjugate pairs.
inline void NormalizeEigenvectors(Matrix<Complex>& vectors, const Vector<Complex>& values, bool of_real_matrix) {
  const Index n = vectors.rows();
  for (Index j = 0; j < vectors.cols(); ++j) {
    Complex* const v = &vectors(0, j);
    Complex& largest = *std::max_element(v, v + n, [](Complex x, Complex y) { return std::abs(x) < std::abs(y); });
    const Complex factor = conj(largest) / std::abs(largest) / Length(v, n);
    for (Index i = 0; i < n; ++i) v[i] *= factor;
    largest.imag(0);
    for (Index i = 0; i < n && of_real_matrix; ++i) {
      if (values(j).imag() == 0) v[i].imag(0);
      if (values(j).imag() < 0) v[i] = conj(vectors(i, j - 1));
    }
  }
}

template <typename Scalar>
std::optional<Spectrum<Complex, Complex>> Eig(Matrix<Scalar> a, bool with_left, bool with_right) {
  if (!a.allFinite()) return std::nullopt;
  const Index n = a.rows();
  double magnitude = Normalize(a);
  const Vector<double> scales = Balance(a);
  magnitude *= Normalize(a);
  std::optional<SchurForm<Scalar>> found = Schur(std::move(a));
  if (!found) return std::nullopt;
  const SchurForm<Complex> schur = MakeTriangular(*std::move(found));
  Spectrum<Complex, Complex> result{.values = Vector<Complex>(n)};
  for (Index i = 0; i < n; ++i) result.values(i) = schur.form(i, i) * magnitude;
  const auto find_vectors = [&](bool left) {
    const Matrix<Complex> balanced = EigenvectorsOf(left ? Adjoint(schur) : schur);
    Matrix<Complex> vectors(n, n);
    for (Index j = 0; j < n; ++j) {
      for (Index i = 0; i < n; ++i)
        vectors(i, j) = left ? balanced(i, n - 1 - j) / scales(i) : balanced(i, j) * scales(i);
    }
    NormalizeEigenvectors(vectors, result.values, std::is_same_v<Scalar, double>);
    return vectors;
  };
  if (with_left) result.left_vectors = find_vectors(/*left=*/true);
  if (with_right) result.vectors = find_vectors(/*left=*/false);
  return result;
}

}  // namespace thunkrt::eigen
