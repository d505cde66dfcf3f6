#include "emitter/hlo/teams/merged_exchanges.h"

#include <algorithm>
#include <map>

#include "emitter/hlo/graph/combiners.h"
#include "emitter/hlo/graph/rewrite.h"
#include "emitter/hlo/teams/chunks.h"

namespace thunkrt::hlo {
namespace {

// Copying a larger array next to another takes longer than its own round trip.
constexpr int64_t kMaxMergedElements = 4096;
// Up to here an array to gather can be repeated in each row of an all-to-all.
constexpr int64_t kMaxRidingElements = 4;

const Node& PostOf(const Node& collect) { return *collect.operands[0]->operands[0]; }

class ExchangeMerger {
 public:
  ExchangeMerger(const Graph& graph, int64_t teams) : original_(graph), teams_(teams), copies_(graph.nodes.size()) {}

  // A node's round is the longest chain of exchanges that it waits for.
  GraphPtr Merge() {
    std::vector<size_t> rounds(original_.nodes.size());
    std::vector<std::vector<const Node*>> by_round(1);
    for (const auto& node : original_.nodes) {
      size_t& round = rounds[node->id];
      for (const Node* operand : node->operands) round = std::max(round, rounds[operand->id]);
      if (node->op == Op::kCollect && ++round == by_round.size()) by_round.emplace_back();
      by_round[round].push_back(node.get());
    }
    const Nodes parameters = ParametersLike(original_, graph_);
    for (size_t i = 0; i < parameters.size(); ++i) copies_[original_.parameters[i]->id] = parameters[i];
    for (const std::vector<const Node*>& nodes : by_round) {
      AddExchanges(nodes);
      for (const Node* node : nodes) AddOther(*node);
    }
    return graph_.Finish(CopiesOf(original_.results));
  }

 private:
  Nodes CopiesOf(Nodes values) const {
    for (Node*& value : values) value = copies_[value->id];
    return values;
  }

  void AddOther(const Node& original) {
    const Op op = original.op;
    if (op == Op::kParameter || op == Op::kResult || op == Op::kPost || op == Op::kCollect) return;
    Node node = original;
    graph_.SetOrigin(node.name, node.line);
    node.operands = CopiesOf(node.operands);
    for (GraphPtr& inner : node.graphs) {
      if (node.traits().has(OpTraits::kControl)) inner = MergeExchanges(inner, teams_);
    }
    if (!node.is_step()) {
      copies_[original.id] = graph_.Copy(std::move(node));
      return;
    }
    const Nodes results = graph_.Keep(std::move(node));
    for (size_t i = 0; i < results.size(); ++i) copies_[original.results[i]->id] = results[i];
  }

  void AddExchanges(const std::vector<const Node*>& nodes) {
    using Kind = Exchange::Kind;
    std::map<std::tuple<Kind, ElementType, std::string_view, int>, std::vector<const Node*>> alike;
    for (const Kind kind : {Kind::kAllToAll, Kind::kAllGather, Kind::kAllReduce, Kind::kHalo}) {
      for (const Node* node : nodes) {
        if (node->op != Op::kCollect || node->get<Exchange>().kind != kind) continue;
        const Shape& own = PostOf(*node).operands[0]->shape;
        const bool rides = kind != Kind::kHalo && own.elements() <= kMaxRidingElements &&
                           alike.contains({Kind::kAllToAll, own.type, "", 0});
        const std::string_view monoid = node->graphs.empty() ? "" : MonoidOf(*node->graphs[0]);
        alike[{rides ? Kind::kAllToAll : kind, own.type, monoid, own.elements() > kMaxMergedElements ? node->id : 0}]
            .push_back(node);
      }
    }
    for (const auto& [key, collects] : alike) AddAsOne(collects);
  }

  // Each array is seen as rows, and the rows are put end to end.
  void AddAsOne(const std::vector<const Node*>& collects) {
    const Exchange::Kind kind = collects[0]->get<Exchange>().kind;
    const int64_t rows_in = kind == Exchange::Kind::kAllReduce ? 1 : kind == Exchange::Kind::kHalo ? 2 : teams_;
    const int64_t rows_out = kind == Exchange::Kind::kAllGather ? 1 : rows_in;
    graph_.SetOrigin(collects[0]->name, collects[0]->line);
    Nodes parts;
    for (const Node* collect : collects) {
      Node* own = copies_[PostOf(*collect).operands[0]->id];
      if (collect->get<Exchange>().kind != kind)
        own = graph_.Broadcast(graph_.Reshape(own, {own->elements()}), {teams_, own->elements()}, {1});
      parts.push_back(graph_.Reshape(own, {rows_out, own->elements() / rows_out}));
    }
    Node post = PostOf(*collects[0]), collect = *collects[0];
    post.operands = {graph_.Concatenate(parts, 1)};
    const Shape shape{parts[0]->shape.type, {rows_in, post.operands[0]->shape.dims[1]}};
    collect.operands = graph_.Keep(std::move(post));
    Node* all = graph_.Step(std::move(collect), {shape})[0];
    int64_t first = 0;
    for (size_t i = 0; i < parts.size(); first += parts[i++]->shape.dims[1]) {
      const Node* result = collects[i]->results[0];
      copies_[result->id] = graph_.Reshape(graph_.Slice(all, 1, first, parts[i]->shape.dims[1]), result->shape.dims);
    }
  }

  const Graph& original_;
  const int64_t teams_;
  GraphBuilder graph_;
  Nodes copies_;
};

}  // namespace

GraphPtr MergeExchanges(const GraphPtr& graph, int64_t teams) {
  if (!HasExchange(*graph)) return graph;
  return ExchangeMerger(*graph, teams).Merge();
}

}  // namespace thunkrt::hlo
