// Convolutions. HLO writes both gradients as convolutions too; they are recognised and given to the library as such.
#include <algorithm>

#include "absl/strings/str_split.h"
#include "base/math.h"
#include "emitter/hlo/import/site.h"

namespace thunkrt::hlo {
namespace {

using Kind = ConvolutionSpec::Kind;

// With its arrays as lhs[batch, feature, spatial...], rhs[output, input, spatial...] and out[batch, feature,
// spatial...].
struct Problem {
  Node* lhs;
  Node* rhs;
  Dims out;
  std::vector<WindowDimension> window;
  int64_t feature_groups;
  int64_t batch_groups;
  // Of lhs as it was given.
  bool batch_is_last;
  bool feature_is_last;

  Dims spatial() const { return Others(std::ssize(out), {0, 1}); }
};

// Where each of `first`, `second`, '0', '1', ... is in `labels`. Nothing unless it holds exactly those.
std::optional<Dims> Positions(std::string_view labels, char first, char second, int rank) {
  if (labels.size() != rank) return std::nullopt;
  Dims positions;
  for (int d = 0; d < rank; ++d) {
    const size_t found = labels.find(d == 0 ? first : d == 1 ? second : static_cast<char>('0' + d - 2));
    if (found == std::string_view::npos) return std::nullopt;
    positions.push_back(static_cast<int64_t>(found));
  }
  return positions;
}

Node* SwapFirstTwo(GraphBuilder& graph, Node* x) {
  return graph.Transpose(x, Join({{1, 0}, Others(x->shape.rank(), {0, 1})}));
}

// Operands and result are channels first, whatever the library is given.
Node* CallLibrary(Site& site, ConvolutionSpec spec, Nodes operands, const Dims& result) {
  const int64_t rank = std::ssize(result);
  const Dims order = spec.channels_last ? Join({Others(rank, {1}), {1}}) : Others(rank, {});
  for (Node*& operand : operands) operand = site.graph.Transpose(operand, order);
  const ElementType type = operands[0]->shape.type;
  spec.allow_tf32 = type == ElementType::kF32 && AllowsTf32(site);
  const Node step{.op = Op::kConvolution, .operands = operands, .attributes = std::make_shared<ConvolutionSpec>(spec)};
  return site.graph.Broadcast(site.graph.Step(step, {{type, Pick(result, order)}})[0], result, order);
}

// Adds a dimension of a forward convolution from `input` to `output` elements. Several high paddings give that; the one
// nearest the low padding suits the library best.
void AddDimension(ConvolutionSpec& spec, WindowDimension w, int64_t input, int64_t output) {
  const int64_t least = (output - 1) * w.stride + w.Reach() - input - w.low;
  spec.strides.push_back(w.stride);
  spec.dilation.push_back(w.dilation);
  spec.padding_low.push_back(w.low);
  spec.padding_high.push_back(std::clamp(w.low, least, least + w.stride - 1));
}

Node* Forward(Site& site, const Problem& p) {
  ConvolutionSpec spec{.groups = p.feature_groups, .channels_last = p.feature_is_last};
  for (const int64_t d : p.spatial()) AddDimension(spec, p.window[d - 2], p.lhs->shape.dims[d], p.out[d]);
  return CallLibrary(site, spec, {p.lhs, p.rhs}, p.out);
}

// lhs is the forward output's gradient, and rhs the filter turned round, with its two channel dimensions swapped.
Node* BackwardData(Site& site, const Problem& p) {
  GraphBuilder& graph = site.graph;
  ConvolutionSpec spec{.kind = Kind::kBackwardData, .groups = p.feature_groups, .channels_last = p.feature_is_last};
  for (const int64_t d : p.spatial()) {
    const WindowDimension& w = p.window[d - 2];
    AddDimension(spec,
                 {.size = w.size, .stride = w.base_dilation, .low = w.Reach() - 1 - w.low, .dilation = w.dilation},
                 p.out[d], p.lhs->shape.dims[d]);
  }
  const Dims& dims = p.rhs->shape.dims;
  const Dims window = Pick(dims, p.spatial());
  const int64_t channels = dims[0] / spec.groups;
  Node* filter = graph.Reshape(graph.Reverse(p.rhs, p.spatial()), Join({{spec.groups, channels, dims[1]}, window}));
  filter = graph.Transpose(filter, Join({{0, 2, 1}, Others(filter->shape.rank(), {0, 1, 2})}));
  return CallLibrary(site, spec, {graph.Reshape(filter, Join({{spec.groups * dims[1], channels}, window})), p.lhs},
                     p.out);
}

// lhs is the forward input and rhs the forward output's gradient, each with batch and channels swapped.
Node* BackwardFilter(Site& site, const Problem& p) {
  GraphBuilder& graph = site.graph;
  ConvolutionSpec spec{.kind = Kind::kBackwardFilter, .groups = p.batch_groups, .channels_last = p.batch_is_last};
  for (const int64_t d : p.spatial()) {
    const WindowDimension& w = p.window[d - 2];
    AddDimension(spec, {.size = p.out[d], .stride = w.dilation, .low = w.low, .dilation = w.stride},
                 p.lhs->shape.dims[d], w.size);
  }
  const Dims filter = Join({{p.out[1], p.out[0]}, Pick(p.out, p.spatial())});
  return SwapFirstTwo(graph, CallLibrary(site, spec, {SwapFirstTwo(graph, p.lhs), SwapFirstTwo(graph, p.rhs)}, filter));
}

// Sums over the last dimensions of [batch, group, output, places..., input, window...].
Node* Generated(Site& site, const Problem& p) {
  GraphBuilder& graph = site.graph;
  const Dims& lhs = p.lhs->shape.dims;
  const Dims& rhs = p.rhs->shape.dims;
  const int64_t groups = p.feature_groups * p.batch_groups;
  const int64_t outputs = rhs[0] / groups;
  const Dims places = Pick(p.out, p.spatial());
  const Dims taps = Pick(rhs, p.spatial());
  const Dims dims = Join({{p.out[0], groups, outputs}, places, {rhs[1]}, taps});

  std::vector<WindowDimension> window(2);
  window.insert(window.end(), p.window.begin(), p.window.end());
  Node* windows = Windows(graph, p.lhs, graph.Number(p.lhs->shape.type, 0), window);
  const Dims w = DenseStrides(Join({{lhs[0], lhs[1]}, places, taps}));
  const auto middle = w.begin() + std::ssize(lhs);
  const int64_t group_stride = p.batch_groups > 1 ? p.out[0] * w[0] : rhs[1] * w[1];
  Node* a = graph.View(
      windows, {dims, Join({{w[0], group_stride, 0}, Dims(w.begin() + 2, middle), {w[1]}, Dims(middle, w.end())})});
  const Dims f = DenseStrides(rhs);
  Node* b =
      graph.View(p.rhs, {dims, Join({{0, outputs * f[0], f[0]}, Dims(places.size()), Dims(f.begin() + 1, f.end())})});
  const Dims summed = Others(std::ssize(dims), Others(3 + std::ssize(places), {}));
  return graph.Reshape(SumOfProducts(site, a, b, summed, /*across_rows=*/true), p.out);
}

bool IsTurnedRound(const Node& rhs) {
  return rhs.is_static_view() &&
         std::ranges::any_of(rhs.get<Strided>().strides, [](int64_t stride) { return stride < 0; });
}

// Puts the holes between the input's elements into the array itself.
void SpellOutDilation(GraphBuilder& graph, Problem& p) {
  Dims dims = p.lhs->shape.dims;
  Padding padding{Dims(dims.size()), Dims(dims.size())};
  for (const int64_t d : p.spatial()) {
    padding.interior[d] = std::exchange(p.window[d - 2].base_dilation, 1) - 1;
    dims[d] += (dims[d] - 1) * padding.interior[d];
  }
  p.lhs = graph.Pad(p.lhs, graph.Number(p.lhs->shape.type, 0), dims, std::move(padding));
}

Node* Convolve(Site& site, Problem p) {
  const ElementType type = p.lhs->shape.type;
  if (Volume(p.out) == 0 || p.lhs->elements() == 0 || p.rhs->elements() == 0) return site.graph.Zeros({type, p.out});
  if (!IsFloat(type) || p.window.empty() || p.window.size() > 3) return Generated(site, p);
  const auto any = [&](int64_t WindowDimension::* field) {
    return std::ranges::any_of(p.window, [&](const WindowDimension& w) { return w.*field != 1; });
  };
  if (p.batch_groups == 1 && !any(&WindowDimension::stride) &&
      (any(&WindowDimension::base_dilation) || IsTurnedRound(*p.rhs))) {
    return BackwardData(site, p);
  }
  SpellOutDilation(site.graph, p);
  const bool window_is_larger = Volume(Pick(p.rhs->shape.dims, p.spatial())) > Volume(Pick(p.out, p.spatial()));
  // A forward convolution of a small image also has a large window, but its features are where channels usually lie.
  const bool looks_swapped = p.batch_is_last || (window_is_larger && !p.feature_is_last);
  return p.batch_groups > 1 || (p.feature_groups == 1 && looks_swapped) ? BackwardFilter(site, p) : Forward(site, p);
}

}  // namespace

Imported ImportConvolution(Site& site) {
  GraphBuilder& graph = site.graph;
  const int rank = site.shape().rank();
  const std::vector<std::string_view> labels =
      absl::StrSplit(site.attributes.Text("dim_labels"), absl::ByAnyChar("_->"), absl::SkipEmpty());
  REQUIRE(labels.size() == 3, "it needs dim_labels such as b01f_01io->b01f");
  const std::optional<Dims> lhs = Positions(labels[0], 'b', 'f', rank);
  const std::optional<Dims> rhs = Positions(labels[1], 'o', 'i', rank);
  const std::optional<Dims> out = Positions(labels[2], 'b', 'f', rank);
  REQUIRE(rank >= 2 && rank <= 12 && lhs && rhs && out && site.operands[0]->shape.rank() == rank &&
              site.operands[1]->shape.rank() == rank,
          "dim_labels must name each dimension of ", site.operands[0]->shape, ", ", site.operands[1]->shape, " and ",
          site.shape());
  const ElementType type = Widest({site.operands[0]->shape.type, site.operands[1]->shape.type, site.shape().type});
  Problem p{.lhs = graph.Transpose(graph.Convert(site.operands[0], type), *lhs),
            .rhs = graph.Transpose(graph.Convert(site.operands[1], type), *rhs),
            .window = site.attributes.Window(rank - 2),
            .feature_groups = site.attributes.Integer("feature_group_count", 1),
            .batch_groups = site.attributes.Integer("batch_group_count", 1),
            .batch_is_last = (*lhs)[0] == rank - 1,
            .feature_is_last = (*lhs)[1] == rank - 1};
  const Dims input = p.lhs->shape.dims;
  const Dims filter = p.rhs->shape.dims;
  REQUIRE(std::min(p.feature_groups, p.batch_groups) == 1 && input[1] == SaturatingMul(filter[1], p.feature_groups) &&
              input[0] % p.batch_groups == 0 && filter[0] % (p.feature_groups * p.batch_groups) == 0,
          "the features and groups of ", site.operands[0]->shape, " and ", site.operands[1]->shape, " do not agree");
  p.out = {input[0] / p.batch_groups, filter[0]};
  for (int d = 2; d < rank; ++d) {
    const WindowDimension& w = p.window[d - 2];
    REQUIRE(w.size == filter[d], "the window's size is not that of ", site.operands[1]->shape);
    p.out.push_back(w.size == 0 ? site.shape().dims[(*out)[d]] : w.Places(input[d]));
    if (w.reversed != 0) p.rhs = graph.Reverse(p.rhs, {d});
  }
  Dims stated(rank);
  for (int d = 0; d < rank; ++d) stated[(*out)[d]] = p.out[d];
  RETURN_IF_ERROR(site.Expect(stated));
  std::vector<WindowDimension> whole(2);
  whole.insert(whole.end(), p.window.begin(), p.window.end());
  RETURN_IF_ERROR(CheckWindow(p.lhs->shape, whole));
  REQUIRE(SaturatingMul(site.shape().elements(), p.rhs->elements() / std::max<int64_t>(filter[0], 1)) <= kMaxReads,
          "it needs more than 2^56 multiplications");
  return Nodes{graph.Convert(graph.Broadcast(Convolve(site, p), stated, *out), site.shape().type)};
}

}  // namespace thunkrt::hlo
