#include "thunks/kernel_argument.h"

#include <algorithm>

#include "base/math.h"
#include "base/status.h"
#include "device/kernels/mailbox_abi.h"
#include "format/literal.h"
#include "format/program.pb.h"
#include "thunks/argument.h"
#include "thunks/size.h"
#include "thunks/tensor_map.h"

namespace thunkrt {
namespace {

// CUDA's limit on all of a kernel's parameters.
constexpr int64_t kMaxStructBytes = 32764;

// Any argument as the struct that holds just it.
StructArgument AsStruct(const KernelArgument& argument) {
  if (const auto* operand = std::get_if<Operand>(&argument.value)) {
    return {std::string(sizeof(void*), '\0'), {{.operand = *operand}}};
  }
  const auto* bytes = std::get_if<std::string>(&argument.value);
  return bytes ? StructArgument{*bytes} : std::get<StructArgument>(argument.value);
}

absl::StatusOr<std::vector<Shape>> ReadTypes(const google::protobuf::RepeatedPtrField<std::string>& types,
                                             const Sizes& sizes) {
  std::vector<Shape> shapes;
  for (const std::string& type : types) {
    THUNKRT_ASSIGN_OR_RETURN(shapes.emplace_back(), sizes.empty() ? Shape::Parse(type) : EvaluateShape(type, sizes));
  }
  return shapes;
}

absl::StatusOr<CallbackSite> ReadHostFunction(const proto::Argument::HostFunction& message, const Sizes& sizes) {
  if (message.name().empty()) return Invalid("it names no function");
  CallbackSite site{.name = message.name(), .has_effects = message.has_effects()};
  THUNKRT_ASSIGN_OR_RETURN(site.operands, At("operands", ReadTypes(message.operands(), sizes)));
  THUNKRT_ASSIGN_OR_RETURN(site.results, At("results", ReadTypes(message.results(), sizes)));
  return site;
}

class ArgumentReader {
 public:
  ArgumentReader(const Scope& scope, bool cooperative, std::vector<Use>& uses, std::vector<CallbackSite>& callbacks)
      : scope_(scope), cooperative_(cooperative), uses_(uses), callbacks_(callbacks) {}

  absl::StatusOr<KernelArgument> Read(const proto::Argument& argument, const std::string& field) {
    THUNKRT_ASSIGN_OR_RETURN(std::optional<Use> found, FindBufferArgument(argument, field, scope_));
    if (argument.has_struct_()) return ReadStruct(argument.struct_(), field);
    if (argument.has_callback()) {
      THUNKRT_ASSIGN_OR_RETURN(callbacks_.emplace_back(),
                               At(field, ReadHostFunction(argument.callback(), scope_.sizes())));
      return KernelArgument{.value = StructArgument{std::string(sizeof(mailbox_abi::Function), '\0')},
                            .callback = static_cast<int>(callbacks_.size()) - 1};
    }
    if (!found) return At(field, ReadValue(argument));
    Use& use = uses_.emplace_back(*std::move(found));
    if (!argument.has_tensor_map()) return KernelArgument{use.operand, use.shape().type};
    THUNKRT_ASSIGN_OR_RETURN(TensorMap map, At(absl::StrCat("the tensor map of ", use),
                                               ReadTensorMap(argument.tensor_map(), scope_.sizes(), use)));
    return KernelArgument{StructArgument{std::string(TensorMap::kBytes, '\0'),
                                         {{0, use.operand, std::make_shared<const TensorMap>(std::move(map))}}}};
  }

 private:
  absl::StatusOr<KernelArgument> ReadScalar(const proto::Argument::Scalar& message) const {
    THUNKRT_ASSIGN_OR_RETURN(const auto scalar, Evaluated(message, scope_.sizes()));
    THUNKRT_ASSIGN_OR_RETURN(const ElementType type, ParseElementType(scalar.type()));
    THUNKRT_ASSIGN_OR_RETURN(const HostArray value, ParseLiteral(scalar.value(), Shape{type}));
    return KernelArgument{std::string(value.bytes()), type};
  }

  absl::StatusOr<KernelArgument> ReadValue(const proto::Argument& argument) const {
    if (argument.has_s32()) return KernelArgument{BytesOf(argument.s32()), ElementType::kS32};
    if (argument.has_s64()) return KernelArgument{BytesOf(argument.s64()), ElementType::kS64};
    if (argument.has_u32()) return KernelArgument{BytesOf(argument.u32()), ElementType::kU32};
    if (argument.has_u64()) return KernelArgument{BytesOf(argument.u64()), ElementType::kU64};
    if (argument.has_f32()) return KernelArgument{BytesOf(argument.f32()), ElementType::kF32};
    if (argument.has_f64()) return KernelArgument{BytesOf(argument.f64()), ElementType::kF64};
    if (argument.has_scalar()) return ReadScalar(argument.scalar());
    if (argument.null()) return KernelArgument{BytesOf<void*>(nullptr), ElementType::kU64, /*is_null=*/true};
    if (argument.stop_flag()) return KernelArgument{kStopOperand};
    if (!argument.grid_barrier()) return Invalid("it is empty; give a buffer (read, write, read_write) or a value");
    if (!cooperative_) return Invalid("a grid barrier needs a cooperative launch");
    return KernelArgument{kBarrierOperand};
  }

  absl::StatusOr<KernelArgument> ReadStruct(const proto::Argument::Struct& message, const std::string& name) {
    StructArgument whole;
    int64_t whole_alignment = 1;
    for (int i = 0; i < message.fields_size(); ++i) {
      const proto::Argument& given = message.fields(i);
      const std::string field = absl::StrCat(name, ".fields[", i, "]");
      if (given.has_struct_()) return Invalid(field, " is a struct in a struct; list its fields in its place");
      if (given.has_callback()) return Invalid(field, " is a callback, which must be an argument of its own");
      THUNKRT_ASSIGN_OR_RETURN(const KernelArgument argument, Read(given, field));
      StructArgument part = AsStruct(argument);
      const int64_t alignment = given.has_tensor_map() ? TensorMap::kAlignment : std::ssize(part.bytes);
      const int64_t end = std::ssize(whole.bytes);
      const int64_t offset = given.has_offset() ? given.offset() : RoundUp(end, alignment);
      if (offset < end) return Invalid(field, " has offset ", offset, " but the fields before it end at ", end);
      if (offset > kMaxStructBytes - std::ssize(part.bytes)) return TooLarge(name);
      const int64_t least = given.has_tensor_map() ? TensorMap::kLeastAlignment
                            : given.has_scalar()   ? ByteSize(RealType(argument.type))
                                                   : alignment;
      if (offset % least != 0)
        return Invalid(field, " has offset ", offset, " but must be aligned to ", least, " bytes");
      whole.bytes.resize(offset);
      whole.bytes += part.bytes;
      for (StructArgument::Field& address : part.fields) whole.fields.emplace_back(std::move(address)).offset = offset;
      whole_alignment = std::max(whole_alignment, alignment);
    }
    const int64_t end = std::ssize(whole.bytes);
    const int64_t bytes = message.has_bytes() ? message.bytes() : RoundUp(end, whole_alignment);
    if (bytes < end) return Invalid(name, " has ", bytes, " bytes but its fields end at ", end);
    if (bytes > kMaxStructBytes) return TooLarge(name);
    whole.bytes.resize(bytes);
    return KernelArgument{std::move(whole)};
  }

  static absl::Status TooLarge(const std::string& name) {
    return Invalid(name, " is over the limit of ", kMaxStructBytes, " bytes for a kernel's parameters");
  }

  const Scope& scope_;
  const bool cooperative_;
  std::vector<Use>& uses_;
  std::vector<CallbackSite>& callbacks_;
};

}  // namespace

absl::StatusOr<std::vector<KernelArgument>> ReadKernelArguments(const proto::Kernel& kernel, const Scope& scope,
                                                                std::vector<Use>& uses,
                                                                std::vector<CallbackSite>& callbacks) {
  ArgumentReader reader(scope, kernel.launch().cooperative(), uses, callbacks);
  std::vector<KernelArgument> arguments;
  for (const proto::Argument& argument : kernel.args()) {
    const std::string field = absl::StrCat("args[", arguments.size(), "]");
    if (argument.has_offset()) return Invalid(field, " is no field of a struct, so it takes no offset; use a view");
    THUNKRT_ASSIGN_OR_RETURN(arguments.emplace_back(), reader.Read(argument, field));
  }
  return arguments;
}

}  // namespace thunkrt
