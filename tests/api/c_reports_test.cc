// check, explain and profile through the C interface.
#include "device/communicator.h"
#include "tests/api/c_fixture.h"
#include "tests/support/programs.h"

namespace thunkrt::testing {
namespace {

// `n` times, adds 1 to so many elements of x, which has 4.
std::string AddsToFour(int elements) {
  return "version: 1 sizes { name: 'n' min: 1 max: 9 }" + Declare("x", "s32[4]", "IN_OUT") + Source() +
         Thunks({"for { count_expr: 'n' body { " + Add("x", 1, elements) + " } }"});
}

constexpr int kFourNumbers[4] = {};
constexpr thunkrt_array kFourAsX{"x", "s32[4]", kFourNumbers, sizeof kFourNumbers};
constexpr int64_t kThreeTrips = 3;
constexpr thunkrt_report_options kOnThreeTrips{sizeof kOnThreeTrips, &kThreeTrips, 1, &kFourAsX, 1};

TEST_P(CTest, CheckNamesTheThunkAndElementOfAStrayWrite) {
  Parse(AddsToFour(5));
  LoadProgram();
  std::vector<std::string> suspects;
  thunkrt_report_options options = kOnThreeTrips;
  options.suspect_data = &suspects;
  options.on_suspect = [](void* seen, const thunkrt_finding* suspect) {
    if (suspect) static_cast<std::vector<std::string>*>(seen)->emplace_back(suspect->thunk);
  };
  HANDLE(report) report;
  Ok(thunkrt_executor_check(executor_.it, &options, &report.it));
  executor_.Free(), executable_.Free(), program_.Free();
  ASSERT_EQ(thunkrt_report_finding_count(report.it), 1);
  auto finding = THUNKRT_STRUCT(thunkrt_finding);
  Ok(thunkrt_report_finding(report.it, 0, &finding));
  EXPECT_STREQ(finding.kind, "writes_outside");
  EXPECT_STREQ(finding.buffer, "x");
  EXPECT_THAT(finding.thunk, ::testing::HasSubstr("thunks[0].body[0]"));
  EXPECT_THAT(suspects, ::testing::Contains(finding.thunk));
  EXPECT_THAT(absl::MakeSpan(finding.trips, finding.trip_count), ::testing::ElementsAre(0));
  EXPECT_THAT(finding.element, ::testing::Pointee(4));
  EXPECT_THAT(thunkrt_report_text(report.it), ::testing::HasSubstr(finding.message));
  ExpectError(thunkrt_report_finding(report.it, 1, &finding), THUNKRT_INVALID, "no finding 1");
}

TEST_P(CTest, CheckPassesARightProgramAndRefusesWrongOptions) {
  Parse(AddsToFour(4));
  LoadProgram();
  HANDLE(report) report, none;
  Ok(thunkrt_executor_check(executor_.it, &kOnThreeTrips, &report.it));
  EXPECT_EQ(thunkrt_report_finding_count(report.it), 0);
  ExpectError(thunkrt_executor_check(executor_.it, nullptr, &none.it), THUNKRT_INVALID, "no value for \"x\"");
  ExpectError(thunkrt_executor_check(nullptr, nullptr, &none.it), THUNKRT_INVALID, "\"executor\" is null");
  thunkrt_report_options options = kOnThreeTrips;
  const double negative = -1;
  options.rtol = &negative;
  ExpectError(thunkrt_executor_check(executor_.it, &options, &none.it), THUNKRT_INVALID, "rtol");
}

TEST_P(CTest, AReportThatOneRankRefusesFailsOnAllAndTheNextWorks) {
  if (on_gpu()) GTEST_SKIP() << "two ranks need two GPUs";
  Parse(AddsToFour(4) + "thunks { collective { operand: 'x' out: 'x' } }");
  Ok(thunkrt_executable_load(program_.it, device_.it, nullptr, &executable_.it));
  const RankPair pair(device_.it, /*timeout_seconds=*/20);
  // They are refused at once, before the executor for these sizes is created, after that, and by the report itself.
  thunkrt_report_options unsized = kOnThreeTrips, bad_timeout = kOnThreeTrips, null_inputs = kOnThreeTrips,
                         no_inputs = kOnThreeTrips;
  unsized.struct_size = 0;
  bad_timeout.timeout_seconds = -1;
  null_inputs.inputs = nullptr;
  no_inputs.input_count = 0;
  const std::pair<const thunkrt_report_options*, const char*> refused[] = {{&unsized, "struct_size"},
                                                                           {&bad_timeout, "timeout_seconds"},
                                                                           {&null_inputs, "is null"},
                                                                           {&no_inputs, "no value for"}};
  Must(ForEachRank(2, [&](int rank) {
    thunkrt_executor_options options = options_;
    options.communicator = pair.ranks[rank];
    HANDLE(executor) executor;
    Ok(thunkrt_executor_create(executable_.it, &options, &executor.it));
    for (const auto make_report : {thunkrt_executor_check, thunkrt_executor_profile}) {
      for (const auto& [bad, cause] : refused) {
        HANDLE(report) report;
        if (rank == 0)
          ExpectError(make_report(executor.it, &kOnThreeTrips, &report.it), THUNKRT_FAILED, "rank 1 failed");
        else
          ExpectError(make_report(executor.it, bad, &report.it), THUNKRT_INVALID, cause);
        Ok(make_report(executor.it, &kOnThreeTrips, &report.it));
        EXPECT_EQ(thunkrt_report_finding_count(report.it), 0);
      }
    }
    return absl::OkStatus();
  }));
}

TEST_P(CTest, AnEndlessProgramEndsItsProfileByATimeoutOrAToken) {
  Parse(
      "version: 1 " + Declare("go", "pred[]") + Declare("x", "s32[4]", "IN_OUT") + Source() +
      Thunks({Fill("go", "true"), "while { predicate: 'go' " + List("body", {Add("x", 1), Fill("go", "true")}) + "}"}));
  LoadProgram();
  HANDLE(report) report;
  thunkrt_report_options options{
      .struct_size = sizeof options, .inputs = &kFourAsX, .input_count = 1, .timeout_seconds = 0.05};
  ExpectError(thunkrt_executor_profile(executor_.it, &options, &report.it), THUNKRT_TIMED_OUT, "");
  HANDLE(stop) stop;
  Ok(thunkrt_stop_create(&stop.it));
  Ok(thunkrt_stop_cancel(stop.it));
  options.timeout_seconds = 0, options.stop = stop.it;
  ExpectError(thunkrt_executor_profile(executor_.it, &options, &report.it), THUNKRT_CANCELLED, "cancelled");
}

TEST_P(CTest, ExplainShowsLaunchesAndWhatTheSettingsDo) {
  Parse("version: 1 " + Declare("x", "s32[4]", "IN_OUT") + Declare("y", "s32[4]", "IN_OUT") + Source() +
        Thunks({Waiting("add", "{read_write: 'x'}, {s32: 4}, {s32: 1}", "grid: 2 block: 32"), Add("y", 1)}));
  options_.setting_count = 1;
  for (const char* setting : {"overlap=true", "overlap=false"}) {
    options_.settings = &setting;
    executor_.Free(), executable_.Free();
    LoadProgram();
    HANDLE(report) report;
    Ok(thunkrt_executor_explain(executor_.it, nullptr, &report.it));
    ASSERT_EQ(thunkrt_report_thunk_count(report.it), 2);
    auto thunk = THUNKRT_STRUCT(thunkrt_thunk_report);
    Ok(thunkrt_report_thunk(report.it, 0, &thunk));
    EXPECT_EQ(thunk.recorded, recorded());
    EXPECT_EQ(thunk.overlaps, recorded() && std::string_view(setting).ends_with("true"));
    EXPECT_THAT(thunkrt_report_text(report.it), ::testing::HasSubstr(thunk.label));
    EXPECT_THAT(thunkrt_report_dot(report.it), ::testing::HasSubstr("digraph"));
    ASSERT_EQ(thunk.launch_count, 1);
    auto launch = THUNKRT_STRUCT(thunkrt_launch);
    Ok(thunkrt_report_launch(report.it, 0, 0, &launch));
    EXPECT_STREQ(launch.kernel, "add");
    EXPECT_THAT(launch.grid, ::testing::ElementsAre(2, 1, 1));
    EXPECT_THAT(launch.block, ::testing::ElementsAre(32, 1, 1));
    ExpectError(thunkrt_report_launch(report.it, 0, 1, &launch), THUNKRT_INVALID, "no launch 1");
    ExpectError(thunkrt_report_launch(report.it, 2, 0, &launch), THUNKRT_INVALID, "thunk 2");
  }
}

TEST_P(CTest, ProfileCountsTheCallsAtTheGivenSizes) {
  Parse(AddsToFour(4));
  LoadProgram();
  HANDLE(report) report;
  Ok(thunkrt_executor_profile(executor_.it, &kOnThreeTrips, &report.it));
  auto loop = THUNKRT_STRUCT(thunkrt_thunk_report), kernel = loop;
  Ok(thunkrt_report_thunk(report.it, 0, &loop));
  Ok(thunkrt_report_thunk(report.it, 1, &kernel));
  EXPECT_EQ(loop.trips, 3);
  EXPECT_EQ(kernel.calls, 3);
  EXPECT_EQ(kernel.depth, 1);
  EXPECT_EQ(kernel.bytes, 3 * 2 * sizeof kFourNumbers);
  EXPECT_THAT(thunkrt_report_trace(report.it), ::testing::HasSubstr("traceEvents"));
  ExpectError(thunkrt_report_thunk(report.it, 2, &kernel), THUNKRT_INVALID, "no thunk 2");
}

}  // namespace
}  // namespace thunkrt::testing
