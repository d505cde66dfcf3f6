// Eigenvalues of Hermitian matrices, and singular values. Each is nothing if the matrix is not finite, or if Eigen's
// iteration does not converge.
#pragma once

#include <Eigen/Eigenvalues>
#include <Eigen/SVD>
#include <optional>

#include "device/library/eigen/householder.h"

namespace thunkrt::eigen {

// Vectors that were not asked for are empty.
template <typename Value, typename Scalar>
struct Spectrum {
  Vector<Value> values;
  Matrix<Scalar> left_vectors, vectors;
};

// From the lower triangle.
template <typename Scalar>
std::optional<Spectrum<double, Scalar>> Eigh(const Matrix<Scalar>& lower, bool with_vectors) {
  Matrix<Scalar> a = FromLowerTriangle(lower);
  if (!a.allFinite()) return std::nullopt;
  const double magnitude = Normalize(a);
  const Vector<Scalar> taus = ReduceToHessenberg(a);
  Vector<double> diagonal(a.rows()), below(a.rows() - 1);
  for (Index i = 0; i < diagonal.size(); ++i) diagonal(i) = std::real(a(i, i));
  for (Index i = 0; i < below.size(); ++i) below(i) = std::real(a(i + 1, i));
  Eigen::SelfAdjointEigenSolver<Matrix<double>> solver;
  solver.computeFromTridiagonal(diagonal, below, with_vectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  if (solver.info() != Eigen::Success) return std::nullopt;
  Spectrum<double, Scalar> result{.values = solver.eigenvalues() * magnitude};
  if (with_vectors) {
    result.vectors = solver.eigenvectors().template cast<Scalar>();
    ApplyQ(a, taus, result.vectors, /*adjoint=*/false, /*shift=*/1);
  }
  return result;
}

// With `full` the vectors are square matrices.
template <typename Scalar>
std::optional<Spectrum<double, Scalar>> Svd(Matrix<Scalar> a, bool full) {
  if (!a.allFinite()) return std::nullopt;
  const bool is_wide = a.rows() < a.cols();
  if (is_wide) a = Matrix<Scalar>(a.adjoint());
  const Index rank = a.cols();
  Spectrum<double, Scalar> result{.left_vectors = Matrix<Scalar>::Identity(a.rows(), full ? a.rows() : rank)};
  if (rank > 0) {
    const double magnitude = Normalize(a);
    const Vector<Scalar> taus = FactorQr(a);
    Matrix<Scalar> r(rank, rank);
    for (Index j = 0; j < rank; ++j) {
      for (Index i = 0; i < rank; ++i) r(i, j) = i <= j ? a(i, j) : Scalar(0);
    }
    constexpr int kOptions = int{Eigen::NoQRPreconditioner} | Eigen::ComputeFullU | Eigen::ComputeFullV;
    const Eigen::JacobiSVD<Matrix<Scalar>, kOptions> svd(r);
    if (svd.info() != Eigen::Success) return std::nullopt;
    result.values = svd.singularValues() * magnitude;
    result.vectors = svd.matrixV();
    result.left_vectors.topLeftCorner(rank, rank) = svd.matrixU();
    ApplyQ(a, taus, result.left_vectors);
  }
  if (is_wide) result.left_vectors.swap(result.vectors);
  return result;
}

}  // namespace thunkrt::eigen
