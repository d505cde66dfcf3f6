// Lays temporaries and scratch out in one allocation, so that those whose lifetimes do not meet share memory.
//
// Sharing orders the commands that use the memory. So a small slot takes over memory only from commands that already
// precede its own, and leaves the overlap of independent branches alone. Large slots, whose commands fill the device
// anyway, are packed tightly, and so are small ones once they have taken 64 MiB.
#pragma once

#include <cstdint>
#include <vector>

#include "device/command.h"

namespace thunkrt {

struct ArenaLayout {
  int64_t bytes = 0;
  // For each slot; aligned to kMaxAlignment.
  std::vector<int64_t> offsets;
};

// `slot_bytes` is 0 for slots that are not in the arena. `compact` packs every slot tightly.
ArenaLayout LayOutArena(const Block& commands, absl::Span<const int64_t> slot_bytes, int32_t first_scratch_slot,
                        bool compact);

}  // namespace thunkrt
