// What PJRT asks about the device and its memory.
#include "absl/strings/strip.h"
#include "pjrt/client.h"

PJRT_DeviceDescription::PJRT_DeviceDescription(const thunkrt::DeviceDescription& device)
    : kind(device.model), name(absl::StrCat("ThunkrtDevice(", device.id(), ")")) {
  const auto add = [&](std::string_view attribute, PJRT_NamedValue value) {
    value.struct_size = PJRT_NamedValue_STRUCT_SIZE;
    thunkrt::pjrt::Show(attribute, value.name, value.name_size);
    attributes.push_back(value);
  };
  add("core_count", {.type = PJRT_NamedValue_kInt64, .int64_value = device.limits.multiprocessors, .value_size = 1});
  std::string_view digits = device.architecture;
  if (!absl::ConsumePrefix(&digits, "sm_")) return;
  compute_capability = absl::StrCat(digits.substr(0, digits.size() - 1), ".", digits.substr(digits.size() - 1));
  add("compute_capability", {.type = PJRT_NamedValue_kString,
                             .string_value = compute_capability.data(),
                             .value_size = compute_capability.size()});
}

namespace thunkrt::pjrt {
namespace {

DeviceMemory& AsDeviceMemory(PJRT_Memory* memory) { return static_cast<DeviceMemory&>(*memory); }

constexpr PJRT_Memory_FunctionTable kMemoryFunctions = {
    .struct_size = PJRT_Memory_FunctionTable_STRUCT_SIZE,
    .instance_struct_size = PJRT_Memory_STRUCT_SIZE,
    .get_user_data =
        [](PJRT_Memory* memory, const void* key) {
          const std::lock_guard lock(AsDeviceMemory(memory).mutex);
          return AsDeviceMemory(memory).user_data[key].get();
        },
    .set_user_data =
        [](PJRT_Memory* memory, const void* key, void* data, void (*destroy)(void*)) {
          const std::lock_guard lock(AsDeviceMemory(memory).mutex);
          AsDeviceMemory(memory).user_data[key].reset(data, destroy != nullptr ? destroy : [](void*) {});
        },
};

void ReadMemoryStats(PJRT_Device_MemoryStats_Args& a) {
  PJRT_Client& client = a.device->client;
  client.arrays->Reap();
  const arrays::MemoryPool::Use use = client.arrays->memory_use();
  // Those that are not set below are unknown. An older front end's struct is shorter.
  constexpr size_t kFirstFigure = offsetof(PJRT_Device_MemoryStats_Args, bytes_in_use);
  std::memset(&a.bytes_in_use, 0, std::min(a.struct_size, sizeof a) - kFirstFigure);
  a.bytes_in_use = use.used_bytes + client.queue.arena_bytes();
  a.pool_bytes = a.bytes_in_use + use.idle_bytes;
  a.bytes_limit = client.arrays->device()->description().memory_bytes;
  a.pool_bytes_is_set = a.bytes_limit_is_set = true;
}

void DefineDescriptions(PJRT_Api& api) {
  Define(api.PJRT_DeviceDescription_Id, [](auto& a) { a.id = 0; });
  Define(api.PJRT_DeviceDescription_ProcessIndex, [](auto& a) { a.process_index = 0; });
  Define(api.PJRT_DeviceDescription_Attributes,
         [](auto& a) { Show(a.device_description->attributes, a.attributes, a.num_attributes); });
  Define(api.PJRT_DeviceDescription_Kind,
         [](auto& a) { Show(a.device_description->kind, a.device_kind, a.device_kind_size); });
  Define(api.PJRT_DeviceDescription_DebugString,
         [](auto& a) { Show(a.device_description->name, a.debug_string, a.debug_string_size); });
  Define(api.PJRT_DeviceDescription_ToString,
         [](auto& a) { Show(a.device_description->name, a.to_string, a.to_string_size); });
}

void DefineMemories(PJRT_Api& api) {
  Define(api.PJRT_Memory_Id, [](auto& a) { a.id = 0; });
  Define(api.PJRT_Memory_Kind, [](auto& a) { Show(kMemoryKind, a.kind, a.kind_size); });
  Define(api.PJRT_Memory_Kind_Id, [](auto& a) { a.kind_id = 0; });
  Define(api.PJRT_Memory_DebugString, [](auto& a) { Show(kMemoryKind, a.debug_string, a.debug_string_size); });
  Define(api.PJRT_Memory_ToString, [](auto& a) { Show(kMemoryKind, a.to_string, a.to_string_size); });
  Define(api.PJRT_Memory_AddressableByDevices, [](auto& a) {
    a.devices = &AsDeviceMemory(a.memory).client.device;
    a.num_devices = 1;
  });
}

}  // namespace

DeviceMemory::DeviceMemory(PJRT_Client& client) : PJRT_Memory{&kMemoryFunctions}, client(client) {}

void DefineDevices(PJRT_Api& api) {
  DefineDescriptions(api);
  DefineMemories(api);
  Define(api.PJRT_Device_GetDescription, [](auto& a) { a.device_description = &a.device->description; });
  Define(api.PJRT_Device_GetAttributes, [](auto& a) {
    Show(a.device->description.attributes, a.attributes, a.num_attributes);
    a.device_attributes = nullptr;
    a.attributes_deleter = [](PJRT_Device_Attributes*) {};
  });
  Define(api.PJRT_Device_IsAddressable, [](auto& a) { a.is_addressable = true; });
  Define(api.PJRT_Device_LocalHardwareId,
         [](auto& a) { a.local_hardware_id = a.device->client.arrays->device()->description().ordinal; });
  Define(api.PJRT_Device_AddressableMemories, [](auto& a) {
    a.memories = &a.device->client.memory;
    a.num_memories = 1;
  });
  Define(api.PJRT_Device_DefaultMemory, [](auto& a) { a.memory = a.device->client.memory; });
  Define(api.PJRT_Device_MemoryStats, [](auto& a) { ReadMemoryStats(a); });
}

}  // namespace thunkrt::pjrt
