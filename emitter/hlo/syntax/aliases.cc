#include "emitter/hlo/syntax/aliases.h"

#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "emitter/hlo/syntax/cursor.h"

namespace thunkrt::hlo {
namespace {

// Follows a path such as "{0,1}" to an array, and adds its position in `type` to `leaf`. Null if there is none.
const Shape* Follow(Cursor& cursor, const Type* type, int64_t& leaf) {
  if (!cursor.Take("{")) return nullptr;
  while (const std::optional<int64_t> index = cursor.Integer()) {
    if (*index < 0 || *index >= type->elements.size()) return nullptr;
    type = &type->elements[*index];
    leaf += type->first_leaf;
    cursor.Take(",");
  }
  return cursor.Take("}") && type->array ? &*type->array : nullptr;
}

}  // namespace

absl::StatusOr<std::vector<Alias>> ParseAliases(std::string_view text, const Type* result,
                                                const Computation& computation, const std::vector<int>& operands) {
  std::vector<int64_t> first_leaves = {0};
  for (const int operand : operands)
    first_leaves.push_back(first_leaves.back() + computation.instructions[operand].type.leaves);
  absl::Status malformed = Invalid(text.substr(0, 200), " does not name arrays of the operands and results, each once");
  std::vector<Alias> aliases;
  absl::flat_hash_set<int64_t> results_seen, operands_seen;
  Cursor cursor(text);
  for (cursor.Take("{"); !cursor.AtEnd() && !cursor.Take("}"); cursor.Take(",")) {
    Alias alias{.result = result != nullptr ? 0 : -1};
    const Shape* to = result != nullptr ? Follow(cursor, result, alias.result) : nullptr;
    if (result != nullptr && (to == nullptr || !cursor.Take(":") || !results_seen.insert(alias.result).second))
      return malformed;
    const int64_t number = cursor.Take("(") ? cursor.Integer().value_or(-1) : -1;
    if (number < 0 || number >= operands.size() || !cursor.Take(",")) return malformed;
    alias.operand = first_leaves[number];
    const Shape* from = Follow(cursor, &computation.instructions[operands[number]].type, alias.operand);
    if (cursor.Take(",")) cursor.Word();
    if (from == nullptr || !cursor.Take(")") || !operands_seen.insert(alias.operand).second) return malformed;
    if (to != nullptr && *to != *from) return Invalid("a result of ", *to, " cannot take the place of ", *from);
    aliases.push_back(alias);
  }
  return aliases;
}

}  // namespace thunkrt::hlo
