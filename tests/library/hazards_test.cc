// Faults that runtimes built on these libraries are known for.

#include <cmath>

#include "absl/strings/str_format.h"
#include "tests/library/instance.h"

namespace thunkrt::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;

class HazardTest : public ProgramTest {};
ON_EVERY_TARGET(HazardTest);

TEST_P(HazardTest, ScratchInALoop) {
  const Instance parts[] = {
      Instance({"gemm", "lhs:f16[64,4096] rhs:f16[4096,64] out:f16[64,64]"}, 0),
      Instance({"fft", "operand:c64[10007] out:c64[10007]"}, 1),
      Instance({"convolution", "input:f32[2,8,16,16] filter:f32[8,8,3,3] output:f32[2,8,14,14]"}, 2)};
  std::string buffers, body;
  Arrays inputs;
  for (const Instance& part : parts) {
    buffers += part.buffers();
    body += "body { " + part.thunk() + " }\n";
    inputs.merge(part.Inputs());
  }
  const auto executor = Must(Load(buffers + R"(
    buffers { name: "go" type: "pred[]" }
    thunks { fill { buffer: "go" value: "true" } }
    thunks { while { predicate: "go" body { fill { buffer: "go" value: "false" } } )" +
                                  body + "} }"));
  const Arrays results = Must(RunOnce(*executor, inputs));
  for (const Instance& part : parts) EXPECT_TRUE(part.Check(inputs, results));
  EXPECT_GT(executor->arena_bytes(), 10007 * 8);
  EXPECT_EQ(executor->counters().graph_launches, recorded() ? 1 : 0);
  EXPECT_THAT(executor->host_driven(), ::testing::IsEmpty());
}

// The second trip would see what the first had done to the operand.
TEST_P(HazardTest, InverseRealFftKeepsItsOperand) {
  for (const char* arrays : {"operand:c64[3,8,5] out:f32[3,8,8]", "operand:c64[3,8,5] out:f32[3,8,9]"}) {
    const Instance fft({"fft", arrays, "kind: INVERSE_REAL rank: 2"});
    const Arrays inputs = fft.Inputs();
    for (const int trips : {1, 2}) {
      const std::string loop = absl::StrFormat("thunks { for { count: %d body { %s } } }", trips, fft.thunk());
      EXPECT_TRUE(fft.Check(inputs, Must(Run(fft.buffers() + loop, inputs))));
    }
  }
}

TEST_P(HazardTest, NonHermitianSpectrum) {
  HostArray spectrum(Shape{ElementType::kC64, {4097}});
  spectrum.Set(0, {8192, 3000});
  const Arrays results = Must(Run(R"(
    buffers { name: "spectrum" type: "c64[4097]" role: INPUT }
    buffers { name: "signal" type: "f32[8192]" role: OUTPUT }
    thunks { fft { operand: "spectrum" out: "signal" kind: INVERSE_REAL } })",
                                  {{"spectrum", spectrum}}));
  EXPECT_THAT(Values<float>(results.at("signal")), Each(FloatNear(1, 1e-6)));
}

TEST_P(HazardTest, MisalignedBindingIsRefused) {
  const auto executor = Must(Load(R"(
    buffers { name: "a" type: "f16[33,64]" role: INPUT }
    buffers { name: "b" type: "f16[64,40]" role: INPUT }
    buffers { name: "c" type: "f16[33,40]" role: OUTPUT }
    thunks { gemm { lhs: "a" rhs: "b" out: "c" } })"));
  const Arrays inputs = {{"a", Literal("f16[33,64]", "2")}, {"b", Literal("f16[64,40]", "3")}};
  EXPECT_EQ(Must(RunOnce(*executor, inputs)).at("c"), Literal("f16[33,40]", "384"));

  const Arguments arguments = Must(Arguments::Allocate(*executor));
  std::vector<Binding> bindings(arguments.bindings().begin(), arguments.bindings().end());
  const Memory larger = Must(executor->stream().Allocate(bindings[0].bytes + 2));
  bindings[0].data = static_cast<char*>(larger.data()) + 2;
  EXPECT_TRUE(Fails(executor->Run(bindings), {"\"a\"", "align", "16"}));
  EXPECT_EQ(Must(RunOnce(*executor, inputs)).at("c"), Literal("f16[33,40]", "384"));
}

TEST_P(HazardTest, NoSilentTf32) {
  const HostArray x = Literal("f32[256,256]", "1.000244140625");
  HostArray identity(x.shape());
  for (int64_t i = 0; i < 256; ++i) identity.Set(i * 257, 1);
  constexpr std::string_view kProgram = R"(
    buffers { name: "x" type: "f32[256,256]" role: INPUT }
    buffers { name: "identity" type: "f32[256,256]" role: INPUT }
    buffers { name: "product" type: "f32[256,256]" role: OUTPUT }
    buffers { name: "first" type: "f32[1,256,16,16]" role: OUTPUT }
    buffers { name: "last" type: "f32[1,16,16,256]" role: OUTPUT }
    buffers { name: "x_first" type: "f32[1,256,16,16]" view { of: "x" } }
    buffers { name: "x_last" type: "f32[1,16,16,256]" view { of: "x" } }
    buffers { name: "w_first" type: "f32[256,256,1,1]" view { of: "identity" } }
    buffers { name: "w_last" type: "f32[256,1,1,256]" view { of: "identity" } }
    thunks { gemm { lhs: "x" rhs: "identity" out: "product" } }
    thunks { convolution { input: "x_first" filter: "w_first" output: "first" } }
    thunks { convolution { input: "x_last" filter: "w_last" output: "last" channels_last: true } })";
  for (const bool tune : {false, true}) {
    const Arrays results =
        Must(Run(kProgram, {{"x", x}, {"identity", identity}}, {.libraries = {.tune = tune, .tune_seconds = 0.3}}));
    for (const auto& [name, result] : results) EXPECT_TRUE(result.bytes() == x.bytes()) << name << " " << tune;
  }
}

TEST_P(HazardTest, EmptyContraction) {
  const Arrays results = Must(Run(R"(
    buffers { name: "a" type: "f32[2,5,0]" role: INPUT }
    buffers { name: "b" type: "f32[2,0,7]" role: INPUT }
    buffers { name: "fresh" type: "f32[2,5,7]" role: IN_OUT }
    buffers { name: "scaled" type: "f32[2,5,7]" role: IN_OUT }
    thunks { gemm { lhs: "a" rhs: "b" out: "fresh" } }
    thunks { gemm { lhs: "a" rhs: "b" out: "scaled" beta: 2 } })",
                                  {{"fresh", Literal("f32[2,5,7]", "nan")}, {"scaled", Literal("f32[2,5,7]", "3")}}));
  EXPECT_THAT(Values<float>(results.at("fresh")), Each(0));
  EXPECT_THAT(Values<float>(results.at("scaled")), Each(6));
}

TEST_P(HazardTest, NegativePadding) {
  const Arrays results = Must(Run(R"(
    buffers { name: "x" type: "f32[1,1,2,6]" role: CONSTANT value: "[[[[0,1,2,3,4,5],[6,7,8,9,10,11]]]]" }
    buffers { name: "w" type: "f32[1,1,1,1]" role: CONSTANT value: "1" }
    buffers { name: "y" type: "f32[1,1,2,3]" role: OUTPUT }
    thunks { convolution { input: "x" filter: "w" output: "y" padding_low: [0,-4] padding_high: [0,1] } })"));
  EXPECT_THAT(Values<float>(results.at("y")), ElementsAre(4, 5, 0, 10, 11, 0));
}

TEST_P(HazardTest, IntegerProductsWrapRound) {
  const Arrays results = Must(Run(R"(
    buffers { name: "a" type: "s8[1,4]" role: CONSTANT value: "-128" }
    buffers { name: "out" type: "s32[1,1]" role: OUTPUT }
    thunks { gemm { lhs: "a" rhs: "a" transpose_rhs: true alpha: 98305 out: "out" } })"));
  EXPECT_THAT(Values<int32_t>(results.at("out")), ElementsAre(-2147418112));
}

TEST_P(HazardTest, OutOfMemory) {
  const auto stream = Must(device()->CreateStream());
  const auto stingy = [&](int64_t bytes) -> absl::StatusOr<Memory> {
    if (bytes > 4096) return absl::ResourceExhaustedError("the pool is empty");
    return stream->Allocate(bytes);
  };
  // The first has too large an output. The second crops, which takes scratch on every device.
  constexpr std::string_view kLargeOutput = R"(
    buffers { name: "x" type: "f32[8,1,512,512]" role: INPUT }
    buffers { name: "w" type: "f32[4,1,1,1]" role: INPUT }
    buffers { name: "features" type: "f32[8,4,512,512]" }
    buffers { name: "y" type: "f32[8,4,512,512]" role: OUTPUT }
    thunks { convolution { input: "x" filter: "w" output: "features" } }
    thunks { copy { from: "features" to: "y" } })";
  const Instance cropped(
      {"convolution", "input:f32[2,8,20,20] filter:f32[8,8,3,3] output:f32[2,8,17,17]", "padding_low: [-1,-1]"});
  const auto output = Load(kLargeOutput, {.stream = stream, .allocator = stingy});
  EXPECT_TRUE(absl::IsResourceExhausted(output.status()));
  EXPECT_TRUE(Fails(output, {"\"features\"", "33554432", "the pool is empty"}));
  const auto scratch = Load(cropped.program(), {.stream = stream, .allocator = stingy});
  EXPECT_TRUE(absl::IsResourceExhausted(scratch.status()));
  EXPECT_TRUE(Fails(scratch, {"scratch", "convolution", "bytes"}));

  const Arrays inputs = cropped.Inputs();
  EXPECT_TRUE(cropped.Check(inputs, Must(Run(cropped.program(), inputs, {.stream = stream}))));
}

TEST_P(HazardTest, WorkspaceStaysWithinItsLimit) {
  const Case cases[] = {{"convolution", "input:f32[2,16,12,12] filter:f32[16,16,3,3] output:f32[2,16,10,10]"},
                        {"gemm", "lhs:f32[8,3000] rhs:f32[3000,8] out:f32[8,8]"}};
  for (const Case& row : cases) {
    const Instance instance(row);
    const Arrays inputs = instance.Inputs();
    const auto executor = Must(Load(instance.program(), {.libraries = {.max_workspace_bytes = 0}}));
    EXPECT_TRUE(instance.Check(inputs, Must(RunOnce(*executor, inputs))));
    // The host device has no choice of algorithm to limit.
    if (on_gpu()) {
      EXPECT_LE(executor->arena_bytes(), Must(Load(instance.buffers()))->arena_bytes());
    }
  }
}

TEST_P(HazardTest, ReluPassesNanOn) {
  const Arrays results = Must(Run(R"(
    buffers { name: "a" type: "f16[64,64]" role: CONSTANT value: "nan" }
    buffers { name: "x" type: "f16[1,8,8,64]" view { of: "a" } }
    buffers { name: "w" type: "f16[64,1,1,64]" view { of: "a" } }
    buffers { name: "bias" type: "f16[64]" role: CONSTANT value: "1" }
    buffers { name: "product" type: "f16[64,64]" role: OUTPUT }
    buffers { name: "y" type: "f16[1,8,8,64]" role: OUTPUT }
    thunks { gemm { lhs: "a" rhs: "a" bias: "bias" activation: RELU out: "product" } }
    thunks { convolution { input: "x" filter: "w" bias: "bias" activation: RELU output: "y" channels_last: true } })",
                                  {{"product", Literal("f16[64,64]", "1")}, {"y", Literal("f16[1,8,8,64]", "1")}}));
  for (const auto& [name, result] : results) EXPECT_TRUE(std::isnan(result.Get(77).real())) << name;
}

TEST_P(HazardTest, DeterministicRunsGiveTheSameBits) {
  const Case cases[] = {
      {"convolution", "input:f32[16,4,18,18] output:f32[16,4,16,16] filter:f32[4,4,3,3]", "kind: BACKWARD_FILTER"},
      {"convolution", "output:f32[8,16,15,15] filter:f32[16,3,4,4] input:f32[8,3,32,32]",
       "kind: BACKWARD_DATA strides: [2,2]"},
      {"gemm", "lhs:f32[8,30000] rhs:f32[30000,8] out:f32[8,8]"}};
  for (const Case& row : cases) {
    const Instance instance(row);
    const Arrays inputs = instance.Inputs();
    const Arrays first = Must(Run(instance.program(), inputs, {.libraries = {.deterministic = true}}));
    EXPECT_TRUE(instance.Check(inputs, first));
    const auto other = Must(Load(instance.program(), {.libraries = {.tune = true, .deterministic = true}}));
    for (int run = 0; run < 4; ++run) EXPECT_TRUE(Must(RunOnce(*other, inputs)) == first) << row.arrays;
  }
}

}  // namespace
}  // namespace thunkrt::testing
