// Arrays in safetensors files, which may be too large to read whole.
//
// An array of up to 8 bits an element that the format cannot name, such as one of s4, is kept as its bytes: a U8 tensor
// whose rows are the array's, or which has one dimension if those do not fill whole bytes.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/input_file.h"
#include "format/host_array.h"

namespace thunkrt {

// Immutable. Errors name the file.
class SafetensorsFile {
 public:
  // Refuses a file that is cut off, naming a tensor that is not all there.
  static absl::StatusOr<std::shared_ptr<const SafetensorsFile>> Open(const std::filesystem::path& path);

  // The offset in file() of a tensor that has exactly this shape.
  absl::StatusOr<int64_t> Find(std::string_view name, const Shape& shape) const;
  const InputFile& file() const { return file_; }

 private:
  struct Entry {
    std::string dtype;
    std::vector<int64_t> dims;
    // In the bytes after the header.
    int64_t begin = 0;
    int64_t end = 0;
  };

  explicit SafetensorsFile(InputFile file) : file_(std::move(file)) {}
  absl::Status ParseHeader(std::string_view text);
  absl::StatusOr<int64_t> OffsetOf(std::string_view name, const Shape& shape) const;

  InputFile file_;
  int64_t data_offset_ = 0;
  absl::flat_hash_map<std::string, Entry> entries_;
};

// Whole or not at all. The format has no c128.
absl::Status WriteSafetensors(const std::filesystem::path& path, const std::map<std::string, HostArray>& tensors);

}  // namespace thunkrt
