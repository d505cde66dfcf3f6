#include "device/cuda/capture.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "absl/container/flat_hash_map.h"
#include "device/command.h"

namespace thunkrt::cuda {
namespace {

std::string_view NameOf(CUgraphNodeType type) {
  switch (type) {
    case CU_GRAPH_NODE_TYPE_HOST:
      return "a host function";
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      return "an allocation";
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      return "an event";
    default:
      return "work other than kernels, copies and memsets";
  }
}

std::string Demangle(const char* symbol) {
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  return name && std::string_view(symbol).starts_with("_Z") ? name.get() : symbol;
}

// A copy reads its host memory again at each launch, and a loop's body takes only pinned memory.
absl::Status CheckCopySide(CUmemorytype declared, const void* host, CUdeviceptr device) {
  unsigned type = 0;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  void* value = &type;
  if (declared != CU_MEMORYTYPE_ARRAY) {
    THUNKRT_RETURN_IF_ERROR(CU(cuPointerGetAttributes, 1, &attribute, &value,
                               declared == CU_MEMORYTYPE_HOST ? DevicePointer(host) : device));
  }
  return type != 0 ? absl::OkStatus() : absl::UnimplementedError("it copies pageable host memory or a CUDA array");
}

// Non-blocking, so that the default stream does not spoil its captures.
absl::StatusOr<std::shared_ptr<void>> BorrowCaptureStream(const Context& context) {
  return context.Borrow("capture stream", [&]() -> absl::StatusOr<void*> {
    CUstream stream = nullptr;
    CUgreenCtx green = context.green_context();
    THUNKRT_RETURN_IF_ERROR(green ? CU(cuGreenCtxStreamCreate, &stream, green, CU_STREAM_NON_BLOCKING, 0)
                                  : CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    return stream;
  });
}

// The attributes that decide how a kernel runs. The driver copies them only within one context.
std::vector<CUlaunchAttribute> ReadAttributes(CUgraphNode node) {
  std::vector<CUlaunchAttribute> attributes;
  for (const CUlaunchAttributeID id :
       {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
        CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION}) {
    CUlaunchAttribute attribute{.id = id};
    // A GPU that lacks the feature may refuse the question. Each value starts with a word that is 0 by default.
    if (CU(cuGraphKernelNodeGetAttribute, node, id, &attribute.value).ok() && attribute.value.cooperative != 0) {
      attributes.push_back(attribute);
    }
  }
  return attributes;
}

bool SameAttribute(const CUlaunchAttribute& a, const CUlaunchAttribute& b) {
  return a.id == b.id && std::ranges::equal(a.value.pad, b.value.pad);
}

template <typename... Fields>
void AppendWords(std::string& bytes, Fields... fields) {
  (bytes.append(BytesOf(static_cast<uint64_t>(fields))), ...);
}

Capture::Image ImageOf(const CUDA_KERNEL_NODE_PARAMS& kernel) {
  Capture::Image image;
  if (kernel.kernelParams != nullptr) {
    // The only way to count them is to ask for one too many.
    for (size_t i = 0, offset = 0, size = 0;
         (kernel.func ? driver().cuFuncGetParamInfo(kernel.func, i, &offset, &size)
                      : driver().cuKernelGetParamInfo(kernel.kern, i, &offset, &size)) == CUDA_SUCCESS;
         ++i) {
      image.bytes.resize(image.offsets.emplace_back(offset));
      image.bytes.append(static_cast<const char*>(kernel.kernelParams[i]), size);
    }
  } else if (void** extra = kernel.extra; extra && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER &&
                                          extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == CU_LAUNCH_PARAM_END) {
    image.bytes.assign(static_cast<const char*>(extra[1]), *static_cast<size_t*>(extra[3]));
  }
  image.is_whole = !image.bytes.empty();
  image.offsets.push_back(image.bytes.size());
  image.bytes.resize((image.bytes.size() + 7) / 8 * 8);
  AppendWords(image.bytes, reinterpret_cast<uintptr_t>(kernel.func), reinterpret_cast<uintptr_t>(kernel.kern),
              kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ, kernel.blockDimX, kernel.blockDimY, kernel.blockDimZ,
              kernel.sharedMemBytes);
  return image;
}

}  // namespace

absl::StatusOr<Capture> Capture::Of(const Context& context, const std::function<absl::Status(CUstream)>& enqueue) {
  THUNKRT_ASSIGN_OR_RETURN(const auto borrowed, BorrowCaptureStream(context));
  const auto stream = static_cast<CUstream>(borrowed.get());
  // Another thread can still spoil the capture of a custom call that forks onto streams of its own.
  constexpr int kAttempts = 8;
  for (int attempt = 1;; ++attempt) {
    // Relaxed, so that a library may load its kernels now, and other threads may allocate.
    THUNKRT_RETURN_IF_ERROR(CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    const absl::Status status = enqueue(stream);
    CUgraph graph = nullptr;
    const CUresult ended = driver().cuStreamEndCapture(stream, &graph);
    Capture capture;
    capture.context_ = context.handle();
    capture.graph_.reset(graph);
    if (ended == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED && attempt < kAttempts) continue;
    THUNKRT_RETURN_IF_ERROR(status);
    THUNKRT_RETURN_IF_ERROR(ToStatus(ended, "cuStreamEndCapture"));
    THUNKRT_RETURN_IF_ERROR(capture.ReadGraph());
    return capture;
  }
}

absl::Status Capture::Prepare(const Context& context) { return BorrowCaptureStream(context).status(); }

absl::Status Capture::LoadKernels() const {
  CUgraph graph = nullptr;
  THUNKRT_RETURN_IF_ERROR(CU(cuGraphCreate, &graph, 0));
  const OwnedGraph owned(graph);
  THUNKRT_RETURN_IF_ERROR(CopyInto(graph, {}, /*ends_body=*/true).status());
  CUgraphExec exec = nullptr;
  THUNKRT_RETURN_IF_ERROR(CU(cuGraphInstantiate, &exec, graph, 0));
  return CU(cuGraphExecDestroy, exec);
}

absl::StatusOr<Capture::Node> Capture::ReadNode(CUgraphNode handle) const {
  Node node;
  CUgraphNodeType type{};
  THUNKRT_RETURN_IF_ERROR(CU(cuGraphNodeGetType, handle, &type));
  if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
    THUNKRT_RETURN_IF_ERROR(
        CU(cuGraphKernelNodeGetParams, handle, &node.parameters.emplace<CUDA_KERNEL_NODE_PARAMS>()));
    std::get<CUDA_KERNEL_NODE_PARAMS>(node.parameters).ctx = context_;
    node.attributes = ReadAttributes(handle);
  } else if (type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    auto& copy = node.parameters.emplace<CUDA_MEMCPY3D>();
    THUNKRT_RETURN_IF_ERROR(CU(cuGraphMemcpyNodeGetParams, handle, &copy));
    THUNKRT_RETURN_IF_ERROR(CheckCopySide(copy.srcMemoryType, copy.srcHost, copy.srcDevice));
    THUNKRT_RETURN_IF_ERROR(CheckCopySide(copy.dstMemoryType, copy.dstHost, copy.dstDevice));
  } else if (type == CU_GRAPH_NODE_TYPE_MEMSET) {
    THUNKRT_RETURN_IF_ERROR(
        CU(cuGraphMemsetNodeGetParams, handle, &node.parameters.emplace<CUDA_MEMSET_NODE_PARAMS>()));
  } else if (type != CU_GRAPH_NODE_TYPE_EMPTY) {
    return absl::UnimplementedError(absl::StrCat("it enqueues ", NameOf(type)));
  }
  return node;
}

absl::Status Capture::ReadGraph() {
  size_t node_count = 0;
  size_t edge_count = 0;
  THUNKRT_RETURN_IF_ERROR(CU(cuGraphGetNodes, graph_.get(), nullptr, &node_count));
  THUNKRT_RETURN_IF_ERROR(CU(cuGraphGetEdges, graph_.get(), nullptr, nullptr, nullptr, &edge_count));
  std::vector<CUgraphNode> handles(node_count);
  std::vector<CUgraphNode> from(edge_count);
  std::vector<CUgraphNode> to(edge_count);
  std::vector<CUgraphEdgeData> data(edge_count);
  if (node_count > 0) THUNKRT_RETURN_IF_ERROR(CU(cuGraphGetNodes, graph_.get(), handles.data(), &node_count));
  if (edge_count > 0)
    THUNKRT_RETURN_IF_ERROR(CU(cuGraphGetEdges, graph_.get(), from.data(), to.data(), data.data(), &edge_count));
  absl::flat_hash_map<CUgraphNode, int> index;
  for (CUgraphNode handle : handles) {
    index[handle] = static_cast<int>(nodes_.size());
    THUNKRT_ASSIGN_OR_RETURN(nodes_.emplace_back(), ReadNode(handle));
  }
  for (size_t i = 0; i < edge_count; ++i) {
    nodes_[index[from[i]]].last = false;
    nodes_[index[to[i]]].after.push_back(index[from[i]]);
    nodes_[index[to[i]]].edges.push_back(data[i]);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<KernelLaunch>> Capture::Kernels() const {
  std::vector<KernelLaunch> kernels;
  for (const Node& node : nodes_) {
    const auto* kernel = std::get_if<CUDA_KERNEL_NODE_PARAMS>(&node.parameters);
    if (kernel == nullptr) continue;
    const char* name = nullptr;
    THUNKRT_RETURN_IF_ERROR(kernel->func ? CU(cuFuncGetName, &name, kernel->func)
                                         : CU(cuKernelGetName, &name, kernel->kern));
    LaunchDimensions dimensions{.grid = {kernel->gridDimX, kernel->gridDimY, kernel->gridDimZ},
                                .block = {kernel->blockDimX, kernel->blockDimY, kernel->blockDimZ},
                                .shared_bytes = kernel->sharedMemBytes};
    for (const CUlaunchAttribute& attribute : node.attributes) {
      const auto& cluster = attribute.value.clusterDim;
      if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) dimensions.cluster = {cluster.x, cluster.y, cluster.z};
      dimensions.cooperative |= attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    }
    kernels.push_back({Demangle(name), dimensions});
  }
  return kernels;
}

absl::StatusOr<Capture::Copied> Capture::CopyInto(CUgraph graph, absl::Span<const CUgraphNode> after,
                                                  bool ends_body) const {
  Copied copied;
  for (const Node& node : nodes_) {
    const size_t count = node.after.empty() ? after.size() : 0;
    const CUgraphNode* before = count > 0 ? after.data() : nullptr;
    CUgraphNode& added = copied.nodes.emplace_back();
    if (const auto* kernel = std::get_if<CUDA_KERNEL_NODE_PARAMS>(&node.parameters)) {
      THUNKRT_RETURN_IF_ERROR(CU(cuGraphAddKernelNode, &added, graph, before, count, kernel));
      for (const CUlaunchAttribute& attribute : node.attributes) {
        THUNKRT_RETURN_IF_ERROR(CU(cuGraphKernelNodeSetAttribute, added, attribute.id, &attribute.value));
      }
    } else if (const auto* copy = std::get_if<CUDA_MEMCPY3D>(&node.parameters)) {
      THUNKRT_RETURN_IF_ERROR(CU(cuGraphAddMemcpyNode, &added, graph, before, count, copy, context_));
    } else if (const auto* memset = std::get_if<CUDA_MEMSET_NODE_PARAMS>(&node.parameters)) {
      THUNKRT_RETURN_IF_ERROR(CU(cuGraphAddMemsetNode, &added, graph, before, count, memset, context_));
    } else {
      THUNKRT_RETURN_IF_ERROR(CU(cuGraphAddEmptyNode, &added, graph, before, count));
    }
    if (node.last) copied.last.push_back(added);
  }
  for (size_t i = 0; i < nodes_.size(); ++i) {
    for (size_t edge = 0; edge < nodes_[i].after.size(); ++edge) {
      THUNKRT_RETURN_IF_ERROR(CU(cuGraphAddDependencies, graph, &copied.nodes[nodes_[i].after[edge]], &copied.nodes[i],
                                 ends_body && nodes_[i].last ? nullptr : &nodes_[i].edges[edge], 1));
    }
  }
  if (nodes_.empty()) {
    THUNKRT_RETURN_IF_ERROR(CU(cuGraphAddEmptyNode, &copied.last.emplace_back(), graph,
                               after.empty() ? nullptr : after.data(), after.size()));
  }
  return copied;
}

bool Capture::SameShapeAs(const Capture& other) const {
  return std::ranges::equal(nodes_, other.nodes_, [](const Node& a, const Node& b) {
    return a.parameters.index() == b.parameters.index() &&
           std::ranges::equal(a.attributes, b.attributes, SameAttribute) && a.after == b.after &&
           std::ranges::equal(a.edges, b.edges, {}, &CUgraphEdgeData::type, &CUgraphEdgeData::type);
  });
}

absl::Status Capture::Update(CUgraphExec exec, absl::Span<const CUgraphNode> nodes) const {
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (const auto* kernel = std::get_if<CUDA_KERNEL_NODE_PARAMS>(&nodes_[i].parameters)) {
      THUNKRT_RETURN_IF_ERROR(CU(cuGraphExecKernelNodeSetParams, exec, nodes[i], kernel));
    } else if (const auto* copy = std::get_if<CUDA_MEMCPY3D>(&nodes_[i].parameters)) {
      THUNKRT_RETURN_IF_ERROR(CU(cuGraphExecMemcpyNodeSetParams, exec, nodes[i], copy, context_));
    } else if (const auto* memset = std::get_if<CUDA_MEMSET_NODE_PARAMS>(&nodes_[i].parameters)) {
      THUNKRT_RETURN_IF_ERROR(CU(cuGraphExecMemsetNodeSetParams, exec, nodes[i], memset, context_));
    }
  }
  return absl::OkStatus();
}

std::vector<Capture::Image> Capture::Images() const {
  std::vector<Image> images(nodes_.size());
  for (size_t i = 0; i < nodes_.size(); ++i) {
    if (const auto* kernel = std::get_if<CUDA_KERNEL_NODE_PARAMS>(&nodes_[i].parameters)) {
      images[i] = ImageOf(*kernel);
    } else if (const auto* fill = std::get_if<CUDA_MEMSET_NODE_PARAMS>(&nodes_[i].parameters)) {
      AppendWords(images[i].bytes, fill->dst, fill->pitch, fill->value, fill->elementSize, fill->width, fill->height);
    } else {
      // A copy may bring addresses from the host.
      images[i].is_whole = !std::holds_alternative<CUDA_MEMCPY3D>(nodes_[i].parameters);
    }
  }
  return images;
}

absl::Status Capture::Update(CUgraphExec exec, CUgraphNode copy, size_t index, Image image) const {
  if (const auto* given = std::get_if<CUDA_MEMSET_NODE_PARAMS>(&nodes_[index].parameters)) {
    CUDA_MEMSET_NODE_PARAMS fill = *given;
    std::memcpy(&fill.dst, image.bytes.data(), sizeof fill.dst);
    return CU(cuGraphExecMemsetNodeSetParams, exec, copy, &fill, context_);
  }
  CUDA_KERNEL_NODE_PARAMS kernel = std::get<CUDA_KERNEL_NODE_PARAMS>(nodes_[index].parameters);
  std::vector<void*> arguments;
  arguments.reserve(image.offsets.size());
  for (const size_t offset : image.offsets) arguments.push_back(&image.bytes[offset]);
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, image.bytes.data(), CU_LAUNCH_PARAM_BUFFER_SIZE,
                   &image.offsets.back(), CU_LAUNCH_PARAM_END};
  if (kernel.kernelParams != nullptr) {
    kernel.kernelParams = arguments.data();
  } else {
    kernel.extra = extra;
  }
  return CU(cuGraphExecKernelNodeSetParams, exec, copy, &kernel);
}

}  // namespace thunkrt::cuda
