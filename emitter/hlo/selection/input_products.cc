#include "emitter/hlo/selection/input_products.h"

#include <algorithm>

#include "emitter/hlo/graph/rewrite.h"

namespace thunkrt::hlo {
namespace {

// A smaller product adds little to a trip.
constexpr int64_t kMinMultiplications = int64_t{1} << 22;
// The inputs and results of a run of trips stay in the L2 cache, and add little to a program's memory.
constexpr int64_t kMaxRunBytes = 10 << 20;
constexpr int64_t kMinRun = 16;
// Bounds the depth of Batcher::Get().
constexpr int kMaxInputDepth = 64;

// What a value of a loop's body follows from. The later kinds include the earlier.
enum class Source : uint8_t { kGiven, kTrip, kState };

std::vector<Source> SourcesOf(const Node& loop) {
  const Graph& body = *loop.graphs[0];
  std::vector<Source> sources(body.nodes.size(), Source::kState);
  for (size_t i = loop.results.size(); i < loop.operands.size(); ++i) sources[body.parameters[i]->id] = Source::kGiven;
  sources[body.parameters.back()->id] = Source::kTrip;
  std::vector<int> depths(body.nodes.size());
  for (const auto& node : body.nodes) {
    if (node->op != Op::kConstant && node->op != Op::kElementwise && node->op != Op::kView) continue;
    Source source = Source::kGiven;
    for (const Node* operand : node->operands) {
      source = std::max(source, sources[operand->id]);
      depths[node->id] = std::max(depths[node->id], depths[operand->id] + 1);
    }
    const bool gathers_from_trip =
        node->op == Op::kView && !node->is_static_view() && sources[node->operands[0]->id] != Source::kGiven;
    sources[node->id] = gathers_from_trip || depths[node->id] > kMaxInputDepth ? Source::kState : source;
  }
  return sources;
}

// The columns from `first` on of a product's first operand are `input`. Any others come all before or all after.
struct InputProduct {
  const Node* dot;
  const Node* input;
  int64_t first = 0;

  int64_t columns() const { return input->elements() / dot->operands[0]->shape.dims[1]; }
};

std::optional<InputProduct> AsInputProduct(const Node& dot, const std::vector<Source>& sources) {
  if (dot.op != Op::kDot || dot.operands[0]->shape.dims[0] != 1 || sources[dot.operands[1]->id] != Source::kGiven)
    return std::nullopt;
  const Node* lhs = dot.operands[0];
  if (sources[lhs->id] == Source::kTrip) return InputProduct{&dot, lhs};
  const Node* joined = Underlying(dot.operands[0]);
  // A narrow result would be rounded twice.
  if (joined->op != Op::kConcatenate || joined->operands.size() != 2 || ByteSize(dot.results[0]->shape.type) < 4 ||
      joined->get<int64_t>() != joined->shape.rank() - 1 || joined->shape.dims.back() != lhs->shape.dims[2])
    return std::nullopt;
  for (const int side : {0, 1}) {
    if (sources[joined->operands[side]->id] == Source::kTrip)
      return InputProduct{&dot, joined->operands[side], side * joined->operands[0]->shape.dims.back()};
  }
  return std::nullopt;
}

// Computes values of a body for a whole run of trips at once.
class Batcher {
 public:
  // `trips` has their numbers.
  Batcher(GraphBuilder& graph, const Graph& body, const std::vector<Source>& sources, const Nodes& operands,
          Node* trips)
      : graph_(graph), sources_(sources), trips_(trips->elements()), copies_(body.nodes.size()) {
    for (size_t i = 0; i < operands.size(); ++i) copies_[body.parameters[i]->id] = operands[i];
    copies_[body.parameters.back()->id] = trips;
  }

  // With a new first dimension if it follows from the trip.
  Node* Get(const Node* value) {
    Node*& copy = copies_[value->id];
    if (copy != nullptr) return copy;
    Node node = *value;
    const bool varies = sources_[value->id] == Source::kTrip;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const bool is_array = node.op == Op::kView && i == 0;
      node.operands[i] = varies && !is_array ? ForEachTrip(value->operands[i]) : Get(value->operands[i]);
    }
    if (varies) node.shape.dims.insert(node.shape.dims.begin(), trips_);
    if (!varies || node.op != Op::kView) return copy = graph_.Copy(std::move(node));
    Strided view = value->get<Strided>();
    view.dims = node.shape.dims;
    view.strides.insert(view.strides.begin(), value->is_static_view() ? value->operands[0]->elements() : 0);
    return copy = graph_.View(node.operands[0], view, value->is_static_view() ? nullptr : node.operands[1]);
  }

 private:
  Node* ForEachTrip(const Node* value) {
    if (sources_[value->id] == Source::kTrip) return Get(value);
    return graph_.Broadcast(Get(value), Join({{trips_}, value->shape.dims}), Others(value->shape.rank() + 1, {0}));
  }

  GraphBuilder& graph_;
  const std::vector<Source>& sources_;
  const int64_t trips_;
  Nodes copies_;
};

// Like `dot`, with the rows from `first` on of `rhs`, as many as `lhs` has columns.
Node* PartialProduct(GraphBuilder& graph, Node dot, Node* lhs, Node* rhs, int64_t first) {
  const Shape shape{dot.results[0]->shape.type, {1, lhs->shape.dims[1], rhs->shape.dims[2]}};
  dot.operands = {lhs, graph.Slice(rhs, 1, first, lhs->shape.dims[2])};
  return graph.Step(std::move(dot), {shape})[0];
}

class LoopInRuns {
 public:
  explicit LoopInRuns(const Node& loop) : loop_(loop), body_(*loop.graphs[0]), sources_(SourcesOf(loop)) {
    int64_t bytes = 0, largest_input = 0;
    for (const auto& node : body_.nodes) {
      if (sources_[node->id] == Source::kTrip) largest_input = std::max(largest_input, node->shape.bytes());
      const std::optional<InputProduct> product = AsInputProduct(*node, sources_);
      if (!product || product->input->elements() * node->operands[1]->shape.dims[2] < kMinMultiplications) continue;
      products_.push_back(*product);
      bytes += node->results[0]->shape.bytes();
    }
    if (bytes > 0) run_ = std::min(*loop.get<Loop>().count, kMaxRunBytes / (bytes + largest_input));
  }

  bool pays() const { return run_ >= kMinRun; }

  Nodes Build(GraphBuilder& graph, Nodes operands) const {
    const int64_t count = *loop_.get<Loop>().count;
    const int64_t done = count == run_ ? 0 : count - count % run_;
    if (done > 0) {
      GraphBuilder runs;
      const Nodes parameters = ParametersLike(body_, runs);
      Node* first = runs.Call("Multiply", {parameters.back(), runs.Integer(trip_type(), run_)});
      const GraphPtr body = runs.Finish(Run(runs, {parameters.begin(), parameters.end() - 1}, first, run_));
      std::ranges::copy(AddLoop(graph, operands, body, done / run_), operands.begin());
    }
    if (done < count) return Run(graph, operands, graph.Integer(trip_type(), done), count - done);
    return {operands.begin(), operands.begin() + std::ssize(loop_.results)};
  }

 private:
  ElementType trip_type() const { return body_.parameters.back()->shape.type; }

  Nodes AddLoop(GraphBuilder& graph, const Nodes& operands, const GraphPtr& body, int64_t count) const {
    Node step = loop_;
    step.operands = operands, step.graphs = {body}, step.attributes = Loop{count};
    graph.SetOrigin(loop_.name, loop_.line);
    return graph.Keep(std::move(step));
  }

  // Gives the state after `count` trips from `first` on.
  Nodes Run(GraphBuilder& graph, const Nodes& operands, Node* first, int64_t count) const {
    Batcher batcher(graph, body_, sources_, operands,
                    graph.Call("Add", {first, graph.Iota({trip_type(), {count}}, 0)}));
    InnerGraph inner(loop_.name, loop_.line);
    Nodes arguments, batched;
    for (Node* operand : operands) arguments.push_back(inner.State(operand));
    for (const InputProduct& product : products_) {
      graph.SetOrigin(product.dot->name, product.dot->line);
      const Dims dims = {1, count * product.input->elements() / product.columns(), product.columns()};
      batched.push_back(inner.State(PartialProduct(graph, *product.dot, graph.Reshape(batcher.Get(product.input), dims),
                                                   batcher.Get(product.dot->operands[1]), product.first)));
    }
    Node* start = inner.Capture(first);
    Node* trip = inner.graph.Parameter({trip_type()});
    arguments.push_back(inner.graph.Call("Add", {start, trip}));
    const Nodes next = inner.graph.Inline(body_, arguments, [&](GraphBuilder& to, Node step) {
      const auto product = std::ranges::find(products_, step.results, [](const auto& x) { return x.dot->results; });
      if (product == products_.end()) return to.Keep(std::move(step));
      return Nodes{InTrip(to, *product, step, batched[product - products_.begin()], trip)};
    });
    return AddLoop(graph, inner.operands, inner.graph.Finish(next), count);
  }

  // The result of `dot`, given the input's share for the whole run.
  static Node* InTrip(GraphBuilder& graph, const InputProduct& product, const Node& dot, Node* batched, Node* trip) {
    const Dims& dims = dot.results[0]->shape.dims;
    Node* start = graph.Broadcast(graph.Convert(trip, IndexType(batched->elements())), dims);
    Node* share = graph.View(batched, {dims, DenseStrides(dims), 0, Volume(dims)}, start);
    const int64_t rest = dot.operands[0]->shape.dims[2] - product.columns();
    if (rest == 0) return share;
    const int64_t first = product.first == 0 ? product.columns() : 0;
    Node* state = graph.Slice(dot.operands[0], 2, first, rest);
    return graph.Call("Add", {share, PartialProduct(graph, dot, state, dot.operands[1], first)});
  }

  const Node& loop_;
  const Graph& body_;
  const std::vector<Source> sources_;
  std::vector<InputProduct> products_;
  int64_t run_ = 0;
};

bool Pays(const Node& step) { return step.op == Op::kLoop && step.get<Loop>().count && LoopInRuns(step).pays(); }

}  // namespace

GraphPtr BatchInputProducts(const Graph& graph) {
  if (std::ranges::none_of(graph.nodes, [](const auto& node) { return Pays(*node); })) return nullptr;
  GraphBuilder builder;
  return builder.Finish(builder.Inline(graph, ParametersLike(graph, builder), [](GraphBuilder& to, Node step) {
    return Pays(step) ? LoopInRuns(step).Build(to, step.operands) : to.Keep(std::move(step));
  }));
}

}  // namespace thunkrt::hlo
