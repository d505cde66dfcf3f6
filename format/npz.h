// NumPy's .npz archives, compressed or not. Arrays are read one at a time, and only when asked for.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "format/npy.h"

namespace thunkrt {

// Past kNpzExpansionFloor bytes, the arrays read from an archive may together be at most kMaxNpzExpansion times its
// file. Each counts once, from when it is first asked for, even if its ShapeCheck then stops the reading.
inline constexpr int64_t kNpzExpansionFloor = int64_t{1} << 28;
inline constexpr int64_t kMaxNpzExpansion = 100;

// One thread at a time may use it. Errors name the file.
class NpzFile {
 public:
  static absl::StatusOr<NpzFile> Open(const std::filesystem::path& path);

  // The keys, as saved.
  const std::vector<std::string>& names() const { return names_; }
  absl::StatusOr<HostArray> Read(const std::string& name, const ShapeCheck& check = {}) const;

 private:
  struct Archive;
  NpzFile() = default;

  std::string path_;
  std::shared_ptr<Archive> archive_;
  std::vector<std::string> names_;
};

}  // namespace thunkrt
