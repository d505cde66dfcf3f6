#include "runtime/options.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/status.h"

namespace thunkrt {
namespace {

absl::Status ParseOption(std::string_view text, bool& value) {
  return absl::SimpleAtob(text, &value) ? absl::OkStatus() : Invalid("true or false");
}

absl::Status ParseOption(std::string_view text, int64_t& value) {
  return absl::SimpleAtoi(text, &value) && value >= 0 ? absl::OkStatus() : Invalid("a whole number of 0 or more");
}

absl::Status ParseOption(std::string_view text, std::optional<int64_t>& value) {
  return ParseOption(text, value.emplace());
}

absl::Status ParseOption(std::string_view text, double& value) {
  const bool good = absl::SimpleAtod(text, &value) && std::isfinite(value) && value >= 0;
  return good ? absl::OkStatus() : Invalid("a number of 0 or more");
}

absl::Status ParseOption(std::string_view text, Mode& value) {
  if (text != "graph" && text != "stream") return Invalid("\"graph\" or \"stream\"");
  value = text == "graph" ? Mode::kGraph : Mode::kStream;
  return absl::OkStatus();
}

// Sets the field that is reached through these members.
template <auto... kPath>
absl::Status SetField(ExecutorOptions& options, std::string_view text) {
  auto& field = (options.*....*kPath);
  auto value = field;
  THUNKRT_RETURN_IF_ERROR(ParseOption(text, value));
  field = value;
  return absl::OkStatus();
}

template <auto kMember>
constexpr auto kSetLibraries = SetField<&ExecutorOptions::libraries, kMember>;

using OptionKind = NamedOption::Kind;

constexpr NamedOption kNamedOptions[] = {
    {"mode", OptionKind::kWord, SetField<&ExecutorOptions::mode>,
     "graph, one launch per run (default), or stream, thunk by thunk"},
    {"tune", OptionKind::kFlag, kSetLibraries<&LibraryOptions::tune>,
     "Time the libraries' algorithms and cache the choice, unless deterministic"},
    {"tune_seconds", OptionKind::kNumber, kSetLibraries<&LibraryOptions::tune_seconds>,
     "The time for tuning one library call (default 2)"},
    {"deterministic", OptionKind::kFlag, kSetLibraries<&LibraryOptions::deterministic>,
     "The same bits on every run; overrides tuning"},
    {"max_workspace_bytes", OptionKind::kInteger, kSetLibraries<&LibraryOptions::max_workspace_bytes>,
     "The most workspace for a library's algorithm (default 1 GiB)"},
    {"compact_arena", OptionKind::kFlag, SetField<&ExecutorOptions::compact_arena>,
     "Prefer less memory to more overlap"},
    {"max_arena_bytes", OptionKind::kInteger, SetField<&ExecutorOptions::max_arena_bytes>,
     "The most memory for temporaries and scratch"},
    {"kept_sizes", OptionKind::kInteger, SetField<&ExecutorOptions::kept_sizes>,
     "For how many combinations of run-time sizes the graphs are kept"},
    {"callback_timeout", OptionKind::kNumber, SetField<&ExecutorOptions::callback_timeout>,
     "The seconds for which the device waits for one callback (default 60); 0 is no limit"},
    {"overlap", OptionKind::kOptimisation, SetField<&ExecutorOptions::overlap>, "Independent thunks run side by side"},
    {"unroll", OptionKind::kOptimisation, SetField<&ExecutorOptions::unroll>, "Counted loops are unrolled"},
    {"dependent_launch", OptionKind::kOptimisation, SetField<&ExecutorOptions::dependent_launch>,
     "A kernel may start before the one that it waits for has ended"},
};

}  // namespace

absl::Span<const NamedOption> NamedOptions() { return kNamedOptions; }

absl::Status SetOption(ExecutorOptions& options, std::string_view name, std::string_view value) {
  const NamedOption* option = std::ranges::find(kNamedOptions, name, &NamedOption::name);
  if (option == std::end(kNamedOptions)) {
    std::vector<std::string_view> names;
    for (const NamedOption& known : kNamedOptions) names.push_back(known.name);
    return Invalid("\"", name, "\" is no option of an executor; those are ", absl::StrJoin(names, ", "));
  }
  const absl::Status status = option->set(options, value);
  return status.ok() ? status : Invalid(name, " is \"", value, "\" but must be ", status.message());
}

}  // namespace thunkrt
