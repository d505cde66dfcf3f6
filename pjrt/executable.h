// PJRT's executables: a program of the HLO emitter, loaded on the client's device. Usable from any thread.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "format/program_file.h"
#include "pjrt/client.h"

// That of every array: row-major.
struct PJRT_Layouts_MemoryLayout {
  int rank = 0;
};

namespace thunkrt::pjrt {

// The inputs or the outputs, in the forms that PJRT asks for.
struct Ports {
  explicit Ports(const std::vector<Shape>& shapes);
  Ports(const Ports&) = delete;

  std::vector<Shape> shapes;
  std::vector<PJRT_Buffer_Type> types;
  std::vector<int64_t> all_dims;
  std::vector<size_t> ranks;
  std::vector<const char*> memory_kinds;
  std::vector<size_t> memory_kind_sizes;
  std::vector<PJRT_Layouts_MemoryLayout> layouts;
  std::vector<PJRT_Layouts_MemoryLayout*> layout_pointers;
};

struct Compiled {
  ~Compiled() { client.queue.Retire(std::move(runner)); }

  absl::Status WithRunner(arrays::Waiter& waiter, absl::FunctionRef<absl::Status(arrays::Runner&)> use) {
    return client.queue.WithRunner(executable, options, runner, waiter, use);
  }

  PJRT_Client& client;
  const ProgramFile file;
  const std::shared_ptr<const Executable> executable;
  const ExecutorOptions options;
  // The inputs are the program's first parameters. A result's parameter is an output, or a donated input.
  const std::vector<size_t> result_parameters;
  Ports inputs, outputs;
  // For WithRunner() alone.
  std::shared_ptr<arrays::Runner> runner;
  int64_t arena_bytes = 0;
};

}  // namespace thunkrt::pjrt

struct PJRT_Executable {
  std::shared_ptr<thunkrt::pjrt::Compiled> compiled;
};

struct PJRT_LoadedExecutable {
  std::shared_ptr<thunkrt::pjrt::Compiled> compiled;
  std::atomic<bool> is_deleted = false;
};
