// CUDA C++ for one group of a plan, and the modules that such kernels are gathered into.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "emitter/hlo/plan/plan.h"
#include "emitter/program_builder.h"

namespace thunkrt::hlo {

struct KernelRequest {
  const Plan& plan;
  int group;
  // By node: the memory of each value that the group reads or stores.
  const std::vector<BufferRef>& buffers;
  bool for_host;
};

// It names no buffer, so equal work gives equal text.
struct GeneratedKernel {
  // What it computes, as the start of an identifier.
  std::string stem;
  std::vector<std::string> parameters;
  std::string body;
  std::set<std::string_view> headers;
  std::vector<KernelArg> args;
  int64_t blocks = 1;
  int64_t block = 1;
};

GeneratedKernel Generate(const KernelRequest& request);

// Each different kernel goes into a module once. Modules are large enough to be worth starting a compiler for, and
// small enough that a program's kernels compile side by side.
class KernelModules {
 public:
  KernelModules(ProgramBuilder& builder, bool for_host)
      : builder_(builder), module_bytes_(for_host ? 48 << 10 : 10 << 10) {}

  // Adds a Kernel thunk.
  absl::Status Launch(const GeneratedKernel& kernel);

 private:
  absl::Status Define(const GeneratedKernel& kernel, const std::string& name, const std::string& definition);

  ProgramBuilder& builder_;
  const size_t module_bytes_;
  // From a kernel's text to its module and name.
  absl::flat_hash_map<std::string, std::pair<std::string, std::string>> known_;
  int modules_ = 0;
  // Of the last module.
  std::string module_;
  size_t bytes_ = 0;
  std::set<std::string_view> included_;
};

// Letters, digits and underscores from an instruction's name.
std::string Identifier(std::string_view name);

}  // namespace thunkrt::hlo
