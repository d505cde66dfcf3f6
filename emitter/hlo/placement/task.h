// The program after placement: a tree of tasks whose memory is settled, but not yet their kernels. Tasks point into the
// graphs and fusions that they came from.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "emitter/hlo/fusion/fusion.h"
#include "emitter/hlo/graph/thunk_call.h"

namespace thunkrt::hlo {

// The caller's side of a graph. A buffer may be both a parameter and a destination; other parameters are only read.
// Types and sizes agree with the graph's, but dimensions need not.
struct Boundary {
  Buffers parameters;
  Buffers destinations;
  // The buffers are bound anew for each run.
  bool may_move = false;
};

struct Task;
using Tasks = std::vector<Task>;

struct Task {
  // One group, for which a kernel is generated.
  struct Compute {
    const Fusion* fusion;
    int group;
    // By node: the memory of each value that the group reads or stores.
    std::shared_ptr<const Buffers> buffers;
  };
  struct Copy {
    BufferRef from, to;
  };
  // `value` is one number throughout.
  struct Fill {
    const Node* value;
    BufferRef to;
  };
  // A kThunk, kPost or kCollect step.
  struct Call {
    Buffers operands, results;
  };
  // What follows and touches one of the buffers waits for all that wrote any of them.
  struct Barrier {
    Buffers buffers;
  };
  // Has one body, which it runs `count` times with `control`, if any, as the index; or else while `control` is true.
  struct Loop {
    std::optional<int64_t> count;
    BufferRef control;
  };
  // Runs the body that `index` chooses.
  struct Branch {
    BufferRef index;
  };

  // A kTeams step. Its one body is what a team does, on buffers that stand for the team's slices of these.
  struct InTeams {
    Buffers operands;
    Boundary inside;
  };

  std::variant<Compute, Copy, Fill, Call, Barrier, Loop, Branch, InTeams> action;
  std::vector<Tasks> bodies;
  // Of a loop, a branch or teams: all that its bodies write and that is of use outside them.
  Buffers results;
  // The step itself for a Call or teams, and otherwise the instruction to name, if any.
  const Node* origin = nullptr;

  template <typename T>
  const T* get() const {
    return std::get_if<T>(&action);
  }
};

// The buffers that a task itself names, not counting its bodies. One that is updated is in both.
struct Touched {
  Buffers reads, writes;
};
Touched TouchedBy(const Task& task);

// For people: a line for each task, with bodies indented.
std::string Describe(const Tasks& tasks);
// The line of one task.
std::string Describe(const Task& task);

// Letters, digits and underscores from an instruction's name.
std::string Identifier(std::string_view name);

}  // namespace thunkrt::hlo
