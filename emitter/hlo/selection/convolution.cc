// Convolutions. HLO writes both gradients as convolutions too; they are recognised and given to the library as such.
#include <algorithm>

#include "base/status.h"
#include "emitter/hlo/selection/epilogues.h"
#include "emitter/hlo/selection/selector.h"

namespace thunkrt::hlo {
namespace {

struct Problem : Convolution {
  Node* lhs;
  Node* rhs;
  Dims out;
  bool allow_tf32;

  Dims spatial() const { return Others(std::ssize(out), {0, 1}); }
};

Node* SwapFirstTwo(GraphBuilder& graph, Node* x) {
  return graph.Transpose(x, Join({{1, 0}, Others(x->shape.rank(), {0, 1})}));
}

// Operands and result are channels first, whatever the library is given.
Node* CallLibrary(Selector& selector, ConvolutionSpec spec, Nodes operands, const Dims& result) {
  const int64_t rank = std::ssize(result);
  const Dims order = spec.channels_last ? Join({Others(rank, {1}), {1}}) : Others(rank, {});
  for (Node*& operand : operands) operand = selector.graph.Transpose(operand, order);
  const ElementType type = operands[0]->shape.type;
  const auto call = std::make_shared<ConvolutionCall>();
  call->spec = std::move(spec);
  return selector.graph.Broadcast(AddThunkCall(selector.graph, call, operands, {{type, Pick(result, order)}})[0],
                                  result, order);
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

Node* Forward(Selector& selector, const Problem& p) {
  ConvolutionSpec spec{.groups = p.feature_groups, .channels_last = p.feature_is_last, .allow_tf32 = p.allow_tf32};
  for (const int64_t d : p.spatial()) AddDimension(spec, p.window[d - 2], p.lhs->shape.dims[d], p.out[d]);
  return CallLibrary(selector, spec, {p.lhs, p.rhs}, p.out);
}

// lhs is the forward output's gradient, and rhs the filter turned round, with its two channel dimensions swapped.
Node* BackwardData(Selector& selector, const Problem& p) {
  GraphBuilder& graph = selector.graph;
  ConvolutionSpec spec{.kind = ConvolutionSpec::Kind::kBackwardData,
                       .groups = p.feature_groups,
                       .channels_last = p.feature_is_last,
                       .allow_tf32 = p.allow_tf32};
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
  return CallLibrary(selector, spec, {graph.Reshape(filter, Join({{spec.groups * dims[1], channels}, window})), p.lhs},
                     p.out);
}

// lhs is the forward input and rhs the forward output's gradient, each with batch and channels swapped.
Node* BackwardFilter(Selector& selector, const Problem& p) {
  GraphBuilder& graph = selector.graph;
  ConvolutionSpec spec{.kind = ConvolutionSpec::Kind::kBackwardFilter,
                       .groups = p.batch_groups,
                       .channels_last = p.batch_is_last,
                       .allow_tf32 = p.allow_tf32};
  for (const int64_t d : p.spatial()) {
    const WindowDimension& w = p.window[d - 2];
    AddDimension(spec, {.size = p.out[d], .stride = w.dilation, .low = w.low, .dilation = w.stride},
                 p.lhs->shape.dims[d], w.size);
  }
  const Dims filter = Join({{p.out[1], p.out[0]}, Pick(p.out, p.spatial())});
  return SwapFirstTwo(graph,
                      CallLibrary(selector, spec, {SwapFirstTwo(graph, p.lhs), SwapFirstTwo(graph, p.rhs)}, filter));
}

// The library's tiles would be nearly empty: each result has few terms, and few results share their input.
bool IsThin(const Selector& selector, const Problem& p) {
  constexpr int64_t kMaxSharers = 2;
  const int64_t features = p.rhs->shape.dims[0];
  return selector.options.generate_products && !selector.teams && Volume(p.out) >= kMinUnrolledPlaces &&
         p.batch_groups == 1 && p.rhs->elements() <= kMaxUnrolledTaps * features &&
         features <= kMaxSharers * p.feature_groups && IsFloat(p.lhs->shape.type) && !IsMinifloat(p.lhs->shape.type);
}

// Term by term, from factors of [batch, features, places..., terms...]. It goes in the order of memory.
Node* AddUpTaps(GraphBuilder& graph, const Problem& p, Node* a, Node* b) {
  const int64_t rank = std::ssize(p.out);
  const Dims order = p.feature_is_last ? Join({Others(rank, {1}), {1}}) : Others(rank, {});
  const ElementType wide = AccumulatorType(a->shape.type);
  const Nodes inputs = Taps(graph, a, p.out), weights = Taps(graph, b, p.out);
  const auto factor = [&](Node* tap) { return graph.Convert(graph.Transpose(tap, order), wide); };
  Node* sum = graph.Number(wide, 0);
  for (size_t i = 0; i < inputs.size(); ++i) sum = graph.Call("Fma", {factor(inputs[i]), factor(weights[i]), sum});
  return graph.Broadcast(graph.Convert(sum, a->shape.type), p.out, order);
}

// Sums over the last dimensions of [batch, group, output, places..., input, window...].
Node* Generated(Selector& selector, const Problem& p) {
  GraphBuilder& graph = selector.graph;
  const Dims& lhs = p.lhs->shape.dims;
  const Dims& rhs = p.rhs->shape.dims;
  const int64_t groups = p.feature_groups * p.batch_groups;
  const int64_t outputs = rhs[0] / groups;
  const Dims places = Pick(p.out, p.spatial());
  const Dims taps = Pick(rhs, p.spatial());
  const Dims dims = Join({{p.out[0], groups, outputs}, places, {rhs[1]}, taps});

  Window window(2);
  window.insert(window.end(), p.window.begin(), p.window.end());
  Node* windows = graph.Windows(p.lhs, graph.Number(p.lhs->shape.type, 0), window);
  const Dims w = DenseStrides(Join({{lhs[0], lhs[1]}, places, taps}));
  const auto middle = w.begin() + std::ssize(lhs);
  const int64_t group_stride = p.batch_groups > 1 ? p.out[0] * w[0] : rhs[1] * w[1];
  Node* a = graph.View(
      windows, {dims, Join({{w[0], group_stride, 0}, Dims(w.begin() + 2, middle), {w[1]}, Dims(middle, w.end())})});
  const Dims f = DenseStrides(rhs);
  Node* b =
      graph.View(p.rhs, {dims, Join({{0, outputs * f[0], f[0]}, Dims(places.size()), Dims(f.begin() + 1, f.end())})});
  if (IsThin(selector, p)) return AddUpTaps(graph, p, a, b);
  const Dims summed = Others(std::ssize(dims), Others(3 + std::ssize(places), {}));
  return graph.Reshape(SumOfProducts(selector, a, b, summed, /*across_rows=*/true), p.out);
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

Node* Convolve(Selector& selector, Problem p) {
  const ElementType type = p.lhs->shape.type;
  if (Volume(p.out) == 0 || p.lhs->elements() == 0 || p.rhs->elements() == 0)
    return selector.graph.Zeros({type, p.out});
  if (!IsFloat(type) || IsMinifloat(type) || p.window.empty() || p.window.size() > 3 || IsThin(selector, p))
    return Generated(selector, p);
  const auto any = [&](int64_t WindowDimension::* field) {
    return std::ranges::any_of(p.window, [&](const WindowDimension& w) { return w.*field != 1; });
  };
  if (p.batch_groups == 1 && !any(&WindowDimension::stride) &&
      (any(&WindowDimension::base_dilation) || IsTurnedRound(*p.rhs))) {
    return BackwardData(selector, p);
  }
  SpellOutDilation(selector.graph, p);
  const bool window_is_larger = Volume(Pick(p.rhs->shape.dims, p.spatial())) > Volume(Pick(p.out, p.spatial()));
  // A forward convolution of a small image also has a large window, but its features are where channels usually lie.
  const bool looks_swapped = p.batch_is_last || (window_is_larger && !p.feature_is_last);
  return p.batch_groups > 1 || (p.feature_groups == 1 && looks_swapped) ? BackwardFilter(selector, p)
                                                                        : Forward(selector, p);
}

}  // namespace

Nodes SelectConvolution(Selector& selector, const Node& step) {
  const Convolution& convolution = step.get<Convolution>();
  const Shape& out = step.results[0]->shape;
  const int64_t terms = Volume(absl::MakeSpan(step.operands[1]->shape.dims).subspan(1));
  const bool allow_tf32 =
      out.type == ElementType::kF32 && UsesTf32(selector, convolution.precision, out.elements() * terms);
  return {Convolve(selector, {convolution, step.operands[0], step.operands[1], out.dims, allow_tf32})};
}

std::string ConvolutionCall::Describe() const {
  constexpr std::string_view kKinds[] = {"forward", "backward_data", "backward_filter"};
  return absl::StrCat("convolution ", kKinds[static_cast<int>(spec.kind)], NameOf(spec.activation));
}

absl::Status ConvolutionCall::AddTo(ProgramBuilder& builder, const Arrays& given) const {
  using Kind = ConvolutionSpec::Kind;
  THUNKRT_ASSIGN_OR_RETURN(const Arrays arrays, given.Exact(builder));
  Buffers all = arrays.operands;
  all.insert(all.begin() + (spec.kind == Kind::kBackwardData     ? 0
                            : spec.kind == Kind::kBackwardFilter ? 1
                                                                 : 2),
             arrays.results[0]);
  all.resize(4);
  ConvolutionSpec convolution = spec;
  convolution.input = all[0];
  convolution.filter = all[1];
  convolution.output = all[2];
  convolution.bias = all[3];
  return builder.Convolution(convolution);
}

}  // namespace thunkrt::hlo
