// Plays an embedder that uses CUDA itself.

#include <dlfcn.h>

#include <atomic>
#include <thread>

#include "device/cuda/driver.h"
#include "tests/support/harness.h"
#include "tests/support/programs.h"

namespace thunkrt::testing {
namespace {

using cuda::driver;

// x += 3 * (the trips in "left"), beside thunks of each library, whose plans are the hardest to drop.
std::string LoopWithLibraries() {
  return "version: 1 " + Declare("x", "s32[]", "IN_OUT") + Declare("left", "s32[]") + Declare("more", "pred[]") +
         Declare("a", "f32[64,64]") + Declare("b", "f32[64,64]") + Declare("c", "c64[100]") + Declare("d", "c64[100]") +
         Declare("image", "f32[1,4,8,8]") + Declare("filter", "f32[4,4,1,1]") + Declare("result", "f32[1,4,8,8]") +
         "buffers { name: 'pinned' type: 'f32[64,64]' memory: PINNED_HOST }" + Source() +
         Thunks({Fill("left", "4"), Fill("a", "1"), Fill("c", "1"), Fill("image", "1"), Fill("filter", "1"),
                 CountedWhile("left", "more",
                              {Add("x", 3), "gemm { lhs: 'a' rhs: 'a' out: 'b' }", "fft { operand: 'c' out: 'd' }",
                               "convolution { input: 'image' filter: 'filter' output: 'result' }"}),
                 Copy("a", "pinned"), For(100, "", {Add("x", 1)})});
}
constexpr int kGain = 3 * 4 + 100;

class GuestTest : public ::testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_DEVICE("cuda");
    device_ = Must(SharedDevice("cuda"));
    owner_ = Must(device_->CreateStream());
    pinned_ = Must(device_->AllocatePinned(8));
    x_ = Must(owner_->Allocate(4));
    gate_ = Must(device_->Load({.source = {"k", R"(__global__ void k(volatile int* open, int* x) {
                                              const auto start = thunkrt::Nanoseconds();
                                              while (*open == 0 && thunkrt::Nanoseconds() - start < 3e9) {}
                                              *x = 5 * *open;
                                            })"},
                                .kernels = {"k"}}))[0];
    executable_ = Load(LoopWithLibraries());
  }

  std::shared_ptr<const Executable> Load(const std::string& text) const {
    return Must(Executable::Load(Must(Program::FromText(text)), device_));
  }
  CUstream native() const { return static_cast<CUstream>(owner_->native_handle()); }
  std::shared_ptr<Stream> Borrowed() const { return Must(device_->CreateStream({.native_stream = native()})); }
  Binding x() const { return {x_.data(), 4}; }

  // A kernel that sets x to 5 once the gate opens. If anything waits for it before that, it gives up and writes 0.
  void EnqueueGate(bool open = false) {
    SetGate(open);
    Must(owner_->Enqueue(MakeLaunch(gate_, {}, {Operand{.slot = 0}, Operand{.slot = 1}}, false),
                         {pinned_.data(), x_.data()}));
  }
  void SetGate(bool open) { *static_cast<volatile int*>(pinned_.data()) = open; }

  int Result() {
    int* const word = static_cast<int*>(pinned_.data()) + 1;
    Must(owner_->Copy(x_.data(), word, 4));
    Must(owner_->Wait());
    return *word;
  }

  // Captures in the strictest mode, as PyTorch does.
  cuda::OwnedGraph Capture(const std::function<void()>& enqueue) {
    Must(CU(cuStreamBeginCapture, native(), CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_NO_THROW(enqueue());
    CUgraph graph = nullptr;
    Must(CU(cuStreamEndCapture, native(), &graph));
    return cuda::OwnedGraph(graph);
  }

  auto Instantiate(const cuda::OwnedGraph& graph) {
    CUgraphExec exec = nullptr;
    Must(device_->WithContext([&] { return CU(cuGraphInstantiate, &exec, graph.get(), 0); }));
    return cuda::Owned<CUgraphExec, &cuda::Driver::cuGraphExecDestroy>(exec);
  }

  std::shared_ptr<Device> device_;
  std::shared_ptr<Stream> owner_;
  Memory pinned_, x_;
  std::shared_ptr<const Kernel> gate_;
  std::shared_ptr<const Executable> executable_;
};

TEST_F(GuestTest, ARunTakesItsPlaceOnTheCallersStreamWithoutWaiting) {
  const auto bound = Must(Executor::Create(executable_, {.stream = Borrowed()}));
  const auto visiting = Must(Executor::Create(executable_));
  EnqueueGate();
  Must(bound->Run({x()}));
  Must(visiting->Run({x()}, {.stream = Borrowed()}));
  SetGate(true);
  EXPECT_EQ(Result(), 5 + 2 * kGain);
}

// Each in a new process, in which nothing has been captured or loaded yet.
TEST_F(GuestTest, SoDoesTheFirstRunInAProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&](const std::string& text) {
    const auto executor = Must(Executor::Create(Load(text), {.stream = Borrowed()}));
    EnqueueGate();
    Must(executor->Run({x()}));
    SetGate(true);
    std::exit(Result());
  };
  const std::string copy = "version: 1 " + Declare("x", "s32[]", "IN_OUT") +
                           "buffers { name: 'pinned' type: 's32[]' memory: PINNED_HOST }" +
                           Thunks({Copy("x", "pinned")});
  EXPECT_EXIT(run(copy), ::testing::ExitedWithCode(5), "");
  EXPECT_EXIT(run(LoopWithLibraries()), ::testing::ExitedWithCode(5 + kGain), "");
}

TEST_F(GuestTest, SoDoesStraightCodeInStreamMode) {
  const auto executable = Load("version: 1 " + Source() + Declare("x", "s32[]", "IN_OUT") + Thunks({Add("x", 3)}));
  const auto executor = Must(Executor::Create(executable, {.mode = Mode::kStream, .stream = Borrowed()}));
  EnqueueGate();
  Must(executor->Run({x()}));
  SetGate(true);
  EXPECT_EQ(Result(), 8);
}

TEST_F(GuestTest, MovingTheOperandsOfManyLibraryCallsWaitsForNothing) {
  std::string text = "version: 1 " + Declare("a", "f32[8,8]", "INPUT");
  for (int i = 0; i < 100; ++i) {
    const std::string out = absl::StrCat("t", i);
    text += Declare(out, "f32[8,8]") + Thunks({"gemm { lhs: 'a' rhs: 'a' out: '" + out + "' }"});
  }
  const auto executor = Must(Executor::Create(Load(text), {.stream = Borrowed()}));
  const Memory memory = Must(owner_->Allocate(512));
  const auto run = [&](int i) { Must(executor->Run({Binding{static_cast<char*>(memory.data()) + i % 2 * 256, 256}})); };
  run(0);
  EnqueueGate();
  for (int i = 1; i < 50; ++i) run(i);
  SetGate(true);
  EXPECT_EQ(Result(), 5);
}

TEST_F(GuestTest, DroppingWaitsForNoOneElsesWork) {
  auto executor = Must(Executor::Create(executable_));
  const auto bystander =
      Must(Executor::Create(Load("version: 1 " + Declare("x", "s32[]", "OUTPUT") + Thunks({Fill("x", "1")}))));
  const Memory y = Must(bystander->stream().Allocate(4));
  Must(bystander->Run({Binding{y.data(), 4}}));
  Must(executor->Run({x()}, {.stream = Borrowed()}));
  EnqueueGate();
  executor.reset();
  executable_.reset();
  EXPECT_FALSE(Must(owner_->CheckIdle()));
  // Nor does any clean-up that has started by now hold up other work.
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  Must(bystander->Run({Binding{y.data(), 4}}));
  Must(bystander->Wait());
  SetGate(true);
  EXPECT_EQ(Result(), 5);
}

TEST_F(GuestTest, TheCallersGraphRunsAfterEverythingOfOursIsDroppedAndThenFreesItsArena) {
  const auto arenas = std::make_shared<std::atomic<int>>(0);
  const auto allocator = [arenas, device = device_](int64_t bytes) -> absl::StatusOr<Memory> {
    const auto stream = Must(device->CreateStream());
    const auto memory = std::make_shared<Memory>(Must(stream->Allocate(bytes)));
    Must(stream->Wait());
    ++*arenas;
    return Memory(memory->data(), bytes, [memory, arenas] { --*arenas; });
  };
  for (const Mode mode : {Mode::kGraph, Mode::kStream}) {
    auto executor = Must(Executor::Create(Load(LoopWithLibraries()), {.mode = mode, .allocator = allocator}));
    auto graph = Capture([&] {
      EnqueueGate(/*open=*/true);
      for (int run = 0; run < 2; ++run) Must(executor->Run({x()}, {.stream = Borrowed()}));
      Must(owner_->Copy(x_.data(), static_cast<int*>(pinned_.data()) + 1, 4));
    });
    executor.reset();
    auto exec = Instantiate(graph);
    graph.reset();
    for (int replay = 0; replay < 2; ++replay) {
      static_cast<int*>(pinned_.data())[1] = 0;
      Must(CU(cuGraphLaunch, exec.get(), native()));
      Must(owner_->Wait());
      EXPECT_EQ(static_cast<int*>(pinned_.data())[1], 5 + 2 * kGain);
    }
    EXPECT_EQ(*arenas, 2);
    exec.reset();
    for (int look = 0; look < 1000 && *arenas > 0; ++look) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    EXPECT_EQ(*arenas, 0);
  }
}

TEST_F(GuestTest, LoadingAndDroppingDuringTheCallersCaptureSpoilNothing) {
  auto earlier = Must(Executor::Create(executable_, {.stream = Borrowed()}));
  Must(earlier->Run({x()}));
  const auto graph = Capture([&] {
    earlier.reset();
    executable_.reset();
    EnqueueGate(/*open=*/true);
    Must(Must(Executor::Create(Load(LoopWithLibraries())))->Run({x()}, {.stream = Borrowed()}));
    // Time for the clean-up.
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  });
  const auto exec = Instantiate(graph);
  Must(CU(cuGraphLaunch, exec.get(), native()));
  EXPECT_EQ(Result(), 5 + kGain);
}

TEST_F(GuestTest, WhatCannotBeCapturedIsRefusedBeforeAnythingIsAdded) {
  const auto fed = Must(Executor::Create(Load("version: 1 " + Declare("x", "s32[]", "OUTPUT") +
                                              Thunks({Fill("x", "1"), "outfeed { queue: 'q' buffer: 'x' }"}))));
  const auto executor = Must(Executor::Create(executable_));
  const auto graph = Capture([&] {
    EXPECT_TRUE(Fails(fed->Run({x()}, {.stream = Borrowed()}), {"being captured", "outfeed"}));
    EXPECT_TRUE(Fails(executor->Run({x()}, {.timeout_seconds = 1, .stream = Borrowed()}), {"timeout"}));
    EXPECT_TRUE(Fails(executor->Run({Binding{}}, {.stream = Borrowed()}), {"null"}));
  });
  size_t nodes = 1;
  Must(CU(cuGraphGetNodes, graph.get(), nullptr, &nodes));
  EXPECT_EQ(nodes, 0);
}

TEST_F(GuestTest, LeavesTheCurrentContextAsItFoundIt) {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  const auto get_current = reinterpret_cast<decltype(&cuCtxGetCurrent)>(dlsym(library, "cuCtxGetCurrent"));
  const auto create = reinterpret_cast<decltype(&cuCtxCreate)>(dlsym(library, "cuCtxCreate_v4"));
  for (const bool has_its_own : {false, true}) {
    std::jthread([&] {
      CUcontext before = nullptr;
      if (has_its_own) Must(cuda::ToStatus(create(&before, nullptr, 0, 0), "cuCtxCreate"));
      EXPECT_TRUE(RunOnce(*Must(Executor::Create(Load(LoopWithLibraries())))).ok());
      CUcontext after = nullptr;
      get_current(&after);
      EXPECT_EQ(after, before);
    });
  }
}

// In a process of its own, which the fault ruins.
TEST(FaultDeathTest, NamesTheThunkInStreamModeAndPointsToCheckInGraphMode) {
  SKIP_WITHOUT_DEVICE("cuda");
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto fault = [](Mode mode) {
    const auto program = Must(Program::FromText(
        "version: 1 " + Declare("x", "s32[]", "IN_OUT") +
        Source("__global__ void k(int* x, long long at) { x[at] = 1; }") +
        Thunks({Launch("k", "{read_write: 'x'}, {s64: 0}"), Launch("k", "{read_write: 'x'}, {s64: 1099511627776}"),
                Launch("k", "{read_write: 'x'}, {s64: 0}")})));
    const auto executor =
        Must(Executor::Create(Must(Executable::Load(program, Must(SharedDevice("cuda")))), {.mode = mode}));
    std::cerr << RunOnce(*executor).status();
    std::exit(0);
  };
  EXPECT_EXIT(fault(Mode::kStream), ::testing::ExitedWithCode(0), "thunks\\[1\\].*faulted.*must restart");
  EXPECT_EXIT(fault(Mode::kGraph), ::testing::ExitedWithCode(0), "faulted.*must restart.*thunkrt check");
}

}  // namespace
}  // namespace thunkrt::testing
