// Each optimisation for speed changes the thunks as it says, and leaves the results alone.
#include <future>

#include "tests/emitter/emitted.h"
#include "tests/emitter/samples.h"

namespace thunkrt::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(SwitchTest, EachChangesTheThunks) {
  for (const Sample& sample : Samples()) {
    // Or it would hide what the others do to a loop.
    HloOptions options{.resident_loops = sample.optimisation == "resident_loops", .team_loops = false};
    EXPECT_EQ(Outline(Must(Emit(sample.text, options))), sample.with) << sample.name;
    const std::string with = EmitText(sample.text, options);
    ASSERT_TRUE(SetHloSwitch(options, sample.optimisation, false).ok());
    EXPECT_TRUE(EmitText(sample.text, options) != with) << sample.name;
    EXPECT_EQ(Outline(Must(Emit(sample.text, options))), sample.without) << sample.name;
  }
}

TEST(SwitchTest, BadOptionsAreRefused) {
  HloOptions options;
  EXPECT_THAT(SetHloSwitch(options, "fusion", false).message(), AllOf(HasSubstr("\"fusion\""), HasSubstr("fuse, ")));
  EXPECT_THAT(Emit(Solver("9"), {.multiprocessors = 0}).status().message(), HasSubstr("multiprocessors is 0"));
}

TEST(SwitchTest, OnlyWhatNoThunkWritesIsReadEarly) {
  constexpr std::string_view kProduct = R"(x = f32[4,64] parameter(0) w = f32[64,64] parameter(1)
      y = f32[4,64] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0} n = f32[64,64] negate(w)
      t = (f32[4,64], f32[64,64]) tuple(y, n))";
  EXPECT_THAT(EmitText(Hlo(kProduct)), HasSubstr("early: true"));
  EXPECT_THAT(EmitText(Hlo(kProduct), {.read_early = false}), Not(HasSubstr("early: true")));
  EXPECT_THAT(EmitText(Hlo(kProduct, "", ", input_output_alias={ {1}: (1, {}) }")), Not(HasSubstr("early: true")));
}

TEST(SwitchTest, TheSizeDecidesHowALoopRuns) {
  for (const bool teams : {false, true}) {
    const auto emitted = [&](std::string_view size) { return EmitText(Solver(size), {.team_loops = teams}); };
    EXPECT_THAT(emitted("999"), AllOf(HasSubstr("resident_"), Not(HasSubstr("cooperative: true"))));
    EXPECT_THAT(emitted("200003"), AllOf(HasSubstr("resident_"), HasSubstr("cooperative: true")));
    EXPECT_THAT(emitted("20000003"), Not(HasSubstr("resident_")));
  }
  EXPECT_THAT(EmitText(Solver("999"), {.target = "host"}), Not(HasSubstr("resident_")));
}

class OptimisationTest : public HloTest {};
ON_EVERY_TARGET(OptimisationTest);

TEST_P(OptimisationTest, ResultsAreThoseOfThePlainProgram) {
  for (const Sample& sample : Samples()) {
    SCOPED_TRACE(sample.name);
    ExpectClose(RunHlo(sample.text, {}), RunHlo(sample.text, WithoutOptimisations({.target = "host"})));
  }
}

TEST_P(OptimisationTest, AProgramForAnotherSizeOfGpuIsStillRight) {
  const std::string text = Solver("20011");
  const Arrays want = RunHlo(text, WithoutOptimisations({.target = "host"}));
  for (const int64_t multiprocessors : {7, 4096})
    ExpectClose(RunHlo(text, {.team_loops = false, .multiprocessors = multiprocessors}), want);
}

TEST_P(OptimisationTest, APersistentKernelCanBeStoppedAndRunAgain) {
  for (const std::string_view dims : {"99", "12001"}) {
    const std::string text = LoopModule({.types = {"s32[$]", "s32[]"},
                                         .dims = dims,
                                         .test = "go = pred[] compare(s1, i), direction=NE",
                                         .body = "n0 = s32[$] not(s0) n1 = s32[] copy(s1)"});
    ASSERT_THAT(EmitText(text, {.team_loops = false}), HasSubstr("resident_loop"));
    const auto executor = Must(Load(Must(Emit(text, {.team_loops = false}))));
    const std::string type = absl::StrCat("s32[", dims, "]");
    const auto run = [&](std::string_view trips, const RunOptions& options) {
      return RunOnce(*executor, {{"in0", Literal(type, "5")}, {"in1", Literal("s32[]", trips)}}, options);
    };
    EXPECT_EQ(run("-1", {.timeout_seconds = 0.05}).status().code(), absl::StatusCode::kDeadlineExceeded);
    EXPECT_EQ(Must(run("3", {})).at("out0"), Literal(type, "-6"));
  }
}

// Together they want more blocks than a GPU holds.
TEST_P(OptimisationTest, PersistentKernelsShareTheDevice) {
  for (const bool teams : {false, true}) {
    const ProgramPtr program = Must(
        Emit(Solver(on_gpu() ? "400009" : "20011"),
             {.team_loops = teams, .multiprocessors = on_gpu() ? device()->description().limits.multiprocessors : 7}));
    const Arrays inputs = InputsFor(*program);
    const Arrays want = Must(RunOnce(*Must(Load(program)), inputs));
    std::vector<std::future<void>> threads(on_gpu() ? 6 : 2);
    for (std::future<void>& thread : threads) {
      thread = std::async(std::launch::async, [&, executor = Must(Load(program))] {
        for (int run = 0; run < (on_gpu() ? 20 : 1); ++run) EXPECT_EQ(Must(RunOnce(*executor, inputs)), want);
      });
    }
    for (std::future<void>& thread : threads) thread.get();
  }
}

}  // namespace
}  // namespace thunkrt::testing
