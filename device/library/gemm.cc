#include "device/library/gemm.h"

#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace thunkrt {
namespace {

std::string Text(const MatrixStrides& strides) { return absl::StrCat(strides.row, "/", strides.batch); }
std::string Text(std::complex<double> x) {
  return x.imag() == 0 ? absl::StrFormat("%.17g", x.real()) : absl::StrFormat("%.17g%+.17gj", x.real(), x.imag());
}

}  // namespace

std::string GemmProblem::ToString() const {
  return absl::StrCat("gemm of ", type, rhs_type == type ? "" : absl::StrCat(" and ", rhs_type), " into ", out_type,
                      " m ", m, " n ", n, " k ", k, " batch ", batch, transpose_lhs ? " transpose_lhs" : "",
                      transpose_rhs ? " transpose_rhs" : "", " strides ", Text(lhs), " ", Text(rhs), " ", Text(c), " ",
                      Text(out), " alpha ", Text(alpha), " beta ", Text(beta), KeyText(activation, allow_tf32));
}

GemmProblem FoldBatch(GemmProblem problem) {
  const auto continues = [&](const MatrixStrides& strides) { return strides.batch == problem.m * strides.row; };
  if (problem.rhs.batch == 0 && !problem.transpose_lhs && continues(problem.lhs) && continues(problem.c) &&
      continues(problem.out) && problem.m * problem.batch <= std::numeric_limits<int32_t>::max()) {
    problem.m *= problem.batch;
    problem.batch = 1;
  }
  if (problem.batch == 1) problem.lhs.batch = problem.rhs.batch = problem.c.batch = problem.out.batch = 0;
  return problem;
}

}  // namespace thunkrt
