// The buffer arguments of Kernel and CustomCall thunks.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "thunks/scope.h"

namespace thunkrt {
namespace proto {
class Argument;
}

// The use that argument number `index` makes of a buffer; none if it is of another kind.
absl::StatusOr<std::optional<Use>> FindBufferArgument(const proto::Argument& argument, int index, const Scope& scope);

// "(x, y) -> (y, z)": what is read, and what is written.
std::string DescribeUses(const std::vector<Use>& uses);

}  // namespace thunkrt
