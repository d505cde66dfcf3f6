#include "device/library/libraries.h"

#include <limits>

#include "device/library/helpers.h"

namespace thunkrt {
namespace {

// A batch that shares its rhs is one tall product, if the rows of all its matrices are evenly spaced.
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

}  // namespace

absl::Status Libraries::Gemm(const GemmProblem& problem, const GemmOperands& operands, const LibraryOptions& options,
                             CommandSink& sink) {
  if (problem.m == 0 || problem.n == 0 || problem.batch == 0) return absl::OkStatus();
  if (problem.k == 0 || problem.alpha == 0.0)
    return Helpers(stream_.device(), sink).FinishGemm(problem, operands, {}, {});
  return AddGemm(FoldBatch(problem), operands, options, sink);
}

absl::Status Libraries::Fft(const FftProblem& problem, const FftOperands& operands, const LibraryOptions& options,
                            CommandSink& sink) {
  return operands.out.bytes == 0 ? absl::OkStatus() : AddFft(problem, operands, options, sink);
}

absl::Status Libraries::Convolution(const ConvolutionProblem& problem, const ConvolutionOperands& operands,
                                    const LibraryOptions& options, CommandSink& sink) {
  if (IsPresent(operands.input) && IsPresent(operands.filter) && IsPresent(operands.output)) {
    return AddConvolution(problem, operands, options, sink);
  }
  // Each element of the result, if it has any, is an empty sum.
  for (const Operand& operand : {operands.input, operands.filter, operands.output}) {
    if (operand.writes() && IsPresent(operand)) sink.Add(MakeFill(operand, std::string(ByteSize(problem.type), '\0')));
  }
  if (!IsPresent(operands.output)) return absl::OkStatus();
  return Helpers(stream_.device(), sink).FinishConvolution(problem, operands);
}

}  // namespace thunkrt
