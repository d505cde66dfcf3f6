// Cholesky factors and triangular solves, by halving: nearly all the work is in products, the rest in small blocks.
//
// Matrices here are [batch, rows, columns].
#include <cmath>

#include "base/math.h"
#include "emitter/hlo/import/site.h"

namespace thunkrt::hlo {
namespace {

// What one thread solves by itself.
constexpr int64_t kBlock = 32;
// Halving makes steps in proportion to the order.
constexpr int64_t kMaxOrder = int64_t{1} << 16;

Node* Transposed(GraphBuilder& graph, Node* x) { return graph.Transpose(x, {0, 2, 1}); }
Node* Conjugate(GraphBuilder& graph, Node* x) { return IsComplex(x->shape.type) ? graph.Call("Conjugate", {x}) : x; }
Node* Adjoint(GraphBuilder& graph, Node* x) { return Transposed(graph, Conjugate(graph, x)); }

Node* Block(GraphBuilder& graph, Node* x, int64_t row, int64_t rows, int64_t column, int64_t columns) {
  return graph.Slice(graph.Slice(x, 1, row, rows), 2, column, columns);
}

Node* MinusProduct(Site& site, Node* c, Node* a, Node* b) {
  return site.graph.Call("Subtract", {c, MatrixProduct(site, a, b, c->shape.type, /*allow_tf32=*/false)});
}

Node* Serial(GraphBuilder& graph, std::string function, int64_t threads, const Nodes& operands) {
  return graph.Step({.op = Op::kSerial, .operands = operands, .attributes = SerialCall{std::move(function), threads}},
                    {operands.back()->shape})[0];
}

// x such that a x = b, reading only the lower triangle of a.
Node* SolveLower(Site& site, Node* a, Node* b, bool unit_diagonal) {
  GraphBuilder& graph = site.graph;
  const int64_t n = b->shape.dims[1];
  const int64_t columns = b->shape.dims[2];
  if (n <= kBlock) {
    return Serial(graph, absl::StrCat("SolveLower<", n, ", ", columns, ", ", unit_diagonal ? "true" : "false", ">"),
                  b->elements() / n, {a, b});
  }
  const int64_t h = RoundUp(n / 2, kBlock);
  Node* top = SolveLower(site, Block(graph, a, 0, h, 0, h), graph.Slice(b, 1, 0, h), unit_diagonal);
  Node* rest = MinusProduct(site, graph.Slice(b, 1, h, n - h), Block(graph, a, h, n - h, 0, h), top);
  return graph.Concatenate({top, SolveLower(site, Block(graph, a, h, n - h, h, n - h), rest, unit_diagonal)}, 1);
}

Node* Factor(Site& site, Node* a) {
  GraphBuilder& graph = site.graph;
  const int64_t n = a->shape.dims[1];
  if (n <= kBlock) return Serial(graph, absl::StrCat("Cholesky<", n, ">"), a->shape.dims[0], {a});
  const int64_t h = RoundUp(n / 2, kBlock);
  Node* top = Factor(site, Block(graph, a, 0, h, 0, h));
  Node* side = SolveLower(site, top, Adjoint(graph, Block(graph, a, h, n - h, 0, h)), /*unit_diagonal=*/false);
  Node* corner = Factor(site, MinusProduct(site, Block(graph, a, h, n - h, h, n - h), Adjoint(graph, side), side));
  return graph.Concatenate(
      {graph.Pad(top, graph.Number(a->shape.type, 0), 2, 0, n), graph.Concatenate({Adjoint(graph, side), corner}, 2)},
      1);
}

// As [batch, rows, columns], and in f32 if it has 16 bits.
Node* AsMatrices(GraphBuilder& graph, Node* x) {
  const auto dims = absl::MakeSpan(x->shape.dims);
  const size_t batch = dims.size() - 2;
  return graph.Convert(graph.Reshape(x, {Volume(dims.first(batch)), dims[batch], dims[batch + 1]}),
                       std::max(x->shape.type, ElementType::kF32));
}

Nodes Restore(GraphBuilder& graph, Node* x, const Shape& shape) {
  return {graph.Reshape(graph.Convert(x, shape.type), shape.dims)};
}

absl::Status CheckSquare(const Shape& a) {
  if (!IsFloat(RealType(a.type)) || a.rank() < 2 || a.dims.back() != a.dims[a.rank() - 2]) {
    return Invalid("it takes square matrices of floats or complex numbers, not ", a);
  }
  if (a.dims.back() <= kMaxOrder) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(a, " is past the limit of ", kMaxOrder, " rows"));
}

}  // namespace

Imported ImportCholesky(Site& site) {
  GraphBuilder& graph = site.graph;
  const Shape& shape = site.operands[0]->shape;
  RETURN_IF_ERROR(CheckSquare(shape));
  if (shape.elements() == 0) return site.operands;
  const bool lower = site.attributes.Flag("lower");
  Node* a = AsMatrices(graph, site.operands[0]);
  Node* factor = Factor(site, lower ? a : Transposed(graph, a));
  // A matrix that is not positive definite leaves a NaN in the last element, and XLA then gives NaN throughout.
  const int64_t last = shape.dims.back() - 1;
  Node* corner = Block(graph, factor, last, 1, last, 1);
  Node* failed = graph.Broadcast(graph.Compare("NotEqual", corner, corner), a->shape.dims, {0, 1, 2});
  factor = graph.Select(failed, graph.Number(a->shape.type, std::nan("")), factor);
  return Restore(graph, lower ? factor : Transposed(graph, factor), shape);
}

Imported ImportTriangularSolve(Site& site) {
  GraphBuilder& graph = site.graph;
  const Shape& shape = site.operands[1]->shape;
  const bool left = site.attributes.Flag("left_side");
  const int transpose = site.attributes.Choice("transpose_a", {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}, 0);
  Shape wanted = site.operands[0]->shape;
  RETURN_IF_ERROR(CheckSquare(wanted));
  const int free = wanted.rank() - (left ? 1 : 2);
  if (shape.rank() == wanted.rank()) wanted.dims[free] = shape.dims[free];
  REQUIRE(shape == wanted, "it cannot solve ", site.operands[0]->shape, " for ", shape);
  if (shape.elements() == 0) return Nodes{site.operands[1]};

  // Transposing both sides puts a on the left, and reversing the order of the unknowns makes it lower triangular.
  Node* a = AsMatrices(graph, site.operands[0]);
  Node* b = AsMatrices(graph, site.operands[1]);
  const bool flips = (transpose != 0) == left;
  const bool lower = site.attributes.Flag("lower") != flips;
  if (transpose == 2) a = Conjugate(graph, a);
  a = graph.Reverse(flips ? Transposed(graph, a) : a, lower ? Dims{} : Dims{1, 2});
  b = graph.Reverse(left ? b : Transposed(graph, b), lower ? Dims{} : Dims{1});
  Node* x = graph.Reverse(SolveLower(site, a, b, site.attributes.Flag("unit_diagonal")), lower ? Dims{} : Dims{1});
  return Restore(graph, left ? x : Transposed(graph, x), shape);
}

}  // namespace thunkrt::hlo
