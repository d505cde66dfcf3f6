// The addresses that a recording was last given, for just the slots that it uses.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "device/command.h"

namespace thunkrt {

class SlotSnapshot {
 public:
  SlotSnapshot(absl::Span<const Command> commands, Slots slots) {
    ForEachCommand(commands, [&](const Command& command) {
      for (const Operand& operand : command.operands) entries_.push_back({operand.slot, slots[operand.slot]});
    });
    std::ranges::sort(entries_, {}, &Entry::slot);
    entries_.erase(std::ranges::unique(entries_, {}, &Entry::slot).begin(), entries_.end());
    entries_.shrink_to_fit();
  }

  bool Matches(Slots slots) const {
    return std::ranges::all_of(entries_, [&](const Entry& entry) { return slots[entry.slot] == entry.address; });
  }
  // `slot` is one that the commands use.
  void* operator[](int32_t slot) const { return std::ranges::lower_bound(entries_, slot, {}, &Entry::slot)->address; }

  void Update(Slots slots) {
    for (Entry& entry : entries_) entry.address = slots[entry.slot];
  }
  // Grows `table` if need be.
  void WriteInto(std::vector<void*>& table) const {
    if (!entries_.empty() && table.size() <= entries_.back().slot) table.resize(entries_.back().slot + 1);
    for (const Entry& entry : entries_) table[entry.slot] = entry.address;
  }

 private:
  struct Entry {
    int32_t slot;
    void* address;
  };
  std::vector<Entry> entries_;
};

}  // namespace thunkrt
