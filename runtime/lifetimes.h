// When each slot holds a value that is still needed.
#pragma once

#include <cstdint>
#include <vector>

#include "device/command.h"

namespace thunkrt {

// Commands are numbered as ForEachCommand() visits them.
struct Lifetime {
  // Both inclusive; -1 for a slot that nothing uses.
  int32_t begin = -1;
  int32_t end = -1;
};

// What a slot holds may be carried from one trip of a loop to the next, and then lives for the whole loop, unless each
// trip begins by writing all of it unconditionally. Slots from `first_scratch_slot` on carry nothing.
std::vector<Lifetime> FindLifetimes(const Block& commands, absl::Span<const int64_t> slot_bytes,
                                    int32_t first_scratch_slot);

}  // namespace thunkrt
