#include "cli/source.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "cli/commands.h"
#include "cli/ports.h"
#include "format/convert.h"
#include "format/literal.h"

namespace thunkrt::cli {
namespace {

bool IsNpy(std::string_view value) { return absl::EndsWithIgnoreCase(value, ".npy"); }
bool IsList(std::string_view value) { return absl::StripLeadingAsciiWhitespace(value).starts_with('['); }

absl::Status CheckFits(const Shape& given, const Port& port) {
  Shape wanted = port.shape;
  if (port.has_length && given.rank() > 0) wanted.dims[0] = given.dims[0];
  if (!port.is_queue) return CheckDimensions(given, wanted);
  if (given.rank() > 0 && std::ranges::equal(absl::MakeSpan(given.dims).subspan(1), port.shape.dims)) {
    return absl::OkStatus();
  }
  return Invalid("the array is ", given, " but the queue needs arrays of ", port.shape, " along a leading axis");
}

// How many entries the list that opens `literal` has.
int64_t LeadingSize(std::string_view literal) {
  int64_t count = 0;
  int64_t depth = 0;
  bool between = true;
  for (const char c : literal) {
    if (depth == 1 && c == ']') break;
    if (depth == 1 && !absl::ascii_isspace(c)) {
      count += between;
      between = c == ',';
    }
    depth += static_cast<int>(c == '[') - static_cast<int>(c == ']');
  }
  return count;
}

absl::StatusOr<HostArray> ReadLiteral(const std::string& text, const Port& port) {
  Shape shape = port.shape;
  const bool is_list = IsList(text);
  if (port.is_queue && !is_list) return Invalid("a queue takes a .npy or .npz file, or a list of its arrays");
  if (port.is_queue) shape.dims.insert(shape.dims.begin(), LeadingSize(text));
  if (port.has_length && is_list) shape.dims[0] = LeadingSize(text);
  absl::StatusOr<HostArray> array = ParseLiteral(text, shape);
  if (array.ok() || is_list || port.is_size) return array;
  return Invalid(array.status().message(), "; a value is a literal, or a file ending in .npy or .npz");
}

}  // namespace

bool Source::IsOneNumber() const { return !archive && !IsNpy(value) && !IsList(value); }

absl::StatusOr<HostArray> Source::Read(const std::string& where, const Port& port) const {
  const auto fits = [&](const Shape& given) { return CheckFits(given, port); };
  THUNKRT_ASSIGN_OR_RETURN(HostArray array, At(where, archive        ? archive->Read(key, fits)
                                                      : IsNpy(value) ? ReadNpy(value, fits)
                                                                     : ReadLiteral(value, port)));
  if (const ElementType type = array.shape().type; type != port.shape.type) {
    THUNKRT_ASSIGN_OR_RETURN(array, At(where + ": " + value, ConvertArray(std::move(array), port.shape.type)));
    Note(absl::StrCat(where, ": converted ", value, " from ", type, " to ", port.shape.type));
  }
  return array;
}

absl::StatusOr<std::vector<int64_t>> Source::Dimensions() const {
  std::vector<int64_t> dims;
  if (!archive && !IsNpy(value)) {
    std::string_view rest = absl::StripLeadingAsciiWhitespace(value);
    for (; rest.starts_with('[') && dims.size() <= kMaxRank; rest = absl::StripLeadingAsciiWhitespace(rest.substr(1))) {
      dims.push_back(LeadingSize(rest));
    }
    return dims;
  }
  const auto note_and_stop = [&](const Shape& given) {
    dims = given.dims;
    return absl::AbortedError("");
  };
  const absl::Status status = (archive ? archive->Read(key, note_and_stop) : ReadNpy(value, note_and_stop)).status();
  if (!absl::IsAborted(status)) THUNKRT_RETURN_IF_ERROR(status);
  return dims;
}

}  // namespace thunkrt::cli
