#include <thread>

#include "absl/strings/str_replace.h"
#include "tests/cli/workspace.h"

namespace thunkrt::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

ON_EVERY_TARGET(CliTargetTest);

TEST_F(CliTest, ExplainsItself) {
  EXPECT_TRUE(Ends(Thunkrt({"--version"}), 0, {"thunkrt 0.1.0 (format version 1)"}));
  EXPECT_TRUE(Ends(Thunkrt({"run", "--help"}), 0, {"--input", "--timeout"}));
  EXPECT_TRUE(Ends(Thunkrt({}), 2, {"run", "bench", "inspect", "pack", "devices"}));
  EXPECT_TRUE(Ends(Thunkrt({"run", scale_, "--fast"}), 2, {"--fast"}));
  EXPECT_TRUE(Ends(Thunkrt({"run", scale_, "--timeout", "nan"}), 2, {"--timeout"}));
  EXPECT_TRUE(Ends(Thunkrt({"inspect", scale_, "--device", "tpu"}), 2, {"tpu", "cuda:N"}));
  const Finished devices = Thunkrt({"devices"});
  EXPECT_TRUE(Ends(devices, 0, {"host"}));
  const Finished run = Thunkrt({"run", scale_, "--input", "1", "--input", "1", "--cache-dir", ""});
  const bool gpu = devices.out.starts_with("cuda:0");
  EXPECT_TRUE(Ends(run, 0, {gpu ? "ran on cuda:0" : "ran on host"}));
  EXPECT_EQ(run.err.find("using the host device") == std::string::npos, gpu);
}

TEST_F(CliTest, BindsValuesInEveryWay) {
  const std::string named = "tests/format/testdata/named.npz";
  const std::string x = Save("a=b.npy", "f32[3]", "[1,2,3]");
  for (const Words& inputs : {Words{"--input", "[1,2,3]", "--input", "2"},
                              {"--input", "-2", "--input", "x=[-1, -2, -3]"},
                              {"--input=n=2", "--input", x},
                              {"--input", "x=" + x, "--input", "n=" + named},
                              {"--input", named, "--expect", named},
                              {"--input", "tests/format/testdata/unnamed.npz"}}) {
    EXPECT_TRUE(Ends(Cli("run", scale_, inputs), 0, {"y: f32[3] = [2, 4, 6]"}));
  }
  const Finished overridden = Cli("run", scale_, {"--input", named, "--input", "n=3"});
  EXPECT_TRUE(Ends(overridden, 0, {"[3, 6, 9]"}));
  EXPECT_THAT(overridden.err, HasSubstr("from f64 to f32"));
}

TEST_F(CliTest, RefusesBadValues) {
  const auto run = [&](const std::string& input) { return Cli("run", scale_, {"--input", input}); };
  EXPECT_TRUE(Ends(run("x=1"), 2, {"no value for n (s32[])"}));
  EXPECT_TRUE(Ends(run("z=1"), 2, {"unknown name \"z\"", "x (f32[3])"}));
  EXPECT_TRUE(Ends(run("x=missing.npy"), 2, {"missing.npy", "No such file"}));
  EXPECT_TRUE(Ends(run("x=data.csv"), 2, {"data.csv", ".npy"}));
  EXPECT_TRUE(Ends(run(Save("a.npy", "f32[3,1]", "0")), 2, {"\"x\"", "f32[3,1]", "f32[3]"}));
  EXPECT_TRUE(Ends(run("n=" + Save("a.npy", "s64[]", "4294967296")), 2, {"4294967296", "does not fit in s32"}));
  EXPECT_TRUE(Ends(run("tests/format/testdata/types.npz"), 2, {"none of its keys"}));
  EXPECT_TRUE(Ends(Cli("run", scale_, {"--input", "x=1", "--input", "x=2"}), 2, {"twice"}));
  EXPECT_TRUE(Ends(Cli("run", scale_, {"--input", "1", "--input", "2", "--input", "3"}), 2, {"too many"}));
}

TEST_F(CliTest, ComparesResults) {
  Words flags = {"--input", "[1,2,3]", "--input", "2", "--expect", Save("y.npy", "f64[3]", "[2,4.5,6]")};
  EXPECT_TRUE(Ends(Cli("run", scale_, flags), 1, {"y differs: 1 of 3", "[1]: got 4, expected 4.5", "off by 0.5"}));
  flags.insert(flags.end(), {"--atol", "0.1", "--rtol", "0.1"});
  EXPECT_TRUE(Ends(Cli("run", scale_, flags), 0, {"y matches"}));
}

TEST_F(CliTest, KeepsOutputsInTheirFolder) {
  const std::string program = Write("p.txtpb", absl::StrReplaceAll(kScale, {{"\"y\"", "\"../y\""}}));
  EXPECT_TRUE(Ends(Cli("run", program, {"--input", "3", "--input", "2", "--output-dir", out_}), 0));
  EXPECT_EQ(Must(ReadNpy(out_ + "/..%2Fy.npy")), Literal("f32[3]", "6"));
  EXPECT_EQ(std::distance(fs::recursive_directory_iterator(Path("new")), {}), 2);
  // The loop would never end, so the folder is refused before it.
  EXPECT_TRUE(Ends(Cli("run", Write("p.txtpb", Endless("")), {"--input", "true", "--output-dir", scale_ + "/out"}), 2,
                   {"--output-dir", "Not a directory"}));
}

TEST_P(CliTargetTest, ReadsWhatItWrote) {
  for (const char* type : {"pred[2]", "s8[]", "u64[1,2]", "f16[2]", "bf16[2]", "c128[2]", "f32[0,3]"}) {
    const std::string program = Write("p.txtpb", absl::StrReplaceAll(R"(version: 1
        buffers { name: "x" type: "TYPE" role: INPUT } buffers { name: "y" type: "TYPE" role: OUTPUT }
        thunks { copy { from: "x" to: "y" } })",
                                                                     {{"TYPE", type}}));
    ASSERT_TRUE(Ends(Cli("run", program, {"--input", "1", "--output-dir", out_}), 0));
    const Finished again = Cli("run", program, {"--input", out_ + "/y.npy", "--expect", "1"});
    EXPECT_TRUE(Ends(again, 0, {"y matches"})) << type;
    EXPECT_EQ(again.err, "") << type;
  }
  ASSERT_TRUE(Ends(Cli("run", kRunningMean, {"--input", "[[1,2,3],[3,4,5]]", "--output-dir", out_}), 0));
  EXPECT_TRUE(
      Ends(Cli("run", kRunningMean, {"--input", out_ + "/means.npy", "--expect", "means=[[1,2,3],[1.5,2.5,3.5]]"}), 0));
}

TEST_F(CliTest, NamesDoNotSteerTheTerminal) {
  const std::string program =
      Write("p.txtpb", R"(version: 1 buffers { name: "a\033[31m\n\302\233é" type: "s32[]" role: IN_OUT })");
  EXPECT_TRUE(Ends(Cli("run", program), 2, {R"(no value for a\x1b[31m\x0a\xc2\x9bé)"}));
  EXPECT_TRUE(Ends(Cli("run", program, {"--input", "1"}), 0, {R"(a\033[31m\n\xc2\x9bé: s32[])"}));
  EXPECT_TRUE(Ends(Cli("inspect", program), 0, {R"(a\033[31m\n\xc2\x9bé)"}));
}

TEST_F(CliTest, AnOutfeedThatFillsTheMemorySaysSo) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer needs all of the address space";
#endif
  const std::string program = Write("p.txtpb", R"(version: 1 buffers { name: "x" type: "f32[1000000]" role: INPUT }
      thunks { for { count: 1000 body { outfeed { queue: "q" buffer: "x" } } } })");
  for (const char* command : {"run", "bench", "check", "profile"}) {
    const Process process = Start(command, program, {"--input", "1"});
    process.LimitAddressSpace(uint64_t{3} << 29);
    EXPECT_TRUE(Ends(process.Wait(), 3, {"out of host memory"})) << command;
  }
}

TEST_F(CliTest, PacksThereAndBack) {
  const std::string cg = "examples/conjugate_gradient/conjugate_gradient.txtpb";
  EXPECT_TRUE(Ends(Thunkrt({"pack", cg, "-o", Path("a.binpb")}), 0));
  EXPECT_TRUE(Ends(Thunkrt({"pack", Path("a.binpb"), "-o", Path("b.txtpb")}), 0));
  EXPECT_TRUE(Ends(Thunkrt({"pack", Path("b.txtpb"), "-o", Path("c.binpb")}), 0));
  EXPECT_EQ(Must(ReadFile(Path("a.binpb"))), Must(ReadFile(Path("c.binpb"))));
  EXPECT_TRUE(Ends(Cli("run", Path("c.binpb"), {"--input", "0"}), 0, {"iterations: s32[] = 1"}));
  EXPECT_TRUE(Ends(Thunkrt({"pack", scale_, "-o", scale_}), 2, {"the program itself"}));
  EXPECT_TRUE(Ends(Thunkrt({"pack", Write("bad.txtpb", "version: 1\nthunks { copy {} }"), "-o", Path("d.binpb")}), 2,
                   {"bad.txtpb:2", "thunks[0]"}));
  EXPECT_FALSE(fs::exists(Path("d.binpb")));
}

TEST_F(CliTest, LeavesAKernelThatNeverReturns) {
  EXPECT_TRUE(Ends(Cli("run", Write("p.txtpb", Endless("while (*go) {}")),
                       {"--input", "true", "--timeout", "0.1", "--output-dir", out_}),
                   3, {"timeout", "never return"}));
  EXPECT_FALSE(fs::exists(out_));
}

TEST_F(CliTest, CtrlCEndsEvenAStuckRun) {
  const Process process = Start("run", Write("p.txtpb", Endless("while (*go) {}")), {"--input", "true"});
  std::this_thread::sleep_for(std::chrono::seconds(1));
  process.Interrupt();
  EXPECT_TRUE(Ends(process.Wait(), 3, {"Ctrl-C"}));
}

TEST_P(CliTargetTest, RefusesOtherVersions) {
  const auto run = [&](const std::string& name, std::string_view contents) {
    return Cli("run", Write(name, contents));
  };
  EXPECT_TRUE(Ends(run("p.txtpb", "version: 2 streams {}"), 2, {"version 2", "up to version 1"}));
  EXPECT_TRUE(Ends(run("p.txtpb", "version: 1 thunks { sort {} }"), 2, {"p.txtpb:1:21", "\"sort\"", "kernel, gemm"}));
  EXPECT_TRUE(Ends(Thunkrt({"pack", scale_, "-o", Path("p.binpb")}), 0));
  EXPECT_TRUE(Ends(run("p.binpb", Must(ReadFile(Path("p.binpb"))).substr(0, 100)), 2, {"cut off"}));
  EXPECT_TRUE(Ends(run("p.txtpb", R"(version: 1 modules { name: "m" cubins: "\177ELF" }
                                     thunks { kernel { module: "m" name: "k" launch { grid: 1 block: 1 } } })"),
                   2, {"module \"m\"", "cubin"}));
}

TEST_P(CliTargetTest, CompilerErrorsNameTheSourceFile) {
  Write("broken.cu", "\n__global__ void k() { oops; }");
  EXPECT_TRUE(Ends(Cli("run", Write("p.txtpb", R"(version: 1 modules { name: "m" file: "broken.cu" }
                                     thunks { kernel { module: "m" name: "k" launch { grid: 1 block: 1 } } })")),
                   2, {on_gpu() ? "broken.cu(2)" : "broken.cu:2", "oops"}));
}

TEST_P(CliTargetTest, EightKindsAreOneLaunchAndMatchTheHost) {
  const std::string device = std::exchange(device_, "host");
  ASSERT_TRUE(Ends(Cli("run", kMembrane, {"--input", "0.05", "--output-dir", out_}), 0));
  device_ = device;
  Words flags = {"--input", "0.05", "--expect", out_ + "/u.npy", "--expect", "trials=" + out_ + "/trials.npy"};
  EXPECT_TRUE(Ends(Cli("run", kMembrane, flags), 0,
                   {recorded() ? "mode: 1 graph launch\n" : "0 graph launches", "u matches", "trials matches"}));
  flags.insert(flags.end(), {"--no-overlap", "--no-unroll", "--no-dependent-launch", "--compact-arena",
                             "--deterministic", "--tune", "--tune-seconds", "0.5"});
  EXPECT_TRUE(Ends(Cli("run", kMembrane, flags), 0, {"u matches"}));
  EXPECT_TRUE(Ends(Cli("run", kMembrane, {"--max-workspace-bytes", "1GB"}), 2, {"1GB", "a whole number"}));
  EXPECT_TRUE(Ends(Cli("inspect", kMembrane, {"--max-arena-bytes", "1"}), 2, {"max_arena_bytes is 1"}));
}

TEST_P(CliTargetTest, Inspects) {
  EXPECT_TRUE(Ends(Cli("inspect", kMembrane), 0,
                   {"view of load", "arena: ", "body[1] for \"smooth\"", "relax: grid 16 block 256",
                    "branches[0].body[0] copy: u = trial  (no launch dimensions)"}));
}

TEST_P(CliTargetTest, OneExpectedNumberFitsALengthThatTheDeviceSets) {
  const std::string program = Write("p.txtpb", R"(version: 1 buffers { name: "n" type: "s32[]" role: IN_OUT }
      buffers { name: "x" type: "s32[3]" role: IN_OUT length_from: "n" })");
  const auto expect = [&](const std::string& length, const std::string& value) {
    return Cli("run", program, {"--input", "n=" + length, "--input", "x=[7,7,8]", "--expect", "x=" + value});
  };
  EXPECT_TRUE(Ends(expect("2", "7"), 0, {"x matches"}));
  EXPECT_TRUE(Ends(expect("3", "7"), 1, {"got 8, expected 7"}));
  EXPECT_TRUE(Ends(expect("2", "[7]"), 1, {"got s32[2], expected s32[1]"}));
}

TEST_P(CliTargetTest, FeedsAreFilesWithALeadingAxis) {
  const std::string samples = "samples=" + Save("s.npy", "f32[50,3]", "2");
  EXPECT_TRUE(Ends(Cli("run", kRunningMean, {"--input", samples, "--output-dir", out_}), 0,
                   {"count: s32[] = 50", recorded() ? "host-driven: " : "host round trips"}));
  EXPECT_EQ(Must(ReadNpy(out_ + "/means.npy")), Literal("f32[50,3]", "2"));
  EXPECT_TRUE(Ends(Cli("run", kRunningMean, {"--input", "[[1,2,3],[3,4,5]]", "--expect", "means=[[1,2,3]]"}), 1,
                   {"[[1, 2, 3], [2, 3, 4]]", "got f32[2,3], expected f32[1,3]"}));
  EXPECT_TRUE(Ends(Cli("run", kRunningMean, {"--input", Save("s.npy", "f32[3]", "2")}), 2, {"leading axis"}));

  const std::string three = Write("p.txtpb", R"(version: 1 buffers { name: "x" type: "s32[]" role: OUTPUT }
      thunks { for { count: 3 body { infeed { queue: "q" buffer: "x" } } } })");
  EXPECT_TRUE(Ends(Cli("run", three, {"--input", "[1,2]"}), 3, {"\"q\"", "dry"}));
  EXPECT_THAT(Cli("run", three, {"--input", Save("q.npy", "s32[20]", "1")}).err, HasSubstr("read 3 of the 20"));
}

TEST_P(CliTargetTest, ReportsAFalseAssertAndAMissingCallback) {
  const std::string input = R"(version: 1 buffers { name: "p" type: "pred[]" role: INPUT } )";
  const std::string checked = Write("a.txtpb", input + R"(thunks { assert { predicate: "p" message: "not so" } })");
  EXPECT_TRUE(Ends(Cli("run", checked, {"--input", "true"}), 0));
  EXPECT_TRUE(Ends(Cli("run", checked, {"--input", "false"}), 3, {"(assert): not so"}));
  const std::string calling = Write("c.txtpb", input + R"(thunks { callback { name: "log" operands: "p" } })");
  EXPECT_TRUE(Ends(Cli("run", calling, {"--input", "true"}), 2, {"needs the callback \"log\""}));
}

TEST_P(CliTargetTest, LoadsPlugins) {
  const std::string solver = "examples/sparse_solver/sparse_solver.txtpb";
  EXPECT_TRUE(
      Ends(Cli("run", solver, {"--input", "1", "--plugin", "examples/libsparse_solver.so"}), 0, {"x: f64[1024]"}));
  EXPECT_TRUE(Ends(Cli("run", solver, {"--input", "1"}), 2, {"cholesky", "plugin"}));
}

TEST_P(CliTargetTest, StopsAnEndlessLoopAndWritesNothing) {
  const std::string program = Write("p.txtpb", Endless(""));
  const Finished late = Cli("run", program, {"--input", "true", "--output-dir", out_, "--timeout", "0.2"});
  const Process process = Start("run", program, {"--input", "true", "--output-dir", out_});
  // Ctrl-C ends it alike before and during the run.
  std::this_thread::sleep_for(std::chrono::seconds(on_gpu() ? 3 : 1));
  process.Interrupt();
  const Finished interrupted = process.Wait();
  EXPECT_TRUE(Ends(late, 3));
  EXPECT_TRUE(Ends(interrupted, 3, {"Ctrl-C"}));
  EXPECT_THAT(late.err + interrupted.err, ::testing::Not(HasSubstr("never return")));
  EXPECT_EQ(late.out + interrupted.out, "");
  EXPECT_FALSE(fs::exists(out_));
}

TEST_P(CliTargetTest, BenchRepeatsTheSameWork) {
  EXPECT_TRUE(
      Ends(Cli("bench", scale_, {"--json", "--runs", "7"}), 0, {"\"runs\": 7,", "\"median_ms\":", "\"load_ms\":"}));
  // It leaves `go` true, so a run that started from the last one's state would never end.
  const std::string program = Write("p.txtpb", Endless("") + R"( thunks { fill { buffer: "go" value: "true" } })");
  EXPECT_TRUE(
      Ends(Cli("bench", program, {"--input", "false", "--runs", "3", "--timeout", "30"}), 0, {"median", "p99"}));
}

}  // namespace
}  // namespace thunkrt::testing
