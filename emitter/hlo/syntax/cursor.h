// A position in HLO text. Every method first skips white space and comments.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace thunkrt::hlo {

class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  bool AtEnd() { return Rest().empty(); }
  // '\0' at the end.
  char Peek() { return AtEnd() ? '\0' : rest_[0]; }
  // Moves past `mark` if it comes next.
  bool Take(std::string_view mark);
  // A name or keyword, without any leading '%'. Empty if none comes next.
  std::string_view Word();
  std::optional<int64_t> Integer();
  // A bracketed group or a string, with its brackets or quotes. Nothing if it is not closed.
  std::optional<std::string_view> Group();
  // An attribute's value: groups and other characters, up to a comma, a closing bracket or white space.
  std::optional<std::string_view> Value();

  std::string_view Rest();
  // Of what comes next, from 1.
  int line();

 private:
  void Advance(size_t count);

  std::string_view rest_;
  int line_ = 1;
};

}  // namespace thunkrt::hlo
