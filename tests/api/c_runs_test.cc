// Streams, events, stop tokens and the options of executors and runs, through the C interface.
#include <set>

#include "tests/api/c_fixture.h"
#include "tests/support/programs.h"

namespace thunkrt::testing {
namespace {

std::string AddsThroughATemporary() {
  return "version: 1 " + Declare("x", "s32[]", "IN_OUT") + Declare("t", "s32[]") + Source() +
         Thunks({Copy("x", "t"), Add("t", 7), Copy("t", "x")});
}

TEST(C, ListsItsVersionAndEverySetting) {
  EXPECT_EQ(thunkrt_abi_version(), THUNKRT_ABI_VERSION);
  for (size_t i = 0; i < NamedOptions().size(); ++i) {
    const char* description = nullptr;
    EXPECT_EQ(thunkrt_executor_setting(i, &description), NamedOptions()[i].name);
    EXPECT_EQ(description, NamedOptions()[i].description);
  }
  EXPECT_EQ(thunkrt_executor_setting(NamedOptions().size(), nullptr), nullptr);
}

TEST_P(CTest, AnExecutorHasItsOwnStreamProgressAndCounters) {
  Parse(AddsThroughATemporary() + Declare("a", "f32[2,2]") + Declare("b", "f32[2,2]", "OUTPUT") +
        Thunks({Fill("a", "1"), "gemm { lhs: 'a' rhs: 'a' out: 'b' }"}));
  std::set<std::string> stages;
  options_.progress_data = &stages;
  options_.progress = [](void* seen, const char* stage, int64_t, int64_t) {
    static_cast<std::set<std::string>*>(seen)->emplace(stage);
  };
  options_.stream = stream_.it;
  const thunkrt_state state{"x", binding_.data, 4};
  options_.state = &state, options_.state_count = 1;
  const thunkrt_executable_options loading{
      .struct_size = sizeof loading, .progress = options_.progress, .progress_data = &stages};
  Ok(thunkrt_executable_load(program_.it, device_.it, &loading, &executable_.it));
  Ok(thunkrt_executor_create(executable_.it, &options_, &executor_.it));
  EXPECT_THAT(stages, ::testing::ElementsAre("compiling", "planning"));
  EXPECT_EQ(thunkrt_stream_native(thunkrt_executor_stream(executor_.it)), thunkrt_stream_native(stream_.it));

  ASSERT_EQ(thunkrt_executor_parameter_count(executor_.it), 1);
  auto port = THUNKRT_STRUCT(thunkrt_port);
  Ok(thunkrt_executor_parameter(executor_.it, 0, &port));
  EXPECT_STREQ(port.name, "b");
  HANDLE(memory) b;
  Ok(thunkrt_memory_allocate(stream_.it, port.bytes, &b.it));
  const thunkrt_binding binding{thunkrt_memory_data(b.it), port.bytes};
  const char byte = 1;
  Ok(thunkrt_stream_fill(stream_.it, binding_.data, 4, &byte, 1));
  Ok(thunkrt_executor_run(executor_.it, nullptr, &binding, 1, nullptr));
  EXPECT_EQ(Result(), 0x01010108);
  auto counters = THUNKRT_STRUCT(thunkrt_counters);
  Ok(thunkrt_executor_counters(executor_.it, &counters));
  EXPECT_EQ(counters.graph_launches, recorded() ? 1 : 0);
  EXPECT_EQ(counters.direct_commands == 0, recorded());
  ExpectError(thunkrt_stream_fill(stream_.it, binding_.data, 4, &byte, 0), THUNKRT_INVALID, "empty");
}

TEST_P(CTest, EachRunMayBringItsArena) {
  Parse(AddsThroughATemporary());
  options_.arena_per_run = 1;
  LoadProgram();
  ExpectError(thunkrt_executor_run(executor_.it, stream_.it, &binding_, 1, nullptr), THUNKRT_INVALID, "arena");
  const int64_t bytes = thunkrt_executor_arena_bytes(executor_.it);
  HANDLE(memory) arena;
  Ok(thunkrt_memory_allocate(stream_.it, bytes, &arena.it));
  const thunkrt_run_options options{.struct_size = sizeof options, .arena = {thunkrt_memory_data(arena.it), bytes}};
  Start(1, &options);
  EXPECT_EQ(Result(), 8);
}

TEST_P(CTest, ASharedArenaHoldsNothingUntilARun) {
  Parse(AddsThroughATemporary());
  HANDLE(arena) arena;
  Ok(thunkrt_arena_create(device_.it, nullptr, &arena.it));
  options_.arena = arena.it;
  LoadProgram();
  EXPECT_EQ(thunkrt_arena_bytes(arena.it), 0);
  Start(1);
  EXPECT_GE(thunkrt_arena_bytes(arena.it), 4);
}

TEST_P(CTest, EventsOrderAndTimeStreams) {
  Parse("version: 1 " + Declare("x", "s32[]", "IN_OUT") + Source() +
        Thunks({Waiting("sleep", "{read_write: 'x'}, {s32: 30}")}));
  LoadProgram();
  HANDLE(event) before, after;
  Ok(thunkrt_stream_mark(stream_.it, &before.it));
  Start(1);
  Ok(thunkrt_stream_mark(stream_.it, &after.it));
  HANDLE(stream) other;
  const auto options = THUNKRT_STRUCT(thunkrt_stream_options);
  Ok(thunkrt_stream_create_with(device_.it, &options, &other.it));
  Ok(thunkrt_stream_wait_for(other.it, after.it));
  int x = 0;
  Ok(thunkrt_stream_copy(other.it, &x, binding_.data, 4));
  Ok(thunkrt_stream_wait(other.it));
  EXPECT_EQ(x, 2);
  Ok(thunkrt_event_wait(after.it));
  int32_t reached = 0, idle = 0;
  Ok(thunkrt_event_is_reached(after.it, &reached));
  Ok(thunkrt_stream_is_idle(other.it, &idle));
  EXPECT_TRUE(reached && idle);
  double seconds = 0;
  Ok(thunkrt_event_seconds_since(after.it, before.it, &seconds));
  EXPECT_GT(seconds, 0.025);
  ExpectError(thunkrt_event_seconds_since(after.it, nullptr, &seconds), THUNKRT_INVALID, "\"earlier\" is null");
}

TEST_P(CTest, OnlyAGpuWrapsTheCallersStream) {
  HANDLE(stream) wrapped;
  thunkrt_error* const error = thunkrt_stream_wrap(device_.it, thunkrt_stream_native(stream_.it), &wrapped.it);
  if (!on_gpu()) return ExpectError(error, THUNKRT_INVALID, "host");
  Ok(error);
  EXPECT_EQ(thunkrt_stream_native(wrapped.it), thunkrt_stream_native(stream_.it));
}

TEST_P(CTest, ATokenStopsItsOwnRunAndFailsThoseThatDependOnIt) {
  Parse("version: 1 " + Declare("x", "s32[]", "IN_OUT") + Declare("more", "pred[]") + Source() +
        Thunks({CountedWhile("x", "more", {})}));
  LoadProgram();
  HANDLE(stop) slow, dependent, quick;
  for (thunkrt_stop** each : {&slow.it, &dependent.it, &quick.it}) Ok(thunkrt_stop_create(each));
  HANDLE(event) end;
  Ok(thunkrt_stop_end(slow.it, &end.it));
  EXPECT_EQ(end.it, nullptr);
  EXPECT_EQ(thunkrt_stop_has_ended(slow.it), 0);
  Ok(thunkrt_stop_add_dependent(slow.it, dependent.it));
  ExpectError(thunkrt_stop_after(slow.it, -1), THUNKRT_INVALID, "-1");
  Ok(thunkrt_stop_after(slow.it, 0.05));

  thunkrt_run_options options{.struct_size = sizeof options, .stop = slow.it};
  const int forever = INT32_MAX;
  Ok(thunkrt_stream_copy(stream_.it, binding_.data, &forever, 4));
  // The mode decides which of these two hears of the stop.
  thunkrt_error_free(thunkrt_executor_run(executor_.it, stream_.it, &binding_, 1, &options));
  thunkrt_error_free(thunkrt_executor_wait(executor_.it));
  ExpectError(thunkrt_stop_status(slow.it), THUNKRT_TIMED_OUT, "");
  ExpectError(thunkrt_stop_status(dependent.it), THUNKRT_TIMED_OUT, "");

  options.stop = quick.it;
  Start(3, &options);
  Ok(thunkrt_stop_end(quick.it, &end.it));
  Ok(thunkrt_event_wait(end.it));
  EXPECT_EQ(thunkrt_stop_has_ended(quick.it), 1);
  Ok(thunkrt_stop_cancel(quick.it));
  Ok(thunkrt_stop_status(quick.it));
  EXPECT_EQ(Result(), -1);
  Ok(thunkrt_stop_fail(quick.it, "its input was bad"));
  ExpectError(thunkrt_stop_status(quick.it), THUNKRT_FAILED, "its input was bad");
}

TEST_P(CTest, AProgramWithACollectiveRunsOnItsCommunicator) {
  Parse(R"(buffers { name: "x" type: "s32[]" role: IN_OUT }
           thunks { collective { kind: RANK_COUNT out: "x" } }
           thunks { collective { operand: "x" out: "x" } } version: 1)");
  EXPECT_TRUE(thunkrt_program_has_collectives(program_.it));
  HANDLE(communicator) rank;
  thunkrt_unique_id id{};
  ExpectError(thunkrt_communicator_borrow(device_.it, nullptr, 0, &rank.it), THUNKRT_INVALID, "is null");
  ExpectError(thunkrt_communicator_join(device_.it, &id, 2, 2, 0, &rank.it), THUNKRT_INVALID, "no rank 2 among 2");
  if (on_gpu()) {
    Ok(thunkrt_unique_id_create(&id));
    Ok(thunkrt_communicator_join(device_.it, &id, 0, 1, 0, &rank.it));
  } else {
    Ok(thunkrt_communicator_create_all(&device_.it, 1, 0, &rank.it));
  }
  EXPECT_EQ(thunkrt_communicator_rank(rank.it), 0);
  EXPECT_EQ(thunkrt_communicator_rank_count(rank.it), 1);
  options_.communicator = rank.it;
  LoadProgram();
  Start(7);
  EXPECT_EQ(Result(), 1);
  if (on_gpu()) return;

  const RankPair pair(device_.it, /*timeout_seconds=*/0);
  Ok(thunkrt_communicator_withdraw(pair.ranks[1], "its file is missing"));
  options_.communicator = pair.ranks[0];
  HANDLE(executor) other;
  ExpectError(thunkrt_executor_create(executable_.it, &options_, &other.it), THUNKRT_FAILED,
              "rank 1 failed: its file is missing");
}

}  // namespace
}  // namespace thunkrt::testing
