// thunkrt run
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "cli/commands.h"
#include "cli/load.h"
#include "cli/output_folder.h"
#include "cli/request.h"
#include "cli/summary.h"
#include "cli/supervisor.h"
#include "diagnose/feeds.h"
#include "diagnose/repeater.h"
#include "format/compare.h"

namespace thunkrt::cli {
namespace {

absl::StatusOr<Values> RunOnce(Supervisor& supervisor, Executor& executor, const Values& inputs,
                               const std::vector<Port>& outputs, const Options& options) {
  const Program& program = executor.executable().program();
  THUNKRT_ASSIGN_OR_RETURN(Arguments arguments, diagnose::UploadInputs(executor, inputs));
  diagnose::Feeds feeds(program, inputs);
  const auto ran = supervisor.Run(executor, arguments.bindings(), {options.timeout_seconds, feeds.queues()});
  THUNKRT_ASSIGN_OR_RETURN(Values results, feeds.Finish(ran.status()));
  for (const std::string& line : feeds.unread()) Note(line);
  for (const Port& port : outputs) {
    if (port.is_queue) continue;
    THUNKRT_ASSIGN_OR_RETURN(HostArray array, arguments.Get(port.buffer));
    results.emplace(port.name, std::move(array));
  }
  return results;
}

void PrintHowItRan(const Executor& executor) {
  const Counters& counters = executor.counters();
  std::string work = Counted(counters.graph_launches, "graph launch", "graph launches");
  if (counters.direct_commands > 0)
    work += ", " + Counted(counters.direct_commands, "direct command", "direct commands");
  if (counters.host_round_trips > 0) {
    work += ", " + Counted(counters.host_round_trips, "host round trip", "host round trips");
  }
  absl::PrintF("ran on %s: %s\n", DescribeTarget(executor), work);
  PrintHostDriven(executor);
}

// One number stands for as many elements as the run has given.
absl::Status FillToLengths(Values& expected, const Sources& sources, const std::vector<Port>& outputs,
                           const Values& results) {
  for (Port port : outputs) {
    const auto source = sources.find(port.name);
    if (!port.has_length || source == sources.end() || !source->second.IsOneNumber()) continue;
    port.shape = results.at(port.name).shape();
    THUNKRT_ASSIGN_OR_RETURN(expected.at(port.name), source->second.Read(port.Where("--expect"), port));
  }
  return absl::OkStatus();
}

Exit Compare(const std::vector<Port>& outputs, const Values& results, const Values& expected, const Options& options) {
  Tolerance tolerance;
  tolerance = {options.rtol.value_or(tolerance.rtol), options.atol.value_or(tolerance.atol)};
  Exit exit = Exit::kOk;
  for (const Port& port : outputs) {
    if (!expected.contains(port.name)) continue;
    const std::optional<std::string> difference =
        FindDifference(results.at(port.name), expected.at(port.name), tolerance);
    absl::PrintF("%s %s\n", Escaped(port.name), difference ? "differs: " + *difference : "matches");
    if (difference) exit = Exit::kDiffers;
  }
  return exit;
}

}  // namespace

Outcome Run(const Options& options) {
  Supervisor supervisor;
  // Whatever can be refused without a device is refused before the slow steps.
  THUNKRT_ASSIGN_OR_RETURN(const Request request, LoadRequest(options));
  const auto& program = request.program;
  THUNKRT_ASSIGN_OR_RETURN(const std::vector<Port> input_ports, InputPorts(*program));
  THUNKRT_ASSIGN_OR_RETURN(const std::vector<Port> outputs, OutputPorts(*program));
  THUNKRT_ASSIGN_OR_RETURN(const Values inputs, ReadValues("--input", request.sources, input_ports));
  THUNKRT_RETURN_IF_ERROR(CheckAllGiven(input_ports, inputs));
  THUNKRT_ASSIGN_OR_RETURN(const Sources expectations, FindSources("--expect", options.expected, outputs));
  THUNKRT_ASSIGN_OR_RETURN(Values expected, ReadValues("--expect", expectations, outputs));
  if (options.output_directory) {
    THUNKRT_RETURN_IF_ERROR(At("--output-dir", CheckOutputFolder(*options.output_directory, outputs, request.files)));
  }
  THUNKRT_ASSIGN_OR_RETURN(const auto device, LoadDevice(options));
  THUNKRT_ASSIGN_OR_RETURN(const auto executor, LoadExecutor(program, device, options));

  const absl::StatusOr<Values> results = RunOnce(supervisor, *executor, inputs, outputs, options);
  THUNKRT_RETURN_IF_ERROR(RunFailed(results.status()));
  // Files come first, so that they are there even if the reader of stdout has gone.
  supervisor.HoldInterrupts();
  if (options.output_directory) {
    THUNKRT_RETURN_IF_ERROR(RunFailed(WriteOutputs(*options.output_directory, *results, Supervisor::CheckInterrupt)));
  }
  options.before_report();
  PrintHowItRan(*executor);
  PrintSizes(request);
  for (const Port& port : outputs) {
    const HostArray& array = results->at(port.name);
    absl::PrintF("%s: %v = %s\n", Escaped(port.name), array.shape(), Summarize(array));
  }
  THUNKRT_RETURN_IF_ERROR(FillToLengths(expected, expectations, outputs, *results));
  return Compare(outputs, *results, expected, options);
}

}  // namespace thunkrt::cli
