// The Python lines that instructions came from, as XLA prints them in `metadata` and in the tables before a module.
// All of that is optional, and whatever is missing or malformed only leaves a line unknown.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/container/flat_hash_map.h"

namespace thunkrt::hlo {

struct Source {
  // Empty if it is unknown.
  std::string_view file;
  int64_t line = 0;

  // Known, and not part of an installed package.
  bool is_users() const;
};

// It points into the module's text.
class SourceTables {
 public:
  // False if there is no table of that name.
  static bool IsTable(std::string_view name);
  void AddRow(std::string_view table, int64_t number, std::string_view row);

  // The innermost frame of the user's own code, or failing that the innermost of all. `text` holds an instruction's
  // metadata.
  Source Find(std::string_view text) const;

 private:
  using Rows = absl::flat_hash_map<int64_t, std::string_view>;

  Rows files_, locations_, frames_;
};

}  // namespace thunkrt::hlo
