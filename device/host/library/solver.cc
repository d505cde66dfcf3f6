// The host device's Solver, whose work is all in device/library/eigen.

#include "device/library/solver.h"

#include "device/host/library/backend.h"
#include "device/library/eigen/solve.h"

namespace thunkrt::host {
namespace {

class SolverOperation final : public Operation {
 public:
  explicit SolverOperation(const SolverProblem& problem) : problem_(problem) {}

  absl::Status Run(void*, absl::Span<void* const> operands) override {
    return eigen::Solve(problem_, SolverArrays<void*>::FromList(operands));
  }

 private:
  const SolverProblem problem_;
};

absl::Status AddSolver(Backend&, const SolverProblem& problem, const SolverOperands& operands, const LibraryOptions&,
                       CommandSink& sink) {
  sink.Add(MakeCall(std::make_shared<SolverOperation>(problem), operands.ToList()));
  return absl::OkStatus();
}

const Implementation<Backend> kSolverImplementation(AddSolver);

}  // namespace
}  // namespace thunkrt::host
