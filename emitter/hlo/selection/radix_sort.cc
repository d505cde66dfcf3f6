// Sorting long rows by the digits of an integer key, where the comparator is seen to compare such keys.
#include <algorithm>
#include <bit>

#include "base/math.h"
#include "emitter/hlo/selection/selector.h"

namespace thunkrt::hlo {
namespace {

constexpr int64_t kDigitBits = 8;
constexpr int64_t kRadixThreads = 1 << kDigitBits;
constexpr int64_t kRadixTileBytes = 32 << 10;
constexpr int64_t kMaxRadixItems = 16;
// A pass by a digit takes about as long as this many that merge, more if the launches count.
constexpr int64_t kMergesPerDigit = 1;
constexpr int64_t kMergesPerDigitIfSmall = 3;
constexpr int64_t kSmallSort = int64_t{1} << 20;
constexpr int64_t kMinRadixColumns = int64_t{1} << 13;

struct SortKey {
  // From an item's fields to an unsigned integer.
  GraphPtr function;
  int64_t bits = 0;
};

// The comparator must be key(a) < key(b), or the reverse, for one function of integers.
std::optional<SortKey> FindKey(const Graph& less) {
  const Node& root = *less.results[0];
  if ((!root.Calls("Less") && !root.Calls("Greater")) || !IsInteger(root.operands[0]->shape.type)) return std::nullopt;
  GraphBuilder graph;
  Nodes a, b, in_order;
  for (size_t i = 0; i < less.parameters.size(); i += 2) a.push_back(graph.Parameter(less.parameters[i]->shape));
  GraphBuilder trial;
  Nodes twice, with_itself;
  for (const Node* field : a) {
    Node *first = trial.Parameter(field->shape), *second = trial.Parameter(field->shape);
    in_order.insert(in_order.end(), {first, second});
    with_itself.insert(with_itself.end(), {first, first});
    twice.insert(twice.end(), {second, second});
  }
  const Nodes sides = trial.Map(less, in_order)[0]->operands;
  const Nodes of_first = trial.Map(less, with_itself)[0]->operands, of_second = trial.Map(less, twice)[0]->operands;
  if (sides.size() != 2 || of_first != Nodes{sides[0], sides[0]} || of_second != Nodes{sides[1], sides[1]})
    return std::nullopt;

  for (Node* field : a) b.insert(b.end(), {field, field});
  Node* key = graph.Map(less, b)[0]->operands[0];
  // A narrow float's place in the total order has no more bits than the float.
  if (key->Calls("TotalOrder") && ByteSize(key->operands[0]->shape.type) < 4)
    key = graph.Convert(key, ByteSize(key->operands[0]->shape.type) == 2 ? ElementType::kS16 : ElementType::kS8);
  const ElementType type = key->shape.type;
  SortKey found{.bits = 8 * ByteSize(type)};
  if (IsSigned(type)) key = graph.Call("Xor", {key, graph.Integer(type, Lowest(type))});
  if (root.Calls("Greater")) key = graph.Call("Not", {key});
  found.function = graph.Finish({graph.Convert(key, found.bits > 32 ? ElementType::kU64 : ElementType::kU32)});
  return found;
}

}  // namespace

Nodes TryRadixSort(Selector& selector, Nodes arrays, int64_t rows, int64_t columns, const Graph& less, int64_t merges) {
  GraphBuilder& graph = selector.graph;
  if (selector.target.is_host || selector.teams || columns < kMinRadixColumns || columns > INT32_MAX) return {};
  const std::optional<SortKey> key = FindKey(less);
  if (!key) return {};
  const int64_t passes = key->bits / kDigitBits;
  int64_t widest = 1;
  for (const Node* array : arrays) widest = std::max(widest, ByteSize(array->shape.type));
  const int64_t each = std::min(kMaxRadixItems, kRadixTileBytes / kRadixThreads / (widest * std::ssize(arrays)));
  if (each < 4 || passes * (rows * columns < kSmallSort ? kMergesPerDigitIfSmall : kMergesPerDigit) >= merges)
    return {};

  std::vector<Shape> shapes = ShapesOf(arrays);
  for (Shape& shape : shapes) shape.dims = {rows, columns};
  const Shape of_counts{ElementType::kS32, {rows, kRadixThreads * CeilDiv(columns, kRadixThreads * each)}};
  for (int64_t shift = 0; shift < key->bits; shift += kDigitBits) {
    Node step{.op = Op::kRadixPass,
              .operands = arrays,
              .attributes = RadixPass{rows, columns, each, shift, /*only_counts=*/true},
              .graphs = {key->function}};
    Node* counts = graph.Step(step, {of_counts})[0];
    const Node scan{.op = Op::kPrefixScan,
                    .operands = {counts, graph.Integer(ElementType::kS32, 0)},
                    .attributes = PrefixScan{1},
                    .graphs = {MakeMonoid("Add", ElementType::kS32)},
                    .results = {counts}};
    step.operands.push_back(SelectPrefixScan(selector, scan)[0]);
    std::get<RadixPass>(step.attributes).only_counts = false;
    arrays = graph.Step(step, shapes);
  }
  return arrays;
}

}  // namespace thunkrt::hlo
