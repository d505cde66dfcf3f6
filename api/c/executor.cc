#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_split.h"
#include "api/c/handles.h"

namespace thunkrt::c {
namespace {

Progress ReadProgress(thunkrt_progress function, void* user_data) {
  if (function == nullptr) return {};
  return [=](std::string_view stage, int64_t done, int64_t total) {
    function(user_data, std::string(stage).c_str(), done, total);
  };
}

absl::StatusOr<ExecutorOptions> ReadOptions(const thunkrt_executor_options& given) {
  ExecutorOptions chosen{.mode = given.stream_mode ? Mode::kStream : Mode::kGraph,
                         .stream = given.stream ? given.stream->stream : nullptr,
                         .libraries = {.tune = given.tune != 0, .deterministic = given.deterministic != 0},
                         .progress = ReadProgress(given.progress, given.progress_data),
                         .compact_arena = given.compact_arena != 0,
                         .arena_per_run = given.arena_per_run != 0,
                         .communicator = given.communicator ? given.communicator->communicator : nullptr};
  THUNKRT_ASSIGN_OR_RETURN(chosen.allocator, ReadAllocator(given.allocator));
  THUNKRT_ASSIGN_OR_RETURN(const auto functions, ReadList(given.functions, given.function_count, "functions"));
  for (const thunkrt_function* function : functions) THUNKRT_RETURN_IF_ERROR(chosen.functions.Register(*function));
  THUNKRT_ASSIGN_OR_RETURN(const auto plugins, ReadList(given.plugins, given.plugin_count, "plugins"));
  for (const char* path : plugins) THUNKRT_RETURN_IF_ERROR(chosen.functions.LoadPlugin(path));
  if (given.arena) chosen.arena = given.arena->arena;
  if (given.kept_sizes != 0) chosen.kept_sizes = given.kept_sizes;
  if (given.state_count > 0 && given.state == nullptr) return Invalid("state is null");
  for (const auto& [name, data, bytes] : absl::MakeSpan(given.state, given.state_count)) {
    if (name == nullptr) return Invalid("an entry of state has no name");
    if (!chosen.state.emplace(name, Binding{data, bytes}).second) return Invalid("state \"", name, "\" is given twice");
  }
  THUNKRT_ASSIGN_OR_RETURN(const auto settings, ReadList(given.settings, given.setting_count, "settings"));
  for (const char* setting : settings) {
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(setting, absl::MaxSplits('=', 1));
    THUNKRT_RETURN_IF_ERROR(SetOption(chosen, parts.first, parts.second));
  }
  return chosen;
}

absl::Status ReadOptions(const thunkrt_run_options* options, const Program& program, RunOptions& chosen) {
  THUNKRT_ASSIGN_OR_RETURN(const auto given,
                           ReadStruct(options, "thunkrt_run_options", offsetof(thunkrt_run_options, sizes)));
  if (given.timeout_seconds != 0) chosen.timeout_seconds = given.timeout_seconds;
  if (given.stop) chosen.stop = given.stop->token;
  chosen.arena = {given.arena.data, given.arena.bytes};
  THUNKRT_ASSIGN_OR_RETURN(const auto queues, ReadList(given.queues, given.queue_count, "queues"));
  for (thunkrt_queue* queue : queues) {
    const auto& [name, shape, is_infeed] = queue->feed;
    const auto feed = std::ranges::find(program.feeds(), name, &Feed::name);
    if (feed == program.feeds().end() || feed->shape != shape) {
      return Invalid("the program has no feed \"", name, "\" of ", shape);
    }
    if (!chosen.feeds.emplace(name, &queue->queue).second) return Invalid("feed \"", name, "\" is given two queues");
  }
  return ReadSizes(program, given.sizes, given.size_count, chosen.sizes);
}

}  // namespace

extern "C" {

thunkrt_error* thunkrt_executable_load(const thunkrt_program* program, thunkrt_device* device,
                                       const thunkrt_executable_options* options, thunkrt_executable** executable) {
  return Create(executable, [&]() -> absl::StatusOr<thunkrt_executable*> {
    REQUIRE(program);
    REQUIRE(device);
    THUNKRT_ASSIGN_OR_RETURN(const auto given, ReadStruct(options, "thunkrt_executable_options",
                                                          offsetof(thunkrt_executable_options, constant_pool)));
    THUNKRT_ASSIGN_OR_RETURN(const Allocator allocator, ReadAllocator(given.allocator));
    ConstantPool* const pool = given.constant_pool ? &given.constant_pool->pool : nullptr;
    THUNKRT_ASSIGN_OR_RETURN(auto loaded,
                             Executable::Load(program->program, device->device,
                                              ReadProgress(given.progress, given.progress_data), allocator, pool));
    return new thunkrt_executable{std::move(loaded), *program, *device};
  });
}

thunkrt_error* thunkrt_executable_with_sizes(const thunkrt_executable* executable, const int64_t* sizes,
                                             size_t size_count, thunkrt_executable** fixed) {
  return Create(fixed, [&]() -> absl::StatusOr<thunkrt_executable*> {
    REQUIRE(executable);
    Sizes values;
    THUNKRT_RETURN_IF_ERROR(ReadSizes(executable->executable->program(), sizes, size_count, values));
    thunkrt_executable made = *executable;
    THUNKRT_ASSIGN_OR_RETURN(made.executable, executable->executable->WithSizes(values));
    made.program.program = made.executable->program().shared_from_this();
    if (!values.empty()) made.program.fixed_sizes = values;
    return new thunkrt_executable(std::move(made));
  });
}

const thunkrt_program* thunkrt_executable_program(const thunkrt_executable* executable) {
  return executable ? &executable->program : nullptr;
}

thunkrt_device* thunkrt_executable_device(thunkrt_executable* executable) {
  return executable ? &executable->device : nullptr;
}

void thunkrt_executable_free(thunkrt_executable* executable) { delete executable; }

const char* thunkrt_executor_setting(size_t index, const char** description) {
  return NameInTable(NamedOptions(), index, description);
}

thunkrt_error* thunkrt_executor_create(const thunkrt_executable* executable, const thunkrt_executor_options* options,
                                       thunkrt_executor** executor) {
  return Create(executor, [&]() -> absl::StatusOr<thunkrt_executor*> {
    THUNKRT_ASSIGN_OR_RETURN(
        const auto given, ReadStruct(options, "thunkrt_executor_options", offsetof(thunkrt_executor_options, arena)));
    const ExpectedTurn expected(given.communicator ? given.communicator->communicator.get() : nullptr);
    REQUIRE(executable);
    THUNKRT_ASSIGN_OR_RETURN(ExecutorOptions chosen, ReadOptions(given));
    THUNKRT_ASSIGN_OR_RETURN(auto made, Executor::Create(executable->executable, std::move(chosen)));
    return new thunkrt_executor{*executable, {made->stream().shared_from_this()}, std::move(made)};
  });
}

thunkrt_error* thunkrt_executor_run(thunkrt_executor* executor, thunkrt_stream* stream, const thunkrt_binding* bindings,
                                    size_t binding_count, const thunkrt_run_options* options) {
  return Call([&] {
    REQUIRE(executor);
    const ExpectedTurn expected(executor->executor->communicator());
    if (binding_count > 0) REQUIRE(bindings);
    RunOptions chosen{.stream = stream ? stream->stream : nullptr};
    chosen.sizes.swap(executor->sizes);
    const absl::Cleanup keep_sizes = [&] { chosen.sizes.swap(executor->sizes); };
    THUNKRT_RETURN_IF_ERROR(ReadOptions(options, executor->executor->executable().program(), chosen));
    executor->bindings.clear();
    for (const auto& [data, bytes] : absl::MakeSpan(bindings, binding_count))
      executor->bindings.push_back({data, bytes});
    return executor->executor->Run(executor->bindings, chosen);
  });
}

thunkrt_error* thunkrt_executor_wait(thunkrt_executor* executor) {
  return Call([&] {
    REQUIRE(executor);
    return executor->executor->Wait();
  });
}

void thunkrt_executor_cancel(thunkrt_executor* executor) {
  if (executor) executor->executor->Cancel();
}

int64_t thunkrt_executor_arena_bytes(const thunkrt_executor* executor) {
  return executor ? executor->executor->arena_bytes() : 0;
}

const char* thunkrt_executor_host_driven(const thunkrt_executor* executor, size_t index) {
  if (executor == nullptr || index >= executor->executor->host_driven().size()) return nullptr;
  return executor->executor->host_driven()[index].c_str();
}

thunkrt_error* thunkrt_executor_counters(const thunkrt_executor* executor, thunkrt_counters* counters) {
  return Call([&] {
    REQUIRE(executor);
    const Counters& done = executor->executor->counters();
    return WriteStruct(
        {0, done.graph_launches, done.direct_commands, done.host_round_trips, done.recordings, done.new_sizes},
        "thunkrt_counters", counters);
  });
}

thunkrt_error* thunkrt_executor_is_specialized_for(const thunkrt_executor* executor, const int64_t* sizes,
                                                   size_t size_count, int32_t* specialized) {
  return Call([&] {
    REQUIRE(executor);
    REQUIRE(specialized);
    Sizes values;
    THUNKRT_RETURN_IF_ERROR(ReadSizes(executor->executor->executable().program(), sizes, size_count, values));
    *specialized = executor->executor->IsSpecializedFor(values);
    return absl::OkStatus();
  });
}

size_t thunkrt_executor_parameter_count(const thunkrt_executor* executor) {
  return executor ? executor->executor->parameters().size() : 0;
}

thunkrt_error* thunkrt_executor_parameter(const thunkrt_executor* executor, size_t index, thunkrt_port* port) {
  return Call([&] {
    REQUIRE(executor);
    const std::vector<const Buffer*>& bound = executor->executor->parameters();
    THUNKRT_RETURN_IF_ERROR(CheckIndex("parameter", index, bound.size()));
    const thunkrt_program& program = executor->executable.program;
    const std::vector<const Buffer*>& all = program.program->parameters();
    return TakeError(thunkrt_program_parameter(&program, std::ranges::find(all, bound[index]) - all.begin(), port));
  });
}

thunkrt_executable* thunkrt_executor_executable(thunkrt_executor* executor) {
  return executor ? &executor->executable : nullptr;
}

thunkrt_stream* thunkrt_executor_stream(thunkrt_executor* executor) { return executor ? &executor->stream : nullptr; }

void thunkrt_executor_free(thunkrt_executor* executor) {
  // Its arguments keep it from being destroyed, which would wait too.
  if (executor && executor->executor.use_count() > 1) thunkrt_error_free(thunkrt_executor_wait(executor));
  delete executor;
}

}  // extern "C"
}  // namespace thunkrt::c
