#include "launch/launch_dimensions.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_join.h"
#include "base/math.h"
#include "base/status.h"

namespace thunkrt {
namespace {

constexpr std::string_view kAxes[] = {"x", "y", "z"};

std::string Format(const Dim3& size) {
  const int shown = size[2] != 1 ? 3 : size[1] != 1 ? 2 : 1;
  return absl::StrJoin(size.begin(), size.begin() + shown, "x");
}

absl::Status CheckAtLeast(std::string_view what, const Dim3& size, int64_t least) {
  for (int axis = 0; axis < 3; ++axis) {
    if (size[axis] < least) return Invalid(what, " ", kAxes[axis], " is ", size[axis], " but must be at least ", least);
  }
  return absl::OkStatus();
}

absl::Status CheckAtMost(std::string_view what, const Dim3& size, const Dim3& limit) {
  for (int axis = 0; axis < 3; ++axis) {
    if (size[axis] > limit[axis]) {
      return Invalid(what, " ", kAxes[axis], " is ", size[axis], " but the device's limit is ", limit[axis]);
    }
  }
  return absl::OkStatus();
}

// Candidates are in order of preference: among equally occupied sizes, 256 threads launch few blocks and still spread
// a modest array over many multiprocessors.
int64_t ChooseBlock(int64_t threads_needed, int64_t shared_bytes, int64_t max_threads, const KernelLimits& kernel) {
  const int64_t largest = std::min(max_threads / kWarpSize, CeilDiv(threads_needed, kWarpSize)) * kWarpSize;
  if (largest == 0) return std::min(kWarpSize, max_threads);
  if (threads_needed <= std::min<int64_t>(largest, 256)) return largest;
  int64_t best = kWarpSize;
  int64_t best_resident = 0;
  for (const int64_t candidate : {256, 128, 512, 192, 384, 1024, 96, 64, 32}) {
    if (candidate > largest) continue;
    const int64_t resident = candidate * kernel.occupancy(candidate, shared_bytes);
    if (resident > best_resident) {
      best = candidate;
      best_resident = resident;
    }
  }
  return best;
}

absl::Status CheckBlock(const Dim3& block, const DeviceLimits& device, const KernelLimits& kernel) {
  THUNKRT_RETURN_IF_ERROR(CheckAtMost("block", block, device.max_block));
  const int64_t threads = Volume(block);
  if (threads > device.max_threads_per_block) {
    return Invalid("block ", Format(block), " has ", threads, " threads but the device's limit is ",
                   device.max_threads_per_block);
  }
  if (threads > kernel.max_threads_per_block) {
    return Invalid("block ", Format(block), " has ", threads, " threads but this kernel's registers or launch bounds",
                   " limit it to ", kernel.max_threads_per_block);
  }
  return absl::OkStatus();
}

absl::Status CheckGrid(const LaunchDimensions& launch, const DeviceLimits& device, int64_t resident_blocks) {
  THUNKRT_RETURN_IF_ERROR(CheckAtMost("grid", launch.grid, device.max_grid));
  for (int axis = 0; axis < 3; ++axis) {
    if (launch.grid[axis] % launch.cluster[axis] != 0) {
      return Invalid("cluster ", kAxes[axis], " is ", launch.cluster[axis], ", which does not divide the grid's ",
                     launch.grid[axis]);
    }
  }
  if (launch.cooperative && !device.cooperative) return Invalid("the device has no cooperative launch");
  resident_blocks = std::max(resident_blocks, device.cooperative_threads / Volume(launch.block));
  if (launch.cooperative && Volume(launch.grid) > resident_blocks) {
    return Invalid("a cooperative grid of ", Volume(launch.grid), " blocks is over the ", resident_blocks,
                   " that the device holds at once; use resident: true and stride over the work,",
                   " or emit the HLO again for this device");
  }
  return absl::OkStatus();
}

}  // namespace

int64_t Volume(const Dim3& size) { return SaturatingMul(SaturatingMul(size[0], size[1]), size[2]); }

std::string LaunchDimensions::ToString() const {
  std::string text = absl::StrCat("grid ", Format(grid), " block ", Format(block));
  if (cluster != kOne) absl::StrAppend(&text, " cluster ", Format(cluster));
  if (shared_bytes > 0) absl::StrAppend(&text, " shared ", shared_bytes);
  if (cooperative) absl::StrAppend(&text, " cooperative");
  return text;
}

absl::Status LaunchRequest::Check() const {
  const bool derived = elements.has_value() || resident;
  if (grid && derived) return Invalid("the launch gives a grid and also elements or resident; give one or the other");
  if (!derived && !(grid && block)) return Invalid("the launch needs a grid and a block, or elements, or resident");
  if (grid) THUNKRT_RETURN_IF_ERROR(CheckAtLeast("grid", *grid, 0));
  if (block) THUNKRT_RETURN_IF_ERROR(CheckAtLeast("block", *block, 1));
  THUNKRT_RETURN_IF_ERROR(CheckAtLeast("cluster", cluster, 1));
  if (elements && block && Volume(*block) != (*block)[0]) {
    return Invalid("a launch from elements is one-dimensional, but block is ", Format(*block));
  }
  if (shared_bytes < 0) return Invalid("shared_bytes is negative: ", shared_bytes);
  if (elements && *elements < 0) return Invalid("elements is negative: ", *elements);
  if (elements_per_thread < 1)
    return Invalid("elements_per_thread is ", elements_per_thread, " but must be at least 1");
  if (!elements && elements_per_thread != 1) return Invalid("elements_per_thread needs elements");
  return absl::OkStatus();
}

absl::StatusOr<LaunchDimensions> ChooseLaunch(const LaunchRequest& request, const DeviceLimits& device,
                                              const KernelLimits& kernel) {
  THUNKRT_RETURN_IF_ERROR(request.Check());
  if (SaturatingAdd(request.shared_bytes, kernel.static_shared_bytes) > device.max_shared_bytes_per_block) {
    return Invalid("shared memory is ", request.shared_bytes, " dynamic and ", kernel.static_shared_bytes,
                   " static bytes but the device's limit is ", device.max_shared_bytes_per_block);
  }
  if (Volume(request.cluster) > device.max_blocks_per_cluster) {
    return Invalid("cluster ", Format(request.cluster), " has ", Volume(request.cluster),
                   " blocks but the device's limit is ", device.max_blocks_per_cluster);
  }
  const int64_t threads = CeilDiv(request.elements.value_or(INT64_MAX), request.elements_per_thread);
  const int64_t max_threads = std::min(device.max_threads_per_block, kernel.max_threads_per_block);
  LaunchDimensions launch{
      .cluster = request.cluster, .shared_bytes = request.shared_bytes, .cooperative = request.cooperative};
  launch.block =
      request.block ? *request.block : Dim3{ChooseBlock(threads, request.shared_bytes, max_threads, kernel), 1, 1};
  THUNKRT_RETURN_IF_ERROR(CheckBlock(launch.block, device, kernel));

  int64_t resident_blocks = 0;
  if (request.resident || request.cooperative) {
    resident_blocks = device.multiprocessors * kernel.occupancy(Volume(launch.block), launch.shared_bytes);
  }
  if (request.grid) {
    launch.grid = *request.grid;
  } else {
    int64_t clusters = CeilDiv(CeilDiv(threads, Volume(launch.block)), launch.cluster[0]);
    if (request.resident) clusters = std::min(clusters, std::max<int64_t>(1, resident_blocks / launch.cluster[0]));
    launch.grid[0] = SaturatingMul(clusters, launch.cluster[0]);
    if (launch.grid[0] > device.max_grid[0]) {
      return Invalid(threads, " threads need ", launch.grid[0], " blocks but the device's limit is ",
                     device.max_grid[0], "; raise elements_per_thread");
    }
  }
  THUNKRT_RETURN_IF_ERROR(CheckGrid(launch, device, resident_blocks));
  return launch;
}

}  // namespace thunkrt
