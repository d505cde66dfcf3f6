#include <cmath>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "format/program.pb.h"
#include "format/program_forms.h"
#include "google/protobuf/text_format.h"

namespace thunkrt {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr size_t kColumns = 120;
constexpr size_t kBytesPerLine = 24;

// One field of a message, or one entry of a repeated field of messages or strings.
struct Entry {
  const FieldDescriptor* field;
  const Message* message = nullptr;
  // For other fields: the value, which for a string may be several adjacent literals.
  std::vector<std::string> pieces;
};

std::vector<std::string> QuoteLines(std::string_view text, bool binary) {
  std::vector<std::string> lines;
  do {
    const size_t length = binary ? kBytesPerLine : std::min(text.find('\n'), text.size()) + 1;
    const std::string_view line = text.substr(0, length);
    lines.push_back(absl::StrCat("\"", binary ? absl::CEscape(line) : absl::Utf8SafeCEscape(line), "\""));
    text.remove_prefix(line.size());
  } while (!text.empty());
  return lines;
}

// `index` is -1 for a field that is not repeated.
std::string Number(const Message& message, const FieldDescriptor* field, int index) {
  std::string text;
  google::protobuf::TextFormat::PrintFieldValueToString(message, field, index, &text);
  if (text != "nan" || index >= 0) return text;
  const auto& reflection = *message.GetReflection();
  const bool negative = field->type() == FieldDescriptor::TYPE_FLOAT
                            ? std::signbit(reflection.GetFloat(message, field))
                            : std::signbit(reflection.GetDouble(message, field));
  return negative ? "-nan" : "nan";
}

void AddEntries(const Message& message, const FieldDescriptor* field, std::vector<Entry>& entries) {
  const auto& reflection = *message.GetReflection();
  const bool repeated = field->is_repeated();
  std::vector<std::string> numbers;
  for (int i = 0, count = repeated ? reflection.FieldSize(message, field) : 1; i < count; ++i) {
    if (field->message_type() != nullptr) {
      entries.push_back({field, repeated ? &reflection.GetRepeatedMessage(message, field, i)
                                         : &reflection.GetMessage(message, field)});
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      const std::string text =
          repeated ? reflection.GetRepeatedString(message, field, i) : reflection.GetString(message, field);
      entries.push_back({.field = field, .pieces = QuoteLines(text, field->type() == FieldDescriptor::TYPE_BYTES)});
    } else {
      numbers.push_back(Number(message, field, repeated ? i : -1));
    }
  }
  if (numbers.size() > 1) numbers = {absl::StrCat("[", absl::StrJoin(numbers, ", "), "]")};
  if (!numbers.empty()) entries.push_back({.field = field, .pieces = std::move(numbers)});
}

std::vector<Entry> EntriesOf(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  std::vector<Entry> entries;
  for (const FieldDescriptor* field : fields) AddEntries(message, field, entries);
  return entries;
}

// Appends `entry` to `line`, unless it is too long for it or has a thunk, which gets a line of its own.
bool AppendFlat(const Entry& entry, std::string& line) {
  if (entry.message == nullptr) {
    absl::StrAppend(&line, entry.field->name(), ": ", entry.pieces[0]);
    return entry.pieces.size() == 1 && line.size() <= kColumns;
  }
  absl::StrAppend(&line, entry.field->name(), " {");
  for (const Entry& child : EntriesOf(*entry.message)) {
    line += ' ';
    if (child.field->message_type() == proto::Thunk::descriptor() || !AppendFlat(child, line)) return false;
  }
  line += line.ends_with('{') ? "}" : " }";
  return line.size() <= kColumns;
}

void Append(const Entry& entry, const std::string& indent, std::string& text) {
  if (std::string line = indent; AppendFlat(entry, line) || entry.pieces.size() == 1) {
    absl::StrAppend(&text, line, "\n");
    return;
  }
  absl::StrAppend(&text, indent, entry.field->name(), entry.message == nullptr ? ":\n" : " {");
  for (const std::string& piece : entry.pieces) absl::StrAppend(&text, indent, "  ", piece, "\n");
  if (entry.message == nullptr) return;
  // A thunk and its kind share their lines: "thunks { kernel {".
  std::vector<Entry> children = EntriesOf(*entry.message);
  const bool shared = entry.field->message_type() == proto::Thunk::descriptor() && children.size() == 1 &&
                      children[0].message != nullptr;
  if (shared) {
    absl::StrAppend(&text, " ", children[0].field->name(), " {");
    children = EntriesOf(*children[0].message);
  }
  text += '\n';
  for (const Entry& child : children) Append(child, indent + "  ", text);
  absl::StrAppend(&text, indent, shared ? "} }\n" : "}\n");
}

}  // namespace

std::string WriteText(const proto::Program& program) {
  std::string text = "# proto-file: format/program.proto\n# proto-message: thunkrt.proto.Program\n";
  const FieldDescriptor* section = nullptr;
  for (const Entry& entry : EntriesOf(program)) {
    if (std::exchange(section, entry.field) != entry.field) text += '\n';
    Append(entry, "", text);
  }
  return text;
}

}  // namespace thunkrt
