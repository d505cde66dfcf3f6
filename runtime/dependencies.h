// Finds which commands must wait for which, from the bytes that they touch. The time is linear in their number.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "device/command.h"

namespace thunkrt {

// Where a slot lies. Slots can overlap only within one region.
struct Place {
  int32_t region = 0;
  int64_t offset = 0;

  auto operator<=>(const Place&) const = default;
};

class DependencyTracker {
 public:
  // At most this many commands are ever left unordered with one another; more would not run at once anyway.
  static constexpr int kLanes = 32;

  // Commands by their numbers, none of which precedes another.
  using Frontier = absl::InlinedVector<int32_t, 2>;

  // `places` has an entry for each slot, and outlives the tracker.
  explicit DependencyTracker(absl::Span<const Place> places) : places_(places) {}

  // Adds the next command, numbered from 0, and gives the fewest earlier ones that it must directly follow.
  Frontier Add(absl::Span<const Operand> operands);

  // Whether `later` is `earlier` or follows it, directly or not.
  bool Precedes(int32_t earlier, int32_t later) const { return clocks_[later][lanes_[earlier]] > earlier; }
  void Extend(Frontier& frontier, int32_t command) const;

 private:
  // Bytes that all have one history. It reaches to the start of the next.
  struct Segment {
    Frontier writers;
    Frontier readers;
  };
  using Segments = std::map<Place, Segment>;

  Segments::iterator Split(const Place& at);
  std::pair<Segments::iterator, Segments::iterator> Cover(const Operand& operand);
  void AssignLane(Frontier& after);

  absl::Span<const Place> places_;
  Segments segments_ = {{Place{-1, 0}, {}}};
  // Each command is on a lane, and follows the one before it there. Its clock holds, for each lane, one more than the
  // number of the last command there that precedes it.
  std::vector<uint8_t> lanes_;
  std::vector<std::array<int32_t, kLanes>> clocks_;
  std::vector<int32_t> lane_ends_;
};

// Sets `after` in `commands` and in the blocks nested in them. A loop or branch touches all that its commands do.
// Without `overlap`, each command follows the one before it.
void Order(absl::Span<Command> commands, absl::Span<const Place> places, bool overlap);

// Then makes each loop, branch or guard that is inside another follow the one before it in its block: two of them side
// by side there can hang a GPU (docs/limits.md). Other commands still overlap with them.
void ChainConditionals(absl::Span<Command> commands, bool in_body = false);

}  // namespace thunkrt
