// Results that are slow to make, kept on disk between processes.
//
// Any number of threads and processes may share a folder. The cache is only ever a shortcut: a damaged entry is a
// miss, and a full or read-only disk stores nothing. Entries are native code, so a folder that another user owns or
// may write to is not used.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/types/span.h"

namespace thunkrt {

class DiskCache {
 public:
  // $XDG_CACHE_HOME/thunkrt or ~/.cache/thunkrt; empty if neither variable is set.
  static std::filesystem::path DefaultDirectory();

  // An empty `directory` keeps nothing. Past `max_bytes`, the entries used longest ago are dropped.
  explicit DiskCache(std::filesystem::path directory, int64_t max_bytes = int64_t{1} << 30)
      : directory_(std::move(directory)), max_bytes_(max_bytes) {}

  // A key is everything that the value depends on.
  std::optional<std::string> Find(absl::Span<const std::string_view> key) const;
  void Store(absl::Span<const std::string_view> key, std::string_view value) const;

 private:
  std::filesystem::path directory_;
  int64_t max_bytes_;
};

}  // namespace thunkrt
