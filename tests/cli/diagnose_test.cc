#include "absl/strings/str_replace.h"
#include "tests/cli/workspace.h"

namespace thunkrt::testing {
namespace {

TEST_P(CliTargetTest, ChecksExplainsAndProfiles) {
  if (!recorded()) GTEST_SKIP() << "tests/diagnose covers stream mode";
  EXPECT_TRUE(Ends(Cli("check", kMembrane, {"--input", "0.05", "--nan"}), 0, {"no mistake found"}));
  EXPECT_TRUE(Ends(Cli("explain", kMembrane), 0, {"1 recording", "unrolled in full", "round trips: none", "arena: "}));
  EXPECT_TRUE(Ends(Cli("explain", kMembrane, {"--dot"}), 0, {"digraph program {", "[label=\"spectrum\"]"}));
  const Finished profile = Cli("profile", scale_, {"--trace", Path("trace.json")});
  EXPECT_TRUE(Ends(profile, 0, {"thunks[0] kernel: scale", "while measured"}));
  EXPECT_THAT(profile.err, ::testing::HasSubstr("random values for x, n"));
  EXPECT_THAT(Must(ReadFile(Path("trace.json"))), ::testing::HasSubstr("\"traceEvents\""));
  EXPECT_TRUE(Ends(Cli("profile", scale_, {"--trace", Path("none/trace.json")}), 2, {"--trace", "No such file"}));
  EXPECT_TRUE(Ends(Cli("profile", scale_, {"--trace", scale_}), 2, {"the program itself"}));
}

TEST_P(CliTargetTest, CheckNamesAKernelThatStraysNearOrFar) {
  if (!recorded()) GTEST_SKIP() << "a check covers both modes";
  const std::string program = Write(
      "p.txtpb", absl::StrReplaceAll(kScale, {{"y[threadIdx.x] = x[threadIdx.x] * *n", "y[(long)*n * *n] = *x"}}));
  EXPECT_TRUE(Ends(Cli("check", program, {"--input", "n=2"}), 1, {"p.txtpb:6: thunks[0] (kernel)", "at element 4"}));
  // An address that no memory can have.
  EXPECT_TRUE(Ends(Cli("check", program, {"--input", "n=1000000000"}), 1,
                   {"p.txtpb:6: thunks[0] (kernel)", on_gpu() ? "must restart" : "crashed"}));
  EXPECT_TRUE(Ends(Cli("run", program, {"--input", "1", "--input", "1000000000"}), 3, {"`thunkrt check`"}));
}

TEST_F(CliTest, EveryWayToCrashTheProcessGetsAMessage) {
  for (const auto& [command, body] :
       {std::pair{"run", "__builtin_trap();"},
        {"bench", "__builtin_abort();"},
        {"profile", "volatile int n = 0; n = 7 / n;"},
        {"run", "auto f = [=](auto& f) -> int { return *go ? f(f) / 3 + *go : 0; }; *go = f(f);"}}) {
    const std::string program = Write("p.txtpb", Endless(body));
    EXPECT_TRUE(Ends(Cli(command, program, {"--input", "true"}), 3, {"crashed", "`thunkrt check`"})) << body;
    EXPECT_TRUE(Ends(Cli("check", program, {"--input", "true"}), 1, {"body[0] (kernel)", "crashed"})) << body;
  }
}

// Three trips of a kernel with this body, which is given the index `i` and a temporary `t` that nothing wrote.
std::string ThreeTrips(std::string_view body) {
  return absl::StrCat(R"(buffers { name: "i" type: "s32[]" } buffers { name: "t" type: "s32[2]" }
      buffers { name: "first" type: "s32[]" view { of: "t" } } buffers { name: "y" type: "s32[]" role: OUTPUT }
      modules { name: "m" source: "__global__ void k(volatile int* i, int* t, int* y) {)",
                      body, R"(}" }
      thunks { fill { buffer: "first" value: "1" } }
      thunks { for { count: 3 index: "i" body { kernel { module: "m" name: "k" launch { grid: 1 block: 1 }
                                                         args { read: "i" } args { read: "t" } args { write: "y" } } } } }
      version: 1)");
}

TEST_F(CliTest, CheckGivesTheTripAndAPossibleCauseOfACrashOrHang) {
  EXPECT_TRUE(Ends(Cli("check", Write("p.txtpb", ThreeTrips("*y = *i == 2 ? 100 / t[1] : 0;"))), 1,
                   {"body[0] (kernel):\n  on trip 2 of", "crashed", "\"t\"", "nothing has written its element [1]"}));
  EXPECT_TRUE(Ends(Cli("check", Write("p.txtpb", ThreeTrips("while (*i == 1) {} *y = 0;")), {"--timeout", "2"}), 3,
                   {"never return", "body[0] (kernel):\n  on trip 1 of", "had not returned"}));
}

TEST_F(CliTest, CheckDoesNotAdviseItself) {
  // Alone the kernel runs six times on each trip.
  const Finished check =
      Cli("check", Write("p.txtpb", ThreeTrips("static int n; if (++n > 18) __builtin_abort(); *y = 0;")));
  EXPECT_TRUE(Ends(check, 3, {"crashed, but not while a thunk ran by itself"}));
  EXPECT_THAT(check.err, ::testing::Not(::testing::HasSubstr("thunkrt check")));
}

TEST_F(CliTest, CheckAndProfileStopAtTheirTimeout) {
  const std::string program = Write("p.txtpb", Endless(""));
  for (const char* command : {"check", "profile"}) {
    const Finished late = Cli(command, program, {"--input", "true", "--timeout", "0.1"});
    EXPECT_TRUE(Ends(late, 3, {"passed its timeout"}));
    EXPECT_EQ(late.out, "");
  }
}

}  // namespace
}  // namespace thunkrt::testing
