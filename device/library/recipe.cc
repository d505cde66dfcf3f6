#include "device/library/recipe.h"

namespace thunkrt {

std::vector<Operand> StandIns(absl::Span<const Operand> operands) {
  std::vector<Operand> stand_ins(operands.begin(), operands.end());
  int32_t slot = kFirstBufferSlot;
  for (Operand& operand : stand_ins) {
    operand.slot = slot++;
    operand.offset = 0;
  }
  return stand_ins;
}

void Recipe::Add(Command command) {
  command.after.clear();
  if (!commands_.empty()) command.after.push_back(static_cast<int32_t>(commands_.size() - 1));
  commands_.push_back(std::move(command));
}

Operand Recipe::Scratch(int64_t bytes) {
  const auto slot = static_cast<int32_t>(kFirstBufferSlot + operand_count_ + scratch_bytes_.size());
  scratch_bytes_.push_back(bytes);
  return {.slot = slot, .bytes = bytes, .access = Access::kReadWrite, .alignment = kMaxAlignment};
}

void Follow(const std::shared_ptr<const Recipe>& recipe, std::vector<Operand> operands, CommandSink& sink) {
  for (const int64_t bytes : recipe->scratch_bytes()) operands.push_back(sink.Scratch(bytes));
  for (Command command : recipe->commands()) {
    command.after.clear();
    for (Operand& operand : command.operands) {
      operand = operands[operand.slot - kFirstBufferSlot].Slice(operand.offset, operand.bytes).With(operand.access);
    }
    if (auto* call = std::get_if<Command::Call>(&command.action)) call->operation = {recipe, call->operation.get()};
    sink.Add(std::move(command));
  }
}

}  // namespace thunkrt
