#include "thunks/functions.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <deque>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "device/dynamic_library.h"

namespace thunkrt {
namespace {

absl::Status CallPlainFunction(const thunkrt_function& function, absl::Span<HostArray> operands,
                               absl::Span<HostArray> results) {
  std::deque<std::string> types;
  std::deque<thunkrt_call_buffer> buffers;
  std::vector<const thunkrt_call_buffer*> pointers;
  const auto add = [&](HostArray& array, bool writable) {
    const Shape& shape = array.shape();
    buffers.push_back({.struct_size = sizeof(thunkrt_call_buffer),
                       .data = array.data(),
                       .bytes = shape.bytes(),
                       .element_type = types.emplace_back(Name(shape.type)).c_str(),
                       .dims = shape.dims.data(),
                       .rank = shape.rank(),
                       .writable = writable});
    pointers.push_back(&buffers.back());
  };
  for (HostArray& operand : operands) add(operand, /*writable=*/false);
  for (HostArray& result : results) add(result, /*writable=*/true);
  char error[512] = {};
  thunkrt_call call{.struct_size = sizeof call,
                    .buffers = pointers.data(),
                    .buffer_count = pointers.size(),
                    .user_data = function.user_data,
                    .error = error,
                    .error_capacity = sizeof error - 1};
  const int code = function.run(&call);
  if (code == 0) return absl::OkStatus();
  return absl::UnknownError(error[0] ? error : absl::StrCat("it returned ", code));
}

}  // namespace

absl::Status FunctionRegistry::Register(const thunkrt_function& given) {
  if (given.struct_size < offsetof(thunkrt_function, user_data) + sizeof(void*)) {
    return Invalid("a function's struct_size is ", given.struct_size, "; set it to sizeof(thunkrt_function)");
  }
  thunkrt_function function{};
  std::memcpy(&function, &given, std::min(given.struct_size, sizeof function));
  if (!function.name || !function.platform || !function.run)
    return Invalid("a function needs a name, platform and run");
  const std::string name = std::exchange(function.name, nullptr);
  const std::string platform = std::exchange(function.platform, nullptr);
  if (platform == "callback") {
    if (function.prepare || function.release) return Invalid("callback \"", name, "\" can have no prepare or release");
    return AddCallback(name, {std::bind_front(CallPlainFunction, function)});
  }
  if (platform != "cuda" && platform != "host") {
    return Invalid("function \"", name, "\" is for platform \"", platform,
                   "\"; the platforms are cuda and host, or callback");
  }
  if (!functions_.try_emplace({name, platform}, function).second) {
    return Invalid("function \"", name, "\" is already registered for ", platform);
  }
  return absl::OkStatus();
}

absl::Status FunctionRegistry::AddCallback(const std::string& name, Callback callback) {
  if (name.empty() || !callback.function) return Invalid("a callback needs a name and a function");
  if (callbacks_.insert({name, std::move(callback)}).second) return absl::OkStatus();
  return Invalid("callback \"", name, "\" is already registered");
}

absl::StatusOr<std::map<std::string, Callback>> FunctionRegistry::FindCallbacks(
    absl::Span<const std::string> names) const {
  std::map<std::string, Callback> found;
  std::vector<std::string_view> missing;
  for (const std::string& name : names) {
    if (const auto known = callbacks_.find(name); known != callbacks_.end()) {
      found.insert(*known);
    } else {
      missing.push_back(name);
    }
  }
  if (missing.empty()) return found;
  return absl::NotFoundError(absl::StrCat("the program needs the callback", missing.size() > 1 ? "s" : "", " \"",
                                          absl::StrJoin(missing, "\", \""), "\"; give ",
                                          missing.size() > 1 ? "them" : "it", " to the executor, or load a plugin"));
}

absl::Status FunctionRegistry::LoadPlugin(const std::filesystem::path& path) {
  // With no folder in it, the loader would search its own paths instead of this one.
  THUNKRT_ASSIGN_OR_RETURN(const DynamicLibrary library, At("cannot load plugin", DynamicLibrary::Open("." / path)));
  decltype(&thunkrt_plugin_functions) list = nullptr;
  THUNKRT_RETURN_IF_ERROR(At("not a thunkrt plugin", library.Find("thunkrt_plugin_functions", list)));
  FunctionRegistry extended = *this;
  for (const thunkrt_function* const* function = list(); function && *function; ++function) {
    THUNKRT_RETURN_IF_ERROR(At(path.string(), extended.Register(**function)));
  }
  *this = std::move(extended);
  return absl::OkStatus();
}

absl::StatusOr<thunkrt_function> FunctionRegistry::Find(const std::string& name, const std::string& platform) const {
  if (const auto found = functions_.find({name, platform}); found != functions_.end()) return found->second;
  std::vector<std::string> known;
  known.reserve(functions_.size());
  for (const auto& [key, function] : functions_) known.push_back(absl::StrCat(key.first, " (", key.second, ")"));
  return absl::NotFoundError(absl::StrCat("no function \"", name, "\" is registered for ", platform, "; ",
                                          known.empty() ? "load the plugin that has it" : "there are ",
                                          absl::StrJoin(known, ", ")));
}

}  // namespace thunkrt
