#include "thunks/signature.h"

#include <algorithm>
#include <optional>

#include "base/status.h"

namespace thunkrt {
namespace {

using Form = KernelParameter::Form;

// Integers of one size share a code, so any of them may stand for the rest.
std::optional<ElementType> ElementOf(char code) {
  const auto* found = std::ranges::find(kElementTypes, code, &ElementTypeInfo::kernel_code);
  return found == std::end(kElementTypes) ? std::nullopt : std::optional(found->type);
}

bool HaveOneCode(ElementType a, ElementType b) { return InfoOf(a).kernel_code == InfoOf(b).kernel_code; }

// Plain bytes may hold anything.
bool IsPlainByte(ElementType type) { return HaveOneCode(type, ElementType::kU8); }

std::string Describe(const KernelParameter& parameter) {
  const std::optional<ElementType> element = ElementOf(parameter.type);
  const bool pointer = parameter.form == Form::kPointer || parameter.form == Form::kConstPointer;
  const std::string_view start = parameter.form == Form::kConstPointer ? "a const pointer" : "a pointer";
  if (!element) return pointer ? std::string(start) : absl::StrCat("a value of ", parameter.bytes, " bytes");
  const std::string type = IsFloat(RealType(*element)) ? std::string(Name(*element))
                                                       : absl::StrCat("an integer of ", ByteSize(*element), " bytes");
  return pointer ? absl::StrCat(start, " to ", type) : type;
}

std::string Describe(const KernelArgument& argument) {
  if (argument.is_null) return "a null pointer";
  if (argument.callback >= 0) return "a thunkrt::HostFunction";
  if (const auto* whole = std::get_if<StructArgument>(&argument.value)) {
    return absl::StrCat("a struct or tensor map of ", whole->bytes.size(), " bytes");
  }
  const Operand* buffer = std::get_if<Operand>(&argument.value);
  return absl::StrCat(!buffer            ? "a value of "
                      : buffer->writes() ? "a written buffer of "
                                         : "a buffer of ",
                      argument.type);
}

bool Suits(const KernelArgument& argument, const KernelParameter& parameter) {
  const std::optional<ElementType> wanted = ElementOf(parameter.type);
  const Operand* buffer = std::get_if<Operand>(&argument.value);
  const auto* whole = std::get_if<StructArgument>(&argument.value);
  if (parameter.bytes != (buffer ? sizeof(void*) : whole ? whole->bytes.size() : ByteSize(argument.type))) return false;
  if (parameter.form == Form::kUnknown) return true;
  if (argument.is_null) return parameter.form != Form::kValue;
  if (whole) return parameter.form == Form::kValue && !wanted;
  if (parameter.form == Form::kValue) return !wanted || (!buffer && HaveOneCode(*wanted, argument.type));
  if (!buffer || (parameter.form == Form::kConstPointer && buffer->access == Access::kWrite)) return false;
  return !wanted || IsPlainByte(*wanted) || IsPlainByte(argument.type) ||
         HaveOneCode(RealType(*wanted), RealType(argument.type));
}

}  // namespace

absl::Status CheckSignature(const Kernel& kernel, absl::Span<const KernelArgument> arguments) {
  if (kernel.parameters.size() != arguments.size()) {
    return Invalid(kernel.name, " has ", kernel.parameters.size(), " parameters but is given ", arguments.size(),
                   " args");
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (Suits(arguments[i], kernel.parameters[i])) continue;
    return Invalid("args[", i, "] is ", Describe(arguments[i]), " but ", kernel.name, " takes ",
                   Describe(kernel.parameters[i]), " there");
  }
  return absl::OkStatus();
}

}  // namespace thunkrt
