#include <atomic>
#include <future>
#include <mutex>
#include <numeric>
#include <thread>

#include "base/callback_scope.h"
#include "tests/support/harness.h"
#include "tests/support/programs.h"

namespace thunkrt::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using HostArrays = absl::Span<HostArray>;

// Teams of `lanes` threads, or whole blocks if that is 0, each send their numbers and store what comes back.
constexpr std::string_view kTeamsCall = R"(
  __global__ void teams(thunkrt::HostFunction function, int* x, int lanes) {
    const int size = lanes == 0 ? blockDim.x : lanes;
    const unsigned mask = lanes == 0 ? thunkrt::kWholeBlock : ~0u >> (32 - lanes) << threadIdx.x % 32 / lanes * lanes;
    int* const own = x + thunkrt::GlobalThread() / size * size;
    x[thunkrt::GlobalThread()] = thunkrt::GlobalThread();
    thunkrt::CallHost(function, mask, thunkrt::ToHost(own, size), thunkrt::FromHost(own, size));
  })";

class CallbackTest : public ProgramTest {
 protected:
  static std::string CallOf(std::string_view name, std::string_view fields) {
    return absl::StrCat("callback { name: '", name, "' ", fields, " }");
  }

  // "increment" adds 1 to each element of each operand, and "log" keeps the first number of its operand. "wait" blocks
  // until `release_` is set, and "fail" fails if it is given 3.
  ExecutorOptions Functions() {
    ExecutorOptions options;
    const auto add = [&](const std::string& name, decltype(Callback::function) function) {
      Must(options.functions.AddCallback(name, {std::move(function)}));
    };
    add("increment", [](HostArrays operands, HostArrays results) {
      for (size_t i = 0; i < operands.size(); ++i)
        std::ranges::transform(operands[i].as<int>(), results[i].as<int>().begin(), [](int x) { return x + 1; });
      return IsInCallback() ? absl::OkStatus() : Invalid("it is not in a callback");
    });
    add("log", [this](HostArrays operands, HostArrays) {
      const std::lock_guard lock(mutex_);
      log_.push_back(operands[0].as<int>()[0]);
      return absl::OkStatus();
    });
    add("wait", [this](HostArrays, HostArrays) {
      if (waits_++ == 0) released_.wait();
      return absl::OkStatus();
    });
    add("fail", [](HostArrays operands, HostArrays) {
      return operands[0].as<int>()[0] == 3 ? Invalid("three is a crowd") : absl::OkStatus();
    });
    return options;
  }

  std::vector<int> Logged() {
    const std::lock_guard lock(mutex_);
    return std::exchange(log_, {});
  }

  static std::string Counters() {
    return Declare("x", "s32[]", "IN_OUT") + Declare("left", "s32[]", "IN_OUT") + Declare("more", "pred[]") + Source();
  }
  static Arrays Start(std::string_view x, std::string_view left) {
    return {{"x", Literal("s32[]", x)}, {"left", Literal("s32[]", left)}};
  }

  std::atomic<int> waits_ = 0;
  std::promise<void> release_;
  std::shared_future<void> released_ = release_.get_future();

 private:
  std::mutex mutex_;
  std::vector<int> log_;
};
ON_EVERY_TARGET(CallbackTest);

TEST_P(CallbackTest, ALoopThatCallsTheHostIsOneLaunch) {
  const auto executor = Must(Load(
      Counters() +
          Thunks({CountedWhile("left", "more", {CallOf("increment", "operands: 'x' results: 'x'"), Add("x", 10)})}),
      Functions()));
  EXPECT_THAT(executor->executable().program().callbacks(), ElementsAre("increment"));
  for (int run = 0; run < 2; ++run)
    EXPECT_THAT(Values<int>(Must(RunOnce(*executor, Start("0", "50"))).at("x")), ElementsAre(550));
  EXPECT_THAT(executor->host_driven(), IsEmpty());
  EXPECT_EQ(executor->counters().graph_launches, recorded() ? 2 : 0);
}

TEST_P(CallbackTest, EffectsKeepTheirOrderOnTheDeviceAndOnTheHost) {
  const auto log = [](std::string_view buffer) {
    return CallOf("log", absl::StrCat("operands: '", buffer, "' has_effects: true"));
  };
  const auto executor = Must(Load(Counters() + Declare("trip", "s32[]") +
                                      Thunks({log("left"), For(3, "trip", {log("trip"), log("x")}), log("left")}),
                                  Functions()));
  Must(RunOnce(*executor, Start("7", "9")));
  EXPECT_THAT(Logged(), ElementsAre(9, 0, 7, 1, 7, 2, 7, 9));
  if (recorded()) {
    EXPECT_THAT(executor->host_driven(), ElementsAre(HasSubstr("thunks[0] (callback)"), HasSubstr("thunks[2]")));
  }
}

TEST_P(CallbackTest, ABranchThatIsNotTakenCallsNothing) {
  const auto executor = Must(Load(
      Counters() + Thunks({Conditional("x", {{Add("left", 1)}, {CallOf("log", "operands: 'left'")}})}), Functions()));
  EXPECT_THAT(Values<int>(Must(RunOnce(*executor, Start("0", "4"))).at("left")), ElementsAre(5));
  EXPECT_THAT(Logged(), IsEmpty());
  Must(RunOnce(*executor, Start("1", "4")));
  EXPECT_THAT(Logged(), ElementsAre(4));
  EXPECT_EQ(executor->counters().graph_launches, recorded() ? 2 : 0);
}

TEST_P(CallbackTest, ArraysMayBeLargeEmptyOrMany) {
  // The mailbox's window holds 16,384 of these elements, and the kernel takes 64 arrays.
  for (const std::vector<int>& lengths : {std::vector{1'000'003, 0, 16'384, 1}, {16'384}, std::vector(70, 501)}) {
    std::string buffers, fields;
    Arrays inputs;
    for (size_t i = 0; i < lengths.size(); ++i) {
      const std::string name = absl::StrCat("x", i), type = absl::StrCat("s32[", lengths[i], "]");
      buffers += Declare(name, type, "IN_OUT");
      absl::StrAppend(&fields, "operands: '", name, "' results: '", name, "' ");
      std::vector<int> values(lengths[i]);
      std::iota(values.begin(), values.end(), 1000 * i);
      inputs.emplace(name, Array(type, values));
    }
    const Arrays results =
        Must(Run(buffers + Thunks({For(2, "", {CallOf("increment", fields)})}), inputs, Functions()));
    for (auto& [name, array] : inputs) {
      for (int& x : array.as<int>()) x += 2;
      EXPECT_TRUE(results.at(name) == array) << name << " of " << lengths.size();
    }
  }
}

TEST_P(CallbackTest, AnErrorStopsTheRunAndItsLaterEffects) {
  const auto executor =
      Must(Load(Counters() + Thunks({CountedWhile("left", "more",
                                                  {Add("x", 1), CallOf("fail", "operands: 'x' has_effects: true"),
                                                   CallOf("log", "operands: 'x' has_effects: true")})}),
                Functions()));
  const absl::Status status = RunOnce(*executor, Start("0", "2000000000")).status();
  EXPECT_TRUE(absl::IsAborted(status));
  EXPECT_TRUE(Fails(status, {"body[1] (callback): callback \"fail\" failed: three is a crowd"}));
  EXPECT_THAT(Logged(), ElementsAre(1, 2));
  Must(RunOnce(*executor, Start("3", "2")));
  EXPECT_THAT(Logged(), ElementsAre(4, 5));
}

TEST_P(CallbackTest, NoKernelRunsAfterAFailedAssert) {
  // The later kernels share no buffer with the Assert.
  const auto executor =
      Must(Load(Counters() + Thunks({For(1000, "",
                                         {Waiting("count_down", "{read_write: 'left'}, {write: 'more'}"),
                                          "assert { predicate: 'more' message: 'none is left' }", Add("x", 1)}),
                                     Add("x", 5000)})));
  Arguments arguments = Must(Arguments::Allocate(*executor));
  for (const auto& [name, array] : Start("0", "300")) Must(arguments.Set(name, array));
  absl::Status status = executor->Run(arguments.bindings());
  status.Update(executor->Wait());
  EXPECT_TRUE(absl::IsAborted(status));
  EXPECT_TRUE(Fails(status, {"body[1] (assert): none is left"}));
  EXPECT_THAT(Values<int>(Must(arguments.Get("x"))), ElementsAre(300));
  EXPECT_THAT(Values<int>(Must(arguments.Get("left"))), ElementsAre(-1));
  EXPECT_THAT(Values<int>(Must(RunOnce(*executor, Start("0", "1000"))).at("x")), ElementsAre(6000));
  EXPECT_THAT(executor->host_driven(), IsEmpty());
}

TEST_P(CallbackTest, ARunStopsWhileItsFunctionBlocksAndTheNextOneWorks) {
  const std::string program = Counters() + Thunks({For(2, "", {CallOf("wait", "has_effects: true"), Add("x", 1)})});
  ExecutorOptions impatient = Functions();
  impatient.callback_timeout = 0.05;
  const auto executor = Must(Load(program, Functions()));
  const auto hasty = Must(Load(program, impatient));

  EXPECT_TRUE(absl::IsDeadlineExceeded(RunOnce(*executor, Start("0", "0"), {.timeout_seconds = 0.2}).status()));
  waits_ = 0;
  {
    const std::jthread user([&] {
      while (waits_ == 0) std::this_thread::yield();
      executor->Cancel();
    });
    EXPECT_TRUE(absl::IsCancelled(RunOnce(*executor, Start("0", "0")).status()));
  }
  EXPECT_THAT(Values<int>(Must(RunOnce(*executor, Start("0", "0"))).at("x")), ElementsAre(2));
  if (recorded()) {
    waits_ = 0;
    EXPECT_TRUE(Fails(RunOnce(*hasty, Start("0", "0")), {"gave up waiting for callback \"wait\"", "host_driven"}));
  }
  // Dropping the executors waits for the calls that were left behind.
  release_.set_value();
}

TEST_P(CallbackTest, AFunctionMayRunAnotherProgram) {
  for (const bool host_driven : {true, false}) {
    ExecutorOptions options;
    const auto nested = [&](HostArrays operands, HostArrays results) -> absl::Status {
      THUNKRT_ASSIGN_OR_RETURN(
          const Arrays inner,
          Run(Declare("x", "s32[]", "IN_OUT") + Source() + Thunks({Add("x", 4)}), {{"x", operands[0]}}));
      results[0] = inner.at("x");
      return absl::OkStatus();
    };
    Must(options.functions.AddCallback("nested", {nested}));
    const std::string fields = absl::StrCat("operands: 'x' results: 'x' host_driven: ", host_driven);
    const auto results = Run(Counters() + Thunks({For(2, "", {CallOf("nested", fields)})}), Start("1", "0"), options);
    if (on_gpu() && recorded() && !host_driven) {
      EXPECT_TRUE(Fails(results, {"no kernel can be loaded on cuda:0", "host_driven"}));
    } else {
      EXPECT_THAT(Values<int>(Must(results).at("x")), ElementsAre(9));
    }
  }
}

TEST_P(CallbackTest, TeamsOfAKernelTakeTurns) {
  const auto program = [](int lanes, int declared) {
    const std::string type = absl::StrCat("'s32[", declared, "]'");
    return Declare("x", "s32[192]", "OUTPUT") + Source(kTeamsCall) +
           Thunks({Launch("teams",
                          absl::StrCat("{callback { name: 'increment' operands: ", type, " results: ", type,
                                       " }}, {write: 'x'}, {s32: ", lanes, "}"),
                          "grid: 3 block: 64")});
  };
  std::vector<int> expected(192);
  std::iota(expected.begin(), expected.end(), 1);
  for (const int lanes : {0, 1, 8, 32})
    EXPECT_EQ(Values<int>(Must(Run(program(lanes, lanes ? lanes : 64), {}, Functions())).at("x")), expected) << lanes;
  EXPECT_TRUE(Fails(Run(program(8, 7), {}, Functions()), {"(kernel)", "not of the sizes that its argument declares"}));
}

TEST_P(CallbackTest, APlainCFunctionIsACallback) {
  const thunkrt_function halve{
      .struct_size = sizeof halve, .name = "halve", .platform = "callback", .run = [](thunkrt_call* call) {
        const int x = *static_cast<int*>(call->buffers[0]->data);
        *static_cast<int*>(call->buffers[1]->data) = x / 2;
        return x % 2 == 0 ? 0 : std::snprintf(call->error, call->error_capacity, "%d is odd", x);
      }};
  ExecutorOptions options;
  Must(options.functions.Register(halve));
  EXPECT_TRUE(Fails(options.functions.Register(halve), {"already registered"}));
  const auto executor =
      Must(Load(Counters() + Thunks({For(2, "", {CallOf("halve", "operands: 'x' results: 'x'")})}), options));
  EXPECT_THAT(Values<int>(Must(RunOnce(*executor, Start("12", "0"))).at("x")), ElementsAre(3));
  EXPECT_TRUE(Fails(RunOnce(*executor, Start("10", "0")), {"callback \"halve\" failed: 5 is odd"}));
}

TEST_P(CallbackTest, MistakesAreRefusedAtLoad) {
  const auto load = [&](const std::vector<std::string>& thunks) { return Load(Counters() + Thunks(thunks)); };
  EXPECT_TRUE(Fails(load({CallOf("b", ""), CallOf("a", ""), CallOf("b", "")}), {"needs the callbacks \"a\", \"b\";"}));
  EXPECT_TRUE(Fails(load({CallOf("", "")}), {"names no function"}));
  EXPECT_TRUE(Fails(load({CallOf("f", "results: 'x' results: 'x'")}), {"results[1] \"x\" is written but overlaps"}));
  EXPECT_TRUE(Fails(load({CallOf("f", "operands: 'more'")}), {"read before any thunk writes it"}));
  EXPECT_TRUE(Fails(load({"assert { predicate: 'x' }"}), {"must be pred[]"}));
  EXPECT_TRUE(Fails(load({Launch("add", "{callback { name: 'f' operands: 'x' }}")}), {"args[0]: operands"}));
}

}  // namespace
}  // namespace thunkrt::testing
