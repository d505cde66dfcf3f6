// The commands, one file each, and how they report. Results go to stdout; notes and errors go to stderr.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "cli/options.h"

namespace thunkrt::cli {

enum class Exit : uint8_t { kOk = 0, kDiffers = 1, kRefused = 2, kFailed = 3 };

// An error is kRefused, unless its code says that the device failed or the run was stopped.
using Outcome = absl::StatusOr<Exit>;

Outcome Run(const Options& options);
Outcome Bench(const Options& options);
Outcome Inspect(const Options& options);
Outcome Pack(const Options& options);
Outcome Emit(const Options& options);
Outcome Devices(const Options& options);

void Note(std::string_view message);
// Prints an error, and gives its exit status.
Exit Report(const absl::Status& error);
// Marks an error, whatever its code, as that of a run which had begun.
absl::Status RunFailed(const absl::Status& status);

// "1 graph launch", "2 graph launches"
std::string Counted(int64_t count, std::string_view one, std::string_view many);
// "7.31 us", "1.25 s"
std::string FormatSeconds(double seconds);
// "256 B", "1.5 MiB"
std::string FormatBytes(int64_t bytes);

}  // namespace thunkrt::cli
