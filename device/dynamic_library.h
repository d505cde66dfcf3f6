// Shared libraries opened at run time.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace thunkrt {

class DynamicLibrary {
 public:
  // `name` is a path, or a soname, in which case a copy that the process has already loaded is the one used. Unless
  // `unload`, the library stays in the process when this object goes.
  static absl::StatusOr<DynamicLibrary> Open(const std::string& name, bool unload = false);

  template <typename T>
  absl::Status Find(const std::string& symbol, T*& address) const {
    absl::StatusOr<void*> found = FindAddress(symbol);
    if (found.ok()) address = reinterpret_cast<T*>(*found);
    return found.status();
  }

 private:
  explicit DynamicLibrary(std::shared_ptr<void> handle) : handle_(std::move(handle)) {}
  absl::StatusOr<void*> FindAddress(const std::string& symbol) const;

  std::shared_ptr<void> handle_;
};

}  // namespace thunkrt

// For a struct of a vendor's functions, from a list macro. Names pass through the vendor's own macros first, so that
// cuGraphAddNode finds cuGraphAddNode_v2 and has that function's type.
#define THUNKRT_DECLARE_FUNCTION(name) decltype(&::name) name = nullptr;
#define THUNKRT_QUOTE(name) #name
// Expects `library` and the struct `api` in scope.
#define THUNKRT_FIND_FUNCTION(name) RETURN_IF_ERROR(library.Find(THUNKRT_QUOTE(name), api.name));
