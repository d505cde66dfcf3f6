// Turns graphs into thunks.
#pragma once

#include "absl/status/status.h"
#include "emitter/hlo/codegen/kernel.h"
#include "emitter/hlo/lower/placement.h"
#include "emitter/hlo/options.h"

namespace thunkrt::hlo {

class Lowerer {
 public:
  // All of these outlive it. `file_name` is for the thunks' origins.
  Lowerer(ProgramBuilder& builder, const HloOptions& options, std::string_view file_name)
      : builder_(builder), options_(options), file_name_(file_name), modules_(builder, options.target == "host") {}

  // Adds thunks that leave the graph's results in their destinations.
  absl::Status Lower(const Graph& graph, const Boundary& boundary);

 private:
  void Label(const Node& node);
  absl::Status LowerCall(const Node& step, Placement& placement);
  absl::Status LowerGemm(const Node& step, Placement& placement);
  absl::Status LowerLoop(const Node& step, const Placement& placement);
  absl::Status LowerConditional(const Node& step, Placement& placement);
  absl::Status LowerCustomCall(const Node& step, const std::vector<BufferRef>& operands,
                               const std::vector<BufferRef>& results);

  ProgramBuilder& builder_;
  const HloOptions& options_;
  std::string_view file_name_;
  KernelModules modules_;
  ConstantBuffers constants_;
};

}  // namespace thunkrt::hlo
