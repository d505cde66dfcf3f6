// What a program takes and gives, and the values that --input and --expect supply for it.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "format/host_array.h"
#include "runtime/program.h"

namespace thunkrt::cli {

// A buffer or a queue. A queue's value is all of its arrays, along a leading axis.
struct Port {
  std::string name;
  Shape shape;
  bool is_queue = false;
  // The parameter that holds it, unless it is a queue.
  std::string buffer;
};

using Values = std::map<std::string, HostArray>;

// Buffers as declared, then queues. In-out buffers are in both lists; as a result, one goes by the name and place of a
// view of all of it that is called outN, which is how HLO's donations are emitted. Two ports of one name in a list are
// refused.
absl::StatusOr<std::vector<Port>> InputPorts(const Program& program);
absl::StatusOr<std::vector<Port>> OutputPorts(const Program& program);

// Reads the "[NAME=]VALUE" arguments of `flag`. Each result has its port's type; ports not mentioned get none.
absl::StatusOr<Values> ReadValues(std::string_view flag, const std::vector<std::string>& arguments,
                                  const std::vector<Port>& ports);
// Refuses inputs that lack a value, naming them all.
absl::Status CheckAllGiven(const std::vector<Port>& inputs, const Values& values);

}  // namespace thunkrt::cli
