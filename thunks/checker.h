// Turns a program's thunk messages into checked thunks. It needs no device.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "format/program_file.h"
#include "thunks/scope.h"
#include "thunks/thunk.h"

namespace thunkrt {

class ThunkChecker {
 public:
  // `file` gives errors their name and line. Both outlive the checker, and `scope` also the thunks.
  ThunkChecker(Scope& scope, const ProgramFile& file) : scope_(scope), file_(file) {}

  // Checks `thunk` and those nested in it. `path` is its place in the program: "thunks[3]".
  absl::StatusOr<std::unique_ptr<const Thunk>> Check(const proto::Thunk& thunk, const std::string& path) {
    return Check(thunk, path, 0);
  }

 private:
  absl::StatusOr<std::unique_ptr<const Thunk>> Check(const proto::Thunk& thunk, const std::string& path, int depth);

  Scope& scope_;
  const ProgramFile& file_;
};

}  // namespace thunkrt
