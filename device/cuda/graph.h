// A recording as one CUDA graph.
//
// Kernels become nodes directly, loops and branches become conditional nodes, and calls are captured and copied in.
// When addresses change, only the nodes that use them are given new parameters.
#pragma once

#include <memory>

#include "device/cuda/capture.h"
#include "device/cuda/driver.h"
#include "device/device.h"

namespace thunkrt::cuda {

// All of these outlive the recording.
struct GraphTarget {
  Device& device;
  const Context& context;
  CUstream stream;
  // An idle stream to capture on.
  CUstream side_stream;
  bool dependent_launch;
};

absl::StatusOr<std::unique_ptr<Recording>> RecordGraph(const GraphTarget& target, absl::Span<const Command> commands,
                                                       Slots slots);

// Does a Call, or a Copy by the copy engines, on a stream that is running or capturing.
absl::Status EnqueueCall(const Command& command, CUstream stream, absl::Span<void* const> operands);

}  // namespace thunkrt::cuda
