// For each kind of problem, the ways in which a vendor's library can solve it. The context must be current.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "device/cuda/driver.h"
#include "device/library/planner.h"
#include "device/library/problems.h"

namespace thunkrt::cuda {

class CublasLt;
class Cudnn;

// What the libraries of one stream share.
struct Backend {
  Device& device;
  std::shared_ptr<const Context> context;
  StreamOptions lent;
  // Null until they are first needed.
  std::shared_ptr<CublasLt> cublaslt;
  std::shared_ptr<Cudnn> cudnn;
};

// `backend` outlives the result.
absl::StatusOr<Search> SearchGemm(Backend& backend, const GemmProblem& problem, const GemmOperands& operands,
                                  const LibraryOptions& options);
absl::StatusOr<Search> SearchFft(Backend& backend, const FftProblem& problem, const FftOperands& operands);
absl::StatusOr<Search> SearchConvolution(Backend& backend, const ConvolutionProblem& problem,
                                         const ConvolutionOperands& operands, const LibraryOptions& options);

// Adds a Call on `operands` and then, unless it has no bytes, a workspace.
inline void AddCall(std::shared_ptr<Operation> operation, std::vector<Operand> operands, int64_t workspace_bytes,
                    CommandSink& sink) {
  if (workspace_bytes > 0) operands.push_back(sink.Scratch(workspace_bytes));
  sink.Add(MakeCall(std::move(operation), std::move(operands)));
}

}  // namespace thunkrt::cuda
