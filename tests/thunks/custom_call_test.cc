#include <dlfcn.h>

#include <cstdio>

#include "tests/support/harness.h"
#include "tests/support/programs.h"

namespace thunkrt::testing {
namespace {

using ::testing::ElementsAre;

// What a test's function does and has seen.
struct Script {
  // Waits for the stream, which no recording allows.
  bool waits = false;
  bool fails = false;
  int prepared = 0;
  int released = 0;
  std::vector<std::string> tags;
};

// As a plugin would, with a driver that it finds for itself.
template <typename... Arguments>
int CallDriver(const char* name, Arguments... arguments) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name))(arguments...);
}

int Move(thunkrt_call* call, void* to, const void* from, size_t bytes) {
  if (call->stream != nullptr) return CallDriver("cuMemcpyAsync", to, from, bytes, call->stream);
  std::memcpy(to, from, bytes);
  return 0;
}

// Swaps the halves of its first buffer into its second, through scratch.
thunkrt_function SwapHalves(Script& script, const char* platform, bool recordable) {
  const auto prepare = [](thunkrt_call* call) {
    const thunkrt_call_buffer& x = *call->buffers[0];
    if (x.rank != 1 || x.dims[0] % 2 != 0)
      return std::snprintf(call->error, call->error_capacity, "needs an even vector of %s", x.element_type);
    call->scratch_bytes += x.bytes;
    call->state = call->user_data;
    ++static_cast<Script*>(call->state)->prepared;
    return 0;
  };
  const auto run = [](thunkrt_call* call) {
    Script& script = *static_cast<Script*>(call->state);
    if (script.fails) return std::snprintf(call->error, call->error_capacity, "it broke");
    if (call->attribute_count > 0)
      script.tags.push_back(absl::StrCat(call->attribute_names[0], "=", call->attribute_values[0]));
    const size_t half = call->buffers[0]->bytes / 2;
    char* scratch = static_cast<char*>(call->scratch);
    char* out = static_cast<char*>(call->buffers[1]->data);
    if (script.waits && call->stream != nullptr && CallDriver("cuStreamSynchronize", call->stream) != 0) return 1;
    return Move(call, scratch, call->buffers[0]->data, 2 * half) | Move(call, out, scratch + half, half) |
           Move(call, out + half, scratch, half);
  };
  return {sizeof(thunkrt_function),
          "swap",
          platform,
          recordable,
          prepare,
          run,
          [](void* state) { ++static_cast<Script*>(state)->released; },
          &script};
}

std::string Swap(std::string_view from, std::string_view to, std::string_view more = "") {
  return absl::StrCat("custom_call { target: 'swap' args { read: '", from, "' } args { write: '", to, "' } ", more,
                      " }");
}

class CustomCallTest : public ProgramTest {
 protected:
  absl::StatusOr<std::unique_ptr<Executor>> LoadWith(bool recordable, const std::string& program) {
    ExecutorOptions options;
    Must(options.functions.Register(SwapHalves(script_, on_gpu() ? "cuda" : "host", recordable)));
    return Load(program, options);
  }

  // Three trips each add 1 to the first element and swap, in a While and a Conditional.
  std::unique_ptr<Executor> LoadAndCheckLoop(bool recordable) {
    auto executor = Must(LoadWith(
        recordable,
        Declare("x", "s32[2]", "IN_OUT") + Declare("t", "s32[2]") + Declare("n", "s32[]") + Declare("p", "pred[]") +
            Source() +
            Thunks({Fill("n", "3"),
                    CountedWhile("n", "p", {Add("x", 1), Conditional("p", {{Swap("x", "t")}}), Copy("t", "x")})})));
    Arguments earlier = Must(Arguments::Allocate(*executor));
    Must(executor->Run(earlier.bindings()));
    EXPECT_THAT(Values<int>(Must(RunOnce(*executor, {{"x", Literal("s32[2]", "[10,20]")}})).at("x")),
                ElementsAre(21, 12));
    EXPECT_THAT(Values<int>(Must(earlier.Get("x"))), ElementsAre(1, 2));
    return executor;
  }

  Script script_;
};
ON_EVERY_TARGET(CustomCallTest);

TEST_P(CustomCallTest, ARecordableFunctionIsPartOfTheOneLaunch) {
  auto executor = LoadAndCheckLoop(/*recordable=*/true);
  EXPECT_THAT(executor->host_driven(), ElementsAre());
  EXPECT_EQ(executor->counters().graph_launches, recorded() ? 2 : 0);
  EXPECT_EQ(script_.prepared, 1);
  EXPECT_EQ(script_.released, 0);
  executor.reset();
  EXPECT_EQ(script_.released, 1);
}

TEST_P(CustomCallTest, AnUnrecordableOneIsDrivenFromTheHostAndTheRestIsRecorded) {
  script_.waits = true;
  const auto executor = LoadAndCheckLoop(/*recordable=*/false);
  if (!recorded()) return;
  EXPECT_THAT(executor->host_driven(),
              ElementsAre(::testing::HasSubstr("branches[0].body[0] (custom_call): the function says")));
  EXPECT_EQ(executor->counters().direct_commands, 6);
}

TEST_P(CustomCallTest, OneThatWronglyClaimsToBeRecordableFallsBack) {
  script_.waits = true;
  const auto executor = LoadAndCheckLoop(/*recordable=*/true);
  if (recorded() && on_gpu()) {
    EXPECT_THAT(executor->host_driven(), ElementsAre(::testing::HasSubstr("a trial recording failed")));
  }
}

TEST_P(CustomCallTest, CallsWithEffectsKeepTheirOrder) {
  std::string program = Declare("x", "s32[2]", "INPUT");
  std::vector<std::string> expected;
  for (int i = 0; i < 8; ++i) {
    const std::string name = absl::StrCat("y", i);
    program += Declare(name, "s32[2]", "OUTPUT") +
               Thunks({Swap("x", name, absl::StrCat("has_effects: true attributes { name: 'tag' value: '", i, "' }"))});
    expected.push_back(absl::StrCat("tag=", i));
  }
  // On the host device a recorded function is called on every replay, in the replay's order.
  Must(RunOnce(*Must(LoadWith(/*recordable=*/!on_gpu(), program))));
  EXPECT_EQ(script_.tags, expected);
}

TEST_P(CustomCallTest, ScratchComesFromTheArena) {
  const std::string buffers = Declare("x", "s32[1024]", "INPUT") + Declare("y", "s32[1024]", "OUTPUT");
  EXPECT_EQ(Must(LoadWith(true, buffers + Thunks({Swap("x", "y", "scratch_bytes: 512")})))->arena_bytes(), 4608);
}

TEST_P(CustomCallTest, FailuresNameTheThunkAndTheCause) {
  const auto program = [](std::string_view type) {
    return Declare("x", type, "INPUT") + Declare("y", type, "OUTPUT") + Thunks({Swap("x", "y")});
  };
  EXPECT_TRUE(Fails(Load(program("f32[2]")), {"thunks[0] (custom_call)", "no function \"swap\"", "plugin"}));
  EXPECT_TRUE(
      Fails(LoadWith(true, program("f32[3]")), {"thunks[0] (custom_call)", "swap: needs an even vector of f32"}));
  script_.fails = true;
  EXPECT_TRUE(Fails(RunOnce(*Must(LoadWith(true, program("f32[2]")))), {"thunks[0] (custom_call)", "swap: it broke"}));
}

TEST(FunctionRegistryTest, RefusesDuplicatesAndWhatIsNoPlugin) {
  Script script;
  FunctionRegistry registry;
  Must(registry.Register(SwapHalves(script, "host", true)));
  EXPECT_TRUE(Fails(registry.Register(SwapHalves(script, "host", true)), {"already registered"}));
  EXPECT_TRUE(Fails(registry.Register(SwapHalves(script, "gpu", true)), {"\"gpu\"", "cuda and host"}));
  EXPECT_TRUE(Fails(registry.Register({}), {"struct_size"}));
  EXPECT_TRUE(Fails(registry.Find("swap", "cuda"), {"for cuda", "swap (host)"}));
  EXPECT_TRUE(Fails(registry.LoadPlugin("missing.so"), {"cannot load plugin", "missing.so"}));
}

}  // namespace
}  // namespace thunkrt::testing
