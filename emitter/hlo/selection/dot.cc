// Products: a Gemm that reads its operands where they lie, or a generated kernel for the forms that it lacks or is slow
// at.
#include <algorithm>

#include "base/math.h"
#include "base/status.h"
#include "emitter/hlo/selection/epilogues.h"
#include "emitter/hlo/selection/narrow_products.h"
#include "emitter/hlo/selection/selector.h"

namespace thunkrt::hlo {
namespace {

// A generated product wins while a multiprocessor has at most this much to read and, without tensor cores, to multiply.
// That is some 10 us; past it, the library's tiles in shared memory make up for its start-up.
constexpr int64_t kMaxSkinnyReads = int64_t{3} << 15;
constexpr int64_t kMaxSkinnyMultiplications = int64_t{1} << 19;
// With more rows the library fills the device too, and the gain is only in the launch and the neighbours.
constexpr int64_t kMaxSkinnyRows = 64;
constexpr int64_t kMaxTallReads = int64_t{1} << 15;
constexpr int64_t kMaxTallTiles = 2;
constexpr int64_t kReadsWorthALaunch = int64_t{1} << 14;
// Below this many elements of the matrix, a product with a vector is a reduction, which one block can do.
constexpr int64_t kMinSkinnyMatrix = int64_t{1} << 15;

// A sum of so few terms is elementwise work, which joins its neighbours' kernel.
constexpr int64_t kMaxShallowTerms = 8;
// The library gives each matrix of a batch a whole tile.
constexpr int64_t kMaxTinySide = 12;
constexpr int64_t kMinTinyBatch = 256;
// A product with so few vectors is a reduction for each, in one pass with whatever computes a matrix this large.
constexpr int64_t kMaxVectors = 4;
constexpr int64_t kMinStreamedMatrix = int64_t{1} << 20;

// With fewer, TF32 saves no time and only loses digits.
constexpr int64_t kMinTf32Multiplications = int64_t{1} << 16;

struct Matrix {
  Node* array;
  int64_t offset = 0;
  bool transposed = false;
  GemmSpec::Strides strides;
};

// Where the library finds `x`, which is [batch, rows, columns]: inside what it is a view of, if strides reach it there.
Matrix Locate(Node* x) {
  if (!x->is_static_view() || IsReshape(*x)) return {x};
  const auto& [dims, strides, offset, unit] = x->get<Strided>();
  for (const bool transposed : {false, true}) {
    const int outer = 1 + transposed;
    const int inner = 2 - transposed;
    const int64_t row = dims[outer] == 1 ? dims[inner] : strides[outer];
    if ((dims[inner] != 1 && strides[inner] != 1) || row < dims[inner] || strides[0] < 0) continue;
    Matrix matrix{x->operands[0], offset, transposed};
    if (row != dims[inner]) matrix.strides.row = row;
    if (dims[0] > 1) matrix.strides.batch = strides[0];
    return matrix;
  }
  return {x};
}

bool LibraryHas(ElementType operands, ElementType result) {
  if (operands == ElementType::kS8) return result == ElementType::kS32;
  return IsFloat(RealType(operands)) && !IsMinifloat(operands) &&
         (result == operands || (IsNarrowFloat(operands) && result == ElementType::kF32));
}

// Both operands as [batch, m, k, n].
Nodes Factors(GraphBuilder& graph, Node* lhs, Node* rhs) {
  const Dims dims = Join({lhs->shape.dims, {rhs->shape.dims[2]}});
  return {graph.Broadcast(lhs, dims, {0, 1, 2}), graph.Broadcast(rhs, dims, {0, 2, 3})};
}

// The larger operand decides which way threads should lie.
bool IsAcrossRows(Node* lhs, Node* rhs) {
  const int64_t n = rhs->shape.dims[2];
  return lhs->shape.dims[1] > n ? Locate(lhs).transposed : !Locate(rhs).transposed && n > 1;
}

Node* GeneratedProduct(Selector& selector, Node* lhs, Node* rhs) {
  const Nodes factors = Factors(selector.graph, lhs, rhs);
  return SumOfProducts(selector, factors[0], factors[1], {2}, IsAcrossRows(lhs, rhs));
}

Node* ShallowProduct(GraphBuilder& graph, Node* lhs, Node* rhs) {
  const Dims dims = {lhs->shape.dims[0], lhs->shape.dims[1], rhs->shape.dims[2]};
  Node* sum = nullptr;
  for (int64_t k = 0; k < lhs->shape.dims[2]; ++k) {
    Node* a = graph.Broadcast(graph.Slice(lhs, 2, k, 1), dims, {0, 1, 2});
    Node* b = graph.Broadcast(graph.Slice(rhs, 1, k, 1), dims, {0, 1, 2});
    sum = k == 0 ? graph.Call("Multiply", {a, b}) : graph.Call("Fma", {a, b, sum});
  }
  return sum;
}

bool IsLargeAndComputed(const Node* matrix) {
  while (matrix->is_static_view()) matrix = matrix->operands[0];
  return matrix->op == Op::kElementwise && matrix->elements() >= kMinStreamedMatrix;
}

// Null unless one operand is a few vectors, and the other is worth not storing.
Node* TryProductsWithVectors(Selector& selector, Node* lhs, Node* rhs) {
  GraphBuilder& graph = selector.graph;
  const bool are_rows = lhs->shape.dims[1] < rhs->shape.dims[2];
  const int64_t vectors = are_rows ? lhs->shape.dims[1] : rhs->shape.dims[2];
  // The library's tiles would be nearly empty for a tiny result of very long sums.
  const bool is_tiny = std::max(lhs->shape.dims[1], rhs->shape.dims[2]) <= kMaxTinySide && vectors <= 2 * kMaxVectors &&
                       lhs->elements() >= kMinStreamedMatrix && lhs->shape.dims[2] > kMaxWindowInOrder;
  if (!is_tiny && (vectors > kMaxVectors || !IsLargeAndComputed(are_rows ? rhs : lhs))) return nullptr;
  // A long sum has two stages, which stay together only as one reduction of several arrays.
  const bool is_long = lhs->shape.dims[2] > kMaxWindowInOrder;
  Nodes parts;
  for (int64_t i = 0; i < vectors; ++i) {
    Node* a = are_rows ? graph.Slice(lhs, 1, i, 1) : lhs;
    Node* b = are_rows ? rhs : graph.Slice(rhs, 2, i, 1);
    parts.push_back(is_long ? MarkVirtual(graph.Call("Multiply", Factors(graph, a, b)))
                            : GeneratedProduct(selector, a, b));
  }
  if (is_long) {
    const ElementType type = lhs->shape.type;
    parts = ReduceDimensions(selector, parts, Nodes(vectors, graph.Number(type, 0)), {2},
                             MakeMonoid("Add", type, vectors), IsAcrossRows(lhs, rhs));
  }
  return graph.Concatenate(parts, are_rows ? 1 : 2);
}

bool FitsFloat(ElementType type) { return IsFloat(type) && ByteSize(type) <= 4; }

// What one multiprocessor has to do, with the largest tiles that still give each one.
struct Share {
  int64_t tiles, reads, multiplications;
};

Share ShareOf(const SkinnyProduct& p, int64_t multiprocessors) {
  const int64_t rows = std::min<int64_t>(p.m, p.allow_tf32 ? 32 : 16);
  const int64_t strips = p.parts * CeilDiv(p.m, rows);
  int64_t columns = 8;
  while (columns < 32 && strips * CeilDiv(p.n, columns) > multiprocessors) columns *= 2;
  const int64_t tiles = CeilDiv(strips * CeilDiv(p.n, columns), multiprocessors);
  return {tiles, tiles * p.k * (rows + columns), tiles * p.k * rows * columns};
}

// Half of each sum lets tiles be wider, so that fewer of them read the first operand.
SkinnyProduct SplitIfFaster(const SkinnyProduct& whole, int64_t multiprocessors) {
  SkinnyProduct split = whole;
  split.parts = 2;
  split.k /= 2;
  const int64_t saved = ShareOf(whole, multiprocessors).reads - ShareOf(split, multiprocessors).reads;
  return whole.k % 8 == 0 && saved >= kReadsWorthALaunch ? split : whole;
}

bool IsWorthGenerating(const SkinnyProduct& p, int64_t multiprocessors) {
  if (p.k == 1 || p.n == 1 || (p.m == 1 && p.k * p.n < kMinSkinnyMatrix)) return false;
  const Share share = ShareOf(p, multiprocessors);
  if (p.m > kMaxSkinnyRows && (share.tiles > kMaxTallTiles || share.reads > kMaxTallReads)) return false;
  return share.reads <= kMaxSkinnyReads && (p.allow_tf32 || share.multiplications <= kMaxSkinnyMultiplications);
}

// Null where something else is faster.
Node* TrySkinnyProduct(Selector& selector, Node* lhs, Node* rhs, ElementType type, bool allow_tf32) {
  GraphBuilder& graph = selector.graph;
  if (!selector.options.skinny_products || selector.target.is_host || selector.teams || lhs->shape.dims[0] != 1)
    return nullptr;
  if (!FitsFloat(lhs->shape.type) || IsMinifloat(lhs->shape.type) || !FitsFloat(type)) return nullptr;
  const Dims dims = {1, lhs->shape.dims[1], rhs->shape.dims[2]};
  if (std::max({dims[1], dims[2], lhs->shape.dims[2]}) > kMaxSkinnyReads) return nullptr;
  const bool is_transposed =
      dims[2] < dims[1] && (dims[2] == 1 || (dims[1] > kMaxSkinnyRows && dims[2] <= kMaxSkinnyRows));
  // TF32 holds every narrower float exactly.
  const bool is_narrow = IsNarrowFloat(lhs->shape.type);
  SkinnyProduct product{.m = dims[is_transposed ? 2 : 1],
                        .n = dims[is_transposed ? 1 : 2],
                        .k = lhs->shape.dims[2],
                        .allow_tf32 = allow_tf32 || is_narrow,
                        .is_along_k = is_transposed ? !Locate(lhs).transposed : Locate(rhs).transposed,
                        .is_transposed = is_transposed};
  product = SplitIfFaster(product, selector.target.multiprocessors);
  const bool unpacks = product.m <= kMaxSkinnyRows && rhs->elements() >= kMinStreamedMatrix && IsUnpacked(rhs);
  if (!unpacks && !IsWorthGenerating(product, selector.target.multiprocessors)) return nullptr;
  const Nodes operands =
      is_transposed ? Nodes{graph.Transpose(rhs, {0, 2, 1}), graph.Transpose(lhs, {0, 2, 1})} : Nodes{lhs, rhs};
  const Node step{.op = Op::kSkinnyProduct, .operands = operands, .attributes = product};
  Node* sums = graph.Step(step, {{ElementType::kF32, {product.parts, dims[1], dims[2]}}})[0];
  if (product.parts > 1) sums = graph.Call("Add", {graph.Slice(sums, 0, 0, 1), graph.Slice(sums, 0, 1, 1)});
  return graph.Convert(sums, type);
}

}  // namespace

Node* MatrixProduct(Selector& selector, Node* lhs, Node* rhs, ElementType type, bool allow_tf32) {
  GraphBuilder& graph = selector.graph;
  const GemmSpec::Sizes sizes{lhs->shape.dims[1], rhs->shape.dims[2], lhs->shape.dims[2], lhs->shape.dims[0]};
  const Dims dims = {sizes.batch, sizes.m, sizes.n};
  if (Volume(dims) == 0 || sizes.k == 0) return graph.Zeros({type, dims});
  const bool is_plain = lhs->shape.type == type && (type == ElementType::kF32 || type == ElementType::kF64);
  if (is_plain && selector.options.generate_products && !selector.teams) {
    if (sizes.k <= kMaxShallowTerms) return ShallowProduct(graph, lhs, rhs);
    if (Node* product = TryProductsWithVectors(selector, lhs, rhs)) return product;
  }
  const bool is_tiny = std::max({sizes.m, sizes.n, sizes.k}) <= kMaxTinySide && sizes.batch >= kMinTinyBatch;
  if (is_tiny && IsNarrowFloat(lhs->shape.type) && FitsFloat(type) && selector.options.generate_products &&
      !selector.teams) {
    return graph.Convert(
        ShallowProduct(graph, graph.Convert(lhs, ElementType::kF32), graph.Convert(rhs, ElementType::kF32)), type);
  }
  if (Node* streamed = TryStreamedProduct(selector, lhs, rhs, type)) return streamed;
  if (Node* skinny = TrySkinnyProduct(selector, lhs, rhs, type, allow_tf32)) return skinny;
  // A product with a vector is bound by memory, and as a reduction it takes its neighbours in.
  const bool generate =
      selector.teams || (selector.options.generate_products && std::min({sizes.m, sizes.n, sizes.k}) == 1);
  ElementType result = type;
  if (generate || !LibraryHas(lhs->shape.type, type)) {
    result = ProductType(lhs->shape.type, type);
    lhs = graph.Convert(lhs, result);
    rhs = graph.Convert(rhs, result);
  }
  if (generate && sizes.k == 1) return graph.Convert(ShallowProduct(graph, lhs, rhs), type);
  if (generate || !LibraryHas(lhs->shape.type, result))
    return graph.Convert(GeneratedProduct(selector, lhs, rhs), type);

  const Matrix a = Locate(lhs);
  const Matrix b = Locate(rhs);
  const auto call = std::make_shared<GemmCall>();
  call->spec = {.transpose_lhs = a.transposed,
                .transpose_rhs = b.transposed,
                .allow_tf32 = allow_tf32 && RealType(lhs->shape.type) == ElementType::kF32,
                .sizes = sizes,
                .lhs_strides = a.strides,
                .rhs_strides = b.strides};
  call->lhs_offset = a.offset;
  call->rhs_offset = b.offset;
  return graph.Convert(AddThunkCall(graph, call, {a.array, b.array}, {{result, dims}})[0], type);
}

bool UsesTf32(const Selector& selector, Precision precision, int64_t multiplications) {
  if (precision != Precision::kDefault) return precision == Precision::kTf32;
  return selector.options.allow_tf32 && multiplications >= kMinTf32Multiplications;
}

Nodes SelectDot(Selector& selector, const Node& step) {
  const Dims& dims = step.results[0]->shape.dims;
  // A product with a vector waits for memory, however it multiplies.
  const int64_t multiplications = std::min(dims[1], dims[2]) == 1 ? 0 : step.operands[0]->elements() * dims[2];
  const Precision precision = step.get<Dot>().precision;
  if (Node* product =
          TryFp8Product(selector, step.operands[0], step.operands[1], step.results[0]->shape.type, precision))
    return {product};
  const bool allow_tf32 = UsesTf32(selector, precision, multiplications);
  return {MatrixProduct(selector, step.operands[0], step.operands[1], step.results[0]->shape.type, allow_tf32)};
}

std::string GemmCall::Describe() const {
  return absl::StrCat("gemm m=", spec.sizes->m, " n=", spec.sizes->n, " k=", spec.sizes->k,
                      " batch=", spec.sizes->batch, has_bias ? " bias" : "", NameOf(spec.activation));
}

absl::Status GemmCall::AddTo(ProgramBuilder& builder, const Arrays& arrays) const {
  const auto from = [&](BufferRef buffer, int64_t skip) -> absl::StatusOr<BufferRef> {
    if (skip == 0) return buffer;
    return ViewAs(builder, buffer, {buffer.shape().type, {buffer.shape().elements() - skip}}, skip);
  };
  GemmSpec gemm = spec;
  THUNKRT_ASSIGN_OR_RETURN(gemm.lhs, from(arrays.operands[0], lhs_offset));
  THUNKRT_ASSIGN_OR_RETURN(gemm.rhs, from(arrays.operands[1], rhs_offset));
  gemm.out = arrays.results[0];
  if (IsMinifloat(gemm.lhs.shape().type)) {
    for (size_t i = 2; i < arrays.operands.size(); ++i) (i == 2 ? gemm.lhs_scale : gemm.rhs_scale) = arrays.operands[i];
  } else if (arrays.operands.size() > 2)
    (has_bias ? gemm.bias : gemm.c) = arrays.operands[2];
  return builder.Gemm(gemm);
}

}  // namespace thunkrt::hlo
