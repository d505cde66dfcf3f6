#include "api/c/handles.h"
#include "api/hlo.h"

namespace thunkrt::c {
namespace {

absl::StatusOr<thunkrt_program*> Wrap(absl::StatusOr<std::shared_ptr<const Program>> program) {
  THUNKRT_RETURN_IF_ERROR(program.status());
  return new thunkrt_program{*std::move(program)};
}

absl::Status Describe(const std::string& name, const Shape& shape, thunkrt_role role, bool in_host_memory,
                      thunkrt_port* port) {
  REQUIRE(port);
  if (port->struct_size < sizeof *port) {
    return Invalid("struct_size is ", port->struct_size, "; set it to sizeof(thunkrt_port)");
  }
  // The names of the types are literals.
  const char* const type = Name(shape.type).data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
  *port = {port->struct_size, name.c_str(), type, shape.dims.data(), shape.rank(), shape.bytes(), role, in_host_memory};
  return absl::OkStatus();
}

absl::StatusOr<const Buffer*> ParameterOf(const thunkrt_program* program, size_t index) {
  REQUIRE(program);
  const auto& parameters = program->program->parameters();
  if (index >= parameters.size()) return Invalid("there is no parameter ", index, " among ", parameters.size());
  return parameters[index];
}

}  // namespace

absl::Status ReadSizes(const Program& program, const int64_t* values, size_t count, Sizes& sizes) {
  const std::vector<Size>& declared = program.sizes();
  if (count > declared.size()) return Invalid("size_count is ", count, " but must be ", declared.size());
  if (count < declared.size()) {
    return Invalid("size \"", declared[count].name, "\" has no value: size_count is ", count, " but must be ",
                   declared.size());
  }
  if (count > 0 && values == nullptr) return Invalid("sizes is null");
  for (size_t i = 0; i < count; ++i) sizes[declared[i].name] = values[i];
  return absl::OkStatus();
}

extern "C" {

thunkrt_error* thunkrt_program_read(const char* path, thunkrt_program** program) {
  return Create(program, [&]() -> absl::StatusOr<thunkrt_program*> {
    REQUIRE(path);
    return Wrap(Program::Read(path));
  });
}

thunkrt_error* thunkrt_program_from_text(const char* text, size_t size, thunkrt_program** program) {
  return Create(program, [&]() -> absl::StatusOr<thunkrt_program*> {
    REQUIRE(text);
    return Wrap(Program::FromText({text, size}));
  });
}

thunkrt_error* thunkrt_program_from_binary(const void* bytes, size_t size, thunkrt_program** program) {
  return Create(program, [&]() -> absl::StatusOr<thunkrt_program*> {
    REQUIRE(bytes);
    THUNKRT_ASSIGN_OR_RETURN(const ProgramFile file, ParseProgramBinary({static_cast<const char*>(bytes), size}));
    return Wrap(Program::Create(file));
  });
}

thunkrt_error* thunkrt_program_from_hlo(const char* text, size_t size, const thunkrt_hlo_options* options,
                                        thunkrt_program** program) {
  return Create(program, [&]() -> absl::StatusOr<thunkrt_program*> {
    REQUIRE(text);
    THUNKRT_ASSIGN_OR_RETURN(const auto given, ReadStruct(options, "thunkrt_hlo_options"));
    return Wrap(ProgramFromHlo({text, size}, given.name ? given.name : "hlo", {.allow_tf32 = given.allow_tf32 != 0}));
  });
}

void thunkrt_program_free(thunkrt_program* program) { delete program; }

size_t thunkrt_program_parameter_count(const thunkrt_program* program) {
  return program ? program->program->parameters().size() : 0;
}

thunkrt_error* thunkrt_program_parameter(const thunkrt_program* program, size_t index, thunkrt_port* port) {
  return Call([&] {
    THUNKRT_ASSIGN_OR_RETURN(const Buffer* parameter, ParameterOf(program, index));
    const Buffer& buffer = *parameter;
    const thunkrt_role role = buffer.role == Role::kInput    ? THUNKRT_INPUT
                              : buffer.role == Role::kOutput ? THUNKRT_OUTPUT
                                                             : THUNKRT_IN_OUT;
    return Describe(buffer.name, program->program->largest_shapes()[index], role, buffer.in_host_memory, port);
  });
}

size_t thunkrt_program_feed_count(const thunkrt_program* program) {
  return program ? program->program->feeds().size() : 0;
}

thunkrt_error* thunkrt_program_feed(const thunkrt_program* program, size_t index, thunkrt_port* port) {
  return Call([&] {
    REQUIRE(program);
    const auto& feeds = program->program->feeds();
    if (index >= feeds.size()) return Invalid("there is no feed ", index, " among ", feeds.size());
    const Feed& feed = feeds[index];
    return Describe(feed.name, feed.shape, feed.is_infeed ? THUNKRT_INFEED : THUNKRT_OUTFEED, false, port);
  });
}

size_t thunkrt_program_callback_count(const thunkrt_program* program) {
  return program ? program->program->callbacks().size() : 0;
}

const char* thunkrt_program_callback(const thunkrt_program* program, size_t index) {
  return index < thunkrt_program_callback_count(program) ? program->program->callbacks()[index].c_str() : nullptr;
}

size_t thunkrt_program_size_count(const thunkrt_program* program) {
  return program ? program->program->sizes().size() : 0;
}

thunkrt_error* thunkrt_program_size(const thunkrt_program* program, size_t index, thunkrt_size* size) {
  return Call([&] {
    REQUIRE(program);
    REQUIRE(size);
    const auto& sizes = program->program->sizes();
    if (index >= sizes.size()) return Invalid("there is no size ", index, " among ", sizes.size());
    if (size->struct_size < sizeof *size) {
      return Invalid("struct_size is ", size->struct_size, "; set it to sizeof(thunkrt_size)");
    }
    const Size& declared = sizes[index];
    *size = {size->struct_size, declared.name.c_str(), declared.min, declared.max, declared.at_most.c_str()};
    return absl::OkStatus();
  });
}

thunkrt_error* thunkrt_program_parameter_shape(const thunkrt_program* program, size_t index, const int64_t* sizes,
                                               size_t size_count, int64_t* dims, int64_t* bytes) {
  return Call([&] {
    THUNKRT_ASSIGN_OR_RETURN(const Buffer* parameter, ParameterOf(program, index));
    Sizes values;
    THUNKRT_RETURN_IF_ERROR(ReadSizes(*program->program, sizes, size_count, values));
    THUNKRT_RETURN_IF_ERROR(program->program->CheckSizes(values));
    THUNKRT_ASSIGN_OR_RETURN(const Shape shape, parameter->ShapeAt(values));
    if (dims) std::ranges::copy(shape.dims, dims);
    if (bytes) *bytes = shape.bytes();
    return absl::OkStatus();
  });
}

}  // extern "C"
}  // namespace thunkrt::c
