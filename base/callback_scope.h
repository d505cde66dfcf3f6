// Tells code whether its thread is running the function of a callback, for which a run is waiting. Work that such a
// thread starts must not be put behind that run.
#pragma once

#include <string_view>

namespace thunkrt {

bool IsInCallback();
// The device on which a kernel waits for this thread's callback, such as "cuda:0". Empty if only the host waits, or if
// the thread is in no callback.
std::string_view WaitingDevice();

// Marks this thread until the end of the scope, which `waiting_device` outlives.
class CallbackScope {
 public:
  explicit CallbackScope(std::string_view waiting_device);
  CallbackScope(const CallbackScope&) = delete;
  CallbackScope& operator=(const CallbackScope&) = delete;
  ~CallbackScope();

 private:
  friend std::string_view WaitingDevice();
  const std::string_view waiting_device_;
  const CallbackScope* const outer_;
};

}  // namespace thunkrt
