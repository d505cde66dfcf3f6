// Compiles CUDA C++ for the CPU with the system's g++, and loads the result. Thread-safe.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "device/disk_cache.h"
#include "device/dynamic_library.h"
#include "device/kernel.h"
#include "device/kernels/host_abi.h"

namespace thunkrt::host {

struct HostKernel final : Kernel {
  HostKernel(DynamicLibrary library, const host_abi::Kernel& entry) : library(std::move(library)), entry(entry) {}

  DynamicLibrary library;
  const host_abi::Kernel& entry;
};

absl::StatusOr<std::vector<std::shared_ptr<const Kernel>>> LoadModule(const ModuleCode& code, const DiskCache& cache);

}  // namespace thunkrt::host
