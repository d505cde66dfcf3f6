// Library calls as graph nodes.
//
// A call is captured into a graph of its own, and its nodes are then copied to wherever they are needed. So a capture
// that goes wrong harms no other graph, one capture serves every trip of an unrolled loop, and the nodes run faster
// than in a child graph. The device's context must be current for everything here.
#pragma once

#include <functional>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "device/cuda/driver.h"
#include "device/kernel.h"

namespace thunkrt::cuda {

class Capture {
 public:
  // Calls `enqueue` with `stream`, which is idle and used for nothing else, capturing. Nothing runs. An error says why
  // the work cannot be part of a loop's body, which takes only kernels, copies and memsets.
  static absl::StatusOr<Capture> Of(CUstream stream, const std::function<absl::Status(CUstream)>& enqueue);

  absl::StatusOr<std::vector<KernelLaunch>> Kernels() const;

  struct Copied {
    // One for each captured node.
    std::vector<CUgraphNode> nodes;
    // Those that nothing follows.
    std::vector<CUgraphNode> last;
  };
  absl::StatusOr<Copied> CopyInto(CUgraph graph, absl::Span<const CUgraphNode> after, const Context& context) const;

  // Whether nodes copied from `other` can be given this capture's parameters.
  bool SameShapeAs(const Capture& other) const;
  absl::Status Update(CUgraphExec exec, absl::Span<const CUgraphNode> nodes, const Context& context) const;

 private:
  struct Node {
    CUgraphNode handle = nullptr;
    // An empty node has none. Kernel arguments point into `graph_`.
    std::variant<std::monostate, CUDA_KERNEL_NODE_PARAMS, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS> parameters;
    Dim3 cluster = kOne;
    bool cooperative = false;
    // The nodes that it follows, and the kind of each edge.
    std::vector<int> after;
    std::vector<CUgraphEdgeData> edges;
    bool last = true;
  };

  static absl::StatusOr<Node> ReadNode(CUgraphNode handle);
  absl::Status ReadGraph();

  OwnedGraph graph_;
  std::vector<Node> nodes_;
};

}  // namespace thunkrt::cuda
