#include "emitter/hlo/teams/independence.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "emitter/hlo/graph/rewrite.h"

namespace thunkrt::hlo {
namespace {

// How far back a proof looks at what the loop's operands are made of.
constexpr int kMaxHistory = 48;
constexpr int kMaxCaseSplits = 6;

// Copies values into a graph in which equal values are one node.
class Prover {
 public:
  // What is too far back, or is no pure function, stays unknown.
  Node* Import(const Node* value, int depth = 0) {
    if (const auto found = imported_.find(value); found != imported_.end()) return found->second;
    const Node* maker = value->op == Op::kResult ? value->operands[0] : value;
    const bool is_known = maker->op == Op::kConstant || maker->traits().kind == OpTraits::Kind::kComputed ||
                          maker->op == Op::kDot || (maker->op == Op::kReduce && maker->results.size() == 1);
    if (!is_known || depth >= kMaxHistory) return imported_[value] = graph.Parameter(value->shape);
    Node copy = *maker;
    for (Node*& operand : copy.operands) operand = Import(operand, depth + 1);
    return imported_[value] = copy.is_step() ? graph.Keep(std::move(copy))[0] : graph.Copy(std::move(copy));
  }

  // `arguments` are those of a trip that follows the vote.
  bool IsIdle(const MemberLoop& loop, Node* vote, Nodes arguments) {
    if (const std::optional<absl::int128> known = IntegerOf(vote); known && *known != 0) return true;
    const Node* source = Underlying(vote);
    if (!IntegerOf(vote)) {
      graph.Assume(source, graph.Zeros(source->shape));
      for (Node*& argument : arguments) {
        if (Underlying(argument) == source) argument = graph.Zeros(argument->shape);
      }
    }
    const Nodes next = graph.Inline(loop.body, arguments);
    for (size_t i = 1; i < loop.is_needed.size(); ++i) {
      if (loop.is_needed[i] && next[i] != arguments[i]) return false;
    }
    return IntegerOf(next.back()) == 0 || Underlying(next.back()) == source;
  }

  GraphBuilder graph;

 private:
  absl::flat_hash_map<const Node*, Node*> imported_;
};

// For any state, or any in which the flag at position `flag` has that value.
bool StaysStoppedIf(const MemberLoop& loop, size_t flag = 0, bool value = false) {
  Prover prover;
  GraphBuilder& graph = prover.graph;
  Nodes arguments = ParametersLike(loop.body, graph);
  if (flag > 0)
    arguments[flag] = graph.Broadcast(graph.Integer(ElementType::kPred, value), arguments[flag]->shape.dims);
  const Nodes next = graph.Inline(loop.body, arguments);
  std::copy(next.begin() + 1, next.end() - 1, arguments.begin() + 1);
  return prover.IsIdle(loop, next.back(), arguments);
}

}  // namespace

// Some loops carry their mask, and that it agrees with the vote shows only in each of its two cases.
bool StaysStopped(const MemberLoop& loop) {
  if (StaysStoppedIf(loop)) return true;
  int splits = 0;
  for (size_t flag = 1; flag < loop.is_needed.size() && splits < kMaxCaseSplits; ++flag) {
    const Shape& shape = loop.body.parameters[flag]->shape;
    if (shape.type != ElementType::kPred || shape.elements() != 1) continue;
    if (StaysStoppedIf(loop, flag, false) && StaysStoppedIf(loop, flag, true)) return true;
    ++splits;
  }
  return false;
}

bool StartsStopped(const MemberLoop& loop, Node* vote, const Nodes& operands) {
  Prover prover;
  Node* imported = prover.Import(vote);
  Nodes arguments;
  for (const Node* operand : operands) arguments.push_back(prover.Import(operand));
  return prover.IsIdle(loop, imported, arguments);
}

}  // namespace thunkrt::hlo
