// Kernels before and after a device has loaded them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "launch/launch_dimensions.h"

namespace thunkrt {

struct SourceFile {
  std::string name;
  std::string text;
};

// A source may include these, to no effect: the prelude has what kernels use from them.
inline constexpr const char* kPreludeHeaders[] = {"assert.h", "cuda_runtime.h", "float.h",
                                                  "limits.h", "stdint.h",       "stdio.h"};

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

  // The source between `prelude` and `epilogue`, with the defines, and #line directives that keep messages true.
  std::string Assemble(std::string_view prelude, std::string_view epilogue) const;
  // Appends what a compilation depends on besides the assembled text.
  void AppendHeaders(std::vector<std::string_view>& cache_key) const;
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
