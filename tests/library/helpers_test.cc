// The helper kernels by themselves. Only a GPU's libraries need most of them, so this is what checks them without one.

#include "device/library/helpers.h"

#include "device/library/recipe.h"
#include "tests/support/harness.h"

namespace thunkrt::testing {
namespace {

using Operands = std::vector<Operand>;

class HelpersTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { SKIP_WITHOUT_DEVICE(GetParam()); }

  // Runs what `add` adds on `arrays`, and gives the last of them.
  HostArray Run(std::vector<HostArray> arrays, const std::function<absl::Status(Helpers&, const Operands&)>& add) {
    const auto stream = Must(Must(SharedDevice(GetParam()))->CreateStream());
    Operands operands;
    std::vector<Memory> memory;
    std::vector<void*> slots(kFirstBufferSlot);
    for (const HostArray& array : arrays) {
      const int64_t bytes = array.shape().bytes();
      operands.push_back({.bytes = bytes, .access = Access::kReadWrite, .alignment = 16});
      slots.push_back(memory.emplace_back(Must(stream->Allocate(bytes))).data());
      Must(stream->Copy(array.data(), slots.back(), bytes));
    }
    Recipe recipe(arrays.size());
    Helpers helpers(stream->device(), recipe);
    Must(add(helpers, StandIns(operands)));
    for (const Command& command : recipe.commands()) Must(stream->Enqueue(command, slots));
    Must(stream->Copy(slots.back(), arrays.back().data(), memory.back().bytes()));
    Must(stream->Wait());
    return arrays.back();
  }
};
INSTANTIATE_TEST_SUITE_P(, HelpersTest, ::testing::Values("host", "cuda"), [](const auto& info) { return info.param; });

TEST_P(HelpersTest, FinishGemmScalesAddsAndSkipsGaps) {
  const GemmProblem problem{.type = ElementType::kS8,
                            .out_type = ElementType::kS32,
                            .m = 2,
                            .n = 2,
                            .c = {2, 0},
                            .out = {3, 0},
                            .alpha = -2,
                            .beta = 10,
                            .activation = Activation::kRelu};
  const auto finish = [&](Helpers& helpers, const Operands& at) {
    return helpers.FinishGemm(problem, {.c = at[1], .bias = at[2], .out = at[3]}, at[0], {4, 0});
  };
  EXPECT_EQ(Run({Literal("s32[8]", "[1,2,9,9,3,40,9,9]"), Literal("s32[4]", "[1,2,3,4]"), Literal("s32[2]", "[100,0]"),
                 Literal("s32[5]", "7")},
                finish),
            Literal("s32[5]", "[108,16,7,124,0]"));
}

TEST_P(HelpersTest, BiasFollowsChannelsAcrossAVector) {
  const auto add = [](Helpers& helpers, const Operands& at) {
    return helpers.AddBiasAndActivate(ElementType::kF32, at[1], at[0], /*channels=*/2, /*inner=*/3, Activation::kRelu);
  };
  EXPECT_EQ(Run({Literal("f32[2]", "[10,-5]"), Literal("f32[12]", "[0,1,2,3,4,5,6,7,8,9,10,11]")}, add),
            Literal("f32[12]", "[10,11,12,0,0,0,16,17,18,4,5,6]"));
}

TEST_P(HelpersTest, PadsAndCropsInBothLayoutsAndDirections) {
  ConvolutionProblem problem{.batch = 1, .input_channels = 2, .input = {1, 1, 3}, .padding_low = {0, 0, -1}};
  const auto pad = [&](Helpers& helpers, const Operands& at) { return helpers.Pad(problem, at[0], {1, 1, 3}, at[1]); };
  const auto unpad = [&](Helpers& helpers, const Operands& at) {
    return helpers.Unpad(problem, at[0], {1, 1, 3}, at[1]);
  };
  const std::vector<HostArray> arrays = {Literal("f32[6]", "[1,2,3,4,5,6]"), Literal("f32[6]", "nan")};
  EXPECT_EQ(Run(arrays, pad), Literal("f32[6]", "[2,3,0,5,6,0]"));
  EXPECT_EQ(Run(arrays, unpad), Literal("f32[6]", "[0,1,2,0,4,5]"));
  problem.channels_last = true;
  EXPECT_EQ(Run(arrays, pad), Literal("f32[6]", "[3,4,5,6,0,0]"));
}

TEST_P(HelpersTest, SpectrumBecomesHermitianInTheFirstAndNyquistBins) {
  const FftProblem problem{.kind = FftProblem::Kind::kInverseReal, .lengths = {1, 4, 4}};
  const auto prepare = [&](Helpers& helpers, const Operands& at) {
    return helpers.PrepareSpectrum(problem, at[0], at[1]);
  };
  const HostArray spectrum =
      Literal("f32[4,6]", "[[16,16,16,16,32,32],[32,64,16,32,0,0],[16,48,0,0,0,0],[64,32,0,0,32,32]]");
  EXPECT_THAT(Values<float>(Run({spectrum, Literal("f32[4,6]", "nan")}, prepare)),
              ::testing::ElementsAre(1, 0, 1, 1, 2, 0, 3, 1, 1, 2, 1, -1, 1, 0, 0, 0, 0, 0, 3, -1, 0, 0, 1, 1));
}

TEST_P(HelpersTest, NormalizeReachesEveryElementOfALargeArrayOnce) {
  const FftProblem problem{.kind = FftProblem::Kind::kInverse, .lengths = {1, 1, 2}};
  const auto normalize = [&](Helpers& helpers, const Operands& at) { return helpers.Normalize(problem, at[0]); };
  EXPECT_TRUE(Run({Literal("f32[524289,2,2]", "6")}, normalize) == Literal("f32[524289,2,2]", "3"));
}

}  // namespace
}  // namespace thunkrt::testing
