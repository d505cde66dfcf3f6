// The buffers and modules that thunks may name, and the checks that every use of one must pass.
//
// It needs no device, and may grow between thunks, so an emitter can check each thunk as it makes it.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "device/command.h"
#include "format/shape.h"

namespace thunkrt {
namespace proto {
class Buffer;
class Module;
}  // namespace proto

// In the order of proto::Buffer::Role.
enum class Role : uint8_t { kTemporary, kInput, kOutput, kInOut, kConstant };
// "temporary", "input", "output", "in-out", "constant"
std::string_view Name(Role role);

struct Buffer {
  std::string name;
  Shape shape;
  Role role = Role::kTemporary;
  bool in_host_memory = false;
  // A view shares the slot of the buffer that it is part of.
  bool is_view = false;
  int32_t slot = 0;
  int64_t offset = 0;
  // A constant's bytes, or one element for all of them.
  std::string contents;

  bool is_parameter() const { return !is_view && role != Role::kTemporary && role != Role::kConstant; }
};

// One thunk's use of one buffer.
struct Use {
  const Buffer* buffer = nullptr;
  // The field that names it: "lhs", "args[2]".
  std::string field;
  Operand operand;
  // A kernel reads it before waiting for the kernels before it.
  bool early = false;
  // It is written, and its old contents are sure to be read.
  bool accumulates = false;

  const Shape& shape() const { return buffer->shape; }
  bool Overlaps(const Use& other) const;
  // The operand, for code that is faster on an address aligned to `alignment`. It gets as much of that as a view's
  // offset allows, and says how much; a caller's buffer must then be aligned likewise.
  Operand AlignedUpTo(int32_t alignment) const;

  // lhs "a"
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Use& use) {
    sink.Append(use.field + " \"" + use.buffer->name + "\"");
  }
};

struct Module {
  std::string name;
  // `code.kernels` lists those that thunks name.
  ModuleCode code;
};

// Where a kernel is in Scope::modules().
struct KernelId {
  int module = 0;
  int kernel = 0;
};

class Scope {
 public:
  // Any `file` in these has already been replaced by its contents.
  absl::Status AddBuffer(const proto::Buffer& buffer);
  absl::Status AddModule(const proto::Module& module);

  // Refuses an unknown name, a write to an input or constant, and a buffer in host memory unless that is allowed.
  // The operand is aligned to the element size.
  absl::StatusOr<Use> Find(std::string field, std::string_view name, Access access, bool allow_host = false) const;
  absl::StatusOr<KernelId> FindKernel(std::string_view module, const std::string& kernel);

  // Elements of these never move.
  const std::deque<Buffer>& buffers() const { return buffers_; }
  const std::deque<Module>& modules() const { return modules_; }
  int32_t slot_count() const { return slot_count_; }

 private:
  std::deque<Buffer> buffers_;
  std::deque<Module> modules_;
  absl::flat_hash_map<std::string, const Buffer*> buffers_by_name_;
  absl::flat_hash_map<std::string, int> modules_by_name_;
  absl::flat_hash_map<std::pair<int, std::string>, int> kernels_by_name_;
  int32_t slot_count_ = kFirstBufferSlot;
};

// Refuses `written` where it overlaps `other`, naming both.
absl::Status CheckDisjoint(const Use& written, const Use& other);
// Refuses a buffer that is not one element of one of `types`.
absl::Status CheckScalar(const Use& use, std::initializer_list<ElementType> types);

}  // namespace thunkrt
