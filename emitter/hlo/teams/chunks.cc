#include "emitter/hlo/teams/chunks.h"

#include "base/math.h"
#include "emitter/hlo/graph/combiners.h"

namespace thunkrt::hlo {
namespace {

// Reading more elements takes a block longer than a second exchange would.
constexpr int64_t kMaxGatheredShares = 6000;

Node* Exchanged(GraphBuilder& graph, Exchange::Kind kind, Node* own, const Dims& dims, const GraphPtr& monoid = {}) {
  Node step{.op = Op::kPost, .operands = {own}, .attributes = Exchange{kind}};
  if (monoid != nullptr) step.graphs = {monoid};
  step.operands = graph.Step(step, {{ElementType::kPred, {0}}});
  step.op = Op::kCollect;
  return graph.Step(std::move(step), {{own->shape.type, dims}})[0];
}

// `shares` is [teams, ...].
Node* Combined(GraphBuilder& graph, Node* shares, std::string_view monoid) {
  const ElementType type = shares->shape.type;
  const Dims dims(shares->shape.dims.begin() + 1, shares->shape.dims.end());
  return graph.Step({.op = Op::kReduce,
                     .operands = {shares, IdentityOf(graph, monoid, type)},
                     .attributes = Reduce{{0}},
                     .graphs = {MakeMonoid(monoid, type)}},
                    {{type, dims}})[0];
}

Node* CombinedRow(GraphBuilder& graph, const Chunks& chunks, Node* rows, std::string_view monoid) {
  const Dims dims = {chunks.teams, rows->elements() / chunks.teams};
  return Combined(graph, Exchanged(graph, Exchange::Kind::kAllToAll, graph.Reshape(rows, dims), dims), monoid);
}

}  // namespace

Shape Chunks::PartOf(Shape whole, int64_t stride) const {
  if (stride == kWhole) return whole;
  int64_t& size = whole.dims[AxisOf(whole.dims, stride, members)->dimension];
  size = size / members * chunk;
  return whole;
}

Node* Chunks::Deal(GraphBuilder& graph, Node* whole, int64_t stride) const {
  if (stride == kWhole) return whole;
  const int64_t outer = whole->elements() / members / stride;
  if (are_padded()) {
    const Dims dims = {outer, teams * chunk, stride};
    const ElementType type = IndexType(teams * chunk);
    Node* numbers = graph.Call("Minimum", {graph.Iota({type, {teams * chunk}}, 0), graph.Integer(type, members - 1)});
    whole = graph.View(whole, {dims, {members * stride, 0, 1}, 0, stride}, graph.Broadcast(numbers, dims, {1}));
  }
  return graph.Transpose(graph.Reshape(whole, {outer, teams, chunk * stride}),
                         are_threads ? Dims{0, 2, 1} : Dims{1, 0, 2});
}

Node* Chunks::Join(GraphBuilder& graph, Node* slices, const Shape& whole, int64_t stride) const {
  if (stride == kWhole)
    return graph.Reshape(graph.View(slices, {{whole.elements()}, {are_threads ? teams : 1}}), whole.dims);
  const int64_t outer = whole.elements() / members / stride;
  Node* ordered = are_threads ? graph.Transpose(graph.Reshape(slices, {outer, chunk * stride, teams}), {0, 2, 1})
                              : graph.Transpose(graph.Reshape(slices, {teams, outer, chunk * stride}), {1, 0, 2});
  return graph.Reshape(graph.Slice(graph.Reshape(ordered, {outer, teams * chunk, stride}), 1, 0, members), whole.dims);
}

bool HasExchange(const Graph& graph) {
  return FindNode(graph, [](const Node& node) { return node.op == Op::kPost; }) != nullptr;
}

Node* AllGather(GraphBuilder& graph, const Chunks& chunks, Node* own) {
  return Exchanged(graph, Exchange::Kind::kAllGather, own, Join({{chunks.teams}, own->shape.dims}));
}

Node* AllGather(GraphBuilder& graph, const Chunks& chunks, Node* part, const Shape& whole, int64_t stride) {
  return chunks.Join(graph, AllGather(graph, chunks, part), whole, stride);
}

std::pair<Node*, Node*> Halo(GraphBuilder& graph, Node* part, int64_t width) {
  Node* first = graph.Slice(part, 1, 0, width);
  Node* last = graph.Slice(part, 1, part->shape.dims[1] - width, width);
  const Dims row = {1, first->elements()};
  Node* edges = graph.Concatenate({graph.Reshape(first, row), graph.Reshape(last, row)}, 0);
  Node* halo = Exchanged(graph, Exchange::Kind::kHalo, edges, edges->shape.dims);
  const auto side = [&](int64_t i) { return graph.Reshape(graph.Slice(halo, 0, i, 1), first->shape.dims); };
  return {side(0), side(1)};
}

Node* AllReduce(GraphBuilder& graph, const Chunks& chunks, Node* share, std::string_view monoid) {
  const Shape& shape = share->shape;
  if (chunks.are_threads)
    return Exchanged(graph, Exchange::Kind::kAllReduce, share, shape.dims, MakeMonoid(monoid, shape.type));
  const int64_t elements = shape.elements();
  if (elements <= kMaxGatheredShares / chunks.teams) return Combined(graph, AllGather(graph, chunks, share), monoid);
  // Each team combines some of the elements, and then all gather those.
  const int64_t padded = RoundUp(elements, chunks.teams);
  Node* rows = graph.Pad(graph.Reshape(share, {elements}), graph.Number(shape.type, 0), 0, 0, padded);
  Node* totals = AllGather(graph, chunks, CombinedRow(graph, chunks, rows, monoid));
  return graph.Reshape(graph.Slice(graph.Reshape(totals, {padded}), 0, 0, elements), shape.dims);
}

Node* ReduceScatter(GraphBuilder& graph, const Chunks& chunks, Node* share, std::string_view monoid, int64_t stride) {
  return graph.Reshape(CombinedRow(graph, chunks, chunks.Deal(graph, share, stride), monoid),
                       chunks.PartOf(share->shape, stride).dims);
}

}  // namespace thunkrt::hlo
