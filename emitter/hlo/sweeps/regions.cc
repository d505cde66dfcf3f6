#include "emitter/hlo/sweeps/regions.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "emitter/hlo/graph/combiners.h"

namespace thunkrt::hlo {
namespace {

// A narrower line would leave most of a tensor core idle.
constexpr int64_t kMinLineWidth = 8;
// With less, the separate operations take no more than their launches, and may share those with their neighbours.
constexpr int64_t kMinSweptLength = 32;
constexpr int64_t kMinSweptElements = int64_t{1} << 15;
// A single query uses one of a tile's 64 rows, and gains only where most of the time goes into reading.
constexpr int64_t kMinMatrixForVector = int64_t{1} << 20;
// Kernels count lines and blocks in ints.
constexpr int64_t kMaxSweptLines = int64_t{1} << 30;

// A value that has an element for each of a product's.
struct Tiled {
  const Node* anchor = nullptr;
  IndexMap map;
  // Of two products, that of the scores makes the better anchor, since all sinks depend on it.
  bool follows_exp = false;
};

std::optional<Sink> ReductionSink(const Node& step, const Tiled& tiled) {
  Node* x = step.operands[0];
  const std::string_view monoid = MonoidOf(*step.graphs[0]);
  if (step.results.size() != 1 || step.get<Reduce>().in_order || !FitsTiles(x->shape.type) ||
      (monoid != "Add" && monoid != "Maximum"))
    return std::nullopt;
  const Dims kept = Others(x->shape.rank(), step.get<Reduce>().dimensions);
  const Dims dense = DenseStrides(Pick(x->shape.dims, kept));
  Strided into{x->shape.dims, Dims(x->shape.rank())};
  for (size_t i = 0; i < kept.size(); ++i) into.strides[kept[i]] = dense[i];
  const std::optional<IndexMap> places = tiled.map.Through(into);
  for (const int axis : {1, 2}) {
    if (!places || places->Uses(OtherAxis(axis)) || Volume(places->Lines(axis).dims()) != step.results[0]->elements())
      continue;
    return Sink{.kind = monoid == "Add" ? Sink::Kind::kTotal : Sink::Kind::kMaximum,
                .axis = axis,
                .result = {step.results[0], places->Lines(axis)},
                .initial = step.operands[1]};
  }
  return std::nullopt;
}

// The tiled value is operand `side`.
std::optional<Sink> ProductSink(const Node& step, int side, const Tiled& tiled) {
  const Dims& dims = step.operands[side]->shape.dims;
  const int64_t m = step.results[0]->shape.dims[1], n = step.results[0]->shape.dims[2], k = dims[2 - side];
  const int64_t width = side == 0 ? n : m;
  if (!FitsTiles(step.operands[0]->shape.type) || !FitsTiles(step.results[0]->shape.type) || width < kMinLineWidth ||
      width > kMaxSweepWidth || width % 2 != 0)
    return std::nullopt;
  const auto places = tiled.map.Through({dims, side == 0 ? Dims{m * n, n, 0} : Dims{m * n, 0, 1}});
  const auto lines = tiled.map.Through({dims, side == 0 ? Dims{k * n, 0, n} : Dims{m * k, 1, 0}});
  for (const int axis : {1, 2}) {
    const int swept = OtherAxis(axis);
    if (!places || !lines || places->Uses(swept) || lines->Uses(axis) || tiled.map.dims()[swept] != k) continue;
    return Sink{.kind = Sink::Kind::kProduct,
                .axis = axis,
                .result = {step.results[0], places->Lines(axis, width, side == 0 ? 1 : n)},
                .matrix = {step.operands[1 - side], lines->Lines(swept, width, side == 0 ? 1 : k)}};
  }
  return std::nullopt;
}

bool IsLargeProduct(const Sink& sink) {
  const Dims& dims = sink.anchor->shape.dims;
  const int64_t longer = std::max(dims[1], dims[2]);
  if (std::min(dims[1], dims[2]) == 1 && Volume(sink.matrix.map.dims()) < kMinMatrixForVector) return false;
  return sink.kind == Sink::Kind::kProduct && longer >= kMinSweptLength && dims[0] * longer <= kMaxSweptLines &&
         std::max(sink.anchor->elements(), Volume(sink.matrix.map.dims())) >= kMinSweptElements;
}

class RegionFinder {
 public:
  RegionFinder(const Graph& graph, bool allow_tf32)
      : allow_tf32_(allow_tf32), tiled_(graph.nodes.size()), leaders_(graph.nodes.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    for (const auto& node : graph.nodes) Follow(*node);
  }

  void Visit(Node& node) {
    if (!tiled_[node.id] || BeforeConversions(&node) == &node) {
      for (const Node* operand : node.operands) NoteUse(operand);
    }
    if (tiled_[node.id]) {
      RegionOf(&node).values.insert(&node);
      if (node.op == Op::kResult) NotePrecision(*node.operands[0], RegionOf(&node));
      return;
    }
    for (int i = 0; i < node.operands.size(); ++i) {
      Node* x = node.operands[i];
      if (!tiled_[x->id]) continue;
      std::optional<Sink> sink;
      if (node.op == Op::kReduce && i == 0) sink = ReductionSink(node, *tiled_[x->id]);
      const Node* partner = node.op == Op::kDot ? node.operands[1 - i] : nullptr;
      if (partner && !(tiled_[partner->id] && Leader(partner->id) == Leader(x->id)))
        sink = ProductSink(node, i, *tiled_[x->id]);
      if (sink && partner) NotePrecision(node, RegionOf(x));
      sink ? Add(*sink, x) : Escape(x);
    }
  }

  void Escape(Node* x) {
    if (!tiled_[x->id] || !escaped_.insert(x).second) return;
    NoteUse(x);
    Add({.result = {x, tiled_[x->id]->map}}, x);
  }

  std::vector<Region> Finish() {
    std::vector<Region> found;
    for (auto& [leader, region] : regions_) {
      if (std::ranges::any_of(region.sinks, IsLargeProduct)) found.push_back(std::move(region));
    }
    return found;
  }

 private:
  void Follow(const Node& node) {
    std::optional<Tiled>& tiled = tiled_[node.id];
    if (IsThinProduct(node)) tiled = {&node, IndexMap::Dense(node.shape.dims)};
    if (node.is_static_view() && tiled_[node.operands[0]->id]) {
      const Tiled& from = *tiled_[node.operands[0]->id];
      const std::optional<Strided> inverse = Inverse(node.get<Strided>(), node.operands[0]->elements());
      if (const std::optional<IndexMap> map = inverse ? from.map.Through(*inverse) : std::nullopt)
        tiled = {from.anchor, *map, from.follows_exp};
    }
    if (node.op != Op::kElementwise) return;
    const auto rank = [](const Tiled& x) { return std::pair(!x.follows_exp, x.anchor->id); };
    for (const Node* operand : node.operands) {
      const std::optional<Tiled>& from = tiled_[operand->id];
      if (from && tiled) leaders_[Leader(operand->id)] = Leader(node.id);
      if (from && (!tiled || rank(*from) < rank(*tiled))) tiled = from;
    }
    if (tiled) tiled->follows_exp |= node.Calls("Exp");
  }

  // The anchor that stands for the value's region.
  int Leader(int value) {
    int id = tiled_[value]->anchor->id;
    while (leaders_[id] != id) id = leaders_[id] = leaders_[leaders_[id]];
    return id;
  }
  Region& RegionOf(const Node* value) { return regions_[Leader(value->id)]; }

  void Add(Sink sink, Node* x) {
    sink.anchor = tiled_[x->id]->anchor;
    sink.terms = {x, tiled_[x->id]->map};
    RegionOf(x).sinks.push_back(std::move(sink));
  }

  void NoteUse(const Node* x) {
    if (tiled_[x->id] && x->shape.type != ElementType::kF32) RegionOf(x).rounded.insert(BeforeConversions(x));
  }

  void NotePrecision(const Node& dot, Region& region) const {
    const Precision precision = dot.get<Dot>().precision;
    region.allow_tf32 &= dot.operands[0]->shape.type != ElementType::kF32 || precision == Precision::kTf32 ||
                         (precision == Precision::kDefault && allow_tf32_);
  }

  const bool allow_tf32_;
  std::vector<std::optional<Tiled>> tiled_;
  std::vector<int> leaders_;
  std::map<int, Region> regions_;
  absl::flat_hash_set<const Node*> escaped_;
};

}  // namespace

bool IsThinProduct(const Node& node) {
  if (node.op != Op::kResult || node.operands[0]->op != Op::kDot || node.elements() == 0) return false;
  const Shape& lhs = node.operands[0]->operands[0]->shape;
  return FitsTiles(lhs.type) && FitsTiles(node.shape.type) && lhs.dims[2] >= kMinLineWidth &&
         lhs.dims[2] <= kMaxSweepWidth;
}

const Node* BeforeConversions(const Node* node) {
  while (node->is_static_view() ||
         (node->Calls("Convert") && FitsTiles(node->shape.type) && FitsTiles(node->operands[0]->shape.type)))
    node = node->operands[0];
  return node;
}

std::vector<Region> FindRegions(const Graph& graph, const Nodes& results, bool allow_tf32) {
  RegionFinder finder(graph, allow_tf32);
  for (const auto& node : graph.nodes) finder.Visit(*node);
  for (Node* result : results) finder.Escape(result);
  return finder.Finish();
}

}  // namespace thunkrt::hlo
