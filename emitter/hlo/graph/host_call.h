// A step that calls a function on the host. It becomes a Callback thunk, or a part of the persistent kernel round it.
#pragma once

#include <string>

#include "base/status.h"
#include "emitter/hlo/graph/thunk_call.h"

namespace thunkrt::hlo {

struct HostCall final : ThunkCall {
  std::string Describe() const override { return "callback " + name; }

  absl::Status AddTo(ProgramBuilder& builder, const Arrays& given) const override {
    THUNKRT_ASSIGN_OR_RETURN(const Arrays arrays, given.Exact(builder));
    return builder.Callback({.name = name,
                             .operands = arrays.operands,
                             .results = arrays.results,
                             .has_effects = given.step.has_effects,
                             .host_driven = host_driven});
  }

  std::string name;
  // No kernel may wait for it.
  bool host_driven = false;
};

}  // namespace thunkrt::hlo
