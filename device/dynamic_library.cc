#include "device/dynamic_library.h"

#include <dlfcn.h>

namespace thunkrt {

absl::StatusOr<DynamicLibrary> DynamicLibrary::Open(const std::string& name, bool unload) {
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | (unload ? 0 : RTLD_NODELETE));
  if (handle == nullptr) return absl::NotFoundError(dlerror());
  return DynamicLibrary(std::shared_ptr<void>(handle, dlclose));
}

absl::StatusOr<void*> DynamicLibrary::FindAddress(const std::string& symbol) const {
  if (void* address = dlsym(handle_.get(), symbol.c_str())) return address;
  const char* reason = dlerror();
  return absl::NotFoundError(reason ? reason : symbol + " is null");
}

}  // namespace thunkrt
