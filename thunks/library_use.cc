#include "thunks/library_use.h"

#include "base/status.h"
#include "device/device.h"

namespace thunkrt {

std::string WithShape(const Use& use) { return absl::StrCat(use, " is ", use.shape()); }

Operand ForLibrary(const std::optional<Use>& use) { return use ? use->AlignedUpTo(16) : Operand{}; }

absl::StatusOr<Activation> CheckActivation(int number) {
  if (number < 0 || number > static_cast<int>(Activation::kGelu)) {
    return Invalid("activation ", number, " is unknown; this version has NONE, RELU and GELU");
  }
  return static_cast<Activation>(number);
}

absl::StatusOr<std::optional<Use>> FindBias(const Scope& scope, std::string_view name, const Use& out, int64_t count,
                                            std::string_view what) {
  if (name.empty()) return std::nullopt;
  THUNKRT_ASSIGN_OR_RETURN(Use bias, scope.Find("bias", name, Access::kRead));
  if (bias.shape().type != out.shape().type || bias.shape().elements() != count) {
    return Invalid(WithShape(bias), " but must be ", Shape{out.shape().type, {count}}, ", an element for each ", what,
                   " of ", out);
  }
  THUNKRT_RETURN_IF_ERROR(CheckDisjoint(out, bias));
  return bias;
}

absl::Status LaunchOwnKernel(std::string_view source, const std::string& name, const LaunchRequest& request,
                             absl::Span<const LaunchArgument> arguments, Lowering& lowering) {
  const bool is_empty = (request.grid ? Volume(*request.grid) : request.elements) == 0;
  if (is_empty && !lowering.sizes_vary) return absl::OkStatus();
  Device& device = lowering.stream.device();
  THUNKRT_ASSIGN_OR_RETURN(auto kernel, device.Builtin(source, name));
  if (is_empty) return absl::OkStatus();
  THUNKRT_ASSIGN_OR_RETURN(const LaunchDimensions dimensions,
                           ChooseLaunch(request, device.description().limits, kernel->limits));
  lowering.Add(MakeLaunch(std::move(kernel), dimensions, arguments, /*waits=*/true));
  return absl::OkStatus();
}

std::string DescribeEpilogue(std::string sum, const std::optional<Use>& bias, Activation activation) {
  if (bias) absl::StrAppend(&sum, " + ", bias->buffer->name);
  return activation == Activation::kNone ? sum : absl::StrCat(Name(activation), "(", sum, ")");
}

}  // namespace thunkrt
