// The commands that solve one problem, written against stand-ins for its operands, so that they can be tried on scratch
// memory and then serve every thunk with that problem.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "device/command.h"

namespace thunkrt {

// Like `operands`, but each at the start of a slot of its own, counted from kFirstBufferSlot.
std::vector<Operand> StandIns(absl::Span<const Operand> operands);

class Recipe final : public CommandSink {
 public:
  // Scratch gets the slots after those of the stand-ins.
  explicit Recipe(size_t operand_count) : operand_count_(operand_count) {}

  // Each command comes `after` the one before.
  void Add(Command command) override;
  Operand Scratch(int64_t bytes) override;

  const Block& commands() const { return commands_; }
  const std::vector<int64_t>& scratch_bytes() const { return scratch_bytes_; }

 private:
  size_t operand_count_;
  Block commands_;
  std::vector<int64_t> scratch_bytes_;
};

// Adds the recipe's commands, on `operands` and on new scratch. Its Calls keep the recipe alive.
void Follow(const std::shared_ptr<const Recipe>& recipe, std::vector<Operand> operands, CommandSink& sink);

}  // namespace thunkrt
