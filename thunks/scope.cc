#include "thunks/scope.h"

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "format/literal.h"
#include "format/program.pb.h"

namespace thunkrt {
namespace {

bool IsMadeOf(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return absl::ascii_isalnum(c) || punctuation.find(c) != std::string_view::npos;
  });
}

absl::StatusOr<std::string> ConstantContents(const proto::Buffer& message, const Shape& shape) {
  if (message.has_value()) {
    // One value for all elements stays one value, however large the buffer.
    const bool is_list = message.value().find('[') != std::string::npos;
    ASSIGN_OR_RETURN(const HostArray array, ParseLiteral(message.value(), is_list ? shape : Shape{shape.type}));
    return std::string(array.bytes());
  }
  if (!message.has_data()) return Invalid("a constant needs a value, data or a file");
  if (message.data().size() != shape.bytes()) {
    return Invalid("data has ", message.data().size(), " bytes but ", shape, " has ", shape.bytes());
  }
  return message.data();
}

absl::Status MakeView(const proto::Buffer& message, const Buffer& whole, Buffer& view) {
  if (message.role() != proto::Buffer::TEMPORARY || message.memory() != proto::Buffer::DEVICE) {
    return Invalid("a view takes its role and memory from \"", whole.name, "\"; leave them out");
  }
  const int64_t offset = message.view().offset();
  if (offset < 0 || offset > whole.shape.bytes() - view.shape.bytes()) {
    return Invalid(view.shape.bytes(), " bytes at offset ", offset, " are not within the ", whole.shape.bytes(),
                   " of \"", whole.name, "\"");
  }
  view.offset = whole.offset + offset;
  if (view.offset % ByteSize(view.shape.type) != 0) {
    return Invalid("it starts at byte ", view.offset, ", which is not a multiple of the ", ByteSize(view.shape.type),
                   " bytes of ", view.shape.type);
  }
  view.is_view = true;
  view.role = whole.role;
  view.in_host_memory = whole.in_host_memory;
  view.slot = whole.slot;
  return absl::OkStatus();
}

}  // namespace

std::string_view Name(Role role) {
  constexpr std::string_view kNames[] = {"temporary", "input", "output", "in-out", "constant"};
  return kNames[static_cast<int>(role)];
}

bool Use::Overlaps(const Use& other) const {
  const Operand& a = operand;
  const Operand& b = other.operand;
  return a.slot == b.slot && std::max(a.offset, b.offset) < std::min(a.offset + a.bytes, b.offset + b.bytes);
}

Operand Use::AlignedUpTo(int32_t alignment) const {
  Operand result = operand;
  result.alignment = std::max(operand.alignment, static_cast<int32_t>(std::gcd<int64_t>(alignment, operand.offset)));
  return result;
}

absl::Status CheckDisjoint(const Use& written, const Use& other) {
  return written.Overlaps(other) ? Invalid(written, " is written but overlaps ", other) : absl::OkStatus();
}

absl::Status CheckScalar(const Use& use, std::initializer_list<ElementType> types) {
  if (use.shape().elements() == 1 && std::ranges::count(types, use.shape().type) > 0) return absl::OkStatus();
  return Invalid(use, " is ", use.shape(), " but must be ", absl::StrJoin(types, "[] or "), "[]");
}

absl::Status Scope::AddBuffer(const proto::Buffer& message) {
  if (message.name().empty()) return Invalid("a buffer needs a name");
  if (buffers_by_name_.contains(message.name())) return Invalid("there is already a buffer of this name");
  if (!proto::Buffer::Role_IsValid(message.role())) return Invalid("unknown role ", static_cast<int>(message.role()));
  Buffer buffer{.name = message.name(),
                .role = static_cast<Role>(message.role()),
                .in_host_memory = message.memory() == proto::Buffer::PINNED_HOST,
                .slot = slot_count_};
  ASSIGN_OR_RETURN(buffer.shape, Shape::Parse(message.type()));
  if (message.has_view()) {
    const auto whole = buffers_by_name_.find(message.view().of());
    if (whole == buffers_by_name_.end()) {
      return Invalid("it is a view of \"", message.view().of(), "\", which is not declared before it");
    }
    RETURN_IF_ERROR(MakeView(message, *whole->second, buffer));
  }
  if (message.role() == proto::Buffer::CONSTANT) {
    ASSIGN_OR_RETURN(buffer.contents, ConstantContents(message, buffer.shape));
  } else if (message.contents_case() != proto::Buffer::CONTENTS_NOT_SET) {
    return Invalid("only a buffer with role CONSTANT has contents; a Fill or Copy thunk sets any other");
  }
  if (!buffer.is_view) ++slot_count_;
  buffers_by_name_[message.name()] = &buffers_.emplace_back(std::move(buffer));
  return absl::OkStatus();
}

absl::Status Scope::AddModule(const proto::Module& message) {
  if (message.name().empty()) return Invalid("a module needs a name");
  if (modules_by_name_.contains(message.name())) return Invalid("there is already a module of this name");
  if (message.source().empty() && message.ptx().empty() && message.cubins().empty()) {
    return Invalid("it has no source, PTX or cubin");
  }
  ModuleCode code{.source = {message.name(), message.source()},
                  .defines = {message.defines().begin(), message.defines().end()},
                  .ptx = message.ptx(),
                  .cubins = {message.cubins().begin(), message.cubins().end()}};
  for (const proto::Module::Header& header : message.headers()) {
    // The host device writes headers into a folder under these names.
    const std::filesystem::path path = header.name();
    if (!path.has_filename() || path.is_absolute() || std::ranges::count(path, "..") > 0) {
      return Invalid("header name \"", header.name(), "\" is not a relative path without \"..\"");
    }
    if (std::ranges::count(code.headers, header.name(), &SourceFile::name) > 0) {
      return Invalid("there are two headers named \"", header.name(), "\"");
    }
    code.headers.push_back({header.name(), header.source()});
  }
  for (const std::string& define : code.defines) {
    if (!IsMadeOf(define.substr(0, define.find('=')), "_") || define.find_first_of("\r\n") != std::string::npos) {
      return Invalid("define \"", define, "\" is not NAME or NAME=VALUE on one line");
    }
  }
  modules_by_name_[message.name()] = static_cast<int>(modules_.size());
  modules_.push_back({message.name(), std::move(code)});
  return absl::OkStatus();
}

absl::StatusOr<Use> Scope::Find(std::string field, std::string_view name, Access access, bool allow_host) const {
  if (name.empty()) return Invalid(field, " names no buffer");
  const auto found = buffers_by_name_.find(name);
  if (found == buffers_by_name_.end()) return Invalid(field, " \"", name, "\" is not a declared buffer");
  const Buffer& buffer = *found->second;
  Use use{.buffer = &buffer,
          .field = std::move(field),
          .operand = {.slot = buffer.slot,
                      .offset = buffer.offset,
                      .bytes = buffer.shape.bytes(),
                      .access = access,
                      .alignment = static_cast<int32_t>(ByteSize(buffer.shape.type)),
                      .in_host_memory = buffer.in_host_memory}};
  if (access != Access::kRead && (buffer.role == Role::kInput || buffer.role == Role::kConstant)) {
    return Invalid(use, " is written but is a read-only ", Name(buffer.role),
                   buffer.role == Role::kInput ? "; give it role IN_OUT" : "");
  }
  if (buffer.in_host_memory && !allow_host) return Invalid(use, " is in host memory, which only a Copy can use");
  return use;
}

absl::StatusOr<KernelId> Scope::FindKernel(std::string_view module, const std::string& kernel) {
  const auto found = modules_by_name_.find(module);
  if (found == modules_by_name_.end()) return Invalid("module \"", module, "\" is not declared");
  // The name is pasted into source.
  if (!IsMadeOf(kernel, "_$:<>,- ")) return Invalid("\"", kernel, "\" is not the name of a kernel");
  std::vector<std::string>& kernels = modules_[found->second].code.kernels;
  const auto [entry, is_new] = kernels_by_name_.try_emplace({found->second, kernel}, kernels.size());
  if (is_new) kernels.push_back(kernel);
  return KernelId{found->second, entry->second};
}

}  // namespace thunkrt
