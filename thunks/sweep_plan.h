// The sizes of a sweep's block (kernels/sweep.cuh), for the Attention thunk and for the HLO emitter.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "format/element_type.h"

namespace thunkrt {

// The widest line, and the most columns that the sums of one sweep may have together.
inline constexpr int64_t kMaxSweepWidth = 256;

// The types that kernels/tiles.cuh multiplies.
inline bool FitsTiles(ElementType type) {
  return type == ElementType::kF16 || type == ElementType::kBF16 || type == ElementType::kF32;
}

struct SweepWork {
  struct Line {
    ElementType type;
    int64_t width;
  };

  std::vector<Line> products;
  // The matrices of the sums, and those among them that are not also the streamed operand of a product.
  std::vector<Line> sums, other_matrices;
  // Of what the terms need of one column.
  int64_t column_bytes = 1;
  int64_t rows = 0;
};

struct SweepPlan {
  int64_t warpgroups = 1;
  int64_t columns = 64;
  int64_t stages = 2;
  bool overlaps = false;
  int64_t shared_bytes = 0;
  // On one multiprocessor.
  int64_t blocks_at_once = 1;

  int64_t rows() const { return 64 * warpgroups; }
  int64_t threads() const { return 128 * warpgroups; }
  // How many blocks should share each tile of rows, so that no multiprocessor is idle.
  int64_t Parts(int64_t batch, int64_t all_rows, int64_t all_columns, int64_t multiprocessors) const;
};

// Nothing if no block fits in that much shared memory.
std::optional<SweepPlan> PlanSweep(const SweepWork& work, int64_t shared_bytes);

}  // namespace thunkrt
