#include "thunks/kernel.h"

#include "base/status.h"
#include "device/device.h"
#include "format/literal.h"
#include "format/program.pb.h"
#include "thunks/argument.h"
#include "thunks/lowering.h"
#include "thunks/signature.h"

namespace thunkrt {
namespace {

class KernelThunk final : public Thunk {
 public:
  KernelThunk(std::vector<Use> uses, const proto::Kernel& message, KernelId id, LaunchRequest request,
              std::vector<KernelArgument> arguments)
      : Thunk(std::move(uses)),
        kernel_name_(message.name()),
        waits_(message.waits()),
        id_(id),
        request_(request),
        arguments_(std::move(arguments)) {}

  std::string Describe() const override { return kernel_name_ + DescribeUses(uses()); }

  absl::Status CheckOn(const Device& device, const LoadedKernels& kernels) const override {
    const Kernel& kernel = *kernels[id_.module][id_.kernel];
    RETURN_IF_ERROR(CheckSignature(kernel, arguments_));
    return ChooseLaunch(request_, device.description().limits, kernel.limits).status();
  }

  absl::Status Lower(Lowering& lowering) const override {
    const auto& kernel = lowering.kernels[id_.module][id_.kernel];
    ASSIGN_OR_RETURN(const LaunchDimensions dimensions,
                     ChooseLaunch(request_, lowering.stream.device().description().limits, kernel->limits));
    if (dimensions.empty()) return absl::OkStatus();
    std::vector<LaunchArgument> values;
    values.reserve(arguments_.size());
    for (const KernelArgument& argument : arguments_) values.push_back(argument.value);
    lowering.Add(MakeLaunch(kernel, dimensions, values, waits_));
    return absl::OkStatus();
  }

 private:
  std::string kernel_name_;
  bool waits_;
  KernelId id_;
  LaunchRequest request_;
  std::vector<KernelArgument> arguments_;
};

absl::StatusOr<std::optional<Dim3>> ReadDim3(std::string_view field, absl::Span<const int64_t> sizes) {
  if (sizes.empty()) return std::nullopt;
  if (sizes.size() > 3) return Invalid(field, " has ", sizes.size(), " sizes but at most 3 are allowed");
  Dim3 result = kOne;
  std::ranges::copy(sizes, result.begin());
  return result;
}

absl::StatusOr<LaunchRequest> ReadLaunch(const proto::Launch& launch) {
  LaunchRequest request{
      .shared_bytes = launch.shared_bytes(), .cooperative = launch.cooperative(), .resident = launch.resident()};
  ASSIGN_OR_RETURN(request.grid, ReadDim3("grid", launch.grid()));
  ASSIGN_OR_RETURN(request.block, ReadDim3("block", launch.block()));
  ASSIGN_OR_RETURN(const std::optional<Dim3> cluster, ReadDim3("cluster", launch.cluster()));
  request.cluster = cluster.value_or(kOne);
  if (launch.has_elements()) request.elements = launch.elements();
  if (launch.has_elements_per_thread()) request.elements_per_thread = launch.elements_per_thread();
  RETURN_IF_ERROR(request.Check());
  return request;
}

absl::StatusOr<KernelArgument> ReadScalar(const proto::Argument::Scalar& scalar) {
  ASSIGN_OR_RETURN(const ElementType type, ParseElementType(scalar.type()));
  ASSIGN_OR_RETURN(const HostArray value, ParseLiteral(scalar.value(), Shape{type}));
  return KernelArgument{std::string(value.bytes()), type};
}

absl::StatusOr<KernelArgument> ReadValue(const proto::Argument& argument, bool cooperative) {
  if (argument.has_s32()) return KernelArgument{BytesOf(argument.s32()), ElementType::kS32};
  if (argument.has_s64()) return KernelArgument{BytesOf(argument.s64()), ElementType::kS64};
  if (argument.has_u32()) return KernelArgument{BytesOf(argument.u32()), ElementType::kU32};
  if (argument.has_u64()) return KernelArgument{BytesOf(argument.u64()), ElementType::kU64};
  if (argument.has_f32()) return KernelArgument{BytesOf(argument.f32()), ElementType::kF32};
  if (argument.has_f64()) return KernelArgument{BytesOf(argument.f64()), ElementType::kF64};
  if (argument.has_scalar()) return ReadScalar(argument.scalar());
  if (argument.stop_flag()) return KernelArgument{kStopOperand};
  if (!argument.grid_barrier()) return Invalid("it is empty; give a buffer (read, write, read_write) or a value");
  if (!cooperative) return Invalid("a grid barrier needs a cooperative launch");
  return KernelArgument{kBarrierOperand};
}

}  // namespace

ThunkOrError MakeKernel(const proto::Thunk& thunk, Scope& scope, std::vector<Thunk::Children>&&) {
  const proto::Kernel& kernel = thunk.kernel();
  ASSIGN_OR_RETURN(const LaunchRequest request, ReadLaunch(kernel.launch()));
  std::vector<Use> uses;
  std::vector<KernelArgument> arguments;
  for (int i = 0; i < kernel.args_size(); ++i) {
    ASSIGN_OR_RETURN(std::optional<Use> use, FindBufferArgument(kernel.args(i), i, scope));
    if (use) {
      arguments.push_back({use->operand, use->shape().type});
      uses.push_back(*std::move(use));
    } else {
      ASSIGN_OR_RETURN(arguments.emplace_back(),
                       At(absl::StrCat("args[", i, "]"), ReadValue(kernel.args(i), request.cooperative)));
    }
  }
  ASSIGN_OR_RETURN(const KernelId id, scope.FindKernel(kernel.module(), kernel.name()));
  return std::make_unique<KernelThunk>(std::move(uses), kernel, id, request, std::move(arguments));
}

}  // namespace thunkrt
