#include "pjrt/executable.h"

#include "absl/container/flat_hash_map.h"
#include "emitter/hlo/emit.h"
#include "format/program.pb.h"
#include "pjrt/types.h"

struct PJRT_SerializedExecutable {
  std::string bytes;
};

namespace thunkrt::pjrt {
namespace {

// An xla.DeviceAssignmentProto of one replica and one computation, on device 0.
constexpr std::string_view kOnlyAssignment("\x08\x01\x10\x01\x1a\x03\x0a\x01\x00", 9);

absl::StatusOr<HloModule> ReadModule(const PJRT_Program& program) {
  const std::string_view format(program.format, program.format_size);
  const std::string_view code(program.code, program.code_size);
  if (format == "hlo_text") return HloModule{.text = std::string(code)};
  if (TheEmbedder().to_hlo) return TheEmbedder().to_hlo(format, code);
  return absl::UnimplementedError(absl::StrCat("the program's format is \"", format,
                                               "\", but without a converter thunkrt takes only \"hlo_text\""));
}

absl::StatusOr<ProgramFile> Emit(const PJRT_Program& program, const HloOptions& options) {
  THUNKRT_ASSIGN_OR_RETURN(HloModule module, ReadModule(program));
  THUNKRT_ASSIGN_OR_RETURN(proto::Program message, EmitHlo(module.text, "module.hlo", options));
  // The emitter declares the parameters first, in order.
  const auto is_parameter = [](const proto::Buffer& buffer) {
    return buffer.role() == proto::Buffer::INPUT || buffer.role() == proto::Buffer::IN_OUT;
  };
  for (auto buffer = message.mutable_buffers()->rbegin(); !module.constants.empty(); ++buffer) {
    if (buffer == message.mutable_buffers()->rend()) return Invalid("the module has more constants than parameters");
    if (!is_parameter(*buffer)) continue;
    buffer->set_role(proto::Buffer::CONSTANT);
    buffer->set_data(std::move(module.constants.back()));
    module.constants.pop_back();
  }
  const std::string name = message.name();
  return AdoptProgram(std::move(message), name);
}

// For out0, out1, ..., the parameter that holds it.
absl::StatusOr<std::vector<size_t>> FindResults(const Program& program, std::vector<Shape>& shapes) {
  absl::flat_hash_map<int32_t, size_t> parameter_of_slot;
  for (size_t i = 0; i < program.parameters().size(); ++i) parameter_of_slot[program.parameters()[i]->slot] = i;
  absl::flat_hash_map<std::string_view, const Buffer*> buffers;
  for (const Buffer& buffer : program.scope().buffers()) buffers[buffer.name] = &buffer;
  std::vector<size_t> results;
  while (const Buffer* const result = buffers[absl::StrCat("out", results.size())]) {
    const auto found = parameter_of_slot.find(result->slot);
    if (found == parameter_of_slot.end()) return Invalid("the program is not one that the HLO emitter wrote");
    results.push_back(found->second);
    shapes.push_back(program.parameters()[found->second]->shape);
  }
  return results;
}

absl::Status Load(PJRT_Client& client, ProgramFile file, PJRT_LoadedExecutable*& loaded) {
  THUNKRT_ASSIGN_OR_RETURN(const std::shared_ptr<const Program> program, Program::Create(file));
  std::vector<Shape> inputs, outputs;
  for (const Buffer* parameter : program->parameters()) {
    if (parameter->role != Role::kOutput) inputs.push_back(parameter->shape);
  }
  THUNKRT_ASSIGN_OR_RETURN(std::vector<size_t> results, FindResults(*program, outputs));
  ExecutorOptions options = client.executor_options;
  if (TheEmbedder().add_functions) THUNKRT_RETURN_IF_ERROR(TheEmbedder().add_functions(*program, options));
  arrays::Waiter waiter;
  const auto load = [&] { return Executable::Load(program, client.arrays->device()); };
  THUNKRT_ASSIGN_OR_RETURN(auto executable, client.arrays->RetryWithMoreMemory(load, waiter));
  const std::shared_ptr<Compiled> compiled(new Compiled{client, std::move(file), std::move(executable),
                                                        std::move(options), std::move(results), Ports(inputs),
                                                        Ports(outputs)});
  THUNKRT_RETURN_IF_ERROR(compiled->WithRunner(waiter, [&](const arrays::Runner& runner) {
    compiled->arena_bytes = runner.executor().arena_bytes();
    return absl::OkStatus();
  }));
  loaded = new PJRT_LoadedExecutable{compiled};
  return absl::OkStatus();
}

absl::Status Serialize(PJRT_Executable_Serialize_Args& a) {
  auto saved = std::make_unique<PJRT_SerializedExecutable>();
  if (!a.executable->compiled->file.program->SerializeToString(&saved->bytes))
    return absl::ResourceExhaustedError("the program with its constants is over 2 GiB, and cannot be serialised");
  Show(saved->bytes, a.serialized_bytes, a.serialized_bytes_size);
  a.serialized_executable = saved.release();
  a.serialized_executable_deleter = [](PJRT_SerializedExecutable* bytes) { delete bytes; };
  return absl::OkStatus();
}

void ReadMemoryNeeds(PJRT_Executable_GetCompiledMemoryStats_Args& a) {
  const Compiled& compiled = *a.executable->compiled;
  // An older front end's struct is shorter.
  constexpr size_t kFirstFigure = offsetof(PJRT_Executable_GetCompiledMemoryStats_Args, generated_code_size_in_bytes);
  std::memset(&a.generated_code_size_in_bytes, 0, std::min(a.struct_size, sizeof a) - kFirstFigure);
  for (const Buffer* parameter : compiled.executable->program().parameters()) {
    const int64_t bytes = parameter->shape.bytes();
    if (parameter->role != Role::kOutput) a.argument_size_in_bytes += bytes;
    if (parameter->role != Role::kInput) a.output_size_in_bytes += bytes;
    if (parameter->role == Role::kInOut) a.alias_size_in_bytes += bytes;
  }
  a.temp_size_in_bytes = compiled.arena_bytes;
  a.peak_memory_in_bytes =
      a.argument_size_in_bytes + a.output_size_in_bytes - a.alias_size_in_bytes + a.temp_size_in_bytes;
}

void DefineLoaded(PJRT_Api& api) {
  Define(api.PJRT_LoadedExecutable_Destroy, [](auto& a) { delete a.executable; });
  Define(api.PJRT_LoadedExecutable_Delete, [](auto& a) { a.executable->is_deleted = true; });
  Define(api.PJRT_LoadedExecutable_IsDeleted, [](auto& a) { a.is_deleted = a.executable->is_deleted; });
  Define(api.PJRT_LoadedExecutable_GetExecutable,
         [](auto& a) { a.executable = new PJRT_Executable{a.loaded_executable->compiled}; });
  Define(api.PJRT_LoadedExecutable_AddressableDevices, [](auto& a) {
    a.addressable_devices = &a.executable->compiled->client.device;
    a.num_addressable_devices = 1;
  });
  Define(api.PJRT_LoadedExecutable_AddressableDeviceLogicalIds, [](auto& a) {
    static PJRT_LogicalDeviceIds only{.replica = 0, .partition = 0};
    a.addressable_device_logical_ids = &only;
    a.num_addressable_device_logical_ids = 1;
  });
  Define(api.PJRT_LoadedExecutable_GetDeviceAssignment, [](auto& a) {
    Show(kOnlyAssignment, a.serialized_bytes, a.serialized_bytes_size);
    a.serialized_device_assignment = nullptr;
    a.serialized_device_assignment_deleter = [](PJRT_DeviceAssignmentSerialized*) {};
  });
}

}  // namespace

Ports::Ports(const std::vector<Shape>& shapes)
    : shapes(shapes),
      memory_kinds(shapes.size(), kMemoryKind.data()),
      memory_kind_sizes(shapes.size(), kMemoryKind.size()) {
  for (const Shape& shape : shapes) {
    types.push_back(ToBufferType(shape.type));
    all_dims.insert(all_dims.end(), shape.dims.begin(), shape.dims.end());
    ranks.push_back(shape.rank());
    layouts.push_back({shape.rank()});
  }
  for (PJRT_Layouts_MemoryLayout& layout : layouts) layout_pointers.push_back(&layout);
}

void DefineExecutables(PJRT_Api& api) {
  DefineLoaded(api);
  Define(api.PJRT_Client_Compile, [](auto& a) -> absl::Status {
    THUNKRT_ASSIGN_OR_RETURN(ProgramFile file, Emit(*a.program, a.client->hlo_options));
    return Load(*a.client, std::move(file), a.executable);
  });
  Define(api.PJRT_Executable_DeserializeAndLoad, [](auto& a) -> absl::Status {
    THUNKRT_ASSIGN_OR_RETURN(ProgramFile file,
                             ParseProgramBinary({a.serialized_executable, a.serialized_executable_size}));
    return Load(*a.client, std::move(file), a.loaded_executable);
  });
  Define(api.PJRT_Executable_Serialize, [](auto& a) { return Serialize(a); });
  Define(api.PJRT_Executable_Destroy, [](auto& a) { delete a.executable; });
  Define(api.PJRT_Executable_Name, [](auto& a) {
    Show(a.executable->compiled->executable->program().name(), a.executable_name, a.executable_name_size);
  });
  Define(api.PJRT_Executable_NumReplicas, [](auto& a) { a.num_replicas = 1; });
  Define(api.PJRT_Executable_NumPartitions, [](auto& a) { a.num_partitions = 1; });
  Define(api.PJRT_Executable_NumOutputs, [](auto& a) { a.num_outputs = a.executable->compiled->outputs.types.size(); });
  // -1 is for a size that is not known.
  Define(api.PJRT_Executable_SizeOfGeneratedCodeInBytes, [](auto& a) { a.size_in_bytes = -1; });
  Define(api.PJRT_Executable_GetCompiledMemoryStats, [](auto& a) { ReadMemoryNeeds(a); });
  Define(api.PJRT_Executable_OutputElementTypes,
         [](auto& a) { Show(a.executable->compiled->outputs.types, a.output_types, a.num_output_types); });
  Define(api.PJRT_Executable_OutputDimensions, [](auto& a) {
    Show(a.executable->compiled->outputs.ranks, a.dim_sizes, a.num_outputs);
    a.dims = a.executable->compiled->outputs.all_dims.data();
  });
  Define(api.PJRT_Executable_OutputMemoryKinds, [](auto& a) {
    Show(a.executable->compiled->outputs.memory_kinds, a.memory_kinds, a.num_outputs);
    a.memory_kind_sizes = a.executable->compiled->outputs.memory_kind_sizes.data();
  });
  Define(api.PJRT_Executable_ParameterMemoryKinds, [](auto& a) {
    Show(a.executable->compiled->inputs.memory_kinds, a.memory_kinds, a.num_parameters);
    a.memory_kind_sizes = a.executable->compiled->inputs.memory_kind_sizes.data();
  });
}

}  // namespace thunkrt::pjrt
