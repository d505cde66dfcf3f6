#include "device/cuda/graph.h"

#include <algorithm>
#include <deque>

#include "absl/container/flat_hash_map.h"
#include "device/cuda/builtins.h"
#include "device/cuda/module.h"
#include "device/slot_snapshot.h"

namespace thunkrt::cuda {
namespace {

using Nodes = absl::InlinedVector<CUgraphNode, 2>;

// Calls `use` with the node parameters of a Launch.
absl::Status WithKernelParameters(const Command& command, Slots slots,
                                  absl::FunctionRef<absl::Status(const CUDA_KERNEL_NODE_PARAMS*)> use) {
  const auto& launch = *command.get<Command::Launch>();
  const Addresses operands = command.Resolve(slots);
  Addresses arguments = launch.ArgumentPointers(operands);
  const auto [grid_x, grid_y, grid_z] = Narrow(launch.dimensions.grid);
  const auto [block_x, block_y, block_z] = Narrow(launch.dimensions.block);
  const CUDA_KERNEL_NODE_PARAMS parameters{static_cast<const CudaKernel&>(*launch.kernel).function,
                                           grid_x,
                                           grid_y,
                                           grid_z,
                                           block_x,
                                           block_y,
                                           block_z,
                                           static_cast<unsigned>(launch.dimensions.shared_bytes),
                                           arguments.data()};
  return use(&parameters);
}

// Whether `node` may let its follower start early.
absl::StatusOr<bool> IsPlainKernel(CUgraphNode node) {
  CUgraphNodeType type{};
  RETURN_IF_ERROR(CU(cuGraphNodeGetType, node, &type));
  if (type != CU_GRAPH_NODE_TYPE_KERNEL) return false;
  CUkernelNodeAttrValue value{};
  RETURN_IF_ERROR(CU(cuGraphKernelNodeGetAttribute, node, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &value));
  return value.cooperative == 0;
}

// Captures each call once for each set of addresses, however often it was unrolled.
class Captures {
 public:
  explicit Captures(CUstream side_stream) : side_stream_(side_stream) {}

  absl::StatusOr<std::shared_ptr<const Capture>> Get(const Command& command, Slots slots) {
    const Addresses operands = command.Resolve(slots);
    const auto* call = command.get<Command::Call>();
    auto& capture = captures_[{call ? call->operation.get() : static_cast<const void*>(&command), operands}];
    if (!capture) {
      ASSIGN_OR_RETURN(Capture made, Capture::Of(side_stream_, [&](CUstream stream) {
                         return EnqueueCall(command, stream, operands);
                       }));
      capture = std::make_shared<const Capture>(std::move(made));
    }
    return capture;
  }

 private:
  CUstream side_stream_;
  absl::flat_hash_map<std::pair<const void*, Addresses>, std::shared_ptr<const Capture>> captures_;
};

// The nodes of one command that holds addresses.
struct Site {
  const Command* command;
  Nodes nodes;
  // Null for a Launch.
  std::shared_ptr<const Capture> capture;
};

struct Graph {
  OwnedGraph graph;
  Owned<CUgraphExec, &Driver::cuGraphExecDestroy> exec;
  std::vector<Site> sites;
  // The launches that stand in for other commands.
  std::deque<Command> stand_ins;
};

class GraphBuilder {
 public:
  GraphBuilder(const GraphTarget& target, Slots slots)
      : target_(target), slots_(slots), captures_(target.side_stream) {}

  absl::StatusOr<std::unique_ptr<Graph>> Build(absl::Span<const Command> commands) && {
    CUgraph graph = nullptr;
    RETURN_IF_ERROR(CU(cuGraphCreate, &graph, 0));
    result_->graph.reset(graph);
    RETURN_IF_ERROR(AddBlock(graph, commands).status());
    CUgraphExec exec = nullptr;
    RETURN_IF_ERROR(CU(cuGraphInstantiate, &exec, graph, 0));
    result_->exec.reset(exec);
    return std::move(result_);
  }

 private:
  // Each of these gives the last nodes of what it added.
  absl::StatusOr<Nodes> AddBlock(CUgraph graph, absl::Span<const Command> commands) {
    std::vector<Nodes> last(commands.size());
    std::vector<bool> followed(commands.size());
    for (size_t i = 0; i < commands.size(); ++i) {
      Nodes after;
      for (const int32_t earlier : commands[i].after) {
        after.insert(after.end(), last[earlier].begin(), last[earlier].end());
        followed[earlier] = true;
      }
      ASSIGN_OR_RETURN(last[i], commands[i].blocks.empty() ? AddLeaf(graph, commands[i], after)
                                                           : AddConditional(graph, commands[i], after));
    }
    Nodes ends;
    for (size_t i = 0; i < commands.size(); ++i) {
      if (!followed[i]) ends.insert(ends.end(), last[i].begin(), last[i].end());
    }
    return ends;
  }

  absl::StatusOr<Nodes> AddLeaf(CUgraph graph, const Command& command, const Nodes& after) {
    const bool captured =
        command.get<Command::Call>() ||
        (command.get<Command::Copy>() && std::ranges::any_of(command.operands, &Operand::in_host_memory));
    absl::StatusOr<Nodes> last = captured ? AddCaptured(graph, command, after)
                                 : command.get<Command::Launch>()
                                     ? AddKernel(graph, command, after)
                                     : AddStandIn(graph, AsKernel(command, target_.device), after);
    if (!last.ok()) return command.Blame(last.status());
    return last;
  }

  absl::StatusOr<Nodes> AddStandIn(CUgraph graph, absl::StatusOr<Command> launch, const Nodes& after) {
    RETURN_IF_ERROR(launch.status());
    return AddKernel(graph, result_->stand_ins.emplace_back(*std::move(launch)), after);
  }

  absl::StatusOr<Nodes> AddKernel(CUgraph graph, const Command& command, const Nodes& after) {
    const auto& launch = *command.get<Command::Launch>();
    CUgraphNode node = nullptr;
    RETURN_IF_ERROR(WithKernelParameters(command, slots_, [&](const CUDA_KERNEL_NODE_PARAMS* parameters) {
      return CU(cuGraphAddKernelNode, &node, graph, nullptr, 0, parameters);
    }));
    for (const CUlaunchAttribute& attribute : LaunchAttributes(launch.dimensions)) {
      RETURN_IF_ERROR(CU(cuGraphKernelNodeSetAttribute, node, attribute.id, &attribute.value));
    }
    const bool may_start_early = target_.dependent_launch && launch.waits && !launch.dimensions.cooperative;
    for (CUgraphNode earlier : after) {
      ASSIGN_OR_RETURN(const bool early, may_start_early ? IsPlainKernel(earlier) : false);
      const CUgraphEdgeData edge{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                 .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
      RETURN_IF_ERROR(CU(cuGraphAddDependencies, graph, &earlier, &node, early ? &edge : nullptr, 1));
    }
    result_->sites.push_back({&command, {node}});
    return Nodes{node};
  }

  absl::StatusOr<Nodes> AddCaptured(CUgraph graph, const Command& command, const Nodes& after) {
    ASSIGN_OR_RETURN(auto capture, captures_.Get(command, slots_));
    ASSIGN_OR_RETURN(const Capture::Copied copied, capture->CopyInto(graph, after, target_.context));
    result_->sites.push_back({&command, {copied.nodes.begin(), copied.nodes.end()}, std::move(capture)});
    return Nodes(copied.last.begin(), copied.last.end());
  }

  absl::StatusOr<Nodes> AddConditional(CUgraph graph, const Command& command, const Nodes& after) {
    CUgraphConditionalHandle handle = 0;
    RETURN_IF_ERROR(CU(cuGraphConditionalHandleCreate, &handle, graph, target_.context.handle(), 0, 0));
    ASSIGN_OR_RETURN(const Nodes setter, AddStandIn(graph, SetCondition(command, handle, target_.device), after));
    const bool loop = command.get<Command::While>() != nullptr;
    const bool indexed = command.get<Command::Switch>() && command.operands[0].bytes > 1;
    CUgraphNodeParams parameters{.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
    parameters.conditional = {.handle = handle,
                              .type = loop      ? CU_GRAPH_COND_TYPE_WHILE
                                      : indexed ? CU_GRAPH_COND_TYPE_SWITCH
                                                : CU_GRAPH_COND_TYPE_IF,
                              .size = static_cast<unsigned>(command.blocks.size()),
                              .ctx = target_.context.handle()};
    CUgraphNode node = nullptr;
    RETURN_IF_ERROR(command.Blame(CU(cuGraphAddNode, &node, graph, setter.data(), nullptr, 1, &parameters)));
    for (size_t i = 0; i < command.blocks.size(); ++i) {
      CUgraph body = parameters.conditional.phGraph_out[i];
      ASSIGN_OR_RETURN(const Nodes ends, AddBlock(body, command.blocks[i]));
      if (loop) RETURN_IF_ERROR(AddStandIn(body, SetCondition(command, handle, target_.device), ends).status());
    }
    return Nodes{node};
  }

  const GraphTarget& target_;
  Slots slots_;
  Captures captures_;
  std::unique_ptr<Graph> result_ = std::make_unique<Graph>();
};

class GraphRecording final : public Recording {
 public:
  GraphRecording(const GraphTarget& target, absl::Span<const Command> commands, Slots slots)
      : target_(target), commands_(commands), bound_(commands, slots) {}

  ~GraphRecording() override {
    const ScopedContext scope(target_.context);
    graph_.reset();
    retired_.clear();
  }

  absl::Status Launch(Slots slots) override {
    const ScopedContext scope(target_.context);
    RETURN_IF_ERROR(Bind(slots));
    return CU(cuGraphLaunch, graph_->exec.get(), target_.stream);
  }

  absl::Status Bind(Slots slots) {
    if (graph_ && bound_.Matches(slots)) return absl::OkStatus();
    // A library may choose other kernels for other addresses, which no patch can express.
    if (!graph_ || !Patch(slots).ok()) {
      if (graph_) {
        for (Site& site : graph_->sites) Retire(std::move(site.capture));
      }
      graph_.reset();
      ASSIGN_OR_RETURN(graph_, GraphBuilder(target_, slots).Build(commands_));
    }
    bound_.Update(slots);
    return absl::OkStatus();
  }

 private:
  absl::Status Patch(Slots slots) {
    if (!retired_.empty() && CU(cuStreamQuery, target_.stream).ok()) retired_.clear();
    Captures captures(target_.side_stream);
    CUgraphExec exec = graph_->exec.get();
    const auto moved = [&](const Operand& operand) { return slots[operand.slot] != bound_[operand.slot]; };
    for (Site& site : graph_->sites) {
      if (std::ranges::none_of(site.command->operands, moved)) continue;
      if (site.capture) {
        ASSIGN_OR_RETURN(auto capture, captures.Get(*site.command, slots));
        if (!capture->SameShapeAs(*site.capture)) return absl::AbortedError("the call enqueues other work");
        RETURN_IF_ERROR(capture->Update(exec, site.nodes, target_.context));
        Retire(std::exchange(site.capture, std::move(capture)));
      } else {
        RETURN_IF_ERROR(WithKernelParameters(*site.command, slots, [&](const CUDA_KERNEL_NODE_PARAMS* parameters) {
          return CU(cuGraphExecKernelNodeSetParams, exec, site.nodes[0], parameters);
        }));
      }
    }
    return absl::OkStatus();
  }

  // A captured graph may own objects that its kernels use, and an earlier launch may still be running them.
  void Retire(std::shared_ptr<const Capture> capture) {
    if (capture.use_count() == 1) retired_.push_back(std::move(capture));
    if (retired_.size() > kMaxRetired && CU(cuStreamSynchronize, target_.stream).ok()) retired_.clear();
  }

  static constexpr size_t kMaxRetired = 4096;

  const GraphTarget target_;
  const absl::Span<const Command> commands_;
  std::unique_ptr<Graph> graph_;
  SlotSnapshot bound_;
  std::vector<std::shared_ptr<const Capture>> retired_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Recording>> RecordGraph(const GraphTarget& target, absl::Span<const Command> commands,
                                                       Slots slots) {
  auto recording = std::make_unique<GraphRecording>(target, commands, slots);
  RETURN_IF_ERROR(recording->Bind(slots));
  return recording;
}

absl::Status EnqueueCall(const Command& command, CUstream stream, absl::Span<void* const> operands) {
  if (const auto* call = command.get<Command::Call>()) return call->operation->Run(stream, operands);
  return CU(cuMemcpyAsync, DevicePointer(operands[1]), DevicePointer(operands[0]), command.operands[0].bytes, stream);
}

}  // namespace thunkrt::cuda
