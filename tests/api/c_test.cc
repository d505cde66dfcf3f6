#include <thread>

#include "tests/api/c_fixture.h"
#include "tests/support/programs.h"

namespace thunkrt::testing {
namespace {

using ::testing::ElementsAre;

std::string AddOneHundredTimes() {
  return "version: 1 " + Declare("x", "s32[]", "IN_OUT") + Declare("t", "s32[]") + Source() +
         "buffers { name: 'zero' type: 's32[]' role: CONSTANT value: '0' }" +
         Thunks({Copy("zero", "t"), Copy("x", "t"), For(100, "", {Add("t", 1)}), Copy("t", "x")});
}

ON_EVERY_TARGET(CTest);

TEST_P(CTest, HandlesMayGoInAnyOrderWhileWorkIsInFlight) {
  Parse(AddOneHundredTimes());
  LoadProgram();
  EXPECT_EQ(thunkrt_executor_host_driven(executor_.it, 0), nullptr);
  device_.Free();
  program_.Free();
  executable_.Free();
  Start(5);
  executor_.Free();
  EXPECT_EQ(Result(), 105);
}

TEST_P(CTest, FreeingAStreamWaitsForItsWorkEvenIfItsMemoryStays) {
  Parse("version: 1 " + Declare("x", "s32[]", "IN_OUT") + Source() +
        Thunks({Waiting("sleep", "{read_write: 'x'}, {s32: 50}")}));
  LoadProgram();
  HANDLE(memory) pinned;
  Ok(thunkrt_memory_allocate_pinned(device_.it, 4, &pinned.it));
  int& result = *static_cast<int*>(thunkrt_memory_data(pinned.it)) = 0;
  Start(1);
  Ok(thunkrt_stream_copy(stream_.it, &result, binding_.data, 4));
  stream_.Free();
  EXPECT_EQ(result, 2);
}

TEST_P(CTest, ConstantsAndTheArenaComeFromTheCallersAllocator) {
  struct Pool {
    std::shared_ptr<Stream> stream;
    std::map<void*, Memory> lent;
    bool empty = false;
  } pool{Must(device()->CreateStream())};
  auto allocator = THUNKRT_STRUCT(thunkrt_allocator);
  allocator.user_data = &pool;
  allocator.allocate = [](void* user_data, int64_t bytes) -> void* {
    Pool& pool = *static_cast<Pool*>(user_data);
    if (pool.empty) return nullptr;
    Memory memory = Must(pool.stream->Allocate(bytes));
    Must(pool.stream->Wait());
    return pool.lent.emplace(memory.data(), std::move(memory)).first->first;
  };
  allocator.release = [](void* user_data, void* data, int64_t) { static_cast<Pool*>(user_data)->lent.erase(data); };
  options_.allocator = &allocator;
  Parse(AddOneHundredTimes());
  LoadProgram();
  EXPECT_EQ(pool.lent.size(), 2);
  Start(1);
  EXPECT_EQ(Result(), 101);
  executor_.Free();
  pool.empty = true;
  ExpectError(thunkrt_executor_create(executable_.it, &options_, &executor_.it), THUNKRT_EXHAUSTED, "temporary \"t\"");
  allocator.allocate = [](void*, int64_t) -> void* { throw std::logic_error("not in C"); };
  ExpectError(thunkrt_executor_create(executable_.it, &options_, &executor_.it), THUNKRT_FAILED, "not in C");
  executable_.Free();
  EXPECT_TRUE(pool.lent.empty());
}

TEST_P(CTest, AStoppedRunHasItsOwnCode) {
  Parse("version: 1 " + Declare("x", "f32[]", "IN_OUT") + Declare("more", "pred[]") + Source() +
        Thunks({"while { predicate: 'more' " +
                List("condition", {Waiting("halve_until_small", "{read_write: 'x'}, {write: 'more'}")}) + "}"}));
  LoadProgram();
  const float nan = std::numeric_limits<float>::quiet_NaN();
  Ok(thunkrt_stream_copy(stream_.it, binding_.data, &nan, 4));
  const auto run = [&](const thunkrt_run_options* options) {
    thunkrt_error* error = thunkrt_executor_run(executor_.it, stream_.it, &binding_, 1, options);
    return error ? error : thunkrt_executor_wait(executor_.it);
  };
  auto options = THUNKRT_STRUCT(thunkrt_run_options);
  options.timeout_seconds = 0.05;
  ExpectError(run(&options), THUNKRT_TIMED_OUT, "timeout");
  {
    const std::jthread canceller([&](const std::stop_token& token) {
      while (!token.stop_requested()) thunkrt_executor_cancel(executor_.it);
    });
    ExpectError(run(nullptr), THUNKRT_CANCELLED, "cancelled");
  }
  Start(1.0f);
  Ok(thunkrt_executor_wait(executor_.it));
}

TEST_P(CTest, ACallbackIsListedAndCalled) {
  Parse(R"(version: 1 buffers { name: "x" type: "s32[]" role: IN_OUT }
           thunks { for { count: 3 body { callback { name: "double" operands: "x" results: "x" } } } })");
  ASSERT_EQ(thunkrt_program_callback_count(program_.it), 1);
  EXPECT_STREQ(thunkrt_program_callback(program_.it, 0), "double");
  EXPECT_EQ(thunkrt_program_callback(program_.it, 1), nullptr);
  const auto run = [](thunkrt_call* call) {
    *static_cast<int*>(call->buffers[1]->data) = 2 * *static_cast<int*>(call->buffers[0]->data);
    return 0;
  };
  const thunkrt_function function{.struct_size = sizeof function, .name = "double", .platform = "callback", .run = run};
  const thunkrt_function* const functions[] = {&function};
  options_.functions = functions;
  options_.function_count = 1;
  LoadProgram();
  Start(5);
  Ok(thunkrt_executor_wait(executor_.it));
  EXPECT_EQ(Result(), 40);
}

TEST_P(CTest, QueuesFeedAndDrainARun) {
  Ok(thunkrt_program_read("examples/running_mean/running_mean.txtpb", &program_.it));
  LoadProgram();
  ASSERT_EQ(thunkrt_program_feed_count(program_.it), 2);
  auto port = THUNKRT_STRUCT(thunkrt_port);
  Ok(thunkrt_program_feed(program_.it, 0, &port));
  EXPECT_STREQ(port.name, "samples");
  EXPECT_EQ(port.role, THUNKRT_INFEED);
  HANDLE(queue) samples, means;
  Ok(thunkrt_queue_create(program_.it, "samples", 2, &samples.it));
  Ok(thunkrt_queue_create(program_.it, "means", 2, &means.it));
  float values[] = {1, 2, 3, 3, 4, 5};
  ExpectError(thunkrt_queue_push(samples.it, values, 8), THUNKRT_INVALID, "12 bytes, not 8");
  for (const float* sample : {values, values + 3}) Ok(thunkrt_queue_push(samples.it, sample, 12));
  thunkrt_queue_close(samples.it);

  thunkrt_queue* const queues[] = {means.it, samples.it};
  auto options = THUNKRT_STRUCT(thunkrt_run_options);
  options.queues = queues;
  options.queue_count = 1;
  ExpectError(thunkrt_executor_run(executor_.it, stream_.it, &binding_, 1, &options), THUNKRT_INVALID, "samples");
  options.queue_count = 2;
  Start(0, &options);
  EXPECT_EQ(Result(), 2);
  thunkrt_queue_close(means.it);
  int32_t received = 0;
  for (float* mean : {values + 3, values}) Ok(thunkrt_queue_pop(means.it, mean, 12, &received));
  EXPECT_THAT(values, ElementsAre(2, 3, 4, 1, 2, 3));
  Ok(thunkrt_queue_pop(means.it, values, 12, &received));
  EXPECT_EQ(received, 0);
}

TEST_P(CTest, CallsTheCallersFunctionAndReportsItsFailureOnce) {
  bool fails = true;
  const auto run = [](thunkrt_call* call) {
    return *static_cast<bool*>(call->user_data) ? std::snprintf(call->error, call->error_capacity, "it broke") : 0;
  };
  const thunkrt_function function{sizeof function, "f", GetParam().device.c_str(), 0, nullptr, run, nullptr, &fails};
  const thunkrt_function* const functions[] = {&function};
  options_.functions = functions;
  options_.function_count = 1;
  Parse("version: 1 " + Declare("x", "s32[]", "IN_OUT") + Source() +
        Thunks({"custom_call { target: 'f' args { read_write: 'x' } }", Add("x", 1)}));
  LoadProgram();
  thunkrt_error* error = thunkrt_executor_run(executor_.it, stream_.it, &binding_, 1, nullptr);
  ExpectError(error ? error : thunkrt_executor_wait(executor_.it), THUNKRT_FAILED, "it broke");
  fails = false;
  Start(1);
  Ok(thunkrt_executor_wait(executor_.it));
  EXPECT_EQ(Result(), 2);
}

TEST(C, DescribesTheParametersOfHlo) {
  const std::string hlo = "HloModule m ENTRY e { x = f32[2,3] parameter(0) ROOT y = f32[2,3] negate(x) }";
  HANDLE(program) program;
  Ok(thunkrt_program_from_hlo(hlo.data(), hlo.size(), nullptr, &program.it));
  ASSERT_EQ(thunkrt_program_parameter_count(program.it), 2);
  auto port = THUNKRT_STRUCT(thunkrt_port);
  Ok(thunkrt_program_parameter(program.it, 1, &port));
  EXPECT_STREQ(port.name, "out0");
  EXPECT_STREQ(port.element_type, "f32");
  EXPECT_THAT(absl::MakeSpan(port.dims, port.rank), ElementsAre(2, 3));
  EXPECT_EQ(port.bytes, 24);
  EXPECT_EQ(port.role, THUNKRT_OUTPUT);
  ExpectError(thunkrt_program_parameter(program.it, 2, &port), THUNKRT_INVALID, "no parameter 2");
}

TEST(C, StructsOfALaterHeaderServeUnlessTheyAskForMore) {
  struct {
    thunkrt_device_options known;
    int64_t later;
  } options{{sizeof options, ""}, 0};
  HANDLE(device) device, other;
  Ok(thunkrt_device_open("host", &options.known, &device.it));
  EXPECT_STREQ(thunkrt_device_id(device.it), "host");
  options.later = 1;
  ExpectError(thunkrt_device_open("host", &options.known, &other.it), THUNKRT_UNSUPPORTED, "newer than this library");
  options.known.struct_size = 0;
  ExpectError(thunkrt_device_open("host", &options.known, &other.it), THUNKRT_INVALID,
              "sizeof(thunkrt_device_options)");
}

TEST(C, BadInputGivesAnErrorAndPrintsNothing) {
  ::testing::internal::CaptureStderr();
  HANDLE(program) program;
  HANDLE(device) device;
  ExpectError(thunkrt_program_read(nullptr, &program.it), THUNKRT_INVALID, "\"path\" is null");
  ExpectError(thunkrt_program_read("nowhere.txtpb", &program.it), THUNKRT_NOT_FOUND, "nowhere.txtpb");
  ExpectError(thunkrt_program_from_text("buffers {", 9, &program.it), THUNKRT_INVALID, "program");
  ExpectError(thunkrt_program_from_hlo("ENTRY", 5, nullptr, &program.it), THUNKRT_INVALID, "hlo");
  // Each field in turn as a string that is not UTF-8, about which protobuf likes to log.
  for (char field = 1; field < 8; ++field) {
    const char bytes[] = {static_cast<char>(field << 3 | 2), 1, '\xff'};
    ExpectError(thunkrt_program_from_binary(bytes, sizeof bytes, &program.it), THUNKRT_INVALID, "program");
  }
  EXPECT_EQ(program.it, nullptr);
  ExpectError(thunkrt_device_open("host", nullptr, nullptr), THUNKRT_INVALID, "is null");
  ExpectError(thunkrt_executor_run(nullptr, nullptr, nullptr, 0, nullptr), THUNKRT_INVALID, "\"executor\" is null");
  Ok(thunkrt_device_open("host", nullptr, &device.it));
  HANDLE(memory) memory;
  ExpectError(thunkrt_memory_allocate_pinned(device.it, -1, &memory.it), THUNKRT_INVALID, "-1 bytes");
  ExpectError(thunkrt_memory_allocate_pinned(device.it, int64_t{1} << 44, &memory.it), THUNKRT_EXHAUSTED, "memory");
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

}  // namespace
}  // namespace thunkrt::testing
