#include "thunks/sweep_plan.h"

#include <algorithm>

#include "absl/types/span.h"
#include "base/math.h"

namespace thunkrt {
namespace {

// For addresses, counters and the terms' own arithmetic.
constexpr int64_t kSpareRegisters = 32;
constexpr int64_t kMaxRegisters = 224;
// For each block, by the driver.
constexpr int64_t kReservedSharedBytes = 1024;
constexpr int64_t kLongSweep = 2048;
constexpr int64_t kRegistersPerMultiprocessor = 1 << 16;
constexpr int64_t kMaxSweepParts = 16;
constexpr int64_t kMinTilesInPart = 2;
constexpr int64_t kFewSweepRows = 16;

int64_t BytesInTiles(const std::vector<SweepWork::Line>& lines) {
  int64_t bytes = 0;
  for (const auto& [type, width] : lines) bytes += RoundUp(width * ByteSize(type), 128);
  return bytes;
}

int64_t SharedBytesOf(const SweepWork& work, const SweepPlan& plan) {
  const int64_t of_products = BytesInTiles(work.products);
  return 1024 + plan.rows() * of_products +
         plan.stages * plan.columns * (of_products + BytesInTiles(work.other_matrices) + work.column_bytes);
}

int64_t RegistersOf(const SweepWork& work, const SweepPlan& plan) {
  int64_t registers = kSpareRegisters + std::ssize(work.products) * plan.columns / 2;
  for (const auto& [type, width] : work.sums)
    registers += RoundUp(width, 64) / 2 + (plan.overlaps         ? plan.columns * ByteSize(type) / 8
                                           : ByteSize(type) == 4 ? 32
                                                                 : 0);
  return registers;
}

}  // namespace

int64_t SweepPlan::Parts(int64_t batch, int64_t all_rows, int64_t all_columns, int64_t multiprocessors) const {
  // The parts' sums must be stored and added up, which for a few rows costs next to nothing.
  const int64_t wanted = multiprocessors * (all_rows <= kFewSweepRows ? blocks_at_once : 1);
  const int64_t most = std::min(all_columns / (columns * kMinTilesInPart), kMaxSweepParts);
  return std::max<int64_t>(std::min(wanted / std::max<int64_t>(batch * CeilDiv(all_rows, rows()), 1), most), 1);
}

std::optional<SweepPlan> PlanSweep(const SweepWork& work, int64_t shared_bytes) {
  const auto is_narrow = [](const SweepWork::Line& line) { return ByteSize(line.type) == 2; };
  const bool has_narrow = std::ranges::any_of(work.products, is_narrow) || std::ranges::any_of(work.sums, is_narrow);
  // The first that fits so many times. Blocks that share a multiprocessor hide one another's waits best; one that is
  // alone must overlap its own work. A warpgroup by itself reads twice as much, which long sweeps cannot afford.
  constexpr SweepPlan kPlans[] = {{1, 64, 2, false, 0, 4},
                                  {2, 64, 2, false, 0, 2},
                                  {1, 64, 2, false, 0, 3},
                                  {2, 64, 4, true},
                                  {2, 64, 3, true},
                                  {1, 64, 2, false, 0, 2},
                                  {2, 64, 2},
                                  {2, 32, 2},
                                  {1, 64, 2},
                                  {1, 32, 2},
                                  {1, 16, 2}};
  for (SweepPlan plan : absl::MakeSpan(kPlans).subspan(work.rows >= kLongSweep ? 1 : 0)) {
    // Only products of 16-bit floats run in the background, and those need whole panels.
    if ((plan.warpgroups > 1 && work.rows <= 64) || (has_narrow ? plan.columns < 64 : plan.overlaps)) continue;
    plan.shared_bytes = SharedBytesOf(work, plan);
    const int64_t blocks = plan.blocks_at_once;
    const int64_t registers = std::min(kRegistersPerMultiprocessor / (blocks * plan.threads()), kMaxRegisters);
    if (blocks * (plan.shared_bytes + kReservedSharedBytes) <= shared_bytes + kReservedSharedBytes &&
        (RegistersOf(work, plan) <= registers || (blocks == 1 && !plan.overlaps)))
      return plan;
  }
  return std::nullopt;
}

}  // namespace thunkrt
