#include "emitter/hlo/syntax/sources.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "emitter/hlo/syntax/cursor.h"

namespace thunkrt::hlo {
namespace {

// Bounds the work for each instruction.
constexpr int kMaxFramesSearched = 256;

// What follows `key` in `record`.
Cursor After(std::string_view record, std::string_view key) {
  const size_t found = record.rfind(key);
  return Cursor(found == std::string_view::npos ? "" : record.substr(found + key.size()));
}

int64_t NumberAfter(std::string_view record, std::string_view key) {
  const int64_t number = After(record, key).Integer().value_or(0);
  return number < 0 ? 0 : number;
}

std::string_view Unquoted(std::string_view text) { return absl::StripSuffix(absl::StripPrefix(text, "\""), "\""); }

}  // namespace

bool Source::is_users() const {
  return !file.empty() && !absl::StrContains(file, "/site-packages/") && !absl::StrContains(file, "/dist-packages/");
}

bool SourceTables::IsTable(std::string_view name) {
  return name == "FileNames" || name == "FunctionNames" || name == "FileLocations" || name == "StackFrames";
}

void SourceTables::AddRow(std::string_view table, int64_t number, std::string_view row) {
  if (table == "FileNames") files_[number] = Unquoted(row);
  if (table == "FileLocations") locations_[number] = row;
  if (table == "StackFrames") frames_[number] = row;
}

Source SourceTables::Find(std::string_view text) const {
  const auto row = [](const Rows& rows, int64_t number) {
    const auto found = rows.find(number);
    return found == rows.end() ? std::string_view() : found->second;
  };
  // The older form has one frame, in the metadata itself.
  Source innermost{Unquoted(After(text, "source_file=").Group().value_or("")), NumberAfter(text, "source_line=")};
  // The first frame has no parent. Some versions of XLA print that as 1, and every other parent as one too high.
  const int64_t none = NumberAfter(row(frames_, 1), "parent_frame_id=");
  int64_t number = NumberAfter(text, "stack_frame_id=");
  for (int depth = 0; depth < kMaxFramesSearched && frames_.contains(number); ++depth) {
    const std::string_view frame = row(frames_, number);
    const std::string_view location = row(locations_, NumberAfter(frame, "file_location_id="));
    const Source source{row(files_, NumberAfter(location, "file_name_id=")), NumberAfter(location, " line=")};
    if (source.is_users()) return source;
    if (innermost.file.empty()) innermost = source;
    number = NumberAfter(frame, "parent_frame_id=") - none;
  }
  return innermost;
}

}  // namespace thunkrt::hlo
