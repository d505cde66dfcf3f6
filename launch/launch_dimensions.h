// How many threads a kernel starts: checking that against a device's limits, and deriving it from an element count.
// Plain values and pure functions; nothing here touches a device.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace thunkrt {

inline constexpr int64_t kWarpSize = 32;

// x, y, z.
using Dim3 = std::array<int64_t, 3>;
inline constexpr Dim3 kOne = {1, 1, 1};

// Saturates instead of overflowing.
int64_t Volume(const Dim3& size);

struct LaunchDimensions {
  Dim3 grid = kOne;
  Dim3 block = kOne;
  Dim3 cluster = kOne;
  int64_t shared_bytes = 0;
  bool cooperative = false;

  // A grid with no blocks, which is never launched.
  bool empty() const { return Volume(grid) == 0; }
  // "grid 64x2 block 256 shared 1024 cooperative"
  std::string ToString() const;
  bool operator==(const LaunchDimensions&) const = default;
};

// The defaults are those of compute capability 9.0.
struct DeviceLimits {
  Dim3 max_grid = {2147483647, 65535, 65535};
  Dim3 max_block = {1024, 1024, 64};
  int64_t max_threads_per_block = 1024;
  int64_t max_shared_bytes_per_block = int64_t{227} << 10;
  // 1 where there are no clusters.
  int64_t max_blocks_per_cluster = 8;
  int64_t multiprocessors = 1;
  // A cooperative grid of a given size may have this many threads, even if that is more than are resident.
  int64_t cooperative_threads = 0;
  bool cooperative = true;
};

// What one compiled kernel allows on one device.
struct KernelLimits {
  int64_t max_threads_per_block = 1024;
  int64_t static_shared_bytes = 0;
  // How many blocks of this size and dynamic shared memory one multiprocessor holds at once.
  std::function<int64_t(int64_t threads, int64_t shared_bytes)> occupancy;
};

// What a program asks for: a grid, or else `elements` and/or `resident`.
struct LaunchRequest {
  std::optional<Dim3> grid;
  std::optional<Dim3> block;
  Dim3 cluster = kOne;
  int64_t shared_bytes = 0;
  bool cooperative = false;
  std::optional<int64_t> elements;
  int64_t elements_per_thread = 1;
  // No more blocks than run at once; the kernel strides over the rest.
  bool resident = false;

  // Refuses what is wrong on every device.
  absl::Status Check() const;
};

// The dimensions for `request` on this device. An error names the axis, the value and the limit.
//
// A derived block is whole warps, no more of them than the elements need, and of the size that keeps the most threads
// of this kernel resident.
absl::StatusOr<LaunchDimensions> ChooseLaunch(const LaunchRequest& request, const DeviceLimits& device,
                                              const KernelLimits& kernel);

}  // namespace thunkrt
