// How one operation works on a chunk of a batch.
#pragma once

#include <optional>

#include "emitter/hlo/teams/batch.h"

namespace thunkrt::hlo {

// The batch's stride in each operand and each result. A computed value is its own one result.
struct Rule {
  Dims operands, results;
  // It combines the members, so a team can find only its share of each result.
  bool combines = false;
};

// Given the stride in one operand, or in one result. Nothing if the operation would then need other teams' members,
// except for a halo.
// Loops and branches have no rule.
std::optional<Rule> RuleForOperand(const Node& node, size_t operand, int64_t stride, int64_t members);
std::optional<Rule> RuleForResult(const Node& node, size_t result, int64_t stride, int64_t members);

}  // namespace thunkrt::hlo
