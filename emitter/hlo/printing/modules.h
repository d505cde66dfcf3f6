// Gathers printed kernels into a program's modules, and launches them.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "emitter/hlo/printing/cuda.h"
#include "emitter/hlo/syntax/module.h"
#include "emitter/hlo/target.h"
#include "emitter/program_builder.h"

namespace thunkrt::hlo {

// Each different kernel goes into a module once. Modules are large enough to be worth starting a compiler for, and
// small enough that a program's kernels compile side by side.
class KernelModules {
 public:
  KernelModules(ProgramBuilder& builder, const Target& target) : builder_(builder), target_(target) {}

  // Adds a Kernel thunk.
  absl::Status Launch(const form::Kernel& kernel, const Module& source);

 private:
  absl::Status Define(const form::Kernel& kernel, const std::string& name, const PrintedKernel& printed);

  ProgramBuilder& builder_;
  const Target& target_;
  // From a kernel's text to its module and name.
  absl::flat_hash_map<std::string, std::pair<std::string, std::string>> known_;
  int modules_ = 0;
  // Of the last module.
  std::string module_;
  size_t bytes_ = 0;
  std::set<std::string_view> included_;
};

}  // namespace thunkrt::hlo
