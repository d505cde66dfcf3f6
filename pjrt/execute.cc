// Running an executable on buffers.
#include <list>

#include "pjrt/buffer.h"
#include "pjrt/executable.h"

namespace thunkrt::pjrt {
namespace {

// Gives the run, or null with the results failed if the call was interrupted: the front end is to go on to where it
// reports that, and not report an error of its own.
absl::StatusOr<std::shared_ptr<arrays::Execution>> Run(Compiled& compiled, absl::Span<PJRT_Buffer* const> arguments,
                                                       absl::Span<const int64_t> not_donated, PJRT_Buffer** results) {
  PJRT_Client& client = compiled.client;
  const std::vector<const Buffer*>& parameters = compiled.executable->program().parameters();
  const std::vector<Shape>& wanted = compiled.inputs.shapes;
  if (arguments.size() != wanted.size())
    return Invalid("the program takes ", wanted.size(), " arguments but is given ", arguments.size());
  arrays::Call call{.donate = true};
  call.arrays.resize(parameters.size());
  std::vector<PJRT_Buffer*> donated;
  std::list<arrays::Loan> kept;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i]->shape != wanted[i])
      return Invalid("argument ", i, " must be ", wanted[i], " but is ", arguments[i]->shape);
    THUNKRT_ASSIGN_OR_RETURN(call.arrays[i], arguments[i]->array());
    if (parameters[i]->role != Role::kInOut) continue;
    if (std::ranges::count(not_donated, i) > 0) {
      kept.push_back(call.arrays[i]->Hold());
    } else {
      donated.push_back(arguments[i]);
    }
  }

  InterruptibleWaiter waiter;
  std::shared_ptr<arrays::Execution> run;
  const absl::Status status = compiled.WithRunner(waiter, [&](arrays::Runner& runner) -> absl::Status {
    THUNKRT_ASSIGN_OR_RETURN(run, runner.Run(call, waiter));
    return absl::OkStatus();
  });
  if (waiter.interrupted) {
    arrays::Waiter uninterrupted;
    client.arrays->InterruptOwnRuns(uninterrupted);
    for (const Shape& shape : compiled.outputs.shapes)
      *results++ = new PJRT_Buffer(client, shape, arrays::Interrupted());
    return nullptr;
  }
  THUNKRT_RETURN_IF_ERROR(status);
  for (PJRT_Buffer* const buffer : donated) buffer->Delete();
  for (const size_t parameter : compiled.result_parameters)
    *results++ = new PJRT_Buffer(client, call.arrays[parameter]);
  return run;
}

absl::Status Execute(PJRT_LoadedExecutable_Execute_Args& a) {
  if (a.executable->is_deleted) return Invalid("the executable has been deleted");
  if (a.num_devices != 1) return Invalid("thunkrt runs a program on one device, not on ", a.num_devices);
  Compiled& compiled = *a.executable->compiled;
  const absl::Span<const int64_t> not_donated(a.options->non_donatable_input_indices,
                                              a.options->num_non_donatable_input_indices);
  const absl::Span<PJRT_Buffer* const> arguments(a.argument_lists[0], a.num_args);
  absl::StatusOr<std::shared_ptr<arrays::Execution>> run = Run(compiled, arguments, not_donated, a.output_lists[0]);
  if (!run.ok()) {
    for (PJRT_Buffer* const argument : arguments) argument->RenewFailedToken();
    return run.status();
  }
  if (a.device_complete_events == nullptr) return absl::OkStatus();
  PJRT_Client& client = compiled.client;
  a.device_complete_events[0] =
      client.NewEvent(std::make_shared<Completion>(*client.arrays, *std::move(run)), /*is_urgent=*/false);
  return absl::OkStatus();
}

}  // namespace

void DefineExecution(PJRT_Api& api) {
  Define(api.PJRT_LoadedExecutable_Execute, [](auto& a) { return Execute(a); });
}

}  // namespace thunkrt::pjrt
