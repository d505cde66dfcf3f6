// Finds the batches of a loop: dimensions that pass from operation to operation, as the one that vmap adds does.
//
// A partition only guides the speed. Wherever an array is needed in another form than it has, the teams exchange it.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "emitter/hlo/teams/rules.h"

namespace thunkrt::hlo {

// The default divides nothing, and is for one team.
struct Partition {
  int64_t members = 1;
  // Of the operations that each team does for its own chunk. It does the others in full.
  absl::flat_hash_map<const Node*, Rule> rules;
  // Of the values that are divided, in the loop's body and the bodies within it.
  absl::flat_hash_map<const Node*, int64_t> strides;

  int64_t StrideOf(const Node* value) const {
    const auto found = strides.find(value);
    return found != strides.end() ? found->second : kWhole;
  }
};

// The few most promising ones.
std::vector<Partition> FindPartitions(const Node& loop);

}  // namespace thunkrt::hlo
