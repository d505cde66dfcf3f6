#include "cli/commands.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace thunkrt::cli {

std::string Escaped(std::string_view name) { return OneLine(absl::Utf8SafeCEscape(name)); }

void Note(std::string_view message) { absl::FPrintF(stderr, "thunkrt: note: %s\n", OneLine(message)); }

Exit Report(const absl::Status& error) {
  std::fflush(stdout);
  // A line that ends in a colon is followed by more, such as a compiler's log, which keeps its layout.
  const std::string_view message = error.message();
  const size_t more = std::min(message.find(":\n"), message.size());
  std::string text = OneLine(message.substr(0, more));
  for (const std::string_view part : absl::StrSplit(message.substr(more), '\n')) {
    absl::StrAppend(&text, OneLine(absl::StrReplaceAll(part, {{"\t", " "}, {"\r", ""}})), "\n");
  }
  absl::FPrintF(stderr, "thunkrt: error: %s", text);
  const bool failed =
      absl::IsInternal(error) || absl::IsAborted(error) || absl::IsCancelled(error) || absl::IsDeadlineExceeded(error);
  return failed ? Exit::kFailed : Exit::kRefused;
}

absl::Status RunFailed(const absl::Status& status) {
  return status.ok() ? status : absl::InternalError(status.message());
}

}  // namespace thunkrt::cli
