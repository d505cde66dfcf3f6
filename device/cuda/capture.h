// Library calls as graph nodes.
//
// A call is captured into a graph of its own, and its nodes are then copied to wherever they are needed. So a capture
// that goes wrong harms no other graph, one capture serves every trip of an unrolled loop, and the nodes run faster
// than in a child graph. The device's context must be current for everything here.
//
// CUDA refuses a wait for a whole context while one of its streams is capturing, and spoils the capture, which can
// crash a library in mid-call. Other threads wait when they like, so captures are made on a stream of a green context.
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
  // Calls `enqueue` with a stream that is capturing. Nothing runs. An error says why the work cannot be part of a
  // loop's body, which takes only kernels, copies and memsets.
  static absl::StatusOr<Capture> Of(const Context& context, const std::function<absl::Status(CUstream)>& enqueue);

  // Makes the stream that captures use, which waits for the kernels that are running.
  static absl::Status Prepare(const Context& context);

  absl::StatusOr<std::vector<KernelLaunch>> Kernels() const;
  // A library may load a kernel only into the capture's context. The first graph with it would then wait for the
  // kernels that are running, so this is that graph.
  absl::Status LoadKernels() const;

  struct Copied {
    // One for each captured node.
    std::vector<CUgraphNode> nodes;
    // Those that nothing follows.
    std::vector<CUgraphNode> last;
  };
  // With `ends_body`, none of the last nodes starts early.
  absl::StatusOr<Copied> CopyInto(CUgraph graph, absl::Span<const CUgraphNode> after, bool ends_body) const;

  // Whether nodes copied from `other` can be given this capture's parameters.
  bool SameShapeAs(const Capture& other) const;
  absl::Status Update(CUgraphExec exec, absl::Span<const CUgraphNode> nodes) const;

  // All the parameters of one node, as a whole number of 8-byte words.
  struct Image {
    // False if they are not known.
    bool is_whole = true;
    std::string bytes;
    // Where each of a kernel's arguments starts, and last where they end.
    std::vector<size_t> offsets;
  };
  std::vector<Image> Images() const;
  // Gives `copy`, of node `index`, the parameters of an image in which only addresses were changed.
  absl::Status Update(CUgraphExec exec, CUgraphNode copy, size_t index, Image image) const;

 private:
  struct Node {
    // An empty node has none. Kernel arguments point into `graph_`.
    std::variant<std::monostate, CUDA_KERNEL_NODE_PARAMS, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS> parameters;
    // Those that are not at their default.
    std::vector<CUlaunchAttribute> attributes;
    // The nodes that it follows, and the kind of each edge.
    std::vector<int> after;
    std::vector<CUgraphEdgeData> edges;
    bool last = true;
  };

  absl::StatusOr<Node> ReadNode(CUgraphNode handle) const;
  absl::Status ReadGraph();

  CUcontext context_ = nullptr;
  OwnedGraph graph_;
  std::vector<Node> nodes_;
};

}  // namespace thunkrt::cuda
