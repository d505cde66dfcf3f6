// Loops that teams of threads or blocks run, and the passes that prepare loops for them.
#include "absl/strings/match.h"
#include "absl/strings/substitute.h"
#include "diagnose/explain.h"
#include "diagnose/profile.h"
#include "emitter/hlo/emit.h"
#include "tests/emitter/emitted.h"
#include "tests/emitter/samples.h"

namespace thunkrt::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

std::string Dumped(std::string_view step, std::string_view text, const HloOptions& options = {}) {
  return Must(DumpHloAfter(step, text, "m.hlo", options));
}

// The count goes up on every trip, also on those that only other members want.
constexpr std::string_view kLeak = "n2 = s32[$M] add(s2, top)";
constexpr std::string_view kMaskedSum =
    R"(zero = s32[] constant(0) total = s32[] reduce(top, zero), dimensions={0}, to_apply=add_s32
    alls = s32[$M] broadcast(total), dimensions={} n2 = s32[$M] select(going, alls, s2))";

TEST(TeamsStepTest, SmallMembersGetAThreadEachAndFinishOnTheirOwn) {
  EXPECT_THAT(Dumped("teams", UnevenTrips(5000, 3)),
              AllOf(HasSubstr("count=5000 threads=1\n"), Not(HasSubstr("post("))));
}

TEST(TeamsStepTest, LargeMembersGetBlocks) {
  EXPECT_THAT(Dumped("teams", UnevenTrips(100, 900)),
              AllOf(ContainsRegex("count=100 threads=[0-9][0-9]+\n"), Not(HasSubstr("post("))));
}

TEST(TeamsStepTest, MembersStayInStepIfAnIdleTripChangesThemOrOthersReadThem) {
  for (const std::string_view extra : {kLeak, kMaskedSum})
    EXPECT_THAT(Dumped("teams", UnevenTrips(5000, 3, extra)), AllOf(HasSubstr("threads=1\n"), HasSubstr("all_reduce")));
}

TEST(TeamsStepTest, RowsOfDataStayOnChipAndOnlyTheGradientTravels) {
  const std::string text = Descent(16384, 24);
  EXPECT_THAT(Dumped("teams", text), ContainsRegex("f32\\[[0-9]+,24\\] = collect"));
  EXPECT_THAT(EmitText(text), AllOf(HasSubstr("cooperative: true"), HasSubstr("in global memory: none")));
}

TEST(TeamsStepTest, AStencilExchangesOnlyItsEdges) {
  EXPECT_THAT(Dumped("teams", PaddedStencil(256, 256), {.team_rank = 0}),
              ContainsRegex("s32\\[2,[0-9]{3}\\] = collect\\(%[0-9]+\\) halo"));
}

TEST(TeamsStepTest, TheSwitchAndTheHostTargetLeaveLoopsAlone) {
  EXPECT_THAT(Dumped("teams", UnevenTrips(5000, 3), {.team_loops = false}), Not(HasSubstr("teams(")));
  EXPECT_THAT(Dumped("teams", UnevenTrips(5000, 3), {.target = "host"}), Not(HasSubstr("teams(")));
}

// A GPU traps on an atomic operation in a thread's own memory, and the host device does not.
TEST(TeamsStepTest, AScatterIntoATinyArrayIsNotAtomic) {
  const std::string text =
      LoopModule({.types = {"f32[3]", "s32[2]", "f32[300]"}, .trips = 50, .body = R"(n1 = s32[2] not(s1)
      n2 = f32[300] sine(s2) u = f32[2] slice(s2), slice={[5:7]}
      n0 = f32[3] scatter(s0, s1, u), inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add)"});
  int blocks = 0;
  for (int rank = 0; rank < 4; ++rank) {
    const std::string source = Dumped("printing", text, {.team_rank = rank});
    blocks += absl::StrContains(source, "__syncthreads");
    EXPECT_THAT(source, Not(HasSubstr("(&registers")));
  }
  EXPECT_GT(blocks, 0);
}

TEST(TeamsStepTest, LargeTemporariesAreUsedAgain) {
  std::string body = "x0 = f32[$] copy(s0)";
  for (int i = 0; i < 40; ++i) {
    absl::StrAppend(&body, absl::Substitute(" r$0 = f32[$$] reverse(x$0), dimensions={1} e$0 = f32[$$] sine(r$0)"
                                            " a$0 = f32[$$] add(e$0, x$0) x$1 = f32[$$] opt-barrier(a$0)",
                                            i, i + 1));
  }
  const std::string text =
      LoopModule({.types = {"f32[$]"}, .dims = "100,6000", .trips = 9, .body = body + " n0 = f32[$] copy(x40)"});
  EXPECT_THAT(EmitText(text, {.team_rank = 0}), HasSubstr("in global memory: none"));
}

TEST(LoopPassTest, AMaskOverAHistoryBecomesAMaskedWrite) {
  EXPECT_THAT(Dumped("simplify_loops", UnevenTrips(5, 3)), HasSubstr("s32[5,40] = Select"));
  EXPECT_THAT(Dumped("shrink_updates", UnevenTrips(5, 3)), Not(HasSubstr("s32[5,40] = Select")));
}

std::string GradientOfARead() {
  return Hlo(R"(x = f32[9,4] parameter(0) row = f32[1,4] parameter(1) i = s32[] parameter(2) j = s32[] constant(0)
      zero = f32[] constant(0) zeros = f32[9,4] broadcast(zero), dimensions={}
      sparse = f32[9,4] dynamic-update-slice(zeros, row, i, j) y = f32[9,4] add(x, sparse))");
}

std::string WriteBack() {
  return Hlo(R"(x = f32[9,4] parameter(0) row = f32[1,4] parameter(1) i = s32[] parameter(2) j = s32[] constant(0)
      zero = f32[] constant(0) zeros = f32[1,4] broadcast(zero), dimensions={} p = pred[1,4] compare(row, zeros), direction=GT
      old = f32[1,4] dynamic-slice(x, i, j), dynamic_slice_sizes={1,4} chosen = f32[1,4] select(p, row, old)
      y = f32[9,4] dynamic-update-slice(x, chosen, i, j))");
}

TEST(LoopPassTest, ASumWithMostlyZerosAndAWriteBackTouchOnlyWhatChanges) {
  EXPECT_THAT(Dumped("shrink_updates", GradientOfARead()),
              AllOf(Not(HasSubstr("f32[9,4] = Add")), HasSubstr("update(%0, %1")));
  EXPECT_THAT(Dumped("shrink_updates", WriteBack()), AllOf(Not(HasSubstr("f32[1,4] = Select")), HasSubstr("may_skip")));
}

std::string InvariantProduct() {
  return LoopModule({.types = {"f32[8,8]", "f32[8,8]"}, .trips = 3, .body = R"(n1 = f32[8,8] copy(s1)
      square = f32[8,8] dot(s1, s1), lhs_contracting_dims={1}, rhs_contracting_dims={0} n0 = f32[8,8] add(s0, square))"});
}

std::string VoteOnState() {
  return LoopModule({.types = {"pred[$]", "s32[$]"},
                     .dims = "70",
                     .test = "sum = s32[1] slice(s1), slice={[0:1]} first = s32[] reshape(sum) n = s32[] constant(30) "
                             "go = pred[] compare(first, n), direction=LT",
                     .body = R"(no = pred[] constant(false) any = pred[] reduce(s0, no), dimensions={0}, to_apply=either
          step = s32[] convert(any) one = s32[] constant(1) more = s32[] add(step, one)
          steps = s32[$] broadcast(more), dimensions={} n1 = s32[$] add(s1, steps)
          nine = s32[] constant(9) nines = s32[$] broadcast(nine), dimensions={} n0 = pred[$] compare(n1, nines), direction=EQ)",
                     .before = "either { a = pred[] parameter(0) b = pred[] parameter(1) c = pred[] or(a, b) }"});
}

TEST(LoopPassTest, StepsMoveOutOfALoopOrToTheTripBefore) {
  EXPECT_THAT(Dumped("hoist_invariants", InvariantProduct()),
              AllOf(ContainsRegex("dot.*loop"), Not(ContainsRegex("loop.*dot"))));
  EXPECT_THAT(Dumped("carry_votes", VoteOnState()), ContainsRegex("reduce.*loop.*Equal.*reduce"));
  EXPECT_THAT(Dumped("passes", InvariantProduct(), {.move_out_of_loops = false}), ContainsRegex("loop.*dot"));
}

class TeamsTest : public HloTest {
 protected:
  // Few teams keep the host device quick.
  int64_t multiprocessors() const { return on_gpu() ? device()->description().limits.multiprocessors : 6; }
};
ON_EVERY_TARGET(TeamsTest);

TEST_P(TeamsTest, ThePassesKeepTheResults) {
  for (const std::string& text : {GradientOfARead(), WriteBack(), InvariantProduct(), VoteOnState()})
    ExpectClose(RunHlo(text, {}), RunHlo(text, WithoutOptimisations({.target = "host"})));
}

TEST_P(TeamsTest, TwoUpdatesThatCancelDoNotSwampASum) {
  Check(Hlo(R"(x = f32[4] parameter(0) v = f32[1] parameter(1) i = s32[] parameter(2) j = s32[] parameter(3)
      zero = f32[] constant(0) zeros = f32[4] broadcast(zero), dimensions={} w = f32[1] negate(v)
      a = f32[4] dynamic-update-slice(zeros, v, i) b = f32[4] dynamic-update-slice(zeros, w, j)
      both = f32[4] add(a, b) y = f32[4] add(both, x))"),
        {"1", "1e9", "2", "2"}, {"1"});
}

TEST_P(TeamsTest, AShareMayBeTheTripNumber) {
  const std::string text = LoopModule({.types = {"s32[6,300]"}, .trips = 5, .body = R"(zero = s32[] constant(0)
      is = s32[6,1] broadcast(i), dimensions={} rest = s32[6,299] slice(s0), slice={[0:6], [1:300]}
      row = s32[6,300] concatenate(is, rest), dimensions={1} first = s32[6,1] slice(row), slice={[0:6], [0:1]}
      wide = s32[6,300] broadcast(i), dimensions={} mixed = s32[6,300] add(row, wide)
      sum = s32[] reduce(first, zero), dimensions={0,1}, to_apply=add_s32 sums = s32[6,300] broadcast(sum), dimensions={}
      numbers = s32[6] iota(), iota_dimension=0 total = s32[] reduce(numbers, zero), dimensions={0}, to_apply=add_s32
      totals = s32[6,300] broadcast(total), dimensions={} more = s32[6,300] add(sums, totals) n0 = s32[6,300] add(mixed, more))"});
  const Arrays want = RunHlo(text, WithoutOptimisations({.target = "host"}));
  int posted = 0;
  for (int rank = 0; rank < 5; ++rank) {
    const HloOptions options{.multiprocessors = 6, .team_rank = rank};
    posted += absl::StrContains(Dumped("printing", text, options), "(OneElement(");
    ExpectClose(RunHlo(text, options), want);
  }
  EXPECT_GT(posted, 0);
}

TEST_P(TeamsTest, DivisionByAConstantHasTheBitsOfAnyOther) {
  const std::string text = LoopModule({.types = {"f32[$]", "f32[$]"}, .dims = "4096", .trips = 2, .body = R"(
      c = f32[] constant(-9.6) cs = f32[$] broadcast(c), dimensions={} n1 = f32[$] divide(s0, cs) n0 = f32[$] copy(s0))"});
  const HloOptions options{.team_rank = 0};
  ASSERT_THAT(Dumped("printing", text, options), HasSubstr("DivideByConstant("));
  Arrays inputs = {{"in0", Literal("f32[4096]", "0")}, {"in1", Literal("f32[4096]", "0")}};
  // Both zeros and infinities, subnormal numbers, and several of each exponent.
  for (uint32_t i = 0; i < 4096; ++i) {
    const bool is_plain = i % 8 == 0 || (i >> 3 & 0xff) == 0xff;
    inputs.at("in0").as<uint32_t>()[i] = i >> 3 << 23 | (is_plain ? 0 : i * 2654435761U >> 9);
  }
  const HostArray got = Must(RunOnce(*Must(Load(Must(Emit(text, options)))), inputs)).at("out1");
  HostArray want = inputs.at("in0");
  for (float& x : want.as<float>()) x /= -9.6F;
  EXPECT_EQ(got.bytes(), want.bytes());
}

TEST_P(TeamsTest, EveryKindOfTeamGivesThePlainProgramsResults) {
  for (const std::string& text : {UnevenTrips(203, 3), UnevenTrips(203, 3, kLeak), UnevenTrips(37, 70, kMaskedSum),
                                  Descent(1003, 21), PaddedStencil(24, 200)}) {
    const Arrays want = RunHlo(text, WithoutOptimisations({.target = "host"}));
    for (int rank = 0; rank < 3; ++rank) {
      SCOPED_TRACE(rank);
      ExpectClose(RunHlo(text, {.multiprocessors = multiprocessors(), .team_rank = rank}), want);
    }
  }
}

TEST_P(TeamsTest, AGridForAWholeGpuRunsOnTheHostDeviceToo) {
  const std::string text = Descent(16384, 130);
  const HloOptions options{.multiprocessors = on_gpu() ? multiprocessors() : 132};
  ASSERT_THAT(EmitText(text, options), HasSubstr("Collect<"));
  ExpectClose(RunHlo(text, options), RunHlo(text, WithoutOptimisations({.target = "host"})));
}

TEST_P(TeamsTest, TeamsThatCannotAllRunAtOnceAreRefusedAtLoad) {
  const ProgramPtr program = Must(Emit(UnevenTrips(2'000'000, 3, kLeak), {.multiprocessors = 4096, .team_rank = 0}));
  EXPECT_TRUE(Fails(Load(program), {"that the device holds at once", "emit the HLO again for this device"}));
}

// One member never finishes: alone, or holding the others up at their exchange.
TEST_P(TeamsTest, CanBeStoppedAndRunAgain) {
  for (const std::string_view last : {"n1 = s32[$] copy(s1)", "n1 = s32[$] not(s1)"}) {
    const std::string mask =
        "zero = s32[] constant(0) zeros = s32[$] broadcast(zero), dimensions={} "
        "going = pred[$] compare(s0, zeros), direction=NE ";
    const std::string text = LoopModule(
        {.types = {"s32[$]", "s32[$]"},
         .dims = "192",
         .test = mask + "no = pred[] constant(false) any = pred[] reduce(going, no), dimensions={0}, to_apply=either",
         .body = absl::StrCat(mask,
                              "two = s32[] constant(2) twos = s32[$] broadcast(two), dimensions={} "
                              "less = s32[$] subtract(s0, twos) n0 = s32[$] select(going, less, s0) ",
                              last),
         .before = "either { a = pred[] parameter(0) b = pred[] parameter(1) c = pred[] or(a, b) }",
         .hides_trips = true});
    for (int rank = 0; rank < 3; ++rank) {
      const auto executor = Must(Load(Must(Emit(text, {.multiprocessors = 6, .team_rank = rank}))));
      Arrays inputs = {{"in0", Literal("s32[192]", "6")}, {"in1", Literal("s32[192]", "0")}};
      inputs.at("in0").Set(100, 7);
      EXPECT_EQ(RunOnce(*executor, inputs, {.timeout_seconds = 0.05}).status().code(),
                absl::StatusCode::kDeadlineExceeded);
      inputs.at("in0").Set(100, 8);
      EXPECT_EQ(Must(RunOnce(*executor, inputs)).at("out0"), Literal("s32[192]", "0"));
    }
  }
}

TEST_P(TeamsTest, ProfileAndExplainLookInside) {
  const ProgramPtr program = Must(Emit(Descent(1200, 21), {.multiprocessors = 6}));
  const auto executor = Must(Load(program));
  EXPECT_THAT(
      Must(diagnose::Explain(*executor)).ToString(),
      ContainsRegex("6 teams, each a block.*200 each of 1200 members.*exchange arrays for g.*in global memory: none"));
  const diagnose::ProfileReport report = Must(diagnose::Profile(*executor, InputsFor(*program)));
  const auto kernel = std::ranges::find_if(report.thunks, [](const auto& entry) { return !entry.stages.empty(); });
  ASSERT_NE(kernel, report.thunks.end());
  const auto collect =
      std::ranges::find(kernel->stages, "collect", [](const auto& entry) { return entry.stage->name; });
  ASSERT_NE(collect, kernel->stages.end());
  EXPECT_EQ(collect->calls, 9);
  EXPECT_THAT(collect->stage->origin, HasSubstr("m.hlo:"));
}

}  // namespace
}  // namespace thunkrt::testing
