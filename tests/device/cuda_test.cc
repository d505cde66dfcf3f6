#include "device/cuda/builtins_source.h"
#include "device/cuda/module.h"
#include "device/cuda/nvrtc.h"
#include "tests/support/harness.h"
#include "tests/support/programs.h"

namespace thunkrt::testing {
namespace {

using ::testing::ElementsAre;

// Skips where the toolkit's libraries are not on the loader's path.
class NvrtcTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const auto probe = Compile("", {}); absl::IsNotFound(probe.status())) GTEST_SKIP() << probe.status().message();
  }

  static absl::StatusOr<cuda::CompiledModule> Compile(std::string_view source, std::vector<std::string> kernels,
                                                      const std::string& architecture = "sm_90") {
    return cuda::Compile({.source = {"test", std::string(source)}, .kernels = std::move(kernels)}, architecture,
                         DiskCache(""));
  }

  static constexpr std::string_view kSeven = R"(extern "C" __global__ void k(int* y) { *y = 7; })";
};

TEST_F(NvrtcTest, GivesSymbolsAndParameterKinds) {
  const auto module = Must(Compile(R"(extern "C" __global__ void plain() {}
    template <typename T> __global__ void scale(const T* __restrict__ x, T by, const long n, int2 pair) {})",
                                   {"plain", "scale<thunkrt::bf16>"}));
  EXPECT_THAT(module.symbols, ElementsAre("plain", ::testing::StartsWith("_Z5scale")));
  EXPECT_THAT(module.parameter_codes, ElementsAre("", "cvvvbb8?"));
}

TEST_F(NvrtcTest, AKernelMayTakeTheToolkitsTensorMap) {
  const auto module =
      Compile("#include <cuda.h>\n__global__ void k(const __grid_constant__ CUtensorMap map) {}", {"k"});
  EXPECT_THAT(Must(module).symbols, ElementsAre(::testing::HasSubstr("CUtensorMap")));
}

TEST_F(NvrtcTest, ThePreludeAndTheBuiltinsCompileForOldAndNewChips) {
  for (const int number : {75, 90, 120}) {
    const std::string cubin =
        Must(Compile(embedded::kCudaBuiltins, {"thunkrt_continue"}, absl::StrCat("sm_", number))).cubin;
    EXPECT_EQ(Must(cuda::CubinArchitecture(cubin)), number);
    EXPECT_TRUE(Fails(cuda::CubinArchitecture(cubin.substr(0, cubin.size() - 1)), {"cut off"}));
  }
  EXPECT_TRUE(Fails(cuda::CubinArchitecture("text"), {"not a cubin"}));
}

TEST_F(NvrtcTest, ACubinRunsOnItsGpuAndIsRefusedOnAnother) {
  SKIP_WITHOUT_DEVICE("cuda");
  const auto device = Must(SharedDevice("cuda"));
  const std::string own = device->description().architecture;
  const std::string other = own == "sm_75" ? "sm_90" : "sm_75";
  const auto load = [&](const std::vector<std::string>& architectures) {
    std::string text =
        "version: 1 " + Declare("y", "s32[]", "OUTPUT") + Thunks({Launch("k", "{write: 'y'}")}) + "modules { name: 'k'";
    for (const std::string& architecture : architectures)
      text += " cubins: '" + absl::CEscape(Must(Compile(kSeven, {}, architecture)).cubin) + "'";
    return Executable::Load(Must(Program::FromText(text + "}")), device);
  };
  const auto executor = Must(Executor::Create(Must(load({other, own}))));
  EXPECT_THAT(Values<int>(Must(RunOnce(*executor)).at("y")), ElementsAre(7));
  EXPECT_TRUE(Fails(load({other}), {"only for " + other, "is " + own}));
}

}  // namespace
}  // namespace thunkrt::testing
