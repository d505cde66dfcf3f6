// Lists that say which operand's memory a result takes over.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "emitter/hlo/syntax/module.h"

namespace thunkrt::hlo {

// Positions among the flattened results and the flattened operands.
struct Alias {
  int64_t result = -1;
  int64_t operand = 0;
};

// Reads "{ {0}: (1, {}, may-alias), ... }", or with a null `result`, the donors "{ (1, {}), ... }". `operands` are
// positions in `computation`. The two sides of an alias have one shape, and no array is named twice.
absl::StatusOr<std::vector<Alias>> ParseAliases(std::string_view text, const Type* result,
                                                const Computation& computation, const std::vector<int>& operands);

}  // namespace thunkrt::hlo
