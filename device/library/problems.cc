#include "device/library/problems.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace thunkrt {
namespace {

std::string Text(const Extents& extents) { return absl::StrCat("[", absl::StrJoin(extents, ","), "]"); }
std::string Text(const MatrixStrides& strides) { return absl::StrCat(strides.row, "/", strides.batch); }
std::string Text(std::complex<double> x) {
  return x.imag() == 0 ? absl::StrFormat("%.17g", x.real()) : absl::StrFormat("%.17g%+.17gj", x.real(), x.imag());
}
std::string Options(Activation activation, bool allow_tf32) {
  return absl::StrCat(activation == Activation::kNone ? "" : absl::StrCat(" ", Name(activation)),
                      allow_tf32 ? " tf32" : "");
}

Tensor MakeTensor(int64_t outer, int64_t channels, const Extents& spatial, bool channels_last) {
  const int64_t step = channels_last ? channels : 1;
  const int64_t volume = spatial[0] * spatial[1] * spatial[2];
  return {.dims = {outer, channels, spatial[0], spatial[1], spatial[2]},
          .strides = {channels * volume, channels_last ? 1 : volume, step * spatial[1] * spatial[2], step * spatial[2],
                      step}};
}

}  // namespace

std::string_view Name(Activation activation) {
  constexpr std::string_view kNames[] = {"none", "relu", "gelu"};
  return kNames[static_cast<int>(activation)];
}

ElementType SumType(ElementType type) {
  if (type == ElementType::kF16 || type == ElementType::kBF16) return ElementType::kF32;
  return type == ElementType::kS8 ? ElementType::kS32 : type;
}

std::string GemmProblem::ToString() const {
  return absl::StrCat("gemm of ", type, " into ", out_type, " m ", m, " n ", n, " k ", k, " batch ", batch,
                      transpose_lhs ? " transpose_lhs" : "", transpose_rhs ? " transpose_rhs" : "", " strides ",
                      Text(lhs), " ", Text(rhs), " ", Text(c), " ", Text(out), " alpha ", Text(alpha), " beta ",
                      Text(beta), Options(activation, allow_tf32));
}

std::string FftProblem::ToString() const {
  return absl::StrCat(inverse() ? "inverse " : "", real() ? "real " : "", "fft of ", operand_type(), " lengths ",
                      Text(lengths), " batch ", batch);
}

Tensor ConvolutionProblem::input_tensor() const { return MakeTensor(batch, input_channels, input, channels_last); }

Tensor ConvolutionProblem::filter_tensor() const {
  return MakeTensor(output_channels, input_channels / groups, window, channels_last);
}

Tensor ConvolutionProblem::output_tensor() const { return MakeTensor(batch, output_channels, output, channels_last); }

std::string ConvolutionProblem::ToString() const {
  constexpr std::string_view kKinds[] = {"forward", "backward data", "backward filter"};
  return absl::StrCat(kKinds[static_cast<int>(kind)], " convolution of ", type, " batch ", batch, " channels ",
                      input_channels, " to ", output_channels, channels_last ? " last" : " first", " groups ", groups,
                      " input ", Text(input), " window ", Text(window), " strides ", Text(strides), " dilation ",
                      Text(dilation), " padding ", Text(padding_low), Text(padding_high),
                      Options(activation, allow_tf32));
}

}  // namespace thunkrt
