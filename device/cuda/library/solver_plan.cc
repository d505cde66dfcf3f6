#include "device/cuda/library/solver_plan.h"

namespace thunkrt::cuda {
namespace {

class EnqueueOperation final : public Operation {
 public:
  explicit EnqueueOperation(SolverPlan::Enqueue enqueue) : enqueue_(std::move(enqueue)) {}

  absl::Status Run(void* stream, absl::Span<void* const> operands) override { return enqueue_(stream, operands); }

 private:
  const SolverPlan::Enqueue enqueue_;
};

}  // namespace

absl::Status SolverPlan::Add(Routine routine) {
  THUNKRT_ASSIGN_OR_RETURN(const auto library, backend.Open<Cusolver>());
  Workspace workspace;
  THUNKRT_RETURN_IF_ERROR(library->Ask(routine.unrecordable.empty(), [&](const Cusolver::Handle& handle) {
    return routine.find_workspace ? routine.find_workspace(handle, workspace) : absl::OkStatus();
  }));
  const size_t count = routine.operands.size();
  routine.operands.push_back(sink.Scratch(std::max<int64_t>(static_cast<int64_t>(workspace.device), 1)));
  // It keeps calls from overlapping, since they share the handle's own memory.
  routine.operands.push_back(kEffectsOperand);
  auto call = [library, workspace, count, enqueue = std::move(routine.enqueue),
               host = std::vector<char>(workspace.host)](void* stream, absl::Span<void* const> arrays) mutable {
    const RoutineMemory memory{arrays, arrays[count], host.data()};
    return library->Enqueue(static_cast<CUstream>(stream),
                            [&](const Cusolver::Handle& handle) { return enqueue(handle, memory, workspace); });
  };
  return AddCall(std::move(routine.operands), std::move(call), std::move(routine.unrecordable));
}

absl::Status SolverPlan::AddCall(std::vector<Operand> arrays, Enqueue enqueue, std::string unrecordable) {
  const auto operation = std::make_shared<EnqueueOperation>(std::move(enqueue));
  if (unrecordable.empty()) {
    const auto offer = [&](const std::vector<Operand>& stand_ins, Contest& contest) {
      contest.Offer("recorded", [&](CommandSink& recipe) {
        recipe.Add(MakeCall(operation, stand_ins));
        return absl::OkStatus();
      });
    };
    const Search search{.library = "cuSOLVER", .problem = problem.ToString(), .operands = arrays, .offer = offer};
    const absl::Status planned = backend.planner.Plan(search, {}, sink);
    if (!absl::IsUnimplemented(planned)) return planned;
    unrecordable = absl::StrCat("a trial recording failed: ", planned.message());
  }
  sink.Add({.action = Command::Call{operation, std::move(unrecordable)}, .operands = std::move(arrays)});
  return absl::OkStatus();
}

}  // namespace thunkrt::cuda
