#include "emitter/hlo/teams/estimate.h"

#include <algorithm>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "base/math.h"
#include "emitter/hlo/selection/stencils.h"

namespace thunkrt::hlo {
namespace {

// Of one thread, from an instruction to the next, with the little overlap that it finds between them.
constexpr double kInstructionTime = 0.0016;
// Of each word that a team posts, while all the others post theirs.
constexpr double kPostedWordTime = 0.0005;
// One step of an elimination in a warp, with its reductions and divisions.
constexpr double kEliminationStepTime = 0.25;
// What a product in a library's kernel does in a microsecond, and what the call adds.
constexpr double kLibraryMultiplications = 3e7, kLibraryCallTime = 3;
// Up to here one block does a stage, and all of a loop.
constexpr int64_t kNarrowStage = 1024, kNarrowLoop = 4096;
// What the L2 cache holds of a loop's data.
constexpr double kCachedBytes = 25e6;

double Real(int64_t count) { return static_cast<double>(count); }

int64_t ElementsOf(const Node& node) {
  if (node.op == Op::kUpdate) return node.operands.back()->elements();
  if (node.op == Op::kDot) return SaturatingMul(node.operands[0]->elements(), node.operands[1]->shape.dims[2]);
  if (node.op == Op::kCollect) return node.results[0]->elements();
  return node.is_step() && !node.operands.empty() ? node.operands[0]->elements() : node.elements();
}

// How many steps of a small factorisation or solve follow one another.
int64_t SerialSteps(const Node& node) {
  if (node.op != Op::kDecomposition && node.op != Op::kTriangularSolve) return 0;
  const Dims& dims = node.operands[0]->shape.dims;
  const int64_t order = std::min(dims[1], dims[2]);
  if (node.op == Op::kTriangularSolve) return CeilDiv(order, 4);
  const SolverSpec::Kind kind = node.get<Decomposition>().kind;
  return kind == SolverSpec::Kind::kEigh || kind == SolverSpec::Kind::kSvd ? 7 * order : order;
}

bool IsControl(const Node& node) { return node.traits().has(OpTraits::kControl); }
bool IsStage(const Node& node) { return node.is_step() && !IsControl(node) && node.op != Op::kBarrier; }

// Adds up `of_node` over a run of the graph, with `of_graph` for each body that is entered.
double Total(const Graph& graph, absl::FunctionRef<double(const Node&)> of_node,
             absl::FunctionRef<double(const Graph&)> of_graph) {
  double total = of_graph(graph);
  for (const auto& node : graph.nodes) {
    if (!IsControl(*node)) {
      total += of_node(*node);
      continue;
    }
    const double times = node->op == Op::kLoop ? node->get<Loop>().likely_trips() : 1 / Real(std::ssize(node->graphs));
    for (const GraphPtr& inner : node->graphs) total += times * Total(*inner, of_node, of_graph);
  }
  return total;
}

// What one run of a graph reads of its parameters and stores of its values, not counting its bodies. Fusion stores
// about a third of the values that have several readers.
double BytesTouched(const Graph& graph) {
  std::vector<int64_t> touched(graph.nodes.size());
  std::vector<int> readers(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    for (size_t i = 0; i < node->operands.size() && !IsControl(*node); ++i) {
      const Node* operand = node->operands[i];
      const bool is_partial = node->op == Op::kView || node->op == Op::kUpdate;
      touched[operand->id] += is_partial ? std::min(ElementsOf(*node), operand->elements()) : operand->elements();
      ++readers[operand->id];
    }
  }
  double bytes = 0;
  for (const auto& node : graph.nodes) {
    const bool is_given = node->op == Op::kParameter || node->op == Op::kResult;
    const double share = is_given ? 1 : node->op == Op::kElementwise && readers[node->id] > 1 ? 1 / 3.0 : 0;
    bytes += share * Real(std::min(touched[node->id], node->elements())) * Real(ByteSize(node->shape.type));
  }
  return bytes;
}

// The most that any one body touches.
double WorkingSet(const Graph& graph) {
  double bytes = BytesTouched(graph);
  FindNode(graph, [&](const Node& node) {
    for (const GraphPtr& inner : node.graphs) bytes = std::max(bytes, IsControl(node) ? BytesTouched(*inner) : 0);
    return false;
  });
  return bytes;
}

double MemoryTime(double bytes, double working_set, const Target& target) {
  return bytes / target.bytes_per_microsecond / (working_set <= kCachedBytes ? target.cache_speedup : 1);
}

// Exchanges that do not depend on one another are under way together, but are collected one by one.
// Half of an exchange's time is the same for any number of blocks, and that is all of a halo's. The rest goes by the
// number of pairs of blocks.
double ExchangeTime(const Graph& graph, const Teams& teams, const Target& target) {
  const double crowding = Real(teams.blocks()) / Real(target.multiprocessors);
  std::vector<double> rounds(graph.nodes.size());
  double most = 0, count = 0, posted = 0;
  for (const auto& node : graph.nodes) {
    for (const Node* operand : node->operands) rounds[node->id] = std::max(rounds[node->id], rounds[operand->id]);
    if (node->op == Op::kCollect) {
      const double share = node->get<Exchange>().kind == Exchange::Kind::kHalo ? 0.5 : (1 + crowding * crowding) / 2;
      most = std::max(most, rounds[node->id] += share);
      count += share;
    }
    posted += node->op == Op::kPost ? Real(ElementsOf(*node)) : 0;
  }
  return (most + count) * target.exchange_time / 2 + posted * kPostedWordTime;
}

double TimeOfThreads(const Graph& graph, const Teams& teams, const Target& target) {
  const double warps = Real(CeilDiv(CeilDiv(teams.count, kWarpSize), target.multiprocessors));
  const double instruction = std::max(kInstructionTime, warps * kWarpSize / target.work_per_microsecond);
  const double working_set = WorkingSet(graph);
  const double spilled = std::max(0.0, 1 - Teams::kLocalBytes / std::max(working_set, 1.0));
  const auto of_node = [&](const Node& node) {
    const bool is_in_memory = ElementsOf(node) > Teams::kMaxLocalElements && node.op != Op::kDot;
    return Real(WorkOf(node)) * instruction * (is_in_memory ? 6 : 1);
  };
  return Total(graph, of_node, [&](const Graph& body) {
    return ExchangeTime(body, teams, target) +
           MemoryTime(2 * spilled * BytesTouched(body) * warps * kWarpSize, working_set * Real(teams.count), target);
  });
}

// A block is bound by its chain of dependent instructions and barriers, or where a multiprocessor has many, by the
// instructions of all of them.
double TimeOfBlocks(const Graph& graph, const Teams& teams, const Target& target) {
  const int64_t crowd = CeilDiv(teams.count, target.multiprocessors);
  const int64_t resident = std::min({crowd, 1024 / teams.threads, int64_t{32}});
  const double warps = Real(teams.threads / kWarpSize);
  const auto turns = [](const Node& node, int64_t threads) {
    const int64_t elements = ElementsOf(node);
    return elements == 0 ? 0 : Real(WorkOf(node)) / Real(elements) * Real(CeilDiv(elements, threads));
  };
  const double stage_time = target.local_stage_time * (1 + warps / 128);
  // In a smaller block, one thread has the registers for a small matrix.
  const double step_time = kEliminationStepTime / (teams.threads <= 256 ? 2 : 1);
  const auto latency_of = [&](const Node& node) {
    const bool is_ordered = node.op == Op::kUpdate && node.get<Scatter>().method == Scatter::Method::kInOrder;
    return 1.5 * turns(node, teams.threads) * kInstructionTime + Real(SerialSteps(node)) * step_time +
           (IsStage(node) ? 1.5 * stage_time * Real(is_ordered ? node.get<Scatter>().windows : 1) : 0);
  };
  const double latency =
      Total(graph, latency_of, [&](const Graph& body) { return stage_time + ExchangeTime(body, teams, target); });
  const auto issued_by = [&](const Node& node) {
    const double busy_warps = std::min(warps, Real(CeilDiv(ElementsOf(node), kWarpSize)));
    return 1.5 * turns(node, kWarpSize) + 100 * Real(SerialSteps(node)) +
           (IsStage(node) ? 25 * busy_warps + 5 * warps : 0);
  };
  const double issued = Total(graph, issued_by, [&](const Graph&) { return 5 * warps; });
  const double working_set = WorkingSet(graph);
  const double spilled = std::max(0.0, 1 - Real(target.shared_bytes / resident) / std::max(working_set, 1.0));
  const double bytes = spilled * Total(graph, [](const Node&) { return 0.0; }, BytesTouched);
  const double busy = Real(crowd) * issued * kWarpSize / target.work_per_microsecond;
  const double waiting = latency * Real(CeilDiv(crowd, resident));
  return std::max(busy, waiting) + 0.3 * std::min(busy, waiting) +
         MemoryTime(2 * bytes * Real(crowd), working_set * Real(teams.count), target);
}

// Selection gives these to a library or to a kernel of their own, and the loop is then no persistent kernel.
bool NeedsLaunch(const Node& node) {
  if (node.op != Op::kDot) return node.op == Op::kThunk || node.op == Op::kSort || node.op == Op::kFft;
  const Dims& dims = node.results[0]->shape.dims;
  const bool is_small = dims[0] == 1 && std::min(dims[1], dims[2]) <= 64;
  return std::min({dims[1], dims[2], node.operands[0]->shape.dims[2]}) > 1 && !is_small;
}

}  // namespace

int64_t WorkOf(const Node& node) {
  int64_t each = 3;
  if (node.op == Op::kElementwise) each = std::max(node.get<Function>().cost, 1);
  if (node.is_static_view() || node.traits().kind == OpTraits::Kind::kGiven || IsControl(node)) each = 0;
  if (node.op == Op::kBarrier) each = 0;
  // Its parts take turns within a warp, and cannot be read in wide loads.
  if (node.op == Op::kConcatenate && node.get<int64_t>() > 0 && node.shape.dims[0] > 1) each = 4;
  if (node.op == Op::kDecomposition) each = 2 * SerialSteps(node);
  if (node.op == Op::kTriangularSolve)
    each = 2 * node.operands[1]->elements() / node.operands[0]->shape.dims[0] / node.operands[0]->shape.dims[1];
  if (node.op == Op::kReduceWindow) {
    for (const WindowDimension& w : node.get<Window>()) each = SaturatingMul(each, CeilDiv(w.size, w.stride));
  }
  return SaturatingMul(each, ElementsOf(node));
}

double TimeWithoutTeams(const Node& loop, const Target& target, bool is_launched,
                        absl::FunctionRef<double(const Graph&, const Node&)> of_inner) {
  const Graph& body = *loop.graphs[0];
  const Loop& trips = loop.get<Loop>();
  if (const auto fused = ChooseFusedTrips(body, target, trips.count.value_or(0)))
    return fused->time * trips.likely_trips();
  is_launched |= FindNode(body, NeedsLaunch) != nullptr;
  const bool is_narrow =
      !FindNode(body, [](const Node& node) { return WorkOf(node) > 0 && ElementsOf(node) > kNarrowLoop; });
  const double working_set = WorkingSet(body);
  const auto stage_time = [&](int64_t elements) {
    if (is_launched) return elements > kNarrowStage ? 2 * target.launch_time : target.launch_time / 2;
    return elements > kNarrowStage && !is_narrow ? target.grid_barrier_time + target.global_stage_time
                                                 : 2.5 * target.local_stage_time;
  };
  const auto of_node = [&](const Node& node) {
    const int64_t elements = ElementsOf(node);
    if (node.op == Op::kDot && std::min(node.results[0]->shape.dims[1], node.results[0]->shape.dims[2]) > 1)
      return (NeedsLaunch(node) ? kLibraryCallTime : 1.2 * target.launch_time) +
             Real(elements) / kLibraryMultiplications;
    const double work = target.WorkTime(WorkOf(node), is_narrow ? 1 : CeilDiv(elements, 512));
    return std::max(1.5 * work, elements > 0 ? Real(WorkOf(node)) / Real(elements) * kInstructionTime : 0) +
           Real(SerialSteps(node)) * kEliminationStepTime + (IsStage(node) ? 1.3 * stage_time(elements) : 0);
  };
  const auto of_graph = [&](const Graph& graph) {
    int64_t widest = 0;
    for (const Node* result : graph.results)
      widest = std::max(widest, result->op == Op::kResult ? 0 : result->elements());
    const double memory = MemoryTime(2 * BytesTouched(graph) / Real(target.multiprocessors), working_set, target);
    return stage_time(widest) + (is_narrow ? 0 : memory);
  };
  const std::function<double(const Graph&)> time_of = [&](const Graph& graph) {
    double time = of_graph(graph);
    for (const auto& node : graph.nodes) {
      if (node->op == Op::kLoop) time += of_inner(graph, *node);
      if (!IsControl(*node)) time += of_node(*node);
      if (node->op != Op::kConditional) continue;
      time += is_launched ? target.graph_branch_time : 0;
      for (const GraphPtr& arm : node->graphs) time += time_of(*arm) / Real(std::ssize(node->graphs));
    }
    return time;
  };
  return (time_of(body) + (is_launched && !trips.count ? target.graph_loop_time : 0)) * trips.likely_trips();
}

double TimeOfTeams(const Graph& graph, const Teams& teams, const Target& target) {
  // The slices are mostly copied, on the way in and on the way out.
  double bytes = 0;
  for (const Node* value : graph.parameters) bytes += Real(value->shape.bytes());
  for (const Node* value : graph.results) bytes += 2 * Real(value->shape.bytes());
  const double copies =
      bytes * Real(teams.count) / Real(std::min(teams.blocks(), target.multiprocessors)) / target.bytes_per_microsecond;
  return 3 * target.launch_time + copies + (teams.are_threads() ? TimeOfThreads : TimeOfBlocks)(graph, teams, target);
}

int64_t SerialStatements(const Graph& graph) {
  int64_t statements = 0;
  FindNode(graph, [&](const Node& node) {
    const bool is_unrolled = ElementsOf(node) <= Teams::kMaxLocalElements || SerialSteps(node) > 0;
    if (WorkOf(node) > 0)
      statements += !is_unrolled ? 4 : node.op == Op::kElementwise ? node.elements() : WorkOf(node) / 2;
    return false;
  });
  return statements;
}

}  // namespace thunkrt::hlo
