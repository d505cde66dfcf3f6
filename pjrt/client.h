// PJRT's client, with its one device and that device's memory. It outlives its buffers, executables and events.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "emitter/hlo/options.h"
#include "pjrt/entry.h"
#include "pjrt/event.h"
#include "pjrt/queue.h"

namespace thunkrt::pjrt {

inline constexpr std::string_view kMemoryKind = "device";

struct DeviceMemory : PJRT_Memory {
  explicit DeviceMemory(PJRT_Client& client);

  PJRT_Client& client;
  // What the front end has attached.
  std::mutex mutex;
  std::map<const void*, std::shared_ptr<void>> user_data;
};

}  // namespace thunkrt::pjrt

struct PJRT_DeviceDescription {
  explicit PJRT_DeviceDescription(const thunkrt::DeviceDescription& device);
  PJRT_DeviceDescription(const PJRT_DeviceDescription&) = delete;

  std::string kind, name, compute_capability;
  std::vector<PJRT_NamedValue> attributes;
};

struct PJRT_Device {
  PJRT_Client& client;
  PJRT_DeviceDescription description;
};

struct PJRT_Client {
  PJRT_Event* NewEvent(std::shared_ptr<thunkrt::pjrt::Completion> completion, bool is_urgent = true) {
    return new PJRT_Event{notifier, std::move(completion), is_urgent};
  }

  const std::shared_ptr<thunkrt::arrays::Client> arrays;
  const thunkrt::HloOptions hlo_options;
  const thunkrt::ExecutorOptions executor_options;
  // Whatever decides the programs that it emits, since front ends key their caches by this.
  const std::string version;
  thunkrt::pjrt::Queue queue;

  PJRT_Device the_device{*this, PJRT_DeviceDescription(arrays->device()->description())};
  thunkrt::pjrt::DeviceMemory the_memory{*this};
  // As lists of one.
  PJRT_Device* const device = &the_device;
  PJRT_Memory* const memory = &the_memory;
  thunkrt::pjrt::Notifier notifier{/*spin=*/!arrays->is_host()};
};
