#include "device/library/solver.h"

#include "absl/strings/str_cat.h"

namespace thunkrt {

std::string_view SolverProblem::name() const {
  constexpr std::string_view kNames[] = {"cholesky", "lu",  "qr",  "pivoted_qr", "form_q",     "apply_q",
                                         "eigh",     "svd", "eig", "schur",      "hessenberg", "tridiagonal"};
  return kNames[static_cast<int>(kind)];
}

std::string SolverProblem::ToString() const {
  constexpr std::string_view kAlgorithms[] = {"", " by QR iteration", " by Jacobi", " by polar"};
  return absl::StrCat(name(), " of ", type, " rows ", rows, " columns ", columns, " batch ", batch,
                      reflections > 0 ? absl::StrCat(" reflections ", reflections) : "",
                      b_columns > 0 ? absl::StrCat(" on ", b_columns, " columns") : "", adjoint ? " adjoint" : "",
                      has_leading ? " leading" : "", has_left_vectors ? " left" : "", has_vectors ? " vectors" : "",
                      full ? " full" : "", kAlgorithms[static_cast<int>(algorithm)]);
}

}  // namespace thunkrt
