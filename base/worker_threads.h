// The threads that host streams and callbacks share. There are as many as have been busy at once within the last
// seconds, so an idle stream or executor costs none.
#pragma once

#include "absl/functional/any_invocable.h"

namespace thunkrt {

// Starts `job` at once, on a new thread if none is idle: a job may wait for another. Gives false if the system has no
// thread for it.
[[nodiscard]] bool RunOnWorkerThread(absl::AnyInvocable<void()> job);

}  // namespace thunkrt
