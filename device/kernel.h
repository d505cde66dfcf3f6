// Kernels before and after a device has loaded them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launch/launch_dimensions.h"

namespace thunkrt {

struct SourceFile {
  std::string name;
  std::string text;
};

// The forms in which a module is available; each device takes the best that it can run.
struct ModuleCode {
  // CUDA C++. The name is what the compiler's messages call it.
  SourceFile source;
  std::vector<SourceFile> headers;
  std::vector<std::string> defines;
  std::string ptx;
  std::vector<std::string> cubins;
  // The kernels to load, by C++ name or symbol.
  std::vector<std::string> kernels;
};

struct KernelParameter {
  // The values are the codes that kernels/prelude.cuh gives. PTX and cubins do not say, which leaves kUnknown.
  enum class Kind : char { kPointer = 'p', kInteger = 'i', kFloat = 'f', kUnknown = 'o' };

  int64_t bytes = 0;
  Kind kind = Kind::kUnknown;
};

// Immutable, and usable from any thread. It keeps its module loaded.
struct Kernel {
  virtual ~Kernel() = default;

  std::string name;
  std::vector<KernelParameter> parameters;
  KernelLimits limits;
};

// A launch as it is reported to people.
struct KernelLaunch {
  std::string kernel;
  LaunchDimensions dimensions;
};

}  // namespace thunkrt
