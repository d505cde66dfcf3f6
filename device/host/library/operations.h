// The host device's three operations. Each adds one Call, with its working memory as scratch.
#pragma once

#include "absl/status/status.h"
#include "device/library/problems.h"

namespace thunkrt::host {

void AddGemm(const GemmProblem& problem, const GemmOperands& operands, CommandSink& sink);
absl::Status AddFft(const FftProblem& problem, const FftOperands& operands, CommandSink& sink);
void AddConvolution(const ConvolutionProblem& problem, const ConvolutionOperands& operands, CommandSink& sink);

}  // namespace thunkrt::host
