#include "runtime/guard.h"

#include <algorithm>

namespace thunkrt {
namespace {

// Copies, fills and the vendors' libraries take any data, and a While looks for a stop before its first trip.
bool NeedsGuard(const Command& command) {
  const auto* call = command.get<Command::Call>();
  return command.get<Command::Launch>() || command.get<Command::Switch>() || (call && call->foreign);
}

// Whether it, or a command nested in it, reads the stop flag; or else whether one may raise it.
bool UsesStopFlag(const Command& command, bool to_raise) {
  bool uses = false;
  ForEachCommand({&command, 1}, [&](const Command& inner) {
    for (const Operand& operand : inner.operands)
      uses |= operand.slot == kStopSlot && operand.bytes > 0 && (operand.writes() || !to_raise);
  });
  return uses;
}

}  // namespace

bool IsStoppable(const Command& command) { return UsesStopFlag(command, /*to_raise=*/false); }

// A command's level is the most stoppable commands on any path to it. Each level gets one guard, so loops that
// overlapped still do, and guards do not nest.
bool AddGuards(Block& commands) {
  if (std::ranges::none_of(commands, IsStoppable)) return false;
  std::vector<Block> levels;
  std::vector<size_t> level_after;
  // Of all that follows an Assert.
  size_t least_level = 0;
  size_t first_after_assert = commands.size() + 1;
  for (Command& command : commands) {
    for (Block& block : command.blocks) AddGuards(block);
    size_t level = least_level;
    for (const int32_t earlier : command.after) level = std::max(level, level_after[earlier]);
    level_after.push_back(level + IsStoppable(command));
    if (UsesStopFlag(command, /*to_raise=*/true)) {
      least_level = level + 1;
      first_after_assert = std::min(first_after_assert, least_level);
    }
    levels.resize(std::max(levels.size(), level + 1));
    levels[level].push_back(std::move(command));
  }
  commands = std::move(levels[0]);
  for (size_t i = 1; i < levels.size(); ++i) {
    Block& level = levels[i];
    // A While's first look may come while the kernel before it still runs, which is too soon to see an Assert fail.
    const bool has_early_look = i >= first_after_assert && std::ranges::any_of(level, IsLoop);
    if (std::ranges::none_of(level, NeedsGuard) && !has_early_look) {
      std::ranges::move(level, std::back_inserter(commands));
      continue;
    }
    commands.push_back(MakeGuard(std::move(level)));
  }
  return true;
}

}  // namespace thunkrt
