#include "emitter/hlo/placement/placement.h"

#include <algorithm>

#include "base/status.h"
#include "emitter/hlo/placement/buffer_assignment.h"

namespace thunkrt::hlo {
namespace {

Buffers MemoryOf(absl::Span<Node* const> values, const BufferAssignment& assignment) {
  Buffers buffers;
  for (Node* value : values) buffers.push_back(assignment.Of(value));
  return buffers;
}

bool ReadsTrip(const Graph& body) {
  const auto reads = [&](const auto& node) { return std::ranges::count(node->operands, body.parameters.back()) > 0; };
  return std::ranges::any_of(body.nodes, reads) || std::ranges::count(body.results, body.parameters.back()) > 0;
}

struct Placer {
  absl::StatusOr<Tasks> Place(const Graph& graph, const Boundary& boundary) {
    const Fusion& fusion = fusions.at(&graph);
    const auto buffers = std::make_shared<Buffers>();
    Tasks tasks;
    BufferAssignment assignment({builder, constants, tasks, *buffers}, graph, fusion, boundary, options.update_in_place,
                                in_team);
    for (int g = 0; g < fusion.groups.size(); ++g) {
      const Node& last = *fusion.groups[g].members.back();
      THUNKRT_RETURN_IF_ERROR(assignment.Prepare(g));
      Task task{.action = Task::Compute{&fusion, g, buffers}, .origin = &last};
      if (last.op == Op::kLoop) {
        THUNKRT_RETURN_IF_ERROR(PlaceLoop(last, assignment, task));
      } else if (last.op == Op::kConditional) {
        THUNKRT_RETURN_IF_ERROR(PlaceBranches(last, assignment, task));
      } else if (last.op == Op::kTeams) {
        THUNKRT_RETURN_IF_ERROR(PlaceTeams(last, assignment, task));
      } else if (last.op == Op::kThunk || last.op == Op::kPost || last.op == Op::kCollect) {
        task.action = Task::Call{MemoryOf(last.operands, assignment), MemoryOf(last.results, assignment)};
      } else if (last.op == Op::kBarrier) {
        task.action = Task::Barrier{MemoryOf(last.operands, assignment)};
      }
      tasks.push_back(std::move(task));
    }
    THUNKRT_RETURN_IF_ERROR(assignment.Finish());
    return tasks;
  }

  absl::Status PlaceLoop(const Node& step, const BufferAssignment& assignment, Task& task) {
    const Graph& body = *step.graphs[0];
    task.results = MemoryOf(step.results, assignment);
    Boundary boundary{MemoryOf(step.operands, assignment), task.results};
    std::ranges::copy(task.results, boundary.parameters.begin());
    Task::Loop loop{step.get<Loop>().count};
    if (!loop.count) {
      loop.control = task.results[0];
    } else {
      if (ReadsTrip(body)) {
        THUNKRT_ASSIGN_OR_RETURN(loop.control, builder.Temporary("trip", body.parameters.back()->shape));
      }
      boundary.parameters.push_back(loop.control);
    }
    task.action = loop;
    THUNKRT_ASSIGN_OR_RETURN(task.bodies.emplace_back(), Place(body, boundary));
    return absl::OkStatus();
  }

  absl::Status PlaceBranches(const Node& step, const BufferAssignment& assignment, Task& task) {
    task.action = Task::Branch{assignment.Of(step.operands[0])};
    task.results = MemoryOf(step.results, assignment);
    const Boundary boundary{MemoryOf(absl::MakeSpan(step.operands).subspan(1), assignment), task.results};
    for (const GraphPtr& branch : step.graphs) {
      THUNKRT_ASSIGN_OR_RETURN(task.bodies.emplace_back(), Place(*branch, boundary));
    }
    return absl::OkStatus();
  }

  absl::Status PlaceTeams(const Node& step, const BufferAssignment& assignment, Task& task) {
    const Graph& graph = *step.graphs[0];
    Boundary inside;
    for (const Node* value : graph.parameters) {
      THUNKRT_ASSIGN_OR_RETURN(inside.parameters.emplace_back(), builder.Temporary("given", value->shape));
    }
    for (const Node* value : graph.results) {
      THUNKRT_ASSIGN_OR_RETURN(inside.destinations.emplace_back(), builder.Temporary("state", value->shape));
    }
    task.results = MemoryOf(step.results, assignment);
    in_team = true;
    THUNKRT_ASSIGN_OR_RETURN(task.bodies.emplace_back(), Place(graph, inside));
    in_team = false;
    task.action = Task::InTeams{MemoryOf(step.operands, assignment), std::move(inside)};
    return absl::OkStatus();
  }

  const Fusions& fusions;
  const HloOptions& options;
  ProgramBuilder& builder;
  ConstantBuffers constants;
  bool in_team = false;
};

}  // namespace

absl::StatusOr<Tasks> Place(const Graph& graph, const Fusions& fusions, const Boundary& boundary,
                            const HloOptions& options, ProgramBuilder& builder) {
  return Placer{fusions, options, builder}.Place(graph, boundary);
}

}  // namespace thunkrt::hlo
