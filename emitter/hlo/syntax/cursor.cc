#include "emitter/hlo/syntax/cursor.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"

namespace thunkrt::hlo {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool Opens(char c) { return c == '{' || c == '(' || c == '[' || c == '"'; }
bool Closes(char c) { return c == '}' || c == ')' || c == ']'; }

// The length of the comment that starts `text`, or 0.
size_t CommentLength(std::string_view text) {
  if (text.starts_with("//")) return std::min(text.find('\n'), text.size());
  const size_t end = text.starts_with("/*") ? text.find("*/", 2) : 0;
  return end == 0 ? 0 : end == kNone ? text.size() : end + 2;
}

// Just past the group that opens at `at`.
size_t GroupEnd(std::string_view text, size_t at) {
  int64_t depth = 0;
  for (bool quoted = false; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      at += c == '\\';
    } else if (const size_t comment = c == '/' ? CommentLength(text.substr(at)) : 0; comment > 0) {
      at += comment - 1;
    } else {
      depth += Opens(c) - Closes(c);
    }
    if (depth == 0 && !quoted) return at + 1;
  }
  return kNone;
}

}  // namespace

void Cursor::Advance(size_t count) {
  line_ += static_cast<int>(std::ranges::count(rest_.substr(0, count), '\n'));
  rest_.remove_prefix(count);
}

std::string_view Cursor::Rest() {
  while (!rest_.empty()) {
    const size_t skip = absl::ascii_isspace(rest_[0]) ? 1 : CommentLength(rest_);
    if (skip == 0) break;
    Advance(skip);
  }
  return rest_;
}

int Cursor::line() {
  Rest();
  return line_;
}

bool Cursor::Take(std::string_view mark) {
  if (!Rest().starts_with(mark)) return false;
  Advance(mark.size());
  return true;
}

std::string_view Cursor::Word() {
  Take("%");
  const auto inside = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-'; };
  const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, inside));
  rest_.remove_prefix(word.size());
  return word;
}

std::optional<int64_t> Cursor::Integer() {
  Rest();
  int64_t value = 0;
  const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
  if (error != std::errc()) return std::nullopt;
  rest_.remove_prefix(end - rest_.begin());
  return value;
}

std::optional<std::string_view> Cursor::Group() {
  const size_t end = Opens(Peek()) ? GroupEnd(rest_, 0) : kNone;
  if (end == kNone) return std::nullopt;
  const std::string_view group = rest_.substr(0, end);
  Advance(end);
  return group;
}

std::optional<std::string_view> Cursor::Value() {
  Rest();
  size_t end = 0;
  while (end < rest_.size() && rest_[end] != ',' && !Closes(rest_[end]) && !absl::ascii_isspace(rest_[end]) &&
         CommentLength(rest_.substr(end)) == 0) {
    end = Opens(rest_[end]) ? GroupEnd(rest_, end) : end + 1;
  }
  if (end == 0 || end == kNone) return std::nullopt;
  const std::string_view value = rest_.substr(0, end);
  Advance(end);
  return value;
}

}  // namespace thunkrt::hlo
