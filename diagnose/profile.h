// The device's time for each thunk, from a run with a reading of the device's clock between each thunk and the next.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "diagnose/inputs.h"
#include "runtime/executor.h"

namespace thunkrt::diagnose {

struct ProfileReport {
  // Of a kernel that lists its stages. They divide its time among them.
  struct Stage {
    const KernelNotes::Stage* stage = nullptr;
    int64_t calls = 0;
    double seconds = 0;
  };
  struct Entry {
    // Of the executor's program.
    const Thunk* thunk = nullptr;
    // How many thunks it is nested in, and its line in the tree: `body[0] gemm "name": y = a x`.
    int depth = 0;
    std::string label;
    // These are totals for one run. The time includes that of nested thunks.
    int64_t calls = 0;
    std::optional<int64_t> trips;
    double seconds = 0;
    // The whole of each operand, even if the thunk touches only a part.
    double bytes = 0;
    // Known for Gemm, Fft and Convolution.
    double flops = 0;
    // Largest first.
    std::vector<Stage> stages;
  };
  // One execution of a thunk or one trip of a loop, in seconds since the measured run began.
  struct Slice {
    // A place in `thunks`.
    int32_t entry = 0;
    std::optional<int64_t> trip;
    double begin = 0;
    double end = 0;
  };

  // "cuda:0 (NVIDIA H100 80GB HBM3) in graph mode"
  std::string target;
  // Every thunk, parents first.
  std::vector<Entry> thunks;
  // The first of them, if there are very many; the totals cover all.
  std::vector<Slice> slices;
  bool has_all_slices = true;
  // From the start of a run to its end on the host's clock: as it normally is, and while it is measured.
  double plain_seconds = 0;
  double measured_seconds = 0;
  // How often the clock was read, and the cost of each reading, which has been taken off the thunks' times.
  int64_t readings = 0;
  double seconds_per_reading = 0;

  std::string ToString() const;
  // JSON in the Trace Event format, which Perfetto opens.
  std::string ToTrace() const;
};

// `inputs` has a value for each input, in-out buffer and infeed. `executor` must be idle. The program runs several
// times from the same state, so effects outside its buffers repeat.
absl::StatusOr<ProfileReport> Profile(Executor& executor, const NamedArrays& inputs, const StopOptions& stop = {});

}  // namespace thunkrt::diagnose
