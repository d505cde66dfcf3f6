// thunkrt bench
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "cli/commands.h"
#include "cli/feeds.h"
#include "cli/load.h"
#include "cli/supervisor.h"

namespace thunkrt::cli {
namespace {

// Long enough for the clocks of an idle GPU and CPU to rise.
constexpr double kWarmUpSeconds = 0.2;
constexpr double kDefaultSeconds = 1;
constexpr int64_t kMinDefaultRuns = 5;
constexpr int64_t kMaxDefaultRuns = 10'000;

absl::Status AddRandomInputs(const std::vector<Port>& ports, uint64_t seed, Values& inputs) {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  for (const Port& port : ports) {
    // Only the user knows how long a queue should be.
    if (port.is_queue || inputs.contains(port.name)) continue;
    ASSIGN_OR_RETURN(HostArray array, HostArray::Create(port.shape));
    const ElementType type = port.shape.type;
    for (int64_t i = 0, count = port.shape.elements(); i < count; ++i) {
      if (IsFloat(type) || IsComplex(type)) {
        array.Set(i, {normal(random), IsComplex(type) ? normal(random) : 0});
      } else {
        // Integers are small, since they are often counts or indices.
        array.Set(i, static_cast<double>(random() % (type == ElementType::kPred ? 2 : 8)));
      }
    }
    inputs.emplace(port.name, std::move(array));
  }
  return absl::OkStatus();
}

// Runs a program again and again from the same state.
class Repeater {
 public:
  Repeater(Supervisor& supervisor, Executor& executor, const Arguments& arguments, const Values& inputs,
           const Options& options)
      : supervisor_(supervisor), executor_(executor), arguments_(arguments), inputs_(inputs), options_(options) {}

  absl::Status SaveState() {
    const std::vector<const Buffer*>& parameters = executor_.executable().program().parameters();
    for (size_t i = 0; i < parameters.size(); ++i) {
      const int64_t bytes = parameters[i]->shape.bytes();
      if (parameters[i]->role != Role::kInOut || bytes == 0) continue;
      ASSIGN_OR_RETURN(Memory copy, executor_.stream().Allocate(bytes));
      const Saved& saved = saved_.emplace_back(Saved{std::move(copy), arguments_.bindings()[i].data, bytes});
      RETURN_IF_ERROR(executor_.stream().Copy(saved.buffer, saved.copy.data(), bytes));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<double> TimeRun() {
    for (const Saved& saved : saved_)
      RETURN_IF_ERROR(executor_.stream().Copy(saved.copy.data(), saved.buffer, saved.bytes));
    if (!saved_.empty()) RETURN_IF_ERROR(executor_.stream().Wait());
    Feeds feeds(executor_.executable().program(), inputs_);
    return supervisor_.Run(executor_, arguments_.bindings(), {options_.timeout_seconds, feeds.queues()});
  }

 private:
  struct Saved {
    Memory copy;
    void* buffer;
    int64_t bytes;
  };

  Supervisor& supervisor_;
  Executor& executor_;
  const Arguments& arguments_;
  const Values& inputs_;
  const Options& options_;
  std::vector<Saved> saved_;
};

// In seconds.
struct Timings {
  double open_device = 0;
  double load = 0;
  double first_run = 0;
  // Sorted.
  std::vector<double> runs;
  int64_t graph_launches_per_run = 0;

  double Percentile(double percent) const {
    const double position = percent / 100 * static_cast<double>(runs.size() - 1);
    const double below = std::floor(position);
    return std::lerp(runs[static_cast<size_t>(below)], runs[static_cast<size_t>(std::ceil(position))],
                     position - below);
  }
};

constexpr std::pair<const char*, double> kPercentiles[] = {{"median", 50}, {"min", 0},  {"p10", 10},
                                                           {"p90", 90},    {"p99", 99}, {"max", 100}};

absl::Status TimeRuns(Supervisor& supervisor, Executor& executor, const Values& inputs, const Options& options,
                      Timings& timings) {
  ASSIGN_OR_RETURN(const Arguments arguments, UploadInputs(executor, inputs));
  Repeater repeater(supervisor, executor, arguments, inputs, options);
  RETURN_IF_ERROR(repeater.SaveState());
  ASSIGN_OR_RETURN(timings.first_run, repeater.TimeRun());
  timings.graph_launches_per_run = executor.counters().graph_launches;
  for (const auto start = Clock::now(); SecondsSince(start) < kWarmUpSeconds;)
    RETURN_IF_ERROR(repeater.TimeRun().status());
  const auto start = Clock::now();
  const auto enough = [&](int64_t count) {
    if (options.runs) return count >= *options.runs;
    return count >= kMaxDefaultRuns || (count >= kMinDefaultRuns && SecondsSince(start) >= kDefaultSeconds);
  };
  while (!enough(std::ssize(timings.runs))) {
    ASSIGN_OR_RETURN(timings.runs.emplace_back(), repeater.TimeRun());
  }
  std::ranges::sort(timings.runs);
  return absl::OkStatus();
}

void PrintText(const Executor& executor, const Options& options, const Timings& timings) {
  absl::PrintF("%s on %s: %s a run\n", options.program, DescribeTarget(executor, options),
               Counted(timings.graph_launches_per_run, "graph launch", "graph launches"));
  PrintHostDriven(executor);
  const auto print = [](std::string_view name, std::string_view value) { absl::PrintF("%-12s%11s\n", name, value); };
  print("open device", FormatSeconds(timings.open_device));
  print("load", FormatSeconds(timings.load));
  print("first run", FormatSeconds(timings.first_run));
  print("timed runs", absl::StrCat(timings.runs.size()));
  for (const auto& [name, percent] : kPercentiles) print(name, FormatSeconds(timings.Percentile(percent)));
}

void PrintJson(const Executor& executor, const Options& options, const Timings& timings) {
  const DeviceDescription& device = executor.executable().device().description();
  nlohmann::ordered_json report = {
      {"program", options.program},
      {"device", device.id()},
      {"model", device.model},
      {"mode", options.mode},
      {"graph_launches_per_run", timings.graph_launches_per_run},
      {"host_driven", executor.host_driven()},
      {"arena_bytes", executor.arena_bytes()},
      {"open_device_ms", timings.open_device * 1e3},
      {"load_ms", timings.load * 1e3},
      {"first_run_ms", timings.first_run * 1e3},
      {"runs", timings.runs.size()},
  };
  for (const auto& [name, percent] : kPercentiles)
    report[absl::StrCat(name, "_ms")] = timings.Percentile(percent) * 1e3;
  absl::PrintF("%s\n", report.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace));
}

}  // namespace

Outcome Bench(const Options& options) {
  Supervisor supervisor;
  Timings timings;
  auto start = Clock::now();
  ASSIGN_OR_RETURN(const auto program, LoadProgram(options));
  timings.load = SecondsSince(start);

  ASSIGN_OR_RETURN(const std::vector<Port> ports, InputPorts(*program));
  ASSIGN_OR_RETURN(Values inputs, ReadValues("--input", options.inputs, ports));
  RETURN_IF_ERROR(AddRandomInputs(ports, options.seed, inputs));
  RETURN_IF_ERROR(CheckAllGiven(ports, inputs));

  start = Clock::now();
  ASSIGN_OR_RETURN(const auto device, LoadDevice(options));
  timings.open_device = SecondsSince(start);
  start = Clock::now();
  ASSIGN_OR_RETURN(const auto executor, LoadExecutor(program, device, options));
  timings.load += SecondsSince(start);

  RETURN_IF_ERROR(RunFailed(TimeRuns(supervisor, *executor, inputs, options, timings)));
  (options.json ? PrintJson : PrintText)(*executor, options, timings);
  return Exit::kOk;
}

}  // namespace thunkrt::cli
