// Each step and pass of the HLO emitter, from text to text.
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "emitter/hlo/emit.h"
#include "tests/emitter/emitted.h"
#include "tests/emitter/samples.h"

namespace thunkrt::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// It starts with a line end, as the raw strings here do.
std::string After(std::string_view step, std::string_view text, const HloOptions& options = {}) {
  return "\n" + Must(DumpHloAfter(step, text, "m.hlo", options));
}

constexpr std::string_view kLayer = R"(
      x = f32[512,256] parameter(0) w = f32[1024,256] parameter(1) zero = f32[] constant(0)
      zeros = f32[512,1024] broadcast(zero), dimensions={}
      p = f32[512,1024] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={1}
      y = f32[512,1024] maximum(p, zeros))";

constexpr std::string_view kNormalisedRows = R"(
      x = f32[2,32] parameter(0) zero = f32[] constant(0) e = f32[2,32] exponential(x)
      sum = f32[2] reduce(e, zero), dimensions={1}, to_apply=add
      sums = f32[2,32] broadcast(sum), dimensions={0} y = f32[2,32] divide(e, sums))";

// The barrier keeps its two stages from being fused into one.
constexpr std::string_view kLoop = R"(HloModule m
      condition { s = (s32[], f32[256], f32[256]) parameter(0) i = s32[] get-tuple-element(s), index=0
        n = s32[] constant(50) ROOT p = pred[] compare(i, n), direction=LT }
      body { s = (s32[], f32[256], f32[256]) parameter(0) i = s32[] get-tuple-element(s), index=0
        x = f32[256] get-tuple-element(s), index=1 k = f32[256] get-tuple-element(s), index=2
        one = s32[] constant(1) j = s32[] add(i, one)
        e = f32[256] sine(x) held = f32[256] opt-barrier(e) y = f32[256] multiply(held, k)
        ROOT t = (s32[], f32[256], f32[256]) tuple(j, y, k) }
      ENTRY main { x = f32[256] parameter(0) k = f32[256] parameter(1) zero = s32[] constant(0)
        s = (s32[], f32[256], f32[256]) tuple(zero, x, k)
        w = (s32[], f32[256], f32[256]) while(s), condition=condition, body=body
        ROOT y = f32[256] get-tuple-element(w), index=1 })";

TEST(StepTest, ImportKeepsAProductWhole) {
  EXPECT_EQ(After("import", Hlo(kLayer)),
            R"(
graph(%0: f32[512,256], %1: f32[1024,256])
  %2: f32[] = constant 0
  %3: f32[512,1024] = view(%2) strides=[0,0]
  %4: f32[1,512,256] = view(%0) strides=[0,256,1]
  %5: f32[1,256,1024] = view(%1) strides=[0,1,256]
  %7: f32[1,512,1024] = dot(%4, %5)
  %8: f32[512,1024] = view(%7) strides=[1024,1]
  %9: f32[512,1024] = Maximum(%8, %3)
  return %9
)");
}

TEST(StepTest, FoldBranchesTakesTheBranchOfAConstantIndex) {
  EXPECT_EQ(After("fold_branches", Hlo(R"(
      x = f32[4] parameter(0) i = s32[] constant(1)
      y = f32[4] conditional(i, x, x), branch_computations={first, second})",
                                       R"(
      first { a = f32[4] parameter(0) ROOT b = f32[4] sine(a) }
      second { a = f32[4] parameter(0) ROOT b = f32[4] cosine(a) })")),
            R"(
graph(%0: f32[4])
  %1: f32[4] = Cos(%0)
  return %1
)");
}

TEST(StepTest, SimplifySignsDropsWhatIsUndoneOrRepeated) {
  EXPECT_EQ(After("simplify_signs", Hlo(R"(
      x = f32[4] parameter(0) i = s32[4] parameter(1) a = f32[4] negate(x) b = f32[4] negate(a)
      c = f32[4] abs(a) d = f32[4] negate(c) e = f32[4] abs(d) j = s32[4] not(i) k = s32[4] not(j) l = s32[4] not(k)
      t = (f32[4], f32[4], s32[4], s32[4]) tuple(b, e, k, l))")),
            R"(
graph(%0: f32[4], %1: s32[4])
  %2: f32[4] = Abs(%0)
  %3: s32[4] = Not(%1)
  return %0, %2, %1, %3
)");
}

TEST(StepTest, SimplifySignsKeepsWhatWouldChangeBits) {
  const std::string text = Hlo(R"(
      u = u32[4] parameter(0) h = bf16[4] parameter(1) a = u32[4] negate(u) b = u32[4] abs(a)
      c = bf16[4] negate(h) d = bf16[4] negate(c) t = (u32[4], bf16[4]) tuple(b, d))");
  EXPECT_EQ(After("simplify_signs", text), After("import", text));
}

TEST(StepTest, SimplifySignsLooksIntoLoops) {
  const std::string text = absl::StrReplaceAll(kLoop, {{"e = f32[256] sine(x)",
                                                        "m = f32[256] negate(x)"
                                                        " p = f32[256] negate(m) e = f32[256] sine(p)"}});
  EXPECT_THAT(After("import", text), HasSubstr("Negate"));
  EXPECT_EQ(After("simplify_signs", text), After("simplify_signs", kLoop));
}

TEST(StepTest, SimplifyLoopsCountsTripsAndCarriesOnlyWhatChanges) {
  EXPECT_EQ(After("simplify_loops", kLoop), R"(
graph(%0: f32[256], %1: f32[256])
  %3: f32[256] = loop(%0, %1) count=50
    graph(%0: f32[256], %1: f32[256], %2: s32[])
      %3: f32[256] = Sin(%0)
      %5: f32[256] = barrier(%3)
      %6: f32[256] = Multiply(%5, %1)
      return %6
  return %3
)");
}

TEST(StepTest, DropDeadStateKeepsWhatTheConditionAndTheResultsNeed) {
  EXPECT_THAT(After("drop_dead_state", kLoop), HasSubstr("Sin"));
  const std::string only_counted = absl::StrReplaceAll(
      kLoop, {{"y = f32[256] get-tuple-element(w), index=1", "y = s32[] get-tuple-element(w), index=0"}});
  EXPECT_THAT(After("drop_dead_state", only_counted),
              AllOf(HasSubstr("Add"), HasSubstr("Less"), Not(HasSubstr("Sin"))));
}

TEST(StepTest, CountInitialOnceFlagsTheItemsOfACustomReduction) {
  EXPECT_EQ(After("count_initial_once", Hlo(R"(
      x = f32[4096] parameter(0) start = f32[] parameter(1) y = f32[] reduce(x, start), dimensions={0}, to_apply=norm)",
                                            R"(
      norm { a = f32[] parameter(0) b = f32[] parameter(1) c = c64[] complex(a, b) ROOT d = f32[] abs(c) })")),
            R"(
graph(%0: f32[4096], %1: f32[])
  %2: pred[] = constant true
  %3: pred[4096] = view(%2) strides=[0]
  %4: pred[] = constant false
  %6: f32[], %7: pred[] = reduce(%0, %3, %1, %4) dimensions=[0]
    graph(%0: f32[], %1: pred[], %2: f32[], %3: pred[])
      %4: c64[] = MakeComplex(%0, %2)
      %5: f32[] = Abs(%4)
      %6: f32[] = Select(%1, %5, %2)
      %7: f32[] = Select(%3, %6, %0)
      %8: pred[] = Or(%1, %3)
      return %7, %8
  %8: c64[] = MakeComplex(%1, %6)
  %9: f32[] = Abs(%8)
  %10: f32[] = Select(%7, %9, %1)
  return %10
)");
}

TEST(StepTest, FindPrefixScansRecognisesARunningSum) {
  EXPECT_EQ(After("find_prefix_scans", Hlo(R"(
      x = f32[100] parameter(0) zero = f32[] constant(0)
      y = f32[100] reduce-window(x, zero), window={size=100 pad=99_0}, to_apply=add)")),
            R"(
graph(%0: f32[100])
  %1: f32[] = constant 0
  %3: f32[100] = prefix_scan(%0, %1) dimension=0
    graph(%0: f32[], %1: f32[])
      %2: f32[] = Add(%0, %1)
      return %2
  return %3
)");
}

TEST(StepTest, WidenAccumulatorsAddsInF32) {
  EXPECT_EQ(After("widen_accumulators", Hlo(R"(
      x = bf16[1000] parameter(0) zero = bf16[] constant(0) y = bf16[] reduce(x, zero), dimensions={0}, to_apply=sum)",
                                            R"(
      sum { a = bf16[] parameter(0) b = bf16[] parameter(1) ROOT c = bf16[] add(a, b) })")),
            R"(
graph(%0: bf16[1000])
  %1: f32[1000] = Convert(%0)
  %2: f32[] = constant 0
  %4: f32[] = reduce(%1, %2) dimensions=[0]
    graph(%0: f32[], %1: f32[])
      %2: f32[] = Add(%0, %1)
      return %2
  %5: bf16[] = Convert(%4)
  return %5
)");
}

TEST(StepTest, TakeMasksFromResultsComparesTheReluNotItsOperand) {
  EXPECT_EQ(After("take_masks_from_results", Hlo(R"(
      x = f32[4] parameter(0) zeros = f32[4] constant({0, 0, 0, 0}) y = f32[4] maximum(x, zeros)
      mask = pred[4] compare(x, zeros), direction=GT both = (f32[4], pred[4]) tuple(y, mask))")),
            R"(
graph(%0: f32[4])
  %1: f32[] = constant 0
  %2: f32[4] = view(%1) strides=[0]
  %3: f32[4] = Maximum(%0, %2)
  %4: pred[4] = Greater(%3, %2)
  return %3, %4
)");
}

TEST(StepTest, RotatePaddedSlicesLeavesRotationsAndMasks) {
  EXPECT_THAT(After("rotate_padded_slices", PaddedStencil(6, 5)),
              AllOf(Not(HasSubstr("pad(")), HasSubstr("rotate(%0) dimension=0 shift=4"), HasSubstr("Select(")));
}

// There are 2^60 paths through four trips of either.
TEST(StepTest, FusingTripsDoesNotFollowEveryPath) {
  std::string squares =
      "a = f32[8191] slice(s0), slice={[1:8192]} b = f32[1] slice(s0), slice={[0:1]}"
      " x0 = f32[$] concatenate(a, b), dimensions={0}";
  std::string shuffles = "x0 = f32[$] copy(s0)";
  for (int i = 0; i < 15; ++i) {
    absl::StrAppend(&squares, absl::Substitute(" x$1 = f32[$$] multiply(x$0, x$0)", i, i + 1));
    absl::StrAppend(&shuffles, absl::Substitute(" a$0 = f32[4096] slice(x$0), slice={[0:8192:2]}"
                                                " b$0 = f32[4096] slice(x$0), slice={[1:8192:2]}"
                                                " x$1 = f32[$$] concatenate(a$0, b$0), dimensions={0}",
                                                i, i + 1));
  }
  const auto selected = [](const std::string& body) {
    return After(
        "selection",
        LoopModule({.types = {"f32[$]"}, .dims = "8192", .trips = 64, .body = body + " n0 = f32[$] copy(x15)"}),
        {.team_loops = false});
  };
  EXPECT_THAT(selected(squares), HasSubstr("count=8\n"));
  EXPECT_THAT(selected(shuffles), HasSubstr("count=64\n"));
}

TEST(StepTest, ACellsGatesJoinItsProductWhoseWeightsStayInRegisters) {
  const std::string cell = RecurrentCell(32, 512, 40);
  EXPECT_THAT(After("selection", cell), HasSubstr("gemm m=1280 n=1024 k=512"));
  EXPECT_THAT(After("fusion", cell), HasSubstr("skinny_product over 16384"));
  EXPECT_THAT(After("kernel_form", cell), HasSubstr("keeping its weights"));
}

TEST(StepTest, SelectionGivesAProductAndItsReluToTheLibrary) {
  EXPECT_EQ(After("selection", Hlo(kLayer)),
            R"(
graph(%0: f32[512,256], %1: f32[1024,256])
  %2: f32[1,512,256] = view(%0) strides=[0,256,1]
  %4: f32[1,512,1024] = thunk(%2, %1) gemm m=512 n=1024 k=256 batch=1 relu
  %5: f32[512,1024] = view(%4) strides=[1024,1]
  return %5
)");
}

TEST(StepTest, FusionPutsAReductionWithWhatComesBeforeAndAfter) {
  EXPECT_EQ(After("fusion", Hlo(kNormalisedRows)),
            R"(
row_reduce over 64 reads(%0) computes(%2, %4) stores(%6)
)");
}

TEST(StepTest, PlacementUpdatesTheStateInPlace) {
  EXPECT_EQ(After("placement", kLoop, {.team_loops = false}), R"(
copy (in0) -> w
for 50 () -> w
  body
    compute (w) -> e
    barrier (e)
    compute (in1, e) -> w
copy (w) -> out0
)");
}

TEST(StepTest, LoadsStayAheadOfADivision) {
  const std::string text = Hlo(R"(
      x = f32[32] parameter(0) z = f32[32] parameter(1) q = f32[32] divide(x, x) y = f32[32] add(q, z))");
  EXPECT_THAT(After("kernel_form", text), HasSubstr("load in1[item]\n  load fence\n"));
  EXPECT_THAT(After("kernel_form", absl::StrReplaceAll(text, {{"divide", "multiply"}})), Not(HasSubstr("fence")));
}

TEST(StepTest, ASmallProductIsTakenFromItsTile) {
  EXPECT_THAT(After("kernel_form", Hlo(R"(
      x = f32[16,16] parameter(0) y = f32[16,16] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0})")),
              HasSubstr("] = total.0\n"));
}

TEST(StepTest, AStageLoadsEachElementOnce) {
  EXPECT_EQ(After("kernel_form", Hlo(kNormalisedRows)),
            R"(
kernel e_sum_y blocks=1 threads=32
  wait
  lane: s32 = mod(thread, 16)
  slot: s32 = div(thread, 16)
  row: s32 = slot
  function combine0(a, b)
    v0: f32 = Add(a.0, b.0)
    return {v0}
  var total0: f32 = {0}
  v1 = load in0[lane + row * 32]
  v2: f32 = Exp(v1)
  total0 = combine0(total0, {v2})
  v3 = load in0[lane + row * 32 + 16]
  v4: f32 = Exp(v3)
  total0 = combine0(total0, {v4})
  total0 = ReduceAlong<16, 2>(total0, Commuting(combine0))
  v5: f32 = Divide(v2, total0.0)
  store out0[lane + row * 32] = v5
  v6: f32 = Divide(v4, total0.0)
  store out0[lane + row * 32 + 16] = v6
)");
}

TEST(StepTest, ALoopsStagesShareAKernel) {
  EXPECT_EQ(After("kernel_form", kLoop, {.team_loops = false}), R"(
copy (in0) -> w
kernel resident_loop blocks=1 threads=256
  e lives in registers
  w lives in registers
  wait
  fetch w
  for trip0 from 0 to 50 by 1
    stage e as block 0
      item: s32 = thread
      v0 = load w[item]
      v1: f32 = Sin(v0)
      store e[item] = v1
    stage y as block 0
      item: s32 = thread
      v0 = load e[item]
      v1 = load in1[item]
      v2: f32 = Multiply(v0, v1)
      store w[item] = v2
  write back w
copy (w) -> out0
)");
}

TEST(StepTest, TwoStagesPassAValueInRegistersWithNoStoreBetween) {
  const std::string source = After("printing", kLoop, {.team_loops = false});
  const size_t first = source.find("Sin(");
  const size_t second = source.find("Multiply(");
  ASSERT_LT(first, second);
  EXPECT_EQ(source.substr(first, second - first), R"(Sin(v0);
      registers0[0] = v1;
    }
    HLO_BEGIN_STAGE(2);
    {
      const int32_t item = thread;
      const float v0 = registers0[0];
      const float v1 = p1[item];
      const float v2 = )");
  EXPECT_THAT(source, AllOf(HasSubstr("float registers0[1]"), Not(HasSubstr("__shared__")), Not(HasSubstr("__sync"))));
}

TEST(StepTest, AnUnknownStepIsRefusedWithTheKnownOnes) {
  EXPECT_TRUE(
      Fails(DumpHloAfter("parse", kLoop, "m.hlo"), {"\"parse\" is no step", "import, fold_branches", "printing"}));
}

class PersistentKernelTest : public HloTest {};
ON_EVERY_TARGET(PersistentKernelTest);

// A loop of three trips, each of which adds the reversed state to the state, `stages` times.
std::string Mirroring(int64_t length, int stages) {
  std::string body = "x0 = $T get-tuple-element(s), index=1";
  for (int i = 0; i < stages; ++i) {
    absl::StrAppend(&body, absl::StrReplaceAll(" r$0 = $T reverse(x$0), dimensions={0} y$0 = $T maximum(x$0, r$0)"
                                               " z$0 = $T add(y$0, ones) x$1 = $T opt-barrier(z$0)",
                                               {{"$0", absl::StrCat(i)}, {"$1", absl::StrCat(i + 1)}}));
  }
  const std::string text = absl::StrCat(R"(HloModule m
      condition { s = (s32[], $T) parameter(0) i = s32[] get-tuple-element(s), index=0
        n = s32[] constant(3) ROOT p = pred[] compare(i, n), direction=LT }
      body { s = (s32[], $T) parameter(0) i = s32[] get-tuple-element(s), index=0
        one = s32[] constant(1) j = s32[] add(i, one) ones = $T broadcast(one), dimensions={} )",
                                        body, " ROOT t = (s32[], $T) tuple(j, x", stages, R"() }
      ENTRY main { x = $T iota(), iota_dimension=0 zero = s32[] constant(0) s = (s32[], $T) tuple(zero, x)
        w = (s32[], $T) while(s), condition=condition, body=body y = $T get-tuple-element(w), index=1
        ROOT ends = s32[2] slice(y), slice={[0:$N:$L]} })");
  return absl::StrReplaceAll(
      text,
      {{"$T", absl::StrCat("s32[", length, "]")}, {"$N", absl::StrCat(length)}, {"$L", absl::StrCat(length - 1)}});
}

TEST_P(PersistentKernelTest, HoldsManyStagesInMoreThan48KiBOfSharedMemory) {
  const std::string text = Mirroring(512, 60);
  const ProgramPtr program = Must(Emit(text));
  EXPECT_THAT(Outline(program), Not(HasSubstr("for")));
  const auto executor = Must(Load(program));
  int64_t shared_bytes = 0;
  ForEachCommand(executor->commands(), [&](const Command& command) {
    if (const auto* launch = command.get<Command::Launch>()) shared_bytes += launch->dimensions.shared_bytes;
  });
  EXPECT_GT(shared_bytes, 48 << 10);
  EXPECT_THAT(Values<int>(Must(RunOnce(*executor)).at("out0")), ::testing::ElementsAre(691, 691));
}

}  // namespace
}  // namespace thunkrt::testing
