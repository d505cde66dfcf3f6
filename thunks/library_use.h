// What the thunks of library operations have in common.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "device/library/problem.h"
#include "thunks/lowering.h"
#include "thunks/scope.h"

namespace thunkrt {

// lhs "a" is f32[512,256]
std::string WithShape(const Use& use);

// The operand with the alignment that the libraries' fast kernels want, or an absent one.
Operand ForLibrary(const std::optional<Use>& use);

// From the number of a proto::Activation.
absl::StatusOr<Activation> CheckActivation(int number);

// Nothing if `name` is empty. Otherwise it must hold `count` elements of out's type, and not overlap it. `what` says
// what is counted.
absl::StatusOr<std::optional<Use>> FindBias(const Scope& scope, std::string_view name, const Use& out, int64_t count,
                                            std::string_view what);

// For operations whose kernels are thunkrt's own. An empty launch only loads the kernel, if other sizes may need it.
absl::Status LaunchOwnKernel(std::string_view source, const std::string& name, const LaunchRequest& request,
                             absl::Span<const LaunchArgument> arguments, Lowering& lowering);

// "relu(sum + bias)"
std::string DescribeEpilogue(std::string sum, const std::optional<Use>& bias, Activation activation);

}  // namespace thunkrt
