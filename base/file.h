// Whole-file reading and writing. Errors name the path and the system's reason.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace thunkrt {

// Refuses a file of more than `max_bytes` without reading it to its end.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, int64_t max_bytes = (int64_t{1} << 31) - 1);

// Writes the pieces one after another. Other processes see the old file or the whole new one, never a part.
absl::Status WriteFile(const std::filesystem::path& path, absl::Span<const std::string_view> pieces);

// A new folder that only its user can enter, removed with its contents on destruction.
class TemporaryDirectory {
 public:
  // An empty `parent` is the system's folder for temporary files.
  static absl::StatusOr<TemporaryDirectory> Create(const std::filesystem::path& parent = {});
  TemporaryDirectory(TemporaryDirectory&& other) noexcept { path_.swap(other.path_); }
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  explicit TemporaryDirectory(std::filesystem::path path) : path_(std::move(path)) {}
  std::filesystem::path path_;
};

}  // namespace thunkrt
