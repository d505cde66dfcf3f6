#include "python/extension/release.h"

#include <mutex>
#include <vector>

#include "absl/base/no_destructor.h"
#include "pjrt/plugin.h"
#include "python/extension/errors.h"

namespace thunkrt::python {
namespace {

struct Deferred {
  std::mutex mutex;
  std::vector<absl::AnyInvocable<void()>> functions;
  bool is_scheduled = false;
};

Deferred& TheDeferred() {
  static absl::NoDestructor<Deferred> deferred;
  return *deferred;
}

int CallDeferred(void*) {
  std::unique_lock lock(TheDeferred().mutex);
  std::vector<absl::AnyInvocable<void()>> functions = std::exchange(TheDeferred().functions, {});
  TheDeferred().is_scheduled = false;
  lock.unlock();
  for (absl::AnyInvocable<void()>& function : functions) function();
  return 0;
}

}  // namespace

void Release(absl::AnyInvocable<void()> function) {
  if (!pjrt::IsInPlugin()) return function();
  Deferred& deferred = TheDeferred();
  const std::lock_guard lock(deferred.mutex);
  deferred.functions.push_back(std::move(function));
  if (!deferred.is_scheduled && Py_IsInitialized())
    deferred.is_scheduled = Py_AddPendingCall(CallDeferred, nullptr) == 0;
}

}  // namespace thunkrt::python
