#include "runtime/dependencies.h"

#include <algorithm>

namespace thunkrt {
namespace {

// A read that spans more segments than this merges them, which may order more than it must but bounds the work.
constexpr int kMaxSegmentsPerRead = 256;

}  // namespace

void DependencyTracker::Extend(Frontier& frontier, int32_t command) const {
  if (std::ranges::any_of(frontier, [&](int32_t other) { return Precedes(command, other); })) return;
  absl::erase_if(frontier, [&](int32_t other) { return Precedes(other, command); });
  frontier.push_back(command);
}

DependencyTracker::Segments::iterator DependencyTracker::Split(const Place& at) {
  const auto next = segments_.upper_bound(at);
  return segments_.try_emplace(next, at, std::prev(next)->second);
}

auto DependencyTracker::Cover(const Operand& operand) -> std::pair<Segments::iterator, Segments::iterator> {
  const auto [region, offset] = places_[operand.slot];
  const auto end = Split({region, offset + operand.offset + operand.bytes});
  const auto begin = Split({region, offset + operand.offset});
  if (operand.writes() || std::distance(begin, end) <= kMaxSegmentsPerRead) return {begin, end};
  for (auto segment = std::next(begin); segment != end; segment = segments_.erase(segment)) {
    for (const int32_t writer : segment->second.writers) Extend(begin->second.writers, writer);
    for (const int32_t reader : segment->second.readers) Extend(begin->second.readers, reader);
  }
  return {begin, end};
}

void DependencyTracker::AssignLane(Frontier& after) {
  const auto command = static_cast<int32_t>(lanes_.size());
  const auto follows = [&](int32_t end) {
    return std::ranges::any_of(after, [&](int32_t other) { return Precedes(end, other); });
  };
  auto lane = std::ranges::find_if(lane_ends_, follows);
  if (lane == lane_ends_.end() && lane_ends_.size() < kLanes) {
    lane = lane_ends_.insert(lane, command);
  } else if (lane == lane_ends_.end()) {
    // The oldest is the likeliest to have ended.
    lane = std::ranges::min_element(lane_ends_);
    Extend(after, *lane);
  }
  *lane = command;
  lanes_.push_back(lane - lane_ends_.begin());
  std::array<int32_t, kLanes> clock{};
  for (const int32_t earlier : after) {
    for (int i = 0; i < kLanes; ++i) clock[i] = std::max(clock[i], clocks_[earlier][i]);
  }
  clock[lanes_.back()] = command + 1;
  clocks_.push_back(clock);
}

DependencyTracker::Frontier DependencyTracker::Add(absl::Span<const Operand> operands) {
  Frontier after;
  for (const Operand& operand : operands) {
    if (operand.bytes == 0) continue;
    for (auto [segment, end] = Cover(operand); segment != end; ++segment) {
      for (const int32_t writer : segment->second.writers) Extend(after, writer);
      if (!operand.writes()) continue;
      for (const int32_t reader : segment->second.readers) Extend(after, reader);
    }
  }
  const auto command = static_cast<int32_t>(lanes_.size());
  AssignLane(after);
  for (const Operand& operand : operands) {
    if (operand.bytes == 0) continue;
    auto [segment, end] = Cover(operand);
    if (operand.writes()) {
      segment->second = {.writers = {command}};
      segments_.erase(std::next(segment), end);
    } else {
      for (; segment != end; ++segment) Extend(segment->second.readers, command);
    }
  }
  return after;
}

void Order(absl::Span<Command> commands, absl::Span<const Place> places, bool overlap) {
  DependencyTracker tracker(places);
  std::vector<Operand> operands;
  for (int32_t i = 0; i < commands.size(); ++i) {
    Command& command = commands[i];
    for (Block& block : command.blocks) Order(absl::MakeSpan(block), places, overlap);
    command.after.clear();
    if (!overlap) {
      if (i > 0) command.after.push_back(i - 1);
      continue;
    }
    operands.clear();
    ForEachCommand({&command, 1}, [&](const Command& inner) {
      operands.insert(operands.end(), inner.operands.begin(), inner.operands.end());
    });
    const DependencyTracker::Frontier after = tracker.Add(operands);
    command.after.assign(after.begin(), after.end());
  }
}

void ChainConditionals(absl::Span<Command> commands, bool in_body) {
  // For each command, the last one with blocks that it is or follows.
  std::vector<int32_t> follows(commands.size(), -1);
  int32_t previous = -1;
  for (int32_t i = 0; i < commands.size(); ++i) {
    Command& command = commands[i];
    for (const int32_t earlier : command.after) follows[i] = std::max(follows[i], follows[earlier]);
    if (command.blocks.empty()) continue;
    for (Block& block : command.blocks) ChainConditionals(absl::MakeSpan(block), /*in_body=*/true);
    if (in_body && follows[i] != previous) command.after.push_back(previous);
    follows[i] = previous = i;
  }
}

}  // namespace thunkrt
