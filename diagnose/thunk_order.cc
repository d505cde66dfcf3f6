#include "diagnose/thunk_order.h"

#include <algorithm>

#include "diagnose/outline.h"
#include "runtime/dependencies.h"
#include "runtime/schedule.h"
#include "runtime/slot_table.h"

namespace thunkrt::diagnose {
namespace {

void AddHostDriven(const std::vector<Step>& steps, absl::flat_hash_set<const std::string*>& origins) {
  for (const Step& step : steps) {
    if (!step.recorded) origins.insert(step.commands[0].origin);
    for (const std::vector<Step>& block : step.blocks) AddHostDriven(block, origins);
  }
}

// Moves thunks so that each comes after those that it follows. An edge that closes a cycle is dropped.
void SortByEdges(absl::Span<Command> thunks) {
  constexpr int32_t kUnseen = -1, kOpen = -2;
  std::vector<int32_t> places(thunks.size(), kUnseen);
  std::vector<int32_t> stack;
  for (auto i = static_cast<int32_t>(thunks.size()); i > 0; --i) stack.push_back(i - 1);
  Block sorted;
  while (!stack.empty()) {
    const int32_t top = stack.back();
    std::vector<int32_t>& after = thunks[top].after;
    if (places[top] == kUnseen) {
      places[top] = kOpen;
      std::erase_if(after, [&](int32_t other) { return places[other] == kOpen; });
      stack.insert(stack.end(), after.begin(), after.end());
      continue;
    }
    stack.pop_back();
    if (places[top] != kOpen) continue;
    for (int32_t& other : after) other = places[other];
    places[top] = static_cast<int32_t>(sorted.size());
    sorted.push_back(std::move(thunks[top]));
  }
  std::ranges::move(sorted, thunks.begin());
}

}  // namespace

ThunkOrder::ThunkOrder(const Executor& executor) : executor_(executor) { Read(executor.schedule().steps); }

void ThunkOrder::Read(const std::vector<Step>& steps) {
  for (const Step& step : steps) {
    if (step.recorded) Read(step.commands, nullptr, /*nested=*/false, {});
    for (const std::vector<Step>& block : step.blocks) Read(block);
  }
}

void ThunkOrder::Read(const Block& block, Origin owner, bool nested, const std::vector<Origin>& before) {
  for (const Command& command : block) {
    if (command.blocks.empty()) continue;
    std::vector<Origin> follows = before;
    for (const int32_t index : command.after) {
      const Command& earlier = block[index];
      if (nested && !earlier.blocks.empty() && !earlier.get<Command::Guard>()) follows.push_back(earlier.origin);
    }
    if (command.get<Command::Guard>()) {
      Read(command.blocks[0], owner, /*nested=*/true, follows);
      continue;
    }
    // Of unrolled trips, only the first counts.
    follows_.try_emplace({owner, command.origin}, std::move(follows));
    for (const Block& inner : command.blocks) Read(inner, command.origin, /*nested=*/true, {});
  }
}

void ThunkOrder::Apply(absl::Span<Command> thunks) const {
  Order(thunks, executor_.slots().places(), executor_.options().overlap);
  if (executor_.options().overlap) Chain(thunks, nullptr);
}

void ThunkOrder::Chain(absl::Span<Command> thunks, Origin owner) const {
  // A loop that was unrolled in full stands for the loops and branches in it.
  absl::flat_hash_map<Origin, int32_t> holders;
  std::vector<std::pair<int32_t, Origin>> waits;
  for (int32_t i = 0; i < thunks.size(); ++i) {
    const Origin inner = follows_.contains({owner, thunks[i].origin}) ? thunks[i].origin : owner;
    for (Block& block : thunks[i].blocks) Chain(absl::MakeSpan(block), inner);
    ForEachCommand({&thunks[i], 1}, [&](const Command& command) {
      const auto found = follows_.find({owner, command.origin});
      if (found == follows_.end() || !holders.emplace(command.origin, i).second) return;
      for (const Origin earlier : found->second) waits.emplace_back(i, earlier);
    });
  }
  for (const auto& [later, origin] : waits) {
    const auto earlier = holders.find(origin);
    std::vector<int32_t>& after = thunks[later].after;
    if (earlier != holders.end() && std::ranges::count(after, earlier->second) == 0) after.push_back(earlier->second);
  }
  SortByEdges(thunks);
}

Block MergeByThunk(const Block& commands) {
  Block merged;
  for (const absl::Span<const Command> parts : SplitByThunk(commands)) {
    Command& whole = merged.emplace_back(Command{.action = parts[0].action, .origin = parts[0].origin});
    for (const Command& part : parts) {
      whole.operands.insert(whole.operands.end(), part.operands.begin(), part.operands.end());
      for (const Block& block : part.blocks) whole.blocks.push_back(MergeByThunk(block));
    }
  }
  return merged;
}

absl::flat_hash_set<const std::string*> FindHostDriven(const Executor& executor) {
  absl::flat_hash_set<const std::string*> origins;
  AddHostDriven(executor.schedule().steps, origins);
  return origins;
}

}  // namespace thunkrt::diagnose
