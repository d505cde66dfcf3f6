#include "emitter/hlo/selection/narrow_products.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/math.h"
#include "emitter/hlo/selection/epilogues.h"

namespace thunkrt::hlo {
namespace {

// A smaller matrix is read sooner by a kernel that takes its neighbours in.
constexpr int64_t kMinStreamedWeights = int64_t{1} << 22;
constexpr int64_t kMaxStreamedRows = 32;
// Each 32 rows unpack the weights again, which up to here is quicker than storing them.
constexpr int64_t kMaxUnpackingRows = 128;
constexpr int64_t kMaxStreamedParts = 8;
constexpr size_t kMaxUnpackingNodes = 48;
constexpr int64_t kMinFp8Multiplications = int64_t{1} << 24;

// The elements of the largest array in memory that `x` is computed from, and how far apart two of them are whose places
// in `x` are `distance` apart. It looks at no more than `budget` nodes.
std::pair<int64_t, int64_t> DistanceInMemory(const Node* x, int64_t distance, int& budget) {
  if (--budget < 0 || (x->op != Op::kView && x->op != Op::kElementwise)) return {x->elements(), distance};
  std::pair<int64_t, int64_t> found;
  if (x->op == Op::kElementwise) {
    for (const Node* operand : x->operands) found = std::max(found, DistanceInMemory(operand, distance, budget));
    return found;
  }
  const Strided& view = x->get<Strided>();
  const Dims dense = DenseStrides(view.dims);
  int64_t next = 0;
  for (size_t d = 0; d < dense.size(); ++d) next += distance / dense[d] % view.dims[d] * view.strides[d];
  return DistanceInMemory(x->operands[0], std::abs(next), budget);
}

int64_t StrideInMemory(const Node* x, int dimension) {
  int budget = 4 * kMaxUnpackingNodes;
  return DistanceInMemory(x, DenseStrides(x->shape.dims)[dimension], budget).second;
}

// The same elements as they were before a conversion, or `x`.
Node* BeforeConversion(GraphBuilder& graph, Node* x) {
  if (x->Calls("Convert")) return x->operands[0];
  return x->is_static_view() ? graph.View(BeforeConversion(graph, x->operands[0]), x->get<Strided>()) : x;
}

}  // namespace

const Node* ExpandedFrom(const Node* x, double factor) {
  while (x->is_static_view()) x = x->operands[0];
  absl::flat_hash_set<const Node*> seen = {x};
  int64_t bytes = 0;
  const Node* largest = nullptr;
  for (std::vector<const Node*> pending = {x}; !pending.empty() && seen.size() <= kMaxUnpackingNodes;) {
    const Node* node = pending.back();
    pending.pop_back();
    const bool is_part = node->op == Op::kView && node->elements() < node->operands[0]->elements();
    if (!node->is_computable() || (is_part && node->operands[0]->op != Op::kElementwise)) {
      bytes += node->shape.bytes();
      if (largest == nullptr || node->shape.bytes() > largest->shape.bytes()) largest = node;
      continue;
    }
    for (const Node* operand : node->operands) {
      if (seen.insert(operand).second) pending.push_back(operand);
    }
  }
  const bool expands = factor * static_cast<double>(bytes) <= static_cast<double>(x->shape.bytes());
  return x->op == Op::kElementwise && seen.size() <= kMaxUnpackingNodes && expands ? largest : nullptr;
}

bool IsUnpacked(const Node* x) {
  const Node* packed = ExpandedFrom(x, 1.5);
  return packed != nullptr && packed->shape.type != x->shape.type;
}

Node* TryStreamedProduct(Selector& selector, Node* lhs, Node* rhs, ElementType type) {
  GraphBuilder& graph = selector.graph;
  if (!selector.options.skinny_products || selector.target.is_host || selector.teams || lhs->shape.dims[0] != 1 ||
      !FitsTiles(lhs->shape.type) || ByteSize(lhs->shape.type) != 2 || !FitsTiles(type))
    return nullptr;
  if (lhs->shape.dims[1] > rhs->shape.dims[2]) {
    Node* transposed =
        TryStreamedProduct(selector, graph.Transpose(rhs, {0, 2, 1}), graph.Transpose(lhs, {0, 2, 1}), type);
    return transposed ? graph.Transpose(transposed, {0, 2, 1}) : nullptr;
  }
  StreamedProduct p{.m = lhs->shape.dims[1], .n = rhs->shape.dims[2], .k = lhs->shape.dims[2]};
  const bool is_unpacked = IsUnpacked(rhs);
  if (p.m > (is_unpacked ? kMaxUnpackingRows : kMaxStreamedRows) ||
      rhs->elements() < (is_unpacked ? kMinUnpackedWeights : kMinStreamedWeights))
    return nullptr;
  p.is_along_k = StrideInMemory(rhs, 1) < StrideInMemory(rhs, 2);
  p.rows = std::min(RoundUp(p.m, 8), kMaxStreamedRows);
  p.group = p.is_along_k ? 4 : is_unpacked && p.rows <= 16 ? 16 : 8;
  // With more than eight rows, those are a good part of what is loaded. Fewer and longer loads of them then pay.
  const bool loads_rows = !is_unpacked && !p.is_along_k && p.rows == 16;
  p.depth = p.is_along_k || loads_rows ? 8 : 4;
  p.held = is_unpacked || loads_rows || p.rows > 16 ? 2 : p.rows > 8 ? 3 : 4;
  p.warps = loads_rows ? 8 : 4;
  // Unpacking is bound by arithmetic, which takes more warps to keep busy.
  const int64_t want = (is_unpacked ? 24 : 6) * selector.target.multiprocessors / p.warps;
  const int64_t tiles = CeilDiv(p.n, p.columns()) * CeilDiv(p.m, p.rows);
  const int64_t least_terms = p.held * p.warps * 4 * p.depth;
  // A matrix with few columns would need more parts to fill the device than are worth adding up.
  if (p.k < least_terms || (!is_unpacked && 2 * tiles * kMaxStreamedParts < selector.target.multiprocessors))
    return nullptr;
  while (p.parts < kMaxStreamedParts && tiles * p.parts < want && p.k >= 2 * p.parts * least_terms) p.parts *= 2;
  Node* parts = graph.Step({.op = Op::kStreamedProduct, .operands = {lhs, rhs}, .attributes = p},
                           {{ElementType::kF32, {p.parts, p.m, p.n}}})[0];
  Node* sum = graph.Slice(parts, 0, 0, 1);
  for (int64_t i = 1; i < p.parts; ++i) sum = graph.Call("Add", {sum, graph.Slice(parts, 0, i, 1)});
  return graph.Convert(sum, type);
}

Node* TryFp8Product(Selector& selector, Node* lhs, Node* rhs, ElementType type, Precision precision) {
  GraphBuilder& graph = selector.graph;
  // Import has widened operands of two types.
  if (Node* a = BeforeConversion(graph, lhs), *b = BeforeConversion(graph, rhs);
      IsFp8(a->shape.type) && IsFp8(b->shape.type) && a->shape.type != b->shape.type && FitsTiles(lhs->shape.type))
    lhs = a, rhs = b;
  const int64_t batch = lhs->shape.dims[0], m = lhs->shape.dims[1], k = lhs->shape.dims[2], n = rhs->shape.dims[2];
  if (selector.teams || !IsFp8(lhs->shape.type) || !IsFloat(type) || ByteSize(type) > 4 ||
      SaturatingMul(lhs->elements(), n) < kMinFp8Multiplications)
    return nullptr;
  // Those tensor cores keep fewer bits of a sum than f32 has. In bf16 the operands are still exact.
  if (precision == Precision::kHighest || std::min({m, n, k}) < 16 ||
      (lhs->shape.type == ElementType::kF8E5M2 && rhs->shape.type == ElementType::kF8E5M2)) {
    return graph.Convert(MatrixProduct(selector, graph.Convert(lhs, ElementType::kBF16),
                                       graph.Convert(rhs, ElementType::kBF16), ElementType::kF32, false),
                         type);
  }
  // The library wants the terms of both side by side, and sizes that are multiples of 16.
  const auto padded = [&](Node* x, int64_t lines) {
    return graph.Pad(x, graph.Number(x->shape.type, 0), {batch, lines, RoundUp(k, 16)}, {Dims(3), Dims(3)});
  };
  const auto call = std::make_shared<GemmCall>();
  call->spec = {.transpose_rhs = true, .sizes = GemmSpec::Sizes{m, RoundUp(n, 16), RoundUp(k, 16), batch}};
  Node* product = AddThunkCall(graph, call, {padded(lhs, m), padded(graph.Transpose(rhs, {0, 2, 1}), RoundUp(n, 16))},
                               {{ElementType::kF32, {batch, m, RoundUp(n, 16)}}})[0];
  return graph.Convert(graph.Slice(product, 2, 0, n), type);
}

}  // namespace thunkrt::hlo
