// Fourier transforms: the library's, or for small ones a generated kernel along each dimension.
#include <algorithm>

#include "base/status.h"
#include "emitter/hlo/graph/thunk_call.h"
#include "emitter/hlo/selection/selector.h"

namespace thunkrt::hlo {
namespace {

// Up to here a pass takes little more than its launch, and a generated one computes its operand and starts early.
constexpr int64_t kMaxGeneratedElements = int64_t{1} << 18;
// Three copies of a line must fit in shared memory.
constexpr int64_t kMaxGeneratedLength = 2048;

// As kernels/fourier.cuh needs.
bool HasSmallFactors(int64_t length) {
  for (const int64_t factor : {2, 3, 5, 7}) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

bool IsWorthGenerating(const Shape& signal, const Dims& lengths) {
  const auto fits = [](int64_t length) {
    return length > 1 && length <= kMaxGeneratedLength && HasSmallFactors(length);
  };
  return RealType(signal.type) == ElementType::kF32 && signal.elements() <= kMaxGeneratedElements &&
         std::ranges::all_of(lengths, fits);
}

// The last dimension is where a real signal loses or regains the half that mirrors the other.
Node* GeneratedFft(GraphBuilder& graph, Node* x, const Shape& result, const Dims& lengths, bool is_inverse) {
  const int rank = std::ssize(lengths);
  for (int pass = 0; pass < rank; ++pass) {
    const int from_end = is_inverse ? rank - 1 - pass : pass;
    const auto dims = absl::MakeConstSpan(x->shape.dims);
    const Lines lines{Volume(dims.first(dims.size() - 1 - from_end)), lengths[rank - 1 - from_end],
                      Volume(dims.last(from_end))};
    const Shape shape = from_end == 0 ? result : x->shape;
    x = graph.Step({.op = Op::kFourierPass, .operands = {x}, .attributes = FourierPass{lines, is_inverse}}, {shape})[0];
  }
  return x;
}

struct FftCall final : ThunkCall {
  explicit FftCall(Fft fft) : fft(std::move(fft)) {}

  std::string Describe() const override { return "fft"; }

  absl::Status AddTo(ProgramBuilder& builder, const Arrays& given) const override {
    THUNKRT_ASSIGN_OR_RETURN(const Arrays arrays, given.Exact(builder));
    return builder.Fft({arrays.operands[0], arrays.results[0], fft.kind, static_cast<int>(fft.lengths.size())});
  }

  Fft fft;
};

}  // namespace

Nodes SelectFft(Selector& selector, const Node& step) {
  const Fft& fft = step.get<Fft>();
  const Shape& result = step.results[0]->shape;
  const bool is_inverse = fft.kind == FftSpec::Kind::kInverse || fft.kind == FftSpec::Kind::kInverseReal;
  if (selector.options.generate_ffts && !selector.target.is_host &&
      IsWorthGenerating(is_inverse ? result : step.operands[0]->shape, fft.lengths)) {
    return {GeneratedFft(selector.graph, step.operands[0], result, fft.lengths, is_inverse)};
  }
  return AddThunkCall(selector.graph, std::make_shared<FftCall>(fft), step.operands, {result});
}

}  // namespace thunkrt::hlo
