#include "thunks/lowering.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"

namespace thunkrt {

void Lowering::Add(Command command) {
  if (command.origin == nullptr) {
    command.origin = &current_->where();
    command.flops = current_->flops();
  }
  block_.push_back(std::move(command));
  ++command_count_;
}

Operand Lowering::Scratch(int64_t bytes) {
  const auto slot = static_cast<int32_t>(first_scratch_slot_ + scratch_bytes_.size());
  scratch_bytes_.push_back(bytes);
  return {.slot = slot, .bytes = bytes, .access = Access::kReadWrite, .alignment = kMaxAlignment};
}

absl::Status Lowering::Lower(const ThunkList& thunks) {
  for (const auto& thunk : thunks) {
    if (before_thunk_) before_thunk_(*thunk);
    const Thunk* parent = std::exchange(current_, thunk.get());
    absl::Status status = thunk->Lower(*this);
    current_ = parent;
    if (status.ok()) status = CheckCommandCount();
    // Only the innermost thunk is named, since its path holds the others.
    if (!status.ok()) return std::exchange(blamed_, true) ? status : At(thunk->where(), status);
  }
  return absl::OkStatus();
}

absl::StatusOr<Block> Lowering::LowerToBlock(const ThunkList& thunks) {
  Block outer = std::exchange(block_, {});
  ++open_blocks_;
  THUNKRT_RETURN_IF_ERROR(Lower(thunks));
  --open_blocks_;
  return std::exchange(block_, std::move(outer));
}

absl::Status Lowering::Duplicate(const Block& commands, Block& to) {
  ForEachCommand(commands, [&](const Command&) { ++command_count_; });
  THUNKRT_RETURN_IF_ERROR(CheckCommandCount());
  // With scratch of its own, which then does not live from one copy to the other.
  absl::flat_hash_map<int32_t, int32_t> new_slots;
  const auto renew = [&](const auto& self, Command& command) -> void {
    for (Operand& operand : command.operands) {
      if (operand.slot < first_scratch_slot_) continue;
      const auto [entry, is_new] = new_slots.try_emplace(operand.slot);
      if (is_new) entry->second = Scratch(scratch_bytes_[operand.slot - first_scratch_slot_]).slot;
      operand.slot = entry->second;
    }
    for (Block& block : command.blocks) {
      for (Command& inner : block) self(self, inner);
    }
  };
  for (const Command& command : commands) renew(renew, to.emplace_back(command));
  return absl::OkStatus();
}

absl::Status Lowering::CheckCommandCount() const {
  if (command_count_ <= kMaxCommands) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the program is over the limit of ", kMaxCommands,
                                                   " launches and calls (a While's condition counts twice)"));
}

}  // namespace thunkrt
