// A sandbox's device memory: the part in use, and a wide margin on both sides in which a stray write harms nothing.
//
// The margins are too large to look at after each thunk. They hold a filler, and a mark in it stays until it is sought.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "device/stream.h"

namespace thunkrt::diagnose {

// Places are in bytes from the start of the part in use, and may be negative.
class Moat {
 public:
  // `stream` outlives it.
  explicit Moat(Stream& stream) : stream_(stream) {}

  // The address of so many bytes to use. Whatever else was in use becomes margin.
  absl::StatusOr<char*> Use(int64_t bytes);
  // A place that was written while it was margin, if any ever was.
  absl::StatusOr<std::optional<int64_t>> FindMark();
  // Whether that place is in a margin and written.
  absl::StatusOr<bool> IsMarked(int64_t place);

 private:
  static constexpr int64_t kMargin = 32 << 20;
  static constexpr int64_t kChunk = 1 << 20;

  char* start() const { return static_cast<char*>(memory_.data()) + kMargin; }
  int64_t end() const { return memory_.bytes() - kMargin; }
  absl::Status Wipe(int64_t from, int64_t to);
  absl::Status Search(int64_t from, int64_t to);

  Stream& stream_;
  const std::string clean_ = std::string(kChunk, '\x3C');
  Memory memory_;
  int64_t used_ = 0;
  std::optional<int64_t> mark_;
};

}  // namespace thunkrt::diagnose
