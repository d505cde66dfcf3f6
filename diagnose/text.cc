#include "diagnose/text.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "runtime/executor.h"

namespace thunkrt::diagnose {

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

std::string OneLine(std::string_view text) {
  // Terminals also obey U+0080 to U+009F.
  const auto starts_c1 = [&](size_t i) {
    return text[i] == '\xC2' && i + 1 < text.size() && (text[i + 1] & 0xE0) == 0x80;
  };
  std::string line;
  for (size_t i = 0; i < text.size(); ++i) {
    if (absl::ascii_iscntrl(text[i]) || starts_c1(i) || (i > 0 && starts_c1(i - 1))) {
      absl::StrAppendFormat(&line, "\\x%02x", static_cast<unsigned char>(text[i]));
    } else {
      line += text[i];
    }
  }
  return line;
}

std::string DescribeTarget(const Executor& executor) {
  const DeviceDescription& device = executor.executable().device().description();
  const bool recorded = executor.options().mode == Mode::kGraph;
  return absl::StrCat(device.id(), " (", device.model, ") in ", recorded ? "graph" : "stream", " mode");
}

}  // namespace thunkrt::diagnose
