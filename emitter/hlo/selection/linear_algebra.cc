// Triangular solves and decompositions: a team of threads for each small matrix, and the library for large ones.
//
// A team has at most a warp, and a block's shared memory. Within that it is chosen by its estimated time.
#include <algorithm>
#include <bit>

#include "base/math.h"
#include "base/status.h"
#include "emitter/hlo/graph/matrices.h"
#include "emitter/hlo/graph/thunk_call.h"
#include "emitter/hlo/selection/selector.h"

namespace thunkrt::hlo {
namespace {

// Up to here one thread keeps all of a routine's matrices in its registers.
constexpr int64_t kMaxThreadBytes = 192;

// Microseconds for a step, with its reductions and divisions, and for one element's update: in registers, and in shared
// memory.
struct Pace {
  double step, update;
};
constexpr Pace kThreadPace = {0.04, 0.002}, kWarpPace = {0.3, 0.018};
// Of a library call and the kernels round it, before its first step.
constexpr double kLibraryStartTime = 15;
constexpr int64_t kBatchedSlowdown = 2;

// What a routine asks of its team.
struct Demand {
  Function function;
  // The rows and columns of each matrix that it keeps, and how many other elements it keeps in shared memory.
  std::vector<std::pair<int64_t, int64_t>> matrices;
  int64_t other_elements = 0;
  // How many lanes it can keep busy.
  int64_t width = 1;
  // One after another, and how many elements each updates on average.
  int64_t steps = 0;
  int64_t updates = 0;
  // What the library takes for one matrix, after its start.
  double library_time = 0;
  // Otherwise it takes one matrix after another, or about as long.
  bool library_batches = true;
};

// In a loop that teams run, what counts is the time of one matrix, and one thread is quicker than a warp while it has
// the registers.
int64_t ThreadBytes(const Selector& selector) {
  return selector.teams != nullptr && selector.teams->block_threads <= 256 ? 2 * kMaxThreadBytes : kMaxThreadBytes;
}

// Nothing if the matrices do not fit, or the library is faster.
std::optional<TeamCall> FormTeam(const Selector& selector, const Shape& shape, const Demand& demand) {
  if (!selector.options.generate_solvers || selector.target.is_host) return std::nullopt;
  const int64_t size = ByteSize(shape.type);
  int64_t elements = 0, padded = demand.other_elements;
  for (const auto& [rows, columns] : demand.matrices) elements += rows * columns, padded += rows * (columns | 1);
  TeamCall call{demand.function};
  const bool is_one_thread = selector.teams != nullptr && selector.teams->are_threads();
  if (elements * size > ThreadBytes(selector)) {
    if (is_one_thread) return std::nullopt;
    call.shared_bytes = RoundUp(padded * size, 16);
    if (call.shared_bytes > TeamCall::kMaxBlockBytes) return std::nullopt;
    call.lanes = std::clamp<int64_t>(static_cast<int64_t>(std::bit_ceil<uint64_t>(demand.width)), 2, kWarpSize);
    while (kWarpSize / call.lanes * call.shared_bytes > TeamCall::kMaxBlockBytes) call.lanes *= 2;
  }
  const Pace pace = call.lanes == 1 ? kThreadPace : kWarpPace;
  const auto updates = static_cast<double>(CeilDiv(demand.updates, std::min(call.lanes, demand.width)));
  call.microseconds =
      static_cast<double>(demand.steps) * (pace.step + updates * pace.update * (IsComplex(shape.type) ? 2 : 1));
  if (selector.teams != nullptr) return call;
  // Teams work side by side, one on each multiprocessor at the least. A batch slows a batched routine more than it does
  // them.
  const int64_t calls =
      std::min(shape.dims[0], demand.library_batches ? kBatchedSlowdown : selector.target.multiprocessors);
  if (call.microseconds > (kLibraryStartTime + demand.library_time) * static_cast<double>(calls)) return std::nullopt;
  return call;
}

Nodes AddTeamCall(GraphBuilder& graph, TeamCall call, Nodes operands, const std::vector<Shape>& results) {
  return graph.Step({.op = Op::kTeamCall, .operands = std::move(operands), .attributes = std::move(call)}, results);
}

// No team holds a matrix with more rows and columns than this, and up to it no estimate overflows.
bool CanBeSmall(int64_t rows, int64_t columns) { return rows * columns <= TeamCall::kMaxBlockBytes; }

double Times(double microseconds, int64_t count) { return microseconds * static_cast<double>(count); }

struct TriangularSolveCall final : ThunkCall {
  explicit TriangularSolveCall(const TriangularSolveSpec& spec) : spec(spec) {}

  std::string Describe() const override { return "triangular_solve"; }

  absl::Status AddTo(ProgramBuilder& builder, const Arrays& given) const override {
    THUNKRT_ASSIGN_OR_RETURN(const Arrays arrays, given.Exact(builder));
    TriangularSolveSpec solve = spec;
    solve.a = arrays.operands[0], solve.b = arrays.operands[1], solve.out = arrays.results[0];
    return builder.TriangularSolve(solve);
  }

  TriangularSolveSpec spec;
};

// The thunk reads a matrix where it lies if that is only transposed, or repeated for the batch.
Node* LibrarySolve(GraphBuilder& graph, TriangularSolveSpec solve, Node* a, Node* b) {
  using enum TriangularSolveSpec::Transpose;
  const bool is_repeated = a->is_static_view() && a->get<Strided>().strides[0] == 0;
  if (is_repeated) a = graph.Slice(a, 0, 0, 1);
  if (Underlying(a)->op == Op::kView && Underlying(Transposed(graph, a))->op != Op::kView &&
      solve.transpose_a != kAdjoint) {
    a = Transposed(graph, a);
    solve.upper = !solve.upper;
    solve.transpose_a = solve.transpose_a == kNone ? kTranspose : kNone;
  }
  if (is_repeated) a = graph.Reshape(a, {a->shape.dims[1], a->shape.dims[2]});
  return AddThunkCall(graph, std::make_shared<TriangularSolveCall>(solve), {a, b}, {b->shape})[0];
}

struct SolverCall final : ThunkCall {
  explicit SolverCall(const Decomposition& decomposition) : decomposition(decomposition) {}

  std::string Describe() const override { return absl::StrCat("solver ", decomposition.name()); }

  absl::Status AddTo(ProgramBuilder& builder, const Arrays& given) const override {
    THUNKRT_ASSIGN_OR_RETURN(const Arrays arrays, given.Exact(builder));
    SolverSpec spec{.kind = decomposition.kind, .adjoint = decomposition.adjoint, .algorithm = decomposition.algorithm};
    const auto bind = [&](const std::vector<SolverField>& fields, const Buffers& buffers) {
      for (size_t i = 0; i < fields.size(); ++i) spec.*fields[i] = buffers[i];
    };
    bind(OperandFields(decomposition), arrays.operands);
    bind(ResultFields(decomposition), arrays.results);
    return builder.Solver(spec);
  }

  Decomposition decomposition;
};

// Of Cholesky, LU, QR, eigh and the SVD of a square matrix.
std::optional<Demand> DemandOf(const Decomposition& decomposition, const Shape& a, const Target& target) {
  using enum SolverSpec::Kind;
  const int64_t m = a.dims[1], n = a.dims[2], k = std::min(m, n);
  if (!CanBeSmall(m, n)) return std::nullopt;
  // The average size of what is left to eliminate.
  const int64_t trailing = m * n - k * (m + n) / 2 + k * k / 3;
  switch (decomposition.kind) {
    case kCholesky:
      return Demand{{.name = "Cholesky", .constants = {n}}, {{n, n}}, 0, n, n, n * n / 4, Times(0.35, n)};
    case kLu:
      return Demand{
          {.name = "Lu", .constants = {m, n}}, {{m, n}}, 0, std::max(m, n), k, trailing, Times(1.4, k), m == n};
    case kQr:
      return Demand{
          {.name = "Qr", .constants = {m, n}}, {{m, n}}, 0, std::max(m, n), 2 * k, trailing, Times(3, k), false};
    case kEigh:
    case kSvd: {
      constexpr int64_t kSweeps = 7, kStepElements = 6;
      const bool is_eigh = decomposition.kind == kEigh;
      const int64_t kept = 1 + decomposition.has_vectors + decomposition.has_left_vectors;
      return Demand{.function = {.name = is_eigh    ? "Eigh"
                                         : kept > 1 ? "Svd"
                                                    : "SingularValues",
                                 .constants = {n}},
                    .matrices = std::vector(kept, std::pair(n, n)),
                    .other_elements = (n / 2 + 1) * kStepElements,
                    // Finding the rotations busies few lanes, so wide teams pay only while the device has room.
                    .width = a.dims[0] <= 8 * target.multiprocessors ? std::max<int64_t>(n * n / 2, 1) : n,
                    .steps = kSweeps * n,
                    .updates = (kept + 1) * n * n,
                    // The library also makes the host wait.
                    .library_time = 100 + Times(is_eigh ? 11.5 : 40, n),
                    .library_batches = is_eigh};
    }
    default:
      return std::nullopt;
  }
}

// Null where the library is better.
Node* TryProductWithQ(Selector& selector, Node* a, Node* taus, Node* b, bool adjoint) {
  const int64_t m = b->shape.dims[1], n = b->shape.dims[2], k = taus->shape.dims[1];
  for (int64_t width = std::min(n, kWarpSize); width >= std::min<int64_t>(n, 8) && CanBeSmall(m, k); width /= 2) {
    std::optional<TeamCall> call = FormTeam(selector, b->shape,
                                            {.function = {.name = "ApplyQ", .constants = {m, k, n, width, adjoint}},
                                             .matrices = {{m, k}, {m, width}},
                                             .width = std::max(m, width),
                                             .steps = k,
                                             .updates = 2 * (m - k / 2) * width,
                                             .library_time = 30 + Times(2, k),
                                             .library_batches = false});
    if (!call) continue;
    call->parts = CeilDiv(n, width);
    return AddTeamCall(selector.graph, *call, {selector.graph.Slice(a, 2, 0, k), taus, b}, {b->shape})[0];
  }
  return nullptr;
}

Nodes SelectNew(Selector& selector, const Decomposition& decomposition, const Nodes& operands) {
  return SelectDecomposition(selector, *Decompose(selector.graph, decomposition, operands)[0]->operands[0]);
}

// The SVD of a tall matrix, from that of its R.
Nodes SvdByQr(Selector& selector, const Decomposition& svd, Node* a) {
  GraphBuilder& graph = selector.graph;
  const int64_t m = a->shape.dims[1], n = a->shape.dims[2];
  const Nodes qr = SelectNew(selector, {SolverSpec::Kind::kQr}, {a});
  Nodes results = SelectNew(selector, svd, {UpperTriangle(graph, graph.Slice(qr[0], 1, 0, n))});
  if (!svd.has_vectors) return results;
  Node* u = graph.Pad(results[1], graph.Number(a->shape.type, 0), 1, 0, m);
  if (svd.full)
    u = graph.Concatenate({u, graph.Slice(Identity(graph, {a->shape.type, {a->shape.dims[0], m, m}}), 2, n, m - n)}, 2);
  results[1] = SelectNew(selector, {SolverSpec::Kind::kApplyQ}, {qr[0], qr[1], u})[0];
  return results;
}

}  // namespace

Nodes SelectDecomposition(Selector& selector, const Node& step) {
  using enum SolverSpec::Kind;
  GraphBuilder& graph = selector.graph;
  const Decomposition& decomposition = step.get<Decomposition>();
  const std::vector<Shape> shapes = ShapesOf(step.results);
  Node* const a = step.operands[0];
  const int64_t rows = a->shape.dims[1], columns = a->shape.dims[2];
  if (decomposition.kind == kFormQ || decomposition.kind == kApplyQ) {
    Node* b = decomposition.kind == kApplyQ ? step.operands[2] : Identity(graph, a->shape);
    if (Node* product = TryProductWithQ(selector, a, step.operands[1], b, decomposition.adjoint)) return {product};
  }
  Shape core = a->shape;
  if (decomposition.kind == kSvd) core.dims[1] = core.dims[2] = std::min(rows, columns);
  const std::optional<Demand> demand = DemandOf(decomposition, core, selector.target);
  const std::optional<TeamCall> call = demand ? FormTeam(selector, core, *demand) : std::nullopt;
  if (!call) return AddThunkCall(graph, std::make_shared<SolverCall>(decomposition), step.operands, shapes);
  if (core == a->shape) return AddTeamCall(graph, *call, step.operands, shapes);
  Nodes results = SvdByQr(selector, decomposition, rows > columns ? a : Adjoint(graph, a));
  if (rows < columns && decomposition.has_vectors) std::swap(results[1], results[2]);
  return results;
}

Nodes SelectTriangularSolve(Selector& selector, const Node& step) {
  GraphBuilder& graph = selector.graph;
  const auto& solve = step.get<TriangularSolveSpec>();
  Node *a = step.operands[0], *b = step.operands[1];
  const int64_t n = a->shape.dims[1], columns = b->shape.dims[solve.right_side ? 1 : 2];
  // The routine has `a` on the left, where transposing both sides puts it.
  const bool flips = (solve.transpose_a != TriangularSolveSpec::Transpose::kNone) != solve.right_side;
  // Each lane solves a whole column, with no reductions: as one step, in which all lanes do as much.
  const int64_t width = std::min(std::max(n, columns), kWarpSize);
  std::optional<TeamCall> call;
  if (CanBeSmall(n, n)) {
    call = FormTeam(
        selector, a->shape,
        {.function = {.name = "SolveTriangular", .constants = {n, columns, solve.upper != flips, solve.unit_diagonal}},
         .matrices = {{n, n}},
         .width = width,
         .steps = 1,
         .updates = n * (n + 1) / 2 * (n * n * ByteSize(a->shape.type) > ThreadBytes(selector) ? width : 1),
         .library_time = Times(0.05, n)});
  }
  if (!call) return {LibrarySolve(graph, solve, a, b)};
  call->parts = CeilDiv(columns, call->lanes);
  if (solve.transpose_a == TriangularSolveSpec::Transpose::kAdjoint) a = Conjugated(graph, a);
  if (solve.right_side) b = Transposed(graph, b);
  Node* x = AddTeamCall(graph, *call, {flips ? Transposed(graph, a) : a, b}, {b->shape})[0];
  return {solve.right_side ? Transposed(graph, x) : x};
}

}  // namespace thunkrt::hlo
