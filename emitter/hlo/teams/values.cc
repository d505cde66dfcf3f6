// The part of TeamScope that makes a team's part of each value.
#include <algorithm>

#include "emitter/hlo/graph/combiners.h"
#include "emitter/hlo/graph/reach.h"
#include "emitter/hlo/teams/team_scope.h"

namespace thunkrt::hlo {
namespace {

// Bounds the depth of Get().
constexpr int kMaxInvariantDepth = 24;

}  // namespace

Node* TeamScope::Get(const Node* value, int64_t stride) {
  if (const auto found = parts_.find({value, stride}); found != parts_.end()) return found->second;
  Node* part = graph_.Reshape(Obtain(value, stride), chunks_.PartOf(value->shape, stride).dims);
  return parts_[{value, stride}] = part;
}

Nodes TeamScope::Get(absl::Span<Node* const> values, const Dims& strides) {
  Nodes parts;
  for (size_t i = 0; i < values.size(); ++i) parts.push_back(Get(values[i], strides[i]));
  return parts;
}

void TeamScope::Give(const Node* value, int64_t stride, Node* part) {
  made_[value] = stride;
  parts_[{value, stride}] = graph_.Reshape(part, chunks_.PartOf(value->shape, stride).dims);
}

Node* TeamScope::Obtain(const Node* value, int64_t stride) {
  const Shape shape = chunks_.PartOf(value->shape, stride);
  if (shape.elements() == 0) return graph_.Zeros(shape);
  if (const HostArray* splat = SplatOf(value))
    return graph_.Broadcast(graph_.Constant(std::make_shared<HostArray>(*splat)), shape.dims);
  if (const auto argument = arguments_.find(value); argument != arguments_.end())
    return Capture(outer_->Get(argument->second, stride));
  if (outer_ == nullptr && !made_.contains(value)) {
    operands_.emplace_back(value, stride);
    return graph_.Parameter(shape);
  }
  if (value->op == Op::kConstant && stride == kWhole) return graph_.Constant(value->get<Literal>());
  // It is better to exchange an array than what repeats it.
  const bool repeats = value->is_static_view() && value->elements() >= value->operands[0]->elements() &&
                       value->operands[0]->op != Op::kView;
  if (value->op != Op::kConstant && (repeats || invariants_.contains(value))) {
    if (stride == kWhole) return BuildValue(*value, {Dims(value->operands.size()), {kWhole}});
    if (const std::optional<Rule> rule = RuleForResult(*value, 0, stride, chunks_.members))
      return BuildValue(*value, *rule);
  }
  return Convert(value, stride);
}

Node* TeamScope::Convert(const Node* value, int64_t stride) {
  const auto share = shares_.find(value);
  if (stride == kWhole) {
    if (share != shares_.end()) return AllReduce(graph_, chunks_, share->second.value, share->second.monoid);
    const int64_t made = made_.at(value);
    return AllGather(graph_, chunks_, Get(value, made), value->shape, made);
  }
  if (share != shares_.end() && !chunks_.are_threads)
    return ReduceScatter(graph_, chunks_, share->second.value, share->second.monoid, stride);
  return OwnPartOf(Get(value, kWhole), stride);
}

Node* TeamScope::OwnPartOf(Node* whole, int64_t stride) {
  const Dims& dims = whole->shape.dims;
  return BuildView({dims, DenseStrides(dims)}, nullptr, whole, /*is_whole=*/true, whole->shape, stride);
}

Node* TeamScope::Capture(Node* outer) {
  if (Node* splat = graph_.CopySplat(outer)) return splat;
  Node*& inner = captures_[outer];
  if (inner == nullptr) inner = graph_.Parameter(captured_.emplace_back(outer)->shape);
  return inner;
}

Node* TeamScope::TeamNumber() { return outer_ != nullptr ? Capture(outer_->TeamNumber()) : team_; }

Node* TeamScope::Places() {
  const ElementType type = IndexType(chunks_.teams * chunks_.chunk);
  Node* first = graph_.Call("Multiply", {graph_.Convert(TeamNumber(), type), graph_.Integer(type, chunks_.chunk)});
  return graph_.Call("Add", {first, graph_.Iota({type, {chunks_.chunk}}, 0)});
}

Node* TeamScope::Members() {
  Node* places = Places();
  if (!chunks_.are_padded()) return places;
  return graph_.Call("Minimum", {places, graph_.Integer(places->shape.type, chunks_.members - 1)});
}

Rule TeamScope::RuleOf(const Node& node) const {
  const auto found = splitting_.partition.rules.find(&node);
  if (found != splitting_.partition.rules.end()) return found->second;
  return {Dims(node.operands.size()), Dims(node.is_step() ? node.results.size() : 1)};
}

void TeamScope::BuildNodes() {
  for (const auto& node : original_->nodes) {
    if (node->op == Op::kParameter || node->op == Op::kResult) continue;
    graph_.SetOrigin(node->name, node->line);
    if (node->is_step()) {
      BuildStep(*node);
      continue;
    }
    int depth = 0;
    for (const Node* operand : node->operands) {
      const auto known = invariants_.find(operand);
      depth = std::max(depth, known != invariants_.end() ? known->second + 1 : kMaxInvariantDepth);
    }
    if (depth < kMaxInvariantDepth) {
      invariants_[node.get()] = depth;
    } else if (node->elements() > 0) {
      const Rule rule = RuleOf(*node);
      Give(node.get(), rule.results[0], BuildValue(*node, rule));
    }
  }
}

Node* TeamScope::BuildValue(const Node& value, const Rule& rule) {
  const int64_t stride = rule.results[0];
  if (value.op == Op::kIota && stride != kWhole) return BuildIota(value, stride);
  if (value.op == Op::kRotate && stride != kWhole &&
      AxisOf(value.shape.dims, stride, chunks_.members)->dimension == value.get<Rotation>().dimension)
    return BuildRotation(value, stride);
  if (value.op == Op::kView && stride != kWhole) {
    return BuildView(value.get<Strided>(), value.is_static_view() ? nullptr : value.operands[1],
                     Get(value.operands[0], rule.operands[0]), rule.operands[0] == kWhole, value.shape, stride);
  }
  Node copy = value;
  copy.operands = Get(value.operands, rule.operands);
  copy.shape = chunks_.PartOf(value.shape, stride);
  return graph_.Copy(std::move(copy));
}

Node* TeamScope::BuildIota(const Node& value, int64_t stride) {
  const Dims dims = {value.elements() / chunks_.members / stride, chunks_.chunk, stride};
  const ElementType type = IndexType(value.elements());
  const auto scaled = [&](Node* x, int64_t factor) {
    return graph_.Call("Multiply", {x, graph_.Integer(type, factor)});
  };
  Node* members = graph_.Broadcast(scaled(graph_.Convert(Members(), type), stride), dims, {1});
  Node* others = graph_.Call(
      "Add", {scaled(graph_.Iota({type, dims}, 0), chunks_.members * stride), graph_.Iota({type, dims}, 2)});
  return graph_.Convert(graph_.Call("Add", {members, others}), value.shape.type);
}

// Of the dimension that holds the batch.
Node* TeamScope::BuildRotation(const Node& value, int64_t stride) {
  const Node* array = value.operands[0];
  const Dims& dims = value.shape.dims;
  const int64_t dimension = value.get<Rotation>().dimension;
  const int64_t shift = NearestShift(value);
  const int64_t width = std::abs(shift);
  const int64_t chunk = chunks_.chunk;
  const auto made = made_.find(array);
  const bool is_divided = made != made_.end() && made->second == stride && dims[dimension] == chunks_.members;
  if (!is_divided || chunks_.are_threads || chunks_.are_padded() || width > chunk)
    return OwnPartOf(graph_.Rotate(Get(array, kWhole), dimension, shift), stride);
  Node* part = graph_.Reshape(Get(array, stride), {array->elements() / chunks_.members / stride, chunk, stride});
  auto& [before, after] = halos_[{part, width}];
  if (before == nullptr) std::tie(before, after) = Halo(graph_, part, width);
  Node* rest = graph_.Slice(part, 1, shift > 0 ? width : 0, chunk - width);
  return graph_.Concatenate(shift > 0 ? Nodes{rest, after} : Nodes{before, rest}, 1);
}

Node* TeamScope::BuildView(const Strided& view, const Node* start, Node* array, bool is_whole, const Shape& shape,
                           int64_t stride) {
  const BatchedView batched(view, start, stride, chunks_.members);
  Node* own_start = start != nullptr ? Get(start, stride) : nullptr;
  const BatchedView::Part part = is_whole && batched.step() != 0
                                     ? batched.OfWhole(graph_, own_start, Members(), array->elements())
                                     : batched.OfChunk(graph_, own_start, chunks_.chunk);
  return graph_.Reshape(graph_.View(array, part.view, part.start), chunks_.PartOf(shape, stride).dims);
}

Node* TeamScope::WithoutPadding(const Node* value, int64_t stride, Node* filler) {
  Node* part = Get(value, stride);
  if (!chunks_.are_padded()) return part;
  Node* places = Places();
  Node* is_member = graph_.Compare("Less", places, graph_.Integer(places->shape.type, chunks_.members));
  const Dims dims = {part->elements() / chunks_.chunk / stride, chunks_.chunk, stride};
  return graph_.Select(graph_.Reshape(graph_.Broadcast(is_member, dims, {1}), part->shape.dims), part, filler);
}

void TeamScope::BuildStep(const Node& step) {
  if (step.op == Op::kLoop) return BuildLoop({step, NeededResults(*original_, step)});
  if (step.op == Op::kConditional) return BuildBranches(step);
  Rule rule = RuleOf(step);
  for (size_t i = 0; i < step.results.size() && step.op == Op::kBarrier; ++i)
    rule.operands[i] = rule.results[i] = splitting_.partition.StrideOf(step.results[i]);
  if (step.op == Op::kUpdate && step.operands.back()->elements() > 0) return BuildUpdate(step, rule);
  if (step.op == Op::kReduce && rule.combines) return BuildReduce(step, rule);
  if (step.op == Op::kDot && rule.combines) return BuildDot(step, rule);
  Node copy = step;
  copy.operands = Get(step.operands, rule.operands);
  std::vector<Shape> shapes = ShapesOf(step.results);
  for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = chunks_.PartOf(shapes[i], rule.results[i]);
  const Nodes results = graph_.Step(std::move(copy), shapes);
  for (size_t i = 0; i < results.size(); ++i) Give(step.results[i], rule.results[i], results[i]);
}

void TeamScope::BuildUpdate(const Node& step, const Rule& rule) {
  const size_t count = step.results.size();
  const int64_t stride = rule.operands.back();
  Scatter scatter = step.get<Scatter>();
  Node* start = Get(step.operands.back(), stride);
  Nodes updates = Get(step.seconds(), Dims(count, stride));
  if (stride != kWhole) {
    const int64_t window = Volume(scatter.places.dims) / scatter.windows;
    if (stride >= window) scatter.windows = scatter.windows / chunks_.members * chunks_.chunk;
    if (rule.combines) start = WithoutPadding(step.operands.back(), stride, graph_.Integer(start->shape.type, -1));
    scatter.may_skip |= rule.combines && chunks_.are_padded();
    BatchedView::Part part = BatchedView(scatter.places, step.operands.back(), stride, chunks_.members)
                                 .OfChunk(graph_, start, chunks_.chunk);
    scatter.places = std::move(part.view);
    start = part.start;
    for (Node*& update : updates) update = graph_.Reshape(update, scatter.places.dims);
  } else if (chunks_.teams > 1 && MayCollide(scatter)) {
    // All teams must get the same bits, or they might take different paths.
    scatter.method = Scatter::Method::kInOrder;
  }
  const GraphPtr combiner = step.graphs.empty() ? nullptr : step.graphs[0];
  if (!rule.combines) {
    const Nodes results = graph_.Update(Get(step.arrays(), rule.operands), updates, start, scatter, combiner);
    for (size_t i = 0; i < count; ++i) Give(step.results[i], rule.results[i], results[i]);
    return;
  }
  const std::string_view monoid = MonoidOf(*combiner);
  const Shape& shape = step.results[0]->shape;
  Node* nothing = graph_.Broadcast(IdentityOf(graph_, monoid, shape.type), shape.dims);
  Node* total = AllReduce(graph_, chunks_, graph_.Update({nothing}, updates, start, scatter, combiner)[0], monoid);
  Give(step.results[0], kWhole, graph_.Call(monoid, {Get(step.operands[0], kWhole), total}));
}

void TeamScope::BuildDot(const Node& step, const Rule& rule) {
  const Shape& shape = step.results[0]->shape;
  const ElementType type = AccumulatorType(ProductType(step.operands[0]->shape.type, shape.type));
  Node copy = step;
  for (size_t side = 0; side < 2; ++side) {
    const Node* factor = step.operands[side];
    copy.operands[side] = WithoutPadding(factor, rule.operands[side], graph_.Number(factor->shape.type, 0));
  }
  Node* share = graph_.Step(std::move(copy), {{type, shape.dims}})[0];
  const std::string_view monoid = type == ElementType::kPred ? "Or" : "Add";
  if (type == shape.type) {
    shares_[step.results[0]] = {share, monoid};
  } else {
    Give(step.results[0], kWhole, graph_.Convert(AllReduce(graph_, chunks_, share, monoid), shape.type));
  }
}

void TeamScope::BuildReduce(const Node& step, const Rule& rule) {
  const std::string_view monoid = MonoidOf(*step.graphs[0]);
  const size_t count = step.results.size();
  const int64_t stride = rule.operands[0];
  const Nodes initial = Get(step.seconds(), Dims(count));
  const Nodes identities = monoid.empty() ? initial : Nodes{IdentityOf(graph_, monoid, initial[0]->shape.type)};
  Node copy = step;
  for (size_t i = 0; i < count; ++i) {
    const bool may_repeat = !monoid.empty() && IsIdempotent(monoid);
    copy.operands[i] =
        may_repeat ? Get(step.operands[i], stride) : WithoutPadding(step.operands[i], stride, identities[i]);
    copy.operands[count + i] = identities[i];
  }
  if (monoid.empty()) copy.graphs = {InOrderIfNumbered(step.graphs[0], step.arrays())};
  const std::vector<Shape> shapes = ShapesOf(step.results);
  const bool is_done = copy.operands[0]->elements() == shapes[0].elements();
  Nodes shares =
      is_done ? Nodes(copy.operands.begin(), copy.operands.begin() + std::ssize(initial)) : graph_.Step(copy, shapes);
  for (Node*& share : shares) share = graph_.Reshape(share, shapes[0].dims);
  if (!monoid.empty() && identities == initial) {
    shares_[step.results[0]] = {shares[0], monoid};
  } else if (!monoid.empty()) {
    Give(step.results[0], kWhole, graph_.Call(monoid, {initial[0], AllReduce(graph_, chunks_, shares[0], monoid)}));
  } else {
    for (size_t i = 0; i < count; ++i) copy.operands[i] = AllGather(graph_, chunks_, shares[i]);
    copy.attributes = Reduce{{0}};
    const Nodes results = graph_.Step(std::move(copy), shapes);
    for (size_t i = 0; i < count; ++i) Give(step.results[i], kWhole, results[i]);
  }
}

}  // namespace thunkrt::hlo
