#include "diagnose/check.h"

#include "base/status.h"
#include "device/registry.h"
#include "diagnose/divergence.h"
#include "diagnose/text.h"
#include "format/element.h"

namespace thunkrt::diagnose {
namespace {

// A race does not show on every run.
constexpr int kRunsPerMode = 3;

struct Switch {
  bool ExecutorOptions::* field;
  std::string_view remark;
};
constexpr Switch kSwitches[] = {
    {&ExecutorOptions::dependent_launch, "without dependent launch, so a kernel that says it waits may not"},
    {&ExecutorOptions::overlap, "without overlap, so thunks may share memory that they do not declare"},
    {&ExecutorOptions::unroll, "without unrolling"},
};

absl::StatusOr<std::unique_ptr<Executor>> LoadOnHost(const Executor& executor, const CheckOptions& options) {
  const Executable& executable = executor.executable();
  if (executable.program().has_collectives()) return Invalid("the program has collectives");
  THUNKRT_ASSIGN_OR_RETURN(auto device, OpenDevice("host", {.cache_directory = options.cache_directory}));
  // Not owned: `executor` keeps the program for longer than the result lives.
  const std::shared_ptr<const Program> program(std::shared_ptr<void>(), &executable.program());
  THUNKRT_ASSIGN_OR_RETURN(auto loaded, Executable::Load(program, std::move(device), executor.options().progress));
  return Executor::Create(std::move(loaded), {.mode = Mode::kStream, .functions = executor.options().functions});
}

class Checker {
 public:
  Checker(const CheckContext& context, Executor* host, CheckReport& report)
      : context_(context), report_(report), interpreter_(context, host, std::bind_front(&Checker::FindNan, this)) {}

  absl::StatusOr<std::optional<Finding>> Run(bool with_host) {
    THUNKRT_ASSIGN_OR_RETURN(std::optional<Finding> mistake, Step());
    if (mistake) return mistake;
    report_.notes.push_back(absl::StrCat(
        "ran thunks by themselves ", Counted(interpreter_.executions(), "time", "times"), " on ",
        context_.executor.executable().device().description().id(), with_host ? " and on the host device" : ""));
    THUNKRT_ASSIGN_OR_RETURN(outfeeds_, interpreter_.feeds().Finish());
    THUNKRT_ASSIGN_OR_RETURN(Repeater repeater, Repeater::Create(context_.executor, context_.inputs));
    for (const Mode mode : {Mode::kStream, Mode::kGraph}) {
      ExecutorOptions options = context_.executor.options();
      options.mode = mode;
      const std::string name = mode == Mode::kGraph ? "graph mode" : "stream mode";
      THUNKRT_ASSIGN_OR_RETURN(mistake,
                               At("every thunk passes by itself, but in " + name, CompareRuns(repeater, options)));
      if (mistake) return Locate(repeater, options, *std::move(mistake));
      report_.notes.push_back(name + " gives the same results");
    }
    return std::nullopt;
  }

 private:
  // Then this rank cannot run the program again by itself, to find out more.
  bool HasRanks() const {
    const Communicator* ranks = context_.executor.communicator();
    return ranks && ranks->rank_count() > 1;
  }

  // A write far from a thunk's buffers is found only after the whole run. A second run that watches that place finds
  // the thunk.
  absl::StatusOr<std::optional<Finding>> Step() {
    THUNKRT_ASSIGN_OR_RETURN(std::optional<Finding> mistake, interpreter_.Run());
    // After a fault, nothing more can be read from the device.
    if (mistake && mistake->kind == Finding::Kind::kFails) return mistake;
    THUNKRT_ASSIGN_OR_RETURN(const std::optional<int64_t> place, interpreter_.sandbox().FindFarWrite());
    if (!place) return mistake;
    if (HasRanks())
      return mistake.value_or(
          Finding{.kind = Finding::Kind::kWritesOutside, .message = "a thunk writes far outside its buffers"});
    Interpreter again(context_, nullptr, [](const auto&...) { return std::nullopt; });
    again.sandbox().Watch(*place);
    THUNKRT_ASSIGN_OR_RETURN(std::optional<Finding> writer, again.Run());
    if (writer && writer->kind == Finding::Kind::kWritesOutside) return writer;
    return mistake.value_or(Finding{.kind = Finding::Kind::kWritesOutside,
                                    .message = "a thunk writes far outside its buffers, but not on every run"});
  }

  absl::StatusOr<std::optional<Finding>> FindNan(const Thunk& thunk, const Use& use, const Value& value,
                                                 const std::vector<Finding::Trip>& trips) {
    if (!context_.options.nan) return std::nullopt;
    for (const bool nan : {true, false}) {
      if (!nan && !report_.findings.empty()) break;
      const std::optional<int64_t> element = FindNonFinite(value.array, nan);
      if (!element) continue;
      Finding finding{nan ? Finding::Kind::kNan : Finding::Kind::kInfinity,
                      &thunk,
                      trips,
                      use.buffer->name,
                      element,
                      absl::StrCat("it writes the first ", nan ? "NaN" : "infinity", ": element ",
                                   FormatIndex(use.shape(), *element), " of ", use, " is ",
                                   FormatElement(value.array, *element), DescribeSource(thunk, nan))};
      if (nan) return finding;
      report_.findings.push_back(std::move(finding));
    }
    return std::nullopt;
  }

  std::string DescribeSource(const Thunk& thunk, bool nan) {
    for (const Use& use : thunk.uses()) {
      if (use.operand.access == Access::kWrite) continue;
      if (const auto element = FindNonFinite(interpreter_.memory().Load(*use.buffer).array, nan)) {
        return absl::StrCat("; it was given one in element ", FormatIndex(use.shape(), *element), " of ", use);
      }
    }
    return "";
  }

  // How the results of whole runs differ from the interpreter's, if they do.
  absl::StatusOr<std::optional<Finding>> CompareRuns(Repeater& repeater, const ExecutorOptions& options) {
    THUNKRT_ASSIGN_OR_RETURN(const auto variant,
                             Variant::Create(context_.executor, context_.executor.commands(), options));
    for (int run = 0; run < kRunsPerMode; ++run) {
      THUNKRT_ASSIGN_OR_RETURN(Watchdog::Result result, context_.watchdog.Run(*variant, repeater));
      for (const Buffer* buffer : variant->program().parameters()) {
        if (buffer->role == Role::kInput) continue;
        const Thunk* writer = interpreter_.memory().LastWriter(*buffer, 0);
        THUNKRT_ASSIGN_OR_RETURN(HostArray got, repeater.arguments().Get(buffer->name));
        const Value want = interpreter_.memory().Load(interpreter_.memory().Trimmed(*buffer));
        if (auto finding = Differs(buffer->name, std::move(got), want, writer)) return finding;
      }
      for (auto& [name, got] : result.outfeeds) {
        if (auto finding = Differs(name, std::move(got), {outfeeds_.at(name)}, nullptr)) return finding;
      }
    }
    return std::nullopt;
  }

  std::optional<Finding> Differs(const std::string& name, HostArray got, const Value& want, const Thunk* writer) const {
    const std::optional<Difference> difference = Compare(std::move(got), want, writer, context_.options);
    if (!difference) return std::nullopt;
    return Finding{
        .buffer = name,
        .element = difference->element,
        .message = absl::StrCat("Watching each thunk hides it. In the result \"", name, "\", ", difference->text)};
  }

  absl::StatusOr<std::optional<Finding>> Locate(Repeater& repeater, const ExecutorOptions& options, Finding at_end) {
    THUNKRT_ASSIGN_OR_RETURN(const std::optional<Finding> first,
                             HasRanks() ? std::optional<Finding>() : FindDivergence(context_, repeater, options));
    Finding finding = first.value_or(std::move(at_end));
    const bool recorded = options.mode == Mode::kGraph;
    finding.kind = recorded ? Finding::Kind::kDiffersInGraphMode : Finding::Kind::kDiffersInStreamMode;
    finding.message =
        absl::StrCat(recorded ? "graph" : "stream", " mode does not give what ",
                     first ? "this thunk does by itself. " : "the thunks do by themselves. ", finding.message);
    for (const auto& [field, remark] : kSwitches) {
      if (!recorded || !(options.*field) || HasRanks()) continue;
      ExecutorOptions without = options;
      without.*field = false;
      THUNKRT_ASSIGN_OR_RETURN(const std::optional<Finding> still, CompareRuns(repeater, without));
      if (still) continue;
      absl::StrAppend(&finding.message, ". The results are right ", remark);
      break;
    }
    finding.message += interpreter_.HintFor(finding.thunk);
    return finding;
  }

  const CheckContext& context_;
  CheckReport& report_;
  Interpreter interpreter_;
  NamedArrays outfeeds_;
};

}  // namespace

std::string_view Name(Finding::Kind kind) {
  constexpr std::string_view kNames[] = {"writes_outside",
                                         "writes_read_only",
                                         "reads_outside",
                                         "reads_unwritten",
                                         "leaves_unwritten",
                                         "unrepeatable",
                                         "differs_on_host",
                                         "differs_in_stream_mode",
                                         "differs_in_graph_mode",
                                         "infinity",
                                         "nan",
                                         "fails",
                                         "ranks_disagree"};
  return kNames[static_cast<int>(kind)];
}

std::string Finding::ToString() const {
  std::string text = absl::StrCat(thunk ? OneLine(thunk->where()) : "the program", ":\n");
  for (const auto& [loop, number] : trips) {
    absl::StrAppend(&text, "  on trip ", number, " of ", OneLine(loop->where()), "\n");
  }
  return absl::StrCat(text, "  ", OneLine(message), "\n");
}

std::string CheckReport::ToString() const {
  std::string text;
  for (const std::string& note : notes) absl::StrAppend(&text, OneLine(note), "\n");
  for (const Finding& finding : findings) text += finding.ToString();
  return findings.empty() ? text + "no mistake found\n" : text;
}

absl::StatusOr<CheckReport> Check(Executor& executor, const NamedArrays& inputs, const CheckOptions& options) {
  const Executable& executable = executor.executable();
  const ExpectedTurn expected(executor.communicator());
  THUNKRT_RETURN_IF_ERROR(CheckInputs(executable.program(), inputs));
  if (!(options.rtol.value_or(0) >= 0 && options.atol >= 0)) return Invalid("rtol and atol must be 0 or more");
  CheckReport report;
  std::unique_ptr<Executor> host;
  if (options.host && executable.device().description().platform != "host") {
    absl::StatusOr<std::unique_ptr<Executor>> loaded = LoadOnHost(executor, options);
    if (loaded.ok()) {
      host = *std::move(loaded);
    } else {
      const std::string_view reason = loaded.status().message();
      report.notes.push_back(absl::StrCat("not compared with the host device: ", reason.substr(0, reason.find('\n'))));
    }
  }
  THUNKRT_ASSIGN_OR_RETURN(const auto watchdog, Watchdog::Create(executable.device(), options.stop));
  THUNKRT_RETURN_IF_ERROR(watchdog->AnswerCalls(executor));
  if (host) THUNKRT_RETURN_IF_ERROR(watchdog->AnswerCalls(*host));
  const Outline outline(executable.program());
  const CheckContext context{executor, outline, inputs, options, *watchdog};
  std::optional<Finding> mistake;
  const absl::Status status = watchdog->WithRanks(executor, [&]() -> absl::StatusOr<bool> {
    THUNKRT_ASSIGN_OR_RETURN(mistake, Checker(context, host.get(), report).Run(host != nullptr));
    // That is then only how another rank's failure showed here.
    if (mistake && executable.program().has_collectives()) THUNKRT_RETURN_IF_ERROR(watchdog->Check());
    return !mistake;
  });
  if (const absl::Status stopped = watchdog->Check(); stopped.message().starts_with(kRanksDisagree)) {
    mistake = {.kind = Finding::Kind::kRanksDisagree, .message = std::string(stopped.message())};
  } else {
    THUNKRT_RETURN_IF_ERROR(status);
  }
  if (mistake) report.findings.push_back(*std::move(mistake));
  return report;
}

}  // namespace thunkrt::diagnose
