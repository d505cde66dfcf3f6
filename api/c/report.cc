#include "api/c/report.h"

#include "api/c/handles.h"

namespace thunkrt::c {
namespace {

thunkrt_report::Finding KeepFinding(const diagnose::Finding& finding) {
  thunkrt_report::Finding kept{finding, std::string(Name(finding.kind))};
  for (const diagnose::Finding::Trip& trip : finding.trips) kept.trips.push_back(trip.number);
  return kept;
}

thunkrt_finding ViewFinding(const thunkrt_report::Finding& kept) {
  const diagnose::Finding& finding = kept.finding;
  return {.struct_size = sizeof(thunkrt_finding),
          .kind = kept.kind.c_str(),
          .thunk = finding.thunk ? finding.thunk->where().c_str() : "",
          .buffer = finding.buffer.c_str(),
          .message = finding.message.c_str(),
          .trips = kept.trips.data(),
          .trip_count = kept.trips.size(),
          .element = finding.element ? &*finding.element : nullptr};
}

diagnose::StopOptions ReadStopOptions(const thunkrt_report_options& given) {
  diagnose::StopOptions stop;
  if (given.timeout_seconds != 0) stop.timeout_seconds = given.timeout_seconds;
  if (given.stop) stop.interrupt = [token = given.stop->token] { return token->status(); };
  return stop;
}

absl::StatusOr<diagnose::CheckOptions> ReadCheckOptions(const thunkrt_report_options& given,
                                                        const thunkrt_device& device) {
  diagnose::CheckOptions chosen{.nan = given.nan != 0,
                                .host = given.no_host == 0,
                                .cache_directory = device.cache_directory,
                                .stop = ReadStopOptions(given)};
  if (given.rtol) chosen.rtol = *given.rtol;
  if (given.atol) chosen.atol = *given.atol;
  if (!(chosen.rtol.value_or(0) >= 0 && chosen.atol >= 0)) return Invalid("rtol and atol must be 0 or more");
  if (given.on_suspect == nullptr) return chosen;
  chosen.on_suspect = [given](const diagnose::Finding* suspect) {
    if (suspect == nullptr) return given.on_suspect(given.suspect_data, nullptr);
    const thunkrt_report::Finding kept = KeepFinding(*suspect);
    const thunkrt_finding view = ViewFinding(kept);
    given.on_suspect(given.suspect_data, &view);
  };
  return chosen;
}

// Lets `fill` write a report on the executor, or on one like it for the sizes that the options give.
thunkrt_error* MakeReport(
    thunkrt_executor* executor, const thunkrt_report_options* options, thunkrt_report** report, bool runs,
    absl::FunctionRef<absl::Status(Executor&, const thunkrt_report_options&, thunkrt_report&)> fill) {
  return Create(report, [&]() -> absl::StatusOr<thunkrt_report*> {
    REQUIRE(executor);
    Communicator* const ranks = runs ? executor->executor->communicator() : nullptr;
    const ExpectedTurn expected_first(ranks);
    THUNKRT_ASSIGN_OR_RETURN(const auto given, ReadStruct(options, "thunkrt_report_options"));
    const ExpectedTurn expected_creation(given.size_count > 0 ? executor->executor->options().communicator.get()
                                                              : nullptr);
    if (!(given.timeout_seconds >= 0))
      return Invalid("timeout_seconds is ", given.timeout_seconds, " but must be 0 or more");
    std::shared_ptr<Executor> subject = executor->executor;
    if (given.size_count > 0) {
      Sizes sizes;
      THUNKRT_RETURN_IF_ERROR(ReadSizes(subject->executable().program(), given.sizes, given.size_count, sizes));
      THUNKRT_ASSIGN_OR_RETURN(auto fixed, subject->executable().WithSizes(sizes));
      THUNKRT_ASSIGN_OR_RETURN(subject, Executor::Create(std::move(fixed), subject->options()));
    }
    auto made = std::make_unique<thunkrt_report>();
    made->program = subject->executable().program().shared_from_this();
    // Creating `subject` was a turn of its own.
    const ExpectedTurn expected_run(ranks);
    THUNKRT_RETURN_IF_ERROR(fill(*subject, given, *made));
    return made.release();
  });
}

thunkrt_thunk_report ViewThunk(const diagnose::Explanation::Entry& entry) {
  return {.where = entry.thunk->where().c_str(),
          .label = entry.label.c_str(),
          .depth = entry.depth,
          .recorded = entry.recorded,
          .persistent = entry.resident,
          .overlaps = entry.overlaps,
          .launch_count = static_cast<int32_t>(entry.launches.size()),
          .unrolled_trips = entry.unrolled_trips};
}

thunkrt_thunk_report ViewThunk(const diagnose::ProfileReport::Entry& entry) {
  return {.where = entry.thunk->where().c_str(),
          .label = entry.label.c_str(),
          .depth = entry.depth,
          .calls = entry.calls,
          .trips = entry.trips.value_or(0),
          .seconds = entry.seconds,
          .bytes = entry.bytes,
          .flops = entry.flops};
}

}  // namespace

extern "C" {

thunkrt_error* thunkrt_executor_check(thunkrt_executor* executor, const thunkrt_report_options* options,
                                      thunkrt_report** report) {
  return MakeReport(
      executor, options, report, /*runs=*/true, [&](Executor& subject, const auto& given, thunkrt_report& made) {
        THUNKRT_ASSIGN_OR_RETURN(const auto inputs, ReadArrays(given.inputs, given.input_count));
        THUNKRT_ASSIGN_OR_RETURN(const auto chosen, ReadCheckOptions(given, executor->executable.device));
        THUNKRT_ASSIGN_OR_RETURN(const diagnose::CheckReport checked, diagnose::Check(subject, inputs, chosen));
        made.text = checked.ToString();
        for (const diagnose::Finding& finding : checked.findings) made.findings.push_back(KeepFinding(finding));
        return absl::OkStatus();
      });
}

thunkrt_error* thunkrt_executor_explain(thunkrt_executor* executor, const thunkrt_report_options* options,
                                        thunkrt_report** report) {
  return MakeReport(executor, options, report, /*runs=*/false,
                    [](Executor& subject, const auto&, thunkrt_report& made) {
                      THUNKRT_ASSIGN_OR_RETURN(diagnose::Explanation explanation, diagnose::Explain(subject));
                      made.text = explanation.ToString();
                      made.dot = diagnose::DependencyGraph(subject);
                      made.explained = std::move(explanation.thunks);
                      return absl::OkStatus();
                    });
}

thunkrt_error* thunkrt_executor_profile(thunkrt_executor* executor, const thunkrt_report_options* options,
                                        thunkrt_report** report) {
  return MakeReport(executor, options, report, /*runs=*/true,
                    [](Executor& subject, const auto& given, thunkrt_report& made) {
                      THUNKRT_ASSIGN_OR_RETURN(const auto inputs, ReadArrays(given.inputs, given.input_count));
                      THUNKRT_ASSIGN_OR_RETURN(diagnose::ProfileReport profile,
                                               diagnose::Profile(subject, inputs, ReadStopOptions(given)));
                      made.text = profile.ToString();
                      made.trace = profile.ToTrace();
                      made.timed = std::move(profile.thunks);
                      return absl::OkStatus();
                    });
}

const char* thunkrt_report_text(const thunkrt_report* report) { return report ? report->text.c_str() : ""; }
const char* thunkrt_report_dot(const thunkrt_report* report) { return report ? report->dot.c_str() : ""; }
const char* thunkrt_report_trace(const thunkrt_report* report) { return report ? report->trace.c_str() : ""; }
size_t thunkrt_report_finding_count(const thunkrt_report* report) { return report ? report->findings.size() : 0; }

thunkrt_error* thunkrt_report_finding(const thunkrt_report* report, size_t index, thunkrt_finding* finding) {
  return Call([&] {
    REQUIRE(report);
    THUNKRT_RETURN_IF_ERROR(CheckIndex("finding", index, report->findings.size()));
    return WriteStruct(ViewFinding(report->findings[index]), "thunkrt_finding", finding);
  });
}

size_t thunkrt_report_thunk_count(const thunkrt_report* report) {
  return report ? report->explained.size() + report->timed.size() : 0;
}

thunkrt_error* thunkrt_report_thunk(const thunkrt_report* report, size_t index, thunkrt_thunk_report* thunk) {
  return Call([&] {
    REQUIRE(report);
    THUNKRT_RETURN_IF_ERROR(CheckIndex("thunk", index, thunkrt_report_thunk_count(report)));
    return WriteStruct(report->timed.empty() ? ViewThunk(report->explained[index]) : ViewThunk(report->timed[index]),
                       "thunkrt_thunk_report", thunk);
  });
}

thunkrt_error* thunkrt_report_launch(const thunkrt_report* report, size_t thunk, size_t index, thunkrt_launch* launch) {
  return Call([&] {
    REQUIRE(report);
    THUNKRT_RETURN_IF_ERROR(CheckIndex("explained thunk", thunk, report->explained.size()));
    const std::vector<KernelLaunch>& launches = report->explained[thunk].launches;
    THUNKRT_RETURN_IF_ERROR(CheckIndex("launch", index, launches.size()));
    const auto& [kernel, dimensions] = launches[index];
    thunkrt_launch view{
        .kernel = kernel.c_str(), .shared_bytes = dimensions.shared_bytes, .cooperative = dimensions.cooperative};
    std::ranges::copy(dimensions.grid, view.grid);
    std::ranges::copy(dimensions.block, view.block);
    std::ranges::copy(dimensions.cluster, view.cluster);
    return WriteStruct(view, "thunkrt_launch", launch);
  });
}

void thunkrt_report_free(thunkrt_report* report) { delete report; }

}  // extern "C"
}  // namespace thunkrt::c
