#include "pjrt/client.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/release.h"
#include "device/registry.h"

namespace thunkrt::pjrt {
namespace {

constexpr std::string_view kPlatform = "thunkrt";
// 13.0. A GPU whose driver is older does not open.
constexpr int kOldestCuda = 13000;

struct ClientOptions {
  std::string device = "auto";
  // As under XLA, which is what a front end means by its default precision on a GPU.
  HloOptions hlo{.allow_tf32 = true};
  ExecutorOptions executor;
};

absl::StatusOr<std::string> AsText(const PJRT_NamedValue& value) {
  switch (value.type) {
    case PJRT_NamedValue_kString:
      return std::string(value.string_value, value.value_size);
    case PJRT_NamedValue_kInt64:
      return absl::StrCat(value.int64_value);
    case PJRT_NamedValue_kFloat:
      return absl::StrCat(value.float_value);
    case PJRT_NamedValue_kBool:
      return value.bool_value ? "true" : "false";
    default:
      return Invalid("it cannot be a list");
  }
}

absl::Status SetClientOption(ClientOptions& options, std::string_view name, const PJRT_NamedValue& given) {
  THUNKRT_ASSIGN_OR_RETURN(const std::string value, At(name, AsText(given)));
  if (name == "device") {
    options.device = value;
  } else if (name == "allow_tf32") {
    if (!absl::SimpleAtob(value, &options.hlo.allow_tf32)) return Invalid("allow_tf32 must be true or false");
  } else if (name == "disable") {
    for (const std::string_view each : absl::StrSplit(value, ',', absl::SkipEmpty())) {
      const auto is_it = [&](const NamedOption& option) {
        return option.name == each && option.kind == NamedOption::Kind::kOptimisation;
      };
      THUNKRT_RETURN_IF_ERROR(std::ranges::any_of(NamedOptions(), is_it) ? SetOption(options.executor, each, "false")
                                                                         : SetHloSwitch(options.hlo, each, false));
    }
  } else if (name == "num_nodes") {
    if (value != "1") return Invalid("thunkrt runs on one device, but the job has ", value, " processes");
  } else if (name != "node_id" && name != "partition_index") {
    return SetOption(options.executor, name, value);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<arrays::Client>> OpenClient(const std::string& id) {
  if (TheEmbedder().open) return TheEmbedder().open(id);
  THUNKRT_ASSIGN_OR_RETURN(std::shared_ptr<Device> device, OpenDevice(id));
  return arrays::Client::Create(std::move(device));
}

// On a GPU it ends as that of XLA's own plugin does, since JAX and its users read CUDA's version from there.
std::string VersionOf(const DeviceDescription& device, const HloOptions& options) {
  std::string version = absl::StrCat("thunkrt ", kRelease, " for ", options.target, "x", options.multiprocessors,
                                     options.allow_tf32 ? " tf32" : "");
  for (const HloSwitch& each : HloSwitches()) {
    if (!(options.*each.field)) absl::StrAppend(&version, " no-", each.name);
  }
  absl::StrAppend(&version, " on ", device.platform);
  if (device.platform == "cuda") absl::StrAppend(&version, " ", kOldestCuda);
  return version;
}

absl::Status CreateClient(PJRT_Client_Create_Args& a) {
  ClientOptions options;
  for (const PJRT_NamedValue& value : absl::MakeSpan(a.create_options, a.num_options))
    THUNKRT_RETURN_IF_ERROR(SetClientOption(options, {value.name, value.name_size}, value));
  THUNKRT_ASSIGN_OR_RETURN(const std::shared_ptr<arrays::Client> client, OpenClient(options.device));
  THUNKRT_ASSIGN_OR_RETURN(std::shared_ptr<Stream> stream, client->device()->CreateStream());
  const DeviceDescription& device = client->device()->description();
  options.hlo.target = device.architecture;
  if (!client->is_host()) options.hlo.multiprocessors = device.limits.multiprocessors;
  a.client = new PJRT_Client{client, options.hlo, std::move(options.executor), VersionOf(device, options.hlo),
                             Queue(*client, std::move(stream))};
  return absl::OkStatus();
}

absl::Status FindDevice(const PJRT_Client& client, int id, int only_id, PJRT_Device*& found) {
  if (id != only_id) return Invalid("thunkrt has no device ", id, ", only ", only_id);
  found = client.device;
  return absl::OkStatus();
}

}  // namespace

void DefineClients(PJRT_Api& api) {
  Define(api.PJRT_Client_Create, [](auto& a) { return CreateClient(a); });
  Define(api.PJRT_Client_Destroy, [](auto& a) {
    // A forked child lacks the client's thread.
    if (a.client != nullptr && !a.client->arrays->is_abandoned()) delete a.client;
  });
  Define(api.PJRT_Client_PlatformName, [](auto& a) { Show(kPlatform, a.platform_name, a.platform_name_size); });
  Define(api.PJRT_Client_PlatformVersion,
         [](auto& a) { Show(a.client->version, a.platform_version, a.platform_version_size); });
  Define(api.PJRT_Client_ProcessIndex, [](auto& a) { a.process_index = 0; });
  Define(api.PJRT_Client_TopologyDescription, [](auto&) {
    return absl::UnimplementedError("thunkrt describes no topology; compile in a process that has the device");
  });
  Define(api.PJRT_Client_UpdateGlobalProcessInfo, [](auto&) {});
  Define(api.PJRT_Client_Devices, [](auto& a) {
    a.devices = &a.client->device;
    a.num_devices = 1;
  });
  Define(api.PJRT_Client_AddressableDevices, [](auto& a) {
    a.addressable_devices = &a.client->device;
    a.num_addressable_devices = 1;
  });
  Define(api.PJRT_Client_AddressableMemories, [](auto& a) {
    a.addressable_memories = &a.client->memory;
    a.num_addressable_memories = 1;
  });
  Define(api.PJRT_Client_LookupDevice, [](auto& a) { return FindDevice(*a.client, a.id, 0, a.device); });
  Define(api.PJRT_Client_LookupAddressableDevice, [](auto& a) {
    const int ordinal = a.client->arrays->device()->description().ordinal;
    return FindDevice(*a.client, a.local_hardware_id, ordinal, a.addressable_device);
  });
  Define(api.PJRT_Client_DefaultDeviceAssignment, [](auto& a) {
    if (a.num_replicas != 1 || a.num_partitions != 1 || a.default_assignment_size < 1)
      return Invalid("thunkrt runs a program on one device");
    a.default_assignment[0] = 0;
    return absl::OkStatus();
  });
}

}  // namespace thunkrt::pjrt
