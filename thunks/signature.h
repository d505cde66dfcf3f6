// Checks a Kernel thunk's arguments against the parameters of its kernel.
#pragma once

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "device/command.h"
#include "format/element_type.h"

namespace thunkrt {

struct KernelArgument {
  LaunchArgument value;
  // Of the value, or of the buffer's elements.
  ElementType type = ElementType::kU32;
  bool is_null = false;
  // For a thunkrt::HostFunction, whose bytes are known only once there is an executor: which of the kernel's it is.
  int callback = -1;
};

// A pointer must be to the buffer's own elements, up to the sign of integers and the pairing of reals into complex
// numbers, unless either side is bytes or the pointer is to a vector, a struct or void. Of a struct that is
// passed by value only the size is known.
absl::Status CheckSignature(const Kernel& kernel, absl::Span<const KernelArgument> arguments);

}  // namespace thunkrt
