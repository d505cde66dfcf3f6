#include "emitter/hlo/graph/matrices.h"

#include <algorithm>

namespace thunkrt::hlo {
namespace {

Node* CompareRowWithColumn(GraphBuilder& graph, std::string_view comparison, const Dims& dims) {
  return graph.Compare(comparison, graph.Iota({ElementType::kS32, dims}, 1), graph.Iota({ElementType::kS32, dims}, 2));
}

Shape ShapeOfResult(const Decomposition& decomposition, SolverField field, const Nodes& operands) {
  using enum SolverSpec::Kind;
  const Shape& a = operands[0]->shape;
  const int64_t batch = a.dims[0], rows = a.dims[1], columns = a.dims[2], rank = std::min(rows, columns);
  const SolverSpec::Kind kind = decomposition.kind;
  if (field == &SolverSpec::out) return kind == kApplyQ ? operands[2]->shape : a;
  if (field == &SolverSpec::pivots) return {ElementType::kS32, {batch, kind == kLu ? rank : columns}};
  if (field == &SolverSpec::taus) {
    return {a.type, {batch, kind == kHessenberg || kind == kTridiagonal ? std::max<int64_t>(rows - 1, 0) : rank}};
  }
  const ElementType complex = RealType(a.type) == ElementType::kF32 ? ElementType::kC64 : ElementType::kC128;
  if (field == &SolverSpec::values) return {kind == kEig ? complex : RealType(a.type), {batch, rank}};
  const int64_t length = field == &SolverSpec::left_vectors ? rows : columns;
  return {kind == kEig ? complex : a.type, {batch, length, decomposition.full ? length : rank}};
}

Node* Positions(GraphBuilder& graph, const Shape& shape) {
  return shape.elements() == 0 ? graph.Zeros(shape) : graph.Iota(shape, 1);
}

}  // namespace

Node* Transposed(GraphBuilder& graph, Node* x) { return graph.Transpose(x, {0, 2, 1}); }
Node* Conjugated(GraphBuilder& graph, Node* x) { return IsComplex(x->shape.type) ? graph.Call("Conjugate", {x}) : x; }
Node* Adjoint(GraphBuilder& graph, Node* x) { return Transposed(graph, Conjugated(graph, x)); }

Node* Identity(GraphBuilder& graph, const Shape& shape) {
  if (shape.elements() == 0) return graph.Zeros(shape);
  return graph.Convert(CompareRowWithColumn(graph, "Equal", shape.dims), shape.type);
}

Node* UpperTriangle(GraphBuilder& graph, Node* x) {
  return graph.Select(CompareRowWithColumn(graph, "LessOrEqual", x->shape.dims), x, graph.Zeros(x->shape));
}

std::vector<SolverField> OperandFields(const Decomposition& decomposition) {
  using S = SolverSpec;
  switch (decomposition.kind) {
    case S::Kind::kPivotedQr:
      return {&S::a, &S::leading};
    case S::Kind::kFormQ:
      return {&S::a, &S::taus};
    case S::Kind::kApplyQ:
      return {&S::a, &S::taus, &S::b};
    default:
      return {&S::a};
  }
}

std::vector<SolverField> ResultFields(const Decomposition& decomposition) {
  using S = SolverSpec;
  using enum S::Kind;
  const auto is_among = [&](std::initializer_list<S::Kind> kinds) {
    return std::ranges::count(kinds, decomposition.kind) > 0;
  };
  std::vector<SolverField> fields = {is_among({kEigh, kSvd, kEig}) ? &S::values : &S::out};
  if (is_among({kQr, kPivotedQr, kHessenberg, kTridiagonal})) fields.push_back(&S::taus);
  if (is_among({kLu, kPivotedQr})) fields.push_back(&S::pivots);
  if (decomposition.has_left_vectors) fields.push_back(&S::left_vectors);
  if (decomposition.has_vectors) fields.push_back(&S::vectors);
  return fields;
}

Nodes Decompose(GraphBuilder& graph, const Decomposition& decomposition, const Nodes& operands) {
  std::vector<Shape> shapes;
  for (const SolverField field : ResultFields(decomposition))
    shapes.push_back(ShapeOfResult(decomposition, field, operands));
  if (std::ranges::count(operands, 0, &Node::elements) == 0) {
    return graph.Step({.op = Op::kDecomposition, .operands = operands, .attributes = decomposition}, shapes);
  }
  if (decomposition.kind == SolverSpec::Kind::kApplyQ) return {operands[2]};
  // All that is not empty too is an orthogonal matrix or an order of columns.
  Nodes results;
  for (const Shape& shape : shapes)
    results.push_back(shape.rank() == 3 ? Identity(graph, shape) : Positions(graph, shape));
  return results;
}

Node* PivotsToPermutation(GraphBuilder& graph, Node* pivots, int64_t rows) {
  // Of following a row through one swap.
  constexpr double kMicroseconds = 0.03;
  const Shape shape{ElementType::kS32, {pivots->shape.dims[0], rows}};
  if (pivots->elements() == 0) return Positions(graph, shape);
  const int64_t swaps = pivots->shape.dims[1];
  const TeamCall call{.function = {.name = "PivotsToPermutation", .constants = {swaps, rows}},
                      .parts = rows,
                      .microseconds = kMicroseconds * static_cast<double>(swaps)};
  return graph.Step({.op = Op::kTeamCall, .operands = {pivots}, .attributes = call}, {shape})[0];
}

}  // namespace thunkrt::hlo
