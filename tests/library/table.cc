#include "tests/library/table.h"

#include <algorithm>
#include <random>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace thunkrt::testing {
namespace {

struct Row {
  const char* arrays;
  const char* options = "";
};

// clang-format off
constexpr Row kGemms[] = {
    {"lhs:f32[33,65] rhs:f32[65,17] out:f32[33,17]"},
    {"lhs:f32[1,1] rhs:f32[1,1] out:f32[1,1]"},
    {"lhs:f32[130,250] rhs:f32[250,1] out:f32[130,1]"},
    {"lhs:f32[8,3000] rhs:f32[3000,8] out:f32[8,8]"},
    {"lhs:f32[64,32] rhs:f32[128,64] out:f32[32,128]", "transpose_lhs: true transpose_rhs: true allow_tf32: true"},
    {"lhs:f32[16,24] rhs:f32[24,8] out:f32[16,8]", "alpha: -0.5 beta: 0.75"},
    {"lhs:f32[16,24] rhs:f32[24,8] out:f32[16,8]", "alpha: 0 beta: 0.5"},
    {"lhs:f32[32,64] rhs:f32[64,48] bias:f32[48] out:f32[32,48]", "activation: RELU"},
    {"lhs:f32[32,16] rhs:f32[16,48] bias:f32[48] c:f32[32,48] out:f32[32,48]", "activation: GELU beta: 1"},
    {"lhs:f32[32,16] rhs:f32[16,48] bias:f32[48] out:f32[32,48]", "activation: GELU allow_tf32: true"},
    {"lhs:f16[33,64] rhs:f16[64,40] out:f16[33,40]"},
    {"lhs:f16[16,4096] rhs:f16[4096,16] out:f16[16,16]"},
    {"lhs:f16[64,32] rhs:f16[64,32] bias:f16[64] out:f16[64,64]", "transpose_rhs: true activation: GELU"},
    {"lhs:f16[7,9] rhs:f16[9,5] bias:f32[5] c:f32[7,5] out:f32[7,5]", "beta: 2 activation: GELU"},
    {"lhs:bf16[64,128] rhs:bf16[128,32] bias:bf16[32] out:bf16[64,32]", "activation: RELU"},
    {"lhs:bf16[64,128] rhs:bf16[128,32] bias:f32[32] out:f32[64,32]", "activation: RELU"},
    {"lhs:f64[19,23] rhs:f64[23,21] bias:f64[21] out:f64[19,21]", "activation: GELU alpha: 0.1"},
    {"lhs:f64[19,23] rhs:f64[23,21] bias:f64[21] out:f64[19,21]", "activation: RELU"},
    {"lhs:c64[9,11] rhs:c64[13,11] out:c64[9,13]", "transpose_rhs: true alpha: 0.5 alpha_imag: -1 beta_imag: 0.5"},
    {"lhs:c64[16,32] rhs:c64[32,16] out:c64[16,16]", "allow_tf32: true"},
    {"lhs:c128[2,11,9] rhs:c128[11,13] bias:c128[13] out:c128[2,9,13]", "transpose_lhs: true"},
    {"lhs:s8[32,64] rhs:s8[48,64] out:s32[32,48]", "transpose_rhs: true"},
    {"lhs:s8[32,64] rhs:s8[64,48] out:s32[32,48]"},
    {"lhs:s8[3,7,5] rhs:s8[7,9] bias:s32[9] c:s32[5,9] out:s32[3,5,9]", "transpose_lhs: true alpha: -3 beta: 2 activation: RELU"},
    // Batches.
    {"lhs:f32[2,3,5,7] rhs:f32[2,3,7,4] out:f32[2,3,5,4]"},
    {"lhs:f16[8,16] rhs:f16[5,16,24] bias:f16[24] out:f16[5,8,24]", "activation: RELU"},
    {"lhs:bf16[5,8,16] rhs:bf16[16,24] c:bf16[8,24] out:bf16[5,8,24]", "beta: 1"},
    {"lhs:f32[5,8,16] rhs:f32[16,24] out:f32[5,8,24]"},
    {"lhs:f32[70001,1,2] rhs:f32[70001,2,2] bias:f32[2] out:f32[70001,1,2]"},
    // Leading dimensions, and matrices that lie side by side.
    {"lhs:f32[10,12] rhs:f32[9,20] out:f32[8,16]",
     "sizes { m: 6 n: 5 k: 7 } lhs_strides { row: 12 } rhs_strides { row: 20 } out_strides { row: 16 }"},
    {"lhs:f16[16,4,8] rhs:f16[16,4,8] out:f16[16,4,16]",
     "sizes { m: 16 n: 16 k: 8 batch: 4 } transpose_rhs: true lhs_strides { row: 32 batch: 8 } "
     "rhs_strides { row: 32 batch: 8 } out_strides { row: 64 batch: 16 }"},
    {"lhs:f16[400] rhs:f16[400] out:f16[400]",
     "sizes { m: 8 n: 8 k: 8 batch: 3 } lhs_strides { batch: 65 } rhs_strides { batch: 1 } out_strides { batch: 67 }"},
    {"lhs:f64[100] rhs:f64[30] bias:f64[5] c:f64[90] out:f64[120]",
     "sizes { m: 4 n: 5 k: 6 batch: 3 } beta: 1 activation: GELU rhs_strides { batch: 0 } c_strides { row: 7 } "
     "out_strides { row: 9 }"},
    // Views that are aligned only to their elements.
    {"lhs:f16[33,64]+2 rhs:f16[64,40] out:f16[33,40]"},
    {"lhs:bf16[32,64] rhs:bf16[64,32] bias:bf16[32]+2 out:bf16[32,32]", "activation: RELU"},
    {"lhs:f32[32,64]+4 rhs:f32[64,32]+8 bias:f32[32] out:f32[32,32]+12", "activation: GELU"},
    {"lhs:s8[32,64]+1 rhs:s8[48,64]+3 out:s32[32,48]+4", "transpose_rhs: true"},
    // Nothing to do, and nothing to add up.
    {"lhs:f32[0,4] rhs:f32[4,3] out:f32[0,3]"},
    {"lhs:f32[0,2,4] rhs:f32[4,3] out:f32[0,2,3]"},
    {"lhs:f32[5,0] rhs:f32[0,7] bias:f32[7] c:f32[5,7] out:f32[5,7]", "beta: 2 activation: RELU"},
};

constexpr Row kFfts[] = {
    {"operand:c64[64] out:c64[64]"},
    {"operand:c64[3,1009] out:c64[3,1009]", "kind: INVERSE"},
    {"operand:c128[2,3,12,10] out:c128[2,3,12,10]", "rank: 2"},
    {"operand:c128[5,37,6] out:c128[5,37,6]", "rank: 3 kind: INVERSE"},
    {"operand:f32[4,30] out:c64[4,16]", "kind: REAL"},
    {"operand:f32[3,131] out:c64[3,66]", "kind: REAL"},
    {"operand:f32[64,64] out:c64[64,33]", "kind: REAL rank: 2"},
    {"operand:f64[2,4,6,7] out:c128[2,4,6,4]", "kind: REAL rank: 3"},
    // Random spectra are not Hermitian.
    {"operand:c64[3,129] out:f32[3,256]", "kind: INVERSE_REAL"},
    {"operand:c64[2,132] out:f32[2,262]", "kind: INVERSE_REAL"},
    {"operand:c64[64,33] out:f32[64,64]", "kind: INVERSE_REAL rank: 2"},
    {"operand:c128[2,4,5,4] out:f64[2,4,5,6]", "kind: INVERSE_REAL rank: 3"},
    {"operand:c128[2,4,5,4] out:f64[2,4,5,7]", "kind: INVERSE_REAL rank: 3"},
    // Dimensions of 1.
    {"operand:c64[5,1] out:c64[5,1]"},
    {"operand:c64[6,1,1] out:c64[6,1,1]", "rank: 3 kind: INVERSE"},
    {"operand:f32[5,1] out:c64[5,1]", "kind: REAL"},
    {"operand:f32[2,6,1] out:c64[2,6,1]", "kind: REAL rank: 2"},
    {"operand:c64[5,1] out:f32[5,1]", "kind: INVERSE_REAL"},
    {"operand:c64[2,6,1] out:f32[2,6,1]", "kind: INVERSE_REAL rank: 2"},
    {"operand:c64[70001,2] out:f32[70001,2]", "kind: INVERSE_REAL"},
    {"operand:f32[3,16]+4 out:c64[3,9]", "kind: REAL"},
    {"operand:c128[3,9] out:f64[3,16]+8", "kind: INVERSE_REAL"},
    {"operand:c64[0,8] out:c64[0,8]"},
    {"operand:f32[3,0] out:c64[3,0]", "kind: REAL"},
};

constexpr Row kConvolutions[] = {
    {"input:f32[2,3,9,8] filter:f32[4,3,3,3] output:f32[2,4,7,6]"},
    {"input:f32[2,16,12,12] filter:f32[16,16,3,3] bias:f32[16] output:f32[2,16,12,12]",
     "padding_low: [1,1] padding_high: [1,1] activation: RELU"},
    {"input:f32[2,8,8,16] filter:f32[8,3,3,16] bias:f32[8] output:f32[2,6,6,8]", "channels_last: true activation: GELU"},
    {"input:f32[2,8,8,16] filter:f32[8,3,3,16] output:f32[2,6,6,8]", "channels_last: true allow_tf32: true"},
    {"input:f16[2,8,8,16] filter:f16[32,3,3,16] bias:f16[32] output:f16[2,8,8,32]",
     "channels_last: true padding_low: [1,1] padding_high: [1,1] activation: RELU"},
    {"input:bf16[2,8,8,16] filter:bf16[16,3,3,16] bias:bf16[16] output:bf16[2,4,4,16]",
     "channels_last: true strides: [2,2] padding_high: [1,1] activation: GELU"},
    {"input:f64[2,3,20] filter:f64[5,3,4] bias:f64[5] output:f64[2,5,6]", "strides: 3 dilation: 2 padding_low: 2 activation: GELU"},
    {"input:f16[1,4,5,6,7] filter:f16[6,2,2,3,2] output:f16[1,6,4,4,3]", "groups: 2 strides: [1,1,2]"},
    {"input:f32[1,5,6,7,8] filter:f32[8,2,3,2,8] output:f32[1,4,4,6,8]", "channels_last: true allow_tf32: true"},
    {"input:f16[2,9,9,8] filter:f16[8,3,3,1] bias:f16[8] output:f16[2,7,7,8]", "channels_last: true groups: 8"},
    {"input:f32[2,4,9,9] filter:f32[8,1,3,3] output:f32[2,8,5,5]", "groups: 4 dilation: [2,2]"},
    {"input:f32[2,3,8,8] filter:f32[4,3,2,2] output:f32[2,4,13,6]", "padding_low: [5,-2] padding_high: [1,1]"},
    {"input:f32[1,2,4] filter:f32[2,2,1] output:f32[1,2,3]", "padding_low: -6 padding_high: 5"},
    {"output:f32[2,4,7,6] filter:f32[4,3,3,3] input:f32[2,3,9,8]", "kind: BACKWARD_DATA"},
    {"output:f16[2,4,4,16] filter:f16[16,3,3,8] input:f16[2,8,8,8]",
     "kind: BACKWARD_DATA channels_last: true strides: [2,2] padding_high: [1,1]"},
    {"output:bf16[2,6,3] filter:bf16[6,2,2] input:bf16[2,4,12]", "kind: BACKWARD_DATA groups: 2 strides: 4"},
    {"output:f64[1,2,3,4,2] filter:f64[2,3,2,2,2] input:f64[1,3,5,5,5]",
     "kind: BACKWARD_DATA dilation: [2,1,1] padding_low: [0,1,-1] padding_high: [0,-1,-1]"},
    {"input:f32[2,3,9,8] output:f32[2,4,7,6] filter:f32[4,3,3,3]", "kind: BACKWARD_FILTER"},
    {"input:bf16[4,8,8,8] output:bf16[4,4,4,16] filter:bf16[16,3,3,8]",
     "kind: BACKWARD_FILTER channels_last: true strides: [2,2] padding_high: [1,1]"},
    {"input:f16[2,4,9,9] output:f16[2,4,7,7] filter:f16[4,1,3,3]", "kind: BACKWARD_FILTER groups: 4"},
    {"input:f64[1,5,5,5,3] output:f64[1,3,4,2,2] filter:f64[2,2,2,2,3]",
     "kind: BACKWARD_FILTER channels_last: true dilation: [2,1,1] padding_low: [0,1,-1] padding_high: [0,-1,-1]"},
    {"input:f16[2,6,6,8]+2 filter:f16[8,3,3,8]+6 bias:f16[8]+2 output:f16[2,4,4,8]+2", "channels_last: true"},
    // Nothing to do, and nothing to add up.
    {"input:f32[0,3,5] filter:f32[4,3,2] output:f32[0,4,4]"},
    {"input:f32[2,3,2] filter:f32[4,3,5] output:f32[2,4,0]"},
    {"input:f32[2,0,5] filter:f32[4,0,2] bias:f32[4] output:f32[2,4,4]", "activation: RELU"},
    {"input:f32[2,3,0] filter:f32[4,3,1] output:f32[2,4,2]", "padding_low: 2"},
    {"output:f32[2,4,0] filter:f32[4,3,5] input:f32[2,3,2]", "kind: BACKWARD_DATA"},
    {"input:f32[0,3,5] output:f32[0,4,4] filter:f32[4,3,2]", "kind: BACKWARD_FILTER"},
};
// clang-format on

using Dims = std::vector<int64_t>;

// The standard fixes the engine's numbers but not those of its distributions, so the table uses none.
class Dice {
 public:
  int64_t From(int64_t low, int64_t high) { return low + static_cast<int64_t>(engine_() % (high - low + 1)); }
  bool Flip() { return From(0, 1) == 1; }
  template <typename T = std::string_view>
  T Pick(std::initializer_list<std::type_identity_t<T>> choices) {
    return choices.begin()[From(0, std::ssize(choices) - 1)];
  }

 private:
  std::mt19937 engine_{20261};  // NOLINT(bugprone-random-generator-seed): the table is to be the same every time.
};

std::string List(const Dims& dims) { return absl::StrCat("[", absl::StrJoin(dims, ","), "]"); }
std::string Array(std::string_view field, std::string_view type, const Dims& dims) {
  return absl::StrCat(field, ":", type, List(dims), " ");
}

Case RandomGemm(Dice& dice) {
  const std::string_view type = dice.Pick({"f16", "bf16", "f32", "f64", "c64", "c128", "s8"});
  std::string_view out = type == "s8" ? "s32" : type;
  if (type.ends_with("f16") && dice.Flip()) out = "f32";
  const auto unit = dice.Pick<int64_t>({1, 8});
  const int64_t m = unit * dice.From(1, 6), n = unit * dice.From(1, 6), k = unit * dice.From(1, 6);
  const auto batch = dice.Pick<int64_t>({1, 1, 3});
  Case made{"gemm", "", absl::StrCat("sizes { m: ", m, " n: ", n, " k: ", k, " batch: ", batch, " }")};
  const auto matrix = [&](std::string_view field, std::string_view type, int64_t rows, int64_t columns) {
    if (field.ends_with("hs") && dice.Flip()) {
      std::swap(rows, columns);
      absl::StrAppend(&made.options, " transpose_", field, ": true");
    }
    const int64_t row = columns + dice.Pick<int64_t>({0, 0, 1, 8});
    const int64_t next = field != "out" && dice.From(0, 3) == 0 ? 0 : rows * row + dice.Pick<int64_t>({0, 0, 3});
    absl::StrAppend(&made.options, " ", field, "_strides { row: ", row, " batch: ", next, " }");
    made.arrays += Array(field, type, {(batch - 1) * next + rows * row});
  };
  matrix("lhs", type, m, k);
  matrix("rhs", type, k, n);
  if (dice.Flip()) made.options += " alpha: -2";
  const bool beta = dice.Flip(), c = dice.Flip();
  if (beta || c) made.options += beta ? " beta: 3" : " beta: 0";
  if (c) matrix("c", out, m, n);
  if (dice.Flip()) made.arrays += Array("bias", out, {n});
  const std::string_view activation = dice.Pick({"NONE", "RELU", type == "s8" ? "NONE" : "GELU"});
  if (!type.starts_with("c")) absl::StrAppend(&made.options, " activation: ", activation);
  matrix("out", out, m, n);
  return made;
}

Case RandomFft(Dice& dice) {
  const std::string_view kind = dice.Pick({"FORWARD", "INVERSE", "REAL", "INVERSE_REAL"});
  const bool single = dice.Flip(), real = kind.ends_with("REAL");
  const int64_t rank = dice.From(1, 3);
  Dims signal = {dice.From(1, 3)};
  for (int d = 0; d < rank; ++d) signal.push_back(dice.From(1, 12 << (3 - rank) * 2));
  Dims spectrum = signal;
  if (real) spectrum.back() = signal.back() / 2 + 1;
  const std::string_view complex = single ? "c64" : "c128", plain = single ? "f32" : "f64";
  const std::string_view type = real ? plain : complex;
  return {"fft",
          kind.starts_with("INVERSE") ? Array("operand", complex, spectrum) + Array("out", type, signal)
                                      : Array("operand", type, signal) + Array("out", complex, spectrum),
          absl::StrCat("kind: ", kind, " rank: ", rank)};
}

Case RandomConvolution(Dice& dice) {
  const std::string_view type = dice.Pick({"f16", "bf16", "f32", "f64"});
  const bool last = dice.Flip();
  const auto groups = dice.Pick<int64_t>({1, 1, 2, 4});
  const auto inputs = dice.Pick<int64_t>({1, 3, 8}), outputs = dice.Pick<int64_t>({1, 2, 8});
  const int64_t batch = dice.From(1, 3);
  Dims x = {batch}, w = {groups * outputs}, y = {batch}, strides, dilation, low, high;
  for (int64_t d = dice.From(1, 3); d > 0; --d) {
    w.push_back(dice.From(1, 3));
    strides.push_back(dice.Pick<int64_t>({1, 1, 2, 3}));
    dilation.push_back(dice.Pick<int64_t>({1, 1, 2}));
    low.push_back(dice.Pick<int64_t>({0, 0, 1, 1, 2, 3, -1}));
    high.push_back(dice.Flip() ? low.back() : dice.From(-1, 3));
    const int64_t reach = (w.back() - 1) * dilation.back() + 1, padding = low.back() + high.back();
    x.push_back(std::max(dice.From(3, 7), reach - padding));
    y.push_back((x.back() + padding - reach) / strides.back() + 1);
  }
  const auto array = [&](std::string_view field, Dims dims, int64_t channels) {
    dims.insert(last ? dims.end() : dims.begin() + 1, channels);
    return Array(field, type, dims);
  };
  const std::string input = array("input", x, groups * inputs), filter = array("filter", w, inputs),
                    output = array("output", y, groups * outputs);
  const std::string options =
      absl::StrCat("strides: ", List(strides), " dilation: ", List(dilation), " padding_low: ", List(low),
                   " padding_high: ", List(high), " groups: ", groups, last ? " channels_last: true" : "");
  const int64_t kind = dice.From(0, 2);
  if (kind == 1) return {"convolution", output + filter + input, options + " kind: BACKWARD_DATA"};
  if (kind == 2) return {"convolution", input + output + filter, options + " kind: BACKWARD_FILTER"};
  const std::string bias = dice.Flip() ? Array("bias", type, {groups * outputs}) : "";
  return {"convolution", input + filter + bias + output,
          absl::StrCat(options, " activation: ", dice.Pick({"NONE", "RELU", "GELU"}))};
}

}  // namespace

std::vector<Case> WrittenCases(const std::string& kind) {
  std::vector<Case> cases;
  const auto add = [&](std::string_view rows_kind, const auto& rows) {
    for (const Row& row : rows) {
      if (kind == rows_kind) cases.push_back({kind, row.arrays, row.options});
    }
  };
  add("gemm", kGemms);
  add("fft", kFfts);
  add("convolution", kConvolutions);
  return cases;
}

std::vector<Case> RandomCases(const std::string& kind) {
  Dice dice;
  std::vector<Case> cases;
  if (kind == "gemm") std::generate_n(std::back_inserter(cases), 200, [&] { return RandomGemm(dice); });
  if (kind == "fft") std::generate_n(std::back_inserter(cases), 40, [&] { return RandomFft(dice); });
  if (kind == "convolution") std::generate_n(std::back_inserter(cases), 150, [&] { return RandomConvolution(dice); });
  return cases;
}

}  // namespace thunkrt::testing
