#include "tests/library/reference.h"

#include <google/protobuf/text_format.h>

#include <cmath>
#include <numbers>
#include <numeric>
#include <stdexcept>

#include "format/program.pb.h"

namespace thunkrt::testing {
namespace {

using Number = std::complex<double>;
using Index = std::vector<int64_t>;

int64_t Count(Index::const_iterator begin, Index::const_iterator end) {
  return std::accumulate(begin, end, int64_t{1}, std::multiplies());
}

Number Activate(Number z, proto::Activation activation) {
  const double x = z.real();
  if (activation == proto::RELU) return std::max(x, 0.0);
  if (activation == proto::NONE) return z;
  return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * std::pow(x, 3))));
}

void RunGemm(const proto::Gemm& gemm, ExactArrays& arrays) {
  const Index &lhs = arrays.at(gemm.lhs()).dims, &out = arrays.at(gemm.out()).dims;
  const bool sized = gemm.has_sizes();
  const int64_t m = sized ? gemm.sizes().m() : out.end()[-2];
  const int64_t n = sized ? gemm.sizes().n() : out.back();
  const int64_t k = sized ? gemm.sizes().k() : lhs.end()[gemm.transpose_lhs() ? -2 : -1];
  const int64_t given_batch = gemm.sizes().has_batch() ? gemm.sizes().batch() : 1;
  const int64_t batch = sized ? given_batch : Count(out.begin(), out.end() - 2);

  const auto matrix = [&](const std::string& name, const proto::Gemm::Strides& strides, int64_t rows, int64_t columns,
                          bool transposed) {
    ExactArray* array = &arrays.at(name);
    const int64_t row = strides.has_row() ? strides.row() : (transposed ? rows : columns);
    int64_t next = strides.has_batch() ? strides.batch() : row * (transposed ? columns : rows);
    if (!sized && array->dims.size() == 2) next = 0;
    return [=](int64_t b, int64_t i, int64_t j) -> Number& {
      return array->values.at(b * next + (transposed ? j * row + i : i * row + j));
    };
  };
  const auto a = matrix(gemm.lhs(), gemm.lhs_strides(), m, k, gemm.transpose_lhs());
  const auto b = matrix(gemm.rhs(), gemm.rhs_strides(), k, n, gemm.transpose_rhs());
  const auto d = matrix(gemm.out(), gemm.out_strides(), m, n, false);
  const auto c = gemm.c().empty() ? d : matrix(gemm.c(), gemm.c_strides(), m, n, false);
  const Number alpha(gemm.has_alpha() ? gemm.alpha() : 1, gemm.alpha_imag()), beta(gemm.beta(), gemm.beta_imag());
  for (int64_t z = 0; z < batch; ++z) {
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t j = 0; j < n; ++j) {
        Number sum = 0;
        for (int64_t l = 0; l < k; ++l) sum += a(z, i, l) * b(z, l, j);
        sum *= alpha;
        if (beta != 0.0) sum += beta * c(z, i, j);
        if (!gemm.bias().empty()) sum += arrays.at(gemm.bias()).values.at(j);
        d(z, i, j) = Activate(sum, gemm.activation());
      }
    }
  }
}

// A transform of `length` along one axis, of which `kept` results are wanted. Given `halved`, the axis holds half a
// spectrum: each bin but the first and the Nyquist one stands for two, and the result is real.
ExactArray Dft(const ExactArray& from, size_t axis, int64_t length, int64_t kept, bool inverse, bool halved) {
  const auto split = from.dims.begin() + static_cast<int64_t>(axis);
  const int64_t outer = Count(from.dims.begin(), split), inner = Count(split + 1, from.dims.end());
  std::vector<Number> roots;
  roots.reserve(length);
  for (int64_t i = 0; i < length; ++i) {
    roots.push_back(std::polar(1.0, (inverse ? 2 : -2) * std::numbers::pi * double(i) / double(length)));
  }
  ExactArray to{from.dims, {}};
  to.dims[axis] = kept;
  for (int64_t o = 0; o < outer; ++o) {
    for (int64_t k = 0; k < kept; ++k) {
      for (int64_t i = 0; i < inner; ++i) {
        Number sum = 0;
        for (int64_t j = 0, root = 0; j < *split; ++j, root += root + k >= length ? k - length : k) {
          const Number term = from.values[(o * *split + j) * inner + i] * roots[root];
          sum += halved ? term.real() * (j == 0 || 2 * j == length ? 1 : 2) : term;
        }
        to.values.push_back(inverse ? sum / double(length) : sum);
      }
    }
  }
  return to;
}

void RunFft(const proto::Fft& fft, ExactArrays& arrays) {
  ExactArray data = arrays.at(fft.operand());
  ExactArray& out = arrays.at(fft.out());
  const bool inverse = fft.kind() == proto::Fft::INVERSE || fft.kind() == proto::Fft::INVERSE_REAL;
  const size_t last = data.dims.size() - 1;
  for (size_t axis = last + 1 - (fft.has_rank() ? fft.rank() : 1); axis <= last; ++axis) {
    const int64_t length = inverse ? out.dims[axis] : data.dims[axis];
    data = Dft(data, axis, length, out.dims[axis], inverse, axis == last && fft.kind() == proto::Fft::INVERSE_REAL);
  }
  out = data;
}

// Calls `visit` on each index below `dims`.
template <typename Visit>
void ForEachIndex(const Index& dims, Visit visit) {
  Index index(dims.size());
  for (int64_t left = Count(dims.begin(), dims.end()); left > 0; --left) {
    visit(index);
    for (size_t d = 0; d < dims.size(); ++d) {
      index[d] = (index[d] + 1) % dims[d];
      if (index[d] != 0) break;
    }
  }
}

// An array of a convolution, indexed alike in both layouts.
struct Image {
  ExactArray& array;
  bool channels_last;

  int64_t channels() const { return channels_last ? array.dims.back() : array.dims[1]; }
  Index spatial() const {
    return {array.dims.begin() + (channels_last ? 1 : 2), array.dims.end() - (channels_last ? 1 : 0)};
  }
  Number& at(int64_t outer, int64_t channel, const Index& point) const {
    int64_t offset = channels_last ? outer : outer * channels() + channel;
    for (size_t d = 0; d < point.size(); ++d) offset = offset * array.dims[d + (channels_last ? 1 : 2)] + point[d];
    return array.values.at(channels_last ? offset * channels() + channel : offset);
  }
};

// Every kind sums over the same triples of an input, a filter and an output element.
void RunConvolution(const proto::Convolution& conv, ExactArrays& arrays) {
  const Image x{arrays.at(conv.input()), conv.channels_last()}, w{arrays.at(conv.filter()), conv.channels_last()},
      y{arrays.at(conv.output()), conv.channels_last()};
  const bool forward = conv.kind() == proto::Convolution::FORWARD;
  const bool data = conv.kind() == proto::Convolution::BACKWARD_DATA;
  const Image& backward_result = data ? x : w;
  std::ranges::fill((forward ? y : backward_result).array.values, 0);
  const auto entry = [](const auto& list, int d, int64_t unset) { return list.empty() ? unset : list[d]; };
  const int64_t per_group = y.channels() / (conv.has_groups() ? conv.groups() : 1);
  const Index size = x.spatial();

  ForEachIndex(y.spatial(), [&](const Index& point) {
    ForEachIndex(w.spatial(), [&](const Index& tap) {
      Index source = point;
      for (int d = 0; d < source.size(); ++d) {
        source[d] = point[d] * entry(conv.strides(), d, 1) + tap[d] * entry(conv.dilation(), d, 1) -
                    entry(conv.padding_low(), d, 0);
        if (source[d] < 0 || source[d] >= size[d]) return;
      }
      ForEachIndex({y.array.dims[0], y.channels(), w.channels()}, [&](const Index& i) {
        Number& input = x.at(i[0], i[1] / per_group * w.channels() + i[2], source);
        Number& filter = w.at(i[1], i[2], tap);
        Number& output = y.at(i[0], i[1], point);
        if (forward) {
          output += input * filter;
        } else if (data) {
          input += output * filter;
        } else {
          filter += input * output;
        }
      });
    });
    ForEachIndex({forward ? y.array.dims[0] : 0, y.channels()}, [&](const Index& i) {
      Number& output = y.at(i[0], i[1], point);
      if (!conv.bias().empty()) output += arrays.at(conv.bias()).values.at(i[1]);
      output = Activate(output, conv.activation());
    });
  });
}

}  // namespace

void RunReference(const std::string& text, ExactArrays& arrays) {
  proto::Thunk thunk;
  if (!google::protobuf::TextFormat::ParseFromString(text, &thunk)) throw std::invalid_argument(text);
  if (thunk.has_gemm()) RunGemm(thunk.gemm(), arrays);
  if (thunk.has_fft()) RunFft(thunk.fft(), arrays);
  if (thunk.has_convolution()) RunConvolution(thunk.convolution(), arrays);
}

}  // namespace thunkrt::testing
