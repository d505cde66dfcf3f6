// A profile as a table and as a trace.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "diagnose/profile.h"
#include "diagnose/text.h"

namespace thunkrt::diagnose {
namespace {

using Entry = ProfileReport::Entry;

constexpr size_t kSlowestRows = 25;
constexpr char kColumns[] = "%11s %6s %8s %11s %9s %9s  %s\n";

std::string Rate(double amount, double seconds) {
  return amount > 0 && seconds > 0 ? absl::StrFormat("%.*f", amount / seconds < 1e10 ? 3 : 0, amount / seconds / 1e9)
                                   : "";
}

std::string Row(const Entry& entry, double total, std::string label) {
  if (entry.trips) absl::StrAppend(&label, " [", Counted(*entry.trips, "trip", "trips"), " in all]");
  if (entry.calls == 0) return absl::StrFormat(kColumns, "", "", "0", "", "", "", label);
  return absl::StrFormat(kColumns, FormatSeconds(entry.seconds),
                         absl::StrFormat("%.1f%%", total > 0 ? 100 * entry.seconds / total : 0),
                         absl::StrCat(entry.calls), FormatSeconds(entry.seconds / static_cast<double>(entry.calls)),
                         Rate(entry.bytes, entry.seconds), Rate(entry.flops, entry.seconds), label);
}

// The thunks that hold no others, with a kernel's stages in its place. Empty if there is just one.
std::string Slowest(const std::vector<Entry>& thunks, double total) {
  std::vector<Entry> rows;
  for (const Entry& entry : thunks) {
    if (!entry.thunk->children().empty()) continue;
    if (entry.stages.empty()) rows.emplace_back(entry).label = entry.label.substr(entry.label.find(' ') + 1);
    for (const auto& [stage, calls, seconds] : entry.stages) {
      const std::string label =
          absl::StrCat("stage \"", stage->name, "\"", stage->origin.empty() ? "" : " from ", stage->origin);
      rows.push_back({.label = OneLine(label), .calls = calls, .seconds = seconds});
    }
  }
  if (rows.size() < 2) return "";
  std::ranges::stable_sort(rows, std::greater(), &Entry::seconds);
  std::string text = "largest first:\n";
  for (const Entry& row : absl::MakeSpan(rows).subspan(0, kSlowestRows)) text += Row(row, total, row.label);
  if (rows.size() <= kSlowestRows) return text + "in order:\n";
  double rest = 0;
  for (const Entry& row : absl::MakeSpan(rows).subspan(kSlowestRows)) rest += row.seconds;
  absl::StrAppendFormat(&text, kColumns, FormatSeconds(rest), "", "", "", "", "",
                        absl::StrCat(rows.size() - kSlowestRows, " more"));
  return text + "in order:\n";
}

}  // namespace

std::string ProfileReport::ToString() const {
  double total = 0;
  for (const Entry& entry : thunks) total += entry.depth == 0 ? entry.seconds : 0;
  std::string text = absl::StrCat("one run on ", target, "\n");
  absl::StrAppendFormat(&text, kColumns, "time", "share", "calls", "per call", "GB/s", "GFLOP/s", "thunk");
  text += Slowest(thunks, total);
  for (const Entry& entry : thunks) text += Row(entry, total, std::string(2 * entry.depth, ' ') + entry.label);
  absl::StrAppend(&text, "The thunks add up to ", FormatSeconds(total), ". A run takes ", FormatSeconds(plain_seconds),
                  " as it is and ", FormatSeconds(measured_seconds), " while measured.\n",
                  "Measuring let no thunk overlap or start early, and read the device's clock ", readings,
                  " times; each reading's ", FormatSeconds(seconds_per_reading), " is taken off the times above.\n",
                  "GB/s counts whole operands, so it is too high for a kernel that touches only a part.\n");
  return text;
}

std::string ProfileReport::ToTrace() const {
  using Json = nlohmann::json;
  const auto dump = [](const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); };
  const std::string title = has_all_slices ? target : target + " (the start of the run only)";
  std::string text =
      absl::StrCat(R"({"displayTimeUnit":"ns","traceEvents":[)", "\n",
                   dump({{"ph", "M"}, {"pid", 1}, {"name", "process_name"}, {"args", {{"name", title}}}}));
  // Whole nanoseconds, so that rounding cannot make a slice stick out of its parent.
  const auto nanoseconds = [](double seconds) { return std::round(seconds * 1e9); };
  for (const Slice& slice : slices) {
    const Entry& entry = thunks[slice.entry];
    Json event = {{"ph", "X"},
                  {"pid", 1},
                  {"tid", 1},
                  {"cat", entry.thunk->kind()},
                  {"name", slice.trip ? "trip" : entry.label},
                  {"ts", nanoseconds(slice.begin) / 1e3},
                  {"dur", (nanoseconds(slice.end) - nanoseconds(slice.begin)) / 1e3}};
    if (slice.trip) event["args"] = {{"trip", *slice.trip}};
    absl::StrAppend(&text, ",\n", dump(event));
  }
  return text + "\n]}\n";
}

}  // namespace thunkrt::diagnose
