// How the algorithms of Gemm, Fft and Convolution are chosen.
#pragma once

#include <cstdint>

namespace thunkrt {

struct LibraryOptions {
  // Time the candidates instead of taking the library's heuristic, and keep the choice in the device's disk cache.
  bool tune = false;
  // Only algorithms that give the same bits on every run.
  bool deterministic = false;
  // For tuning one problem.
  double tune_seconds = 2;
  // The most workspace that an algorithm may ask for.
  int64_t max_workspace_bytes = int64_t{1} << 30;
};

}  // namespace thunkrt
