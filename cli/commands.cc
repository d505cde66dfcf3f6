#include "cli/commands.h"

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace thunkrt::cli {

void Note(std::string_view message) { absl::FPrintF(stderr, "thunkrt: note: %s\n", message); }

Exit Report(const absl::Status& error) {
  std::fflush(stdout);
  absl::FPrintF(stderr, "thunkrt: error: %s\n", error.message());
  const bool failed = absl::IsInternal(error) || absl::IsCancelled(error) || absl::IsDeadlineExceeded(error);
  return failed ? Exit::kFailed : Exit::kRefused;
}

absl::Status RunFailed(const absl::Status& status) {
  return status.ok() ? status : absl::InternalError(status.message());
}

std::string Counted(int64_t count, std::string_view one, std::string_view many) {
  return absl::StrCat(count, " ", count == 1 ? one : many);
}

std::string FormatSeconds(double seconds) {
  if (seconds < 1e-3) return absl::StrFormat("%.2f us", seconds * 1e6);
  if (seconds < 1) return absl::StrFormat("%.3f ms", seconds * 1e3);
  return absl::StrFormat("%.3f s", seconds);
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  constexpr std::string_view kUnits[] = {"KiB", "MiB", "GiB", "TiB"};
  double size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < std::size(kUnits); ++unit) size /= 1024;
  return absl::StrFormat("%.1f %s", size, kUnits[unit]);
}

}  // namespace thunkrt::cli
