#include "emitter/hlo/kernel_form/merging/host_calls.h"

#include "absl/strings/str_cat.h"
#include "emitter/hlo/graph/host_call.h"

namespace thunkrt::hlo::form {
namespace {

// thunkrt::ToHost() or FromHost() of the buffer's global memory.
Expr HostArrayOf(Composer& out, BufferRef buffer, bool is_result) {
  out.Use(is_result ? Write(buffer) : Read(buffer));
  return Call(is_result ? "thunkrt::FromHost" : "thunkrt::ToHost", {},
              {{.kind = Expr::Kind::kGlobalAddress, .buffer = buffer}, Number(buffer.shape().elements())});
}

Expr HostOperandOf(Composer& out, BufferRef buffer) {
  const Home* home = out.kernel().HomeOf(buffer);
  if (home != nullptr && home->kind == Home::Kind::kCounter) return Call("ValueToHost", {}, {out.Load(buffer, {})});
  if (home != nullptr) out.Transfer(buffer, /*is_inward=*/false);
  return HostArrayOf(out, buffer, /*is_result=*/false);
}

}  // namespace

bool CanCallHost(const Task& task) {
  const HostCall* call = task.get<Task::Call>() ? AsCall<HostCall>(*task.origin) : nullptr;
  return call != nullptr && !call->host_driven;
}

void AddHostCall(Composer& out, const Task& task) {
  const Node& step = *task.origin;
  const auto& [operands, results] = *task.get<Task::Call>();
  std::vector<CallbackArg>& callbacks = out.kernel().callbacks;
  Exprs arguments = {Variable(absl::StrCat("callback", callbacks.size())), Variable("thunkrt::kWholeBlock")};
  callbacks.push_back({.name = AsCall<HostCall>(step)->name, .has_effects = step.has_effects});
  for (const Node* operand : step.operands) callbacks.back().operands.push_back(operand->shape.ToString());
  for (const Node* result : step.results) callbacks.back().results.push_back(result->shape.ToString());

  const bool is_grid = out.kernel().is_cooperative;
  out.Barrier(/*whole_grid=*/true);
  if (is_grid) out.OpenIf(Compare(out.block(), "==", 0));
  for (const BufferRef operand : operands) {
    if (operand.shape().elements() > 0) arguments.push_back(HostOperandOf(out, operand));
  }
  for (const BufferRef result : results) {
    if (result.shape().elements() > 0) arguments.push_back(HostArrayOf(out, result, /*is_result=*/true));
  }
  // It begins and ends with a barrier for the block.
  out.Add({Statement::Collective{.call = Call("thunkrt::CallHost", {}, std::move(arguments))}});
  if (is_grid) out.Close();
  out.Barrier(/*whole_grid=*/true);
  for (const BufferRef result : results) {
    if (out.kernel().HomeOf(result) == nullptr) continue;
    out.Order({.writes = {result}});
    out.Transfer(result, /*is_inward=*/true);
  }
}

}  // namespace thunkrt::hlo::form
