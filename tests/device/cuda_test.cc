#include "device/cuda/builtins_source.h"
#include "device/cuda/module.h"
#include "device/cuda/nvrtc.h"
#include "tests/support/harness.h"
#include "tests/support/programs.h"

namespace thunkrt::testing {
namespace {

using ::testing::ElementsAre;

using cuda::driver;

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

// Plays an embedder that has a stream of its own.
class BorrowedStreamTest : public ::testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_DEVICE("cuda");
    device_ = Must(SharedDevice("cuda"));
    owner_ = Must(device_->CreateStream());
    const auto program = Must(Program::FromText("version: 1 " + Declare("x", "s32[]", "IN_OUT") + Source() +
                                                Thunks({For(100, "", {Add("x", 1)})})));
    executor_ = Must(Executor::Create(Must(Executable::Load(program, device_)),
                                      {.stream = Must(device_->CreateStream({.native_stream = native()}))}));
  }

  CUstream native() const { return static_cast<CUstream>(owner_->native_handle()); }

  std::shared_ptr<Device> device_;
  std::shared_ptr<Stream> owner_;
  std::unique_ptr<Executor> executor_;
};

TEST_F(BorrowedStreamTest, ARunTakesItsPlaceWithoutWaiting) {
  const Memory x = Must(owner_->Allocate(4));
  const Memory pinned = Must(device_->AllocatePinned(8));
  auto* words = static_cast<volatile int*>(pinned.data());
  words[0] = 0;
  const auto producer = Must(device_->Load({.source = {"k",
                                                       "__global__ void k(volatile int* gate, int* x) {"
                                                       "auto start = thunkrt::Nanoseconds(); while (*gate == 0 && "
                                                       "thunkrt::Nanoseconds() - start < 3e9) {} *x = 5 * *gate; }"},
                                            .kernels = {"k"}}));
  Must(owner_->Enqueue(MakeLaunch(producer[0], {}, {Operand{.slot = 0}, Operand{.slot = 1}}, false),
                       {pinned.data(), x.data()}));
  // If this waited, the producer would give up on the gate and write 0.
  Must(executor_->Run({Binding{x.data(), 4}}));
  Must(owner_->Copy(x.data(), const_cast<int*>(words + 1), 4));
  words[0] = 1;
  executor_.reset();
  Must(owner_->Wait());
  EXPECT_EQ(words[1], 105);
}

TEST_F(BorrowedStreamTest, ARunDuringTheOwnersCaptureIsRefusedAndSpoilsNothing) {
  const Memory x = Must(owner_->Allocate(4));
  Must(CU(cuStreamBeginCapture, native(), CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_TRUE(Fails(executor_->Run({Binding{x.data(), 4}}), {"being captured"}));
  CUgraph graph = nullptr;
  EXPECT_TRUE(CU(cuStreamEndCapture, native(), &graph).ok());
  driver().cuGraphDestroy(graph);
}

}  // namespace
}  // namespace thunkrt::testing
