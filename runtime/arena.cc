#include "runtime/arena.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/math.h"
#include "runtime/dependencies.h"
#include "runtime/lifetimes.h"

namespace thunkrt {
namespace {

constexpr int64_t kMaxSmallSlotBytes = int64_t{4} << 20;
constexpr int64_t kMaxSmallPoolBytes = int64_t{64} << 20;
// Overlap gives way where it would take more than twice the memory, and more than this.
constexpr int64_t kFreeOverlapBytes = int64_t{8} << 20;
// Past this and a twentieth of the memory, overlap gives way.
constexpr int64_t kMaxOverlapBytes = 16 << 20;
// Repacking takes quadratic time, and must not overflow.
constexpr size_t kMaxRepackedSlots = 4096;
constexpr int64_t kMaxRepackedBytes = int64_t{1} << 48;
// How many free blocks a small slot looks at, the most recently freed first.
constexpr int kMaxCandidates = 64;

// Best fit, joining free neighbours.
class PackedPool {
 public:
  int64_t bytes() const { return top_; }

  int64_t Take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      Remove(by_offset_.find(offset));
      if (size > bytes) Give(offset + bytes, size - bytes);
      return offset;
    }
    int64_t offset = top_;
    if (!by_offset_.empty()) {
      if (const auto last = std::prev(by_offset_.end()); last->first + last->second == top_) offset -= Remove(last);
    }
    // Far past any device's memory the layout no longer matters, only that it is refused.
    top_ = std::min(offset + bytes, int64_t{1} << 60);
    return offset;
  }

  void Give(int64_t offset, int64_t bytes) {
    if (const auto next = by_offset_.find(offset + bytes); next != by_offset_.end()) bytes += Remove(next);
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      if (--before; before->first + before->second == offset) {
        offset = before->first;
        bytes += Remove(before);
      }
    }
    if (by_offset_.emplace(offset, bytes).second) by_size_.emplace(bytes, offset);
  }

 private:
  int64_t Remove(std::map<int64_t, int64_t>::iterator block) {
    const int64_t bytes = block->second;
    by_size_.erase({bytes, block->first});
    by_offset_.erase(block);
    return bytes;
  }

  int64_t top_ = 0;
  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

// Whole blocks, handed on only along dependencies that exist anyway.
class OrderedPool {
 public:
  struct Piece {
    int64_t offset;
    int64_t bytes;
  };

  // The last slots are `split_from` others. Their commands keep the order that sharing a slot gave them.
  OrderedPool(const Block& commands, size_t slot_count, absl::Span<const int32_t> split_from)
      : places_(slot_count), tracker_(places_), users_(slot_count), first_users_(slot_count) {
    for (int32_t slot = 0; slot < slot_count; ++slot) places_[slot].region = slot;
    for (size_t i = 0; i < split_from.size(); ++i) places_[slot_count - split_from.size() + i].region = split_from[i];
    int32_t position = 0;
    ForEachCommand(commands, [&](const Command& command) {
      tracker_.Add(command.operands);
      for (const Operand& operand : command.operands) {
        if (users_[operand.slot].empty()) first_users_[operand.slot] = position;
        tracker_.Extend(users_[operand.slot], position);
      }
      ++position;
    });
  }

  int64_t bytes() const { return top_; }

  std::optional<Piece> Take(int32_t slot, int64_t bytes) {
    const auto precedes = [&](int32_t user) { return tracker_.Precedes(user, first_users_[slot]); };
    auto block = free_.lower_bound(bytes);
    for (int looked = 0; block != free_.end() && block->first <= 4 * bytes && looked < kMaxCandidates;
         ++block, ++looked) {
      if (!std::ranges::all_of(users_[block->second.last_slot], precedes)) continue;
      const Piece piece{block->second.offset, block->first};
      free_.erase(block);
      return piece;
    }
    if (top_ + bytes > kMaxSmallPoolBytes) return std::nullopt;
    return Piece{std::exchange(top_, top_ + bytes), bytes};
  }

  void Give(int32_t slot, const Piece& piece) {
    free_.emplace_hint(free_.lower_bound(piece.bytes), piece.bytes, Free{piece.offset, slot});
  }

 private:
  struct Free {
    int64_t offset;
    int32_t last_slot;
  };

  std::vector<Place> places_;
  DependencyTracker tracker_;
  std::vector<DependencyTracker::Frontier> users_;
  std::vector<int32_t> first_users_;
  std::multimap<int64_t, Free> free_;
  int64_t top_ = 0;
};

// Taking slots as they come leaves gaps. This places the largest first, each as low as those that are live with it
// allow, and keeps that layout if it is under `bytes`. Gives the size.
int64_t Repack(std::vector<int32_t> slots, absl::Span<const int64_t> slot_bytes, const std::vector<Lifetime>& lifetimes,
               int64_t bytes, std::vector<int64_t>& offsets) {
  if (bytes <= kFreeOverlapBytes || bytes > kMaxRepackedBytes || slots.size() > kMaxRepackedSlots) return bytes;
  std::ranges::stable_sort(slots, std::greater(), [&](int32_t slot) { return slot_bytes[slot]; });
  // Offsets and slots, in order.
  std::vector<std::pair<int64_t, int32_t>> placed;
  int64_t top = 0;
  for (const int32_t slot : slots) {
    int64_t offset = 0;
    for (const auto& [start, other] : placed) {
      if (start >= offset + slot_bytes[slot]) break;
      if (lifetimes[other].begin <= lifetimes[slot].end && lifetimes[slot].begin <= lifetimes[other].end)
        offset = std::max(offset, start + RoundUp(slot_bytes[other], kMaxAlignment));
    }
    placed.insert(std::ranges::upper_bound(placed, std::pair(offset, slot)), {offset, slot});
    top = std::max(top, offset + RoundUp(slot_bytes[slot], kMaxAlignment));
  }
  if (top >= bytes) return bytes;
  for (const auto& [offset, slot] : placed) offsets[slot] = offset;
  return top;
}

ArenaLayout PlaceSlots(const Block& commands, absl::Span<const int64_t> slot_bytes, int32_t first_scratch_slot,
                       bool compact, LiveRanges ranges) {
  const std::vector<Lifetime> lifetimes = FindLifetimes(commands, slot_bytes, first_scratch_slot);
  // The time, whether the slot ends then, its size negated so that the largest is placed first, and the slot.
  std::vector<std::tuple<int32_t, bool, int64_t, int32_t>> events;
  for (int32_t slot = 0; slot < slot_bytes.size(); ++slot) {
    if (slot_bytes[slot] == 0 || lifetimes[slot].begin < 0) continue;
    events.emplace_back(lifetimes[slot].begin, false, -slot_bytes[slot], slot);
    events.emplace_back(lifetimes[slot].end, true, 0, slot);
  }
  std::ranges::sort(events);

  PackedPool packed;
  std::vector<int32_t> packed_slots;
  OrderedPool ordered(commands, slot_bytes.size(), ranges.split_from());
  std::vector<std::optional<OrderedPool::Piece>> pieces(slot_bytes.size());
  ArenaLayout layout{.offsets = std::vector<int64_t>(slot_bytes.size()), .ranges = std::move(ranges)};
  for (const auto& [time, ends, rank, slot] : events) {
    const int64_t bytes = RoundUp(slot_bytes[slot], kMaxAlignment);
    if (!ends) {
      if (!compact && bytes <= kMaxSmallSlotBytes) pieces[slot] = ordered.Take(slot, bytes);
      if (!pieces[slot]) layout.offsets[slot] = packed.Take(bytes);
    } else if (pieces[slot]) {
      ordered.Give(slot, *pieces[slot]);
    } else {
      packed.Give(layout.offsets[slot], bytes);
      packed_slots.push_back(slot);
    }
  }
  const int64_t packed_bytes = Repack(std::move(packed_slots), slot_bytes, lifetimes, packed.bytes(), layout.offsets);
  for (int32_t slot = 0; slot < slot_bytes.size(); ++slot) {
    if (pieces[slot]) layout.offsets[slot] = packed_bytes + pieces[slot]->offset;
  }
  layout.bytes = packed_bytes + ordered.bytes();
  return layout;
}

ArenaLayout ChooseLayout(const Block& commands, absl::Span<const int64_t> slot_bytes, int32_t first_scratch_slot,
                         bool compact, const LiveRanges& ranges) {
  ArenaLayout layout = PlaceSlots(commands, slot_bytes, first_scratch_slot, compact, ranges);
  if (compact || layout.bytes <= kFreeOverlapBytes) return layout;
  ArenaLayout smallest = PlaceSlots(commands, slot_bytes, first_scratch_slot, /*compact=*/true, ranges);
  const int64_t extra = layout.bytes - smallest.bytes;
  return extra > smallest.bytes || extra > kMaxOverlapBytes + smallest.bytes / 20 ? smallest : layout;
}

}  // namespace

void ArenaLayout::Relocate(Block& commands) const {
  ranges.ForEachSplitUse(commands, [&](Operand& operand, int32_t new_slot) {
    operand.offset += offsets[new_slot] - offsets[operand.slot];
  });
}

ArenaLayout LayOutArena(const Block& commands, absl::Span<const int64_t> slot_bytes, int32_t first_scratch_slot,
                        bool compact) {
  LiveRanges ranges(commands, slot_bytes, first_scratch_slot);
  if (ranges.split_from().empty()) return ChooseLayout(commands, slot_bytes, first_scratch_slot, compact, {});
  Block renamed = commands;
  std::vector<int64_t> bytes(slot_bytes.begin(), slot_bytes.end());
  ranges.Rename(renamed, bytes);
  return ChooseLayout(renamed, bytes, first_scratch_slot, compact, ranges);
}

}  // namespace thunkrt
