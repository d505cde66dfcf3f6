#include "diagnose/profile.h"

#include "diagnose/explain.h"
#include "tests/support/harness.h"
#include "tests/support/programs.h"

namespace thunkrt::testing {
namespace {

using diagnose::ProfileReport;
using ::testing::HasSubstr;

class ProfileTest : public ProgramTest {};
ON_EVERY_TARGET(ProfileTest);

TEST_P(ProfileTest, CountsCallsTripsAndWorkAndPutsTheTimeWhereItWasSpent) {
  const auto executor = Must(Load(
      Source() + Declare("left", "s32[]", "IN_OUT") + Declare("n", "s32[]", "IN_OUT") + Declare("go", "pred[]") +
      Declare("m", "f32[8,4]") + Declare("p", "f32[8,8]") +
      Thunks({CountedWhile("left", "go",
                           {R"(name: '"\n' origin: 'model.hlo:12' )" + Waiting("sleep", "{read_write: 'n'}, {s32: 10}"),
                            For(20, "", {Fill("m", "1")})}),
              Conditional("go", {{Fill("m", "2")}, {"gemm { lhs: 'm' rhs: 'm' transpose_rhs: true out: 'p' }"}})})));
  const ProfileReport report =
      Must(diagnose::Profile(*executor, {{"left", Literal("s32[]", "3")}, {"n", Literal("s32[]", "0")}}));
  std::vector<int64_t> calls;
  calls.reserve(report.thunks.size());
  for (const ProfileReport::Entry& entry : report.thunks) calls.push_back(entry.calls);
  EXPECT_EQ(calls, (std::vector<int64_t>{1, 4, 3, 3, 60, 1, 0, 1}));
  EXPECT_EQ(report.thunks[0].trips, 3);
  EXPECT_EQ(report.thunks[3].trips, 60);
  EXPECT_EQ(report.thunks[4].bytes, 60 * 128);
  EXPECT_EQ(report.thunks[7].flops, 2 * 8 * 8 * 4);
  // It watches the clock, so it takes at least this long on any machine.
  EXPECT_GT(report.thunks[2].seconds, 0.029 - 3 * report.seconds_per_reading);
  EXPECT_GE(report.thunks[0].seconds, report.thunks[2].seconds);
  EXPECT_GE(report.plain_seconds, 0.029);
  EXPECT_THAT(report.ToString(), ::testing::ContainsRegex("model.hlo:12.*60 trips in all.*while measured"));

  // One for each call and each trip, and every one inside those that were open when it began.
  EXPECT_EQ(report.slices.size(), 73 + 63);
  std::vector<double> open;
  for (const ProfileReport::Slice& slice : report.slices) {
    while (!open.empty() && open.back() <= slice.begin) open.pop_back();
    EXPECT_LE(slice.begin, slice.end);
    EXPECT_TRUE(open.empty() || slice.end <= open.back());
    open.push_back(slice.end);
  }
  EXPECT_THAT(report.ToTrace(), HasSubstr(R"("name":"body[0] kernel \"\"\\x0a\": sleep(n) -> (n) (model.hlo:12))"));
  EXPECT_THAT(report.ToTrace(), HasSubstr(R"("args":{"trip":19})"));
}

std::string Staged(std::string_view last_parameter) {
  return absl::StrCat(
      R"(modules { name: "m" source: "__global__ void two(int* x\n#ifdef THUNKRT_PROFILE_STAGES\n)", last_parameter,
      R"(\n#define ADD(i, n) log[i] += n\n#else\n#define ADD(i, n)\n#endif\n) { *x = 1;"
      " for (auto end = thunkrt::Nanoseconds() + 1000000; thunkrt::Nanoseconds() < end;) {}"
      " ADD(0, 1); ADD(1, 10); ADD(2, 5); ADD(3, 30); }" })",
      Declare("x", "s32[]", "OUTPUT"),
      Thunks({For(2, "", {R"(kernel { module: "m" name: "two" launch { grid: 1 block: 1 } args { write: "x" }
                          stages { name: "small" } stages { name: "large" origin: "model.py:7" } remarks: "hand-made" })"})}));
}

TEST_P(ProfileTest, DividesAKernelsTimeAmongItsStages) {
  const auto executor = Must(Load(Staged(", uint64_t* log")));
  const ProfileReport report = Must(diagnose::Profile(*executor, {}));
  const ProfileReport::Entry& kernel = report.thunks[1];
  ASSERT_EQ(kernel.stages.size(), 2);
  EXPECT_EQ(kernel.stages[0].stage->name, "large");
  EXPECT_EQ(kernel.stages[0].calls, 10);
  EXPECT_DOUBLE_EQ(kernel.stages[0].seconds, 0.75 * kernel.seconds);
  EXPECT_THAT(report.ToString(),
              ::testing::ContainsRegex("largest first:.*stage \"large\" from model.py:7.*stage \"small\""));
  EXPECT_THAT(Must(diagnose::Explain(*executor)).ToString(), HasSubstr("- hand-made"));
}

TEST_P(ProfileTest, RefusesStagesThatTheKernelCannotTime) {
  const auto executor = Must(Load(Staged(", uint64_t* log, int more")));
  EXPECT_TRUE(Fails(diagnose::Profile(*executor, {}), {"thunks[0].body[0]", "takes no last uint64_t*"}));
}

TEST_P(ProfileTest, StopsAnEndlessLoop) {
  const auto executor = Must(Load(Declare("go", "pred[]") + Thunks({Fill("go", "true"), "while { predicate: 'go' }"})));
  EXPECT_TRUE(absl::IsDeadlineExceeded(diagnose::Profile(*executor, {}, {.timeout_seconds = 0.05}).status()));
}

}  // namespace
}  // namespace thunkrt::testing
