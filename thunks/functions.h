// The functions that CustomCall and Callback thunks may name. A plain value: fill one, and give it to each executor
// that needs it.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "device/callback.h"
#include "thunks/custom_call_abi.h"

namespace thunkrt {

class FunctionRegistry {
 public:
  // Refuses a second function of one name and platform. `user_data` must outlive the executors that call it.
  absl::Status Register(const thunkrt_function& function);
  // Refuses a second callback of one name.
  absl::Status AddCallback(const std::string& name, Callback callback);
  // Registers all functions of a shared library, which then stays in the process.
  absl::Status LoadPlugin(const std::filesystem::path& path);

  // An error lists what is registered. The result's `name` and `platform` are null.
  absl::StatusOr<thunkrt_function> Find(const std::string& name, const std::string& platform) const;
  // An error names all that are missing.
  absl::StatusOr<std::map<std::string, Callback>> FindCallbacks(absl::Span<const std::string> names) const;

 private:
  std::map<std::pair<std::string, std::string>, thunkrt_function> functions_;
  std::map<std::string, Callback> callbacks_;
};

}  // namespace thunkrt
