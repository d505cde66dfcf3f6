// Where a value on the command line comes from: a literal, a .npy file, or an array of an archive.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "format/npz.h"

namespace thunkrt::cli {

struct Port;

struct Source {
  std::string value;
  std::optional<NpzFile> archive;
  std::string key;

  bool IsOneNumber() const;
  // The value, converted to the port's element type. An error begins with `where`.
  absl::StatusOr<HostArray> Read(const std::string& where, const Port& port) const;
  // Its dimensions, without reading the elements. A single number has none, although it can fill any buffer.
  absl::StatusOr<std::vector<int64_t>> Dimensions() const;
};

}  // namespace thunkrt::cli
