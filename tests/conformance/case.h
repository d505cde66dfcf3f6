// One conformance case: a module, and in its folder inN.npy, outN.npy and perhaps tolerance.txt ("rtol atol").
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "emitter/hlo/options.h"
#include "runtime/options.h"

namespace thunkrt::conformance {

struct Setup {
  std::shared_ptr<Device> device;
  std::vector<Mode> modes;
  HloOptions hlo;
  // If not 0, that many runs are timed after the first, and a case must be one graph launch.
  int timed_runs = 0;
  // On the host a cooperative grid's stacks take half of the mappings that Linux allows a process, so such cases take
  // turns.
  mutable std::mutex host_grid;
};

enum class Verdict : uint8_t {
  kPassed,
  // The emitter said that it does not support the module.
  kRefused,
  kWrong,
  // Anything else went wrong.
  kError,
};

struct Outcome {
  Verdict verdict = Verdict::kPassed;
  // Why, or else what was measured.
  std::string message;
  std::set<std::string> opcodes;
};

// Inputs must be unchanged afterwards, and outputs start out as garbage. May be called from many threads at once.
// A .mlir file passes if it is refused as StableHLO.
Outcome RunCase(const std::filesystem::path& file, const Setup& setup);

}  // namespace thunkrt::conformance
