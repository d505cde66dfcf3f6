#include "base/callback_scope.h"

#include <utility>

namespace thunkrt {
namespace {

thread_local const CallbackScope* innermost_callback = nullptr;

}  // namespace

bool IsInCallback() { return innermost_callback != nullptr; }

std::string_view WaitingDevice() { return innermost_callback ? innermost_callback->waiting_device_ : ""; }

CallbackScope::CallbackScope(std::string_view waiting_device)
    : waiting_device_(waiting_device), outer_(std::exchange(innermost_callback, this)) {}

CallbackScope::~CallbackScope() { innermost_callback = outer_; }

}  // namespace thunkrt
