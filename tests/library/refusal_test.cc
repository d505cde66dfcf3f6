// What the three thunks refuse, and what they declare, with no device.

#include "tests/library/instance.h"

namespace thunkrt::testing {
namespace {

absl::StatusOr<std::shared_ptr<const Program>> Verify(const std::string& text) {
  return Program::FromText(text + "\nversion: 1");
}

struct Refusal {
  const char* arrays;
  const char* options;
  const char* message;
};

void ExpectRefused(const std::string& kind, std::initializer_list<Refusal> refusals) {
  for (const Refusal& refusal : refusals) {
    const auto program = Verify(Instance({kind, refusal.arrays, refusal.options}).program());
    EXPECT_TRUE(Fails(program, {"(" + kind + ")", refusal.message}));
    EXPECT_TRUE(absl::IsInvalidArgument(program.status())) << refusal.message;
  }
}

// clang-format off
TEST(RefusalTest, Gemm) {
  constexpr char kPlain[] = "lhs:f32[4,4] rhs:f32[4,4] out:f32[4,4]";
  ExpectRefused("gemm", {
      {"lhs:f32[512,256] rhs:f32[512,1] out:f32[512,1]", "", R"(lhs "lhs0" is f32[512,256] but rhs "rhs0" has 512 rows)"},
      {"lhs:f32[2,3] rhs:f32[3,4] out:f32[4,2]", "", "has 2 rows and 4 columns"},
      {"lhs:f32[3] rhs:f32[3,4] out:f32[1,4]", "", "is f32[3] but a matrix has two dimensions or more"},
      {"lhs:f32[2,3] rhs:f32[3,4] out:f32[]", "", "is f32[] but a matrix"},
      {"lhs:f32[5,2,3] rhs:f32[3,4] out:f32[2,4]", "", "the same batch dimensions, or none"},
      {"lhs:f32[2,3] rhs:f16[3,4] out:f32[2,4]", "", "is f16[3,4]; they must be of one type"},
      {"lhs:f32[2,3] rhs:f32[3,4] out:f16[2,4]", "", "is f16[2,4], but a Gemm multiplies"},
      {"lhs:s32[2,3] rhs:s32[3,4] out:s32[2,4]", "", "or s8 into s32"},
      {"lhs:s8[2,3] rhs:s8[3,4] out:s8[2,4]", "", "or s8 into s32"},
      {"lhs:s8[2,3] rhs:s8[3,4] out:s32[2,4]", "alpha: 0.5", "must be a whole number"},
      {"lhs:s8[2,3] rhs:s8[3,4] out:s32[2,4]", "beta: nan", "must be a whole number"},
      {"lhs:s8[2,3] rhs:s8[3,4] out:s32[2,4]", "activation: GELU", "gelu is not defined"},
      {"lhs:c64[2,3] rhs:c64[3,4] out:c64[2,4]", "activation: RELU", "relu is not defined"},
      {"lhs:f32[2,3] rhs:f32[3,4] bias:f32[2] out:f32[2,4]", "", "is f32[2] but must be f32[4]"},
      {"lhs:f32[2,3] rhs:f32[3,4] c:f32[1,4] out:f32[2,4]", "beta: 1", R"(c "c0" is f32[1,4] but out)"},
      {"lhs:f32[2,3] rhs:f32[3,4] c:f64[2,4] out:f32[2,4]", "beta: 1", "must be of one type"},
      {"rhs:f32[4,4] out:f32[4,4]", "lhs: 'out0'", "is written but overlaps lhs"},
      {"lhs:f32[1,4] rhs:f32[4,4] out:f32[1,4]", "bias: 'out0'", "is written but overlaps bias"},
      {"lhs:f32[4,4] out:f32[4,4]", "", "rhs names no buffer"},
      {"lhs:f32[2147483648,0] rhs:f32[0,0] out:f32[2147483648,0]", "", "limited to 2147483647"},
      {kPlain, "alpha_imag: 1", "not complex"},
      {kPlain, "lhs_strides { row: 4 }", "without `sizes`"},
      {kPlain, "sizes { m: -1 n: 4 k: 4 }", "negative"},
      {kPlain, "sizes { m: 4 n: 4 k: 4 } lhs_strides { row: 3 }", "lhs_strides.row is 3"},
      {kPlain, "sizes { m: 4 n: 4 k: 4 } rhs_strides { row: 5 }", "need 19"},
      {kPlain, "sizes { m: 4 n: 4 k: 4 } rhs_strides { row: 9223372036854775807 }", "need 9223372036854775807"},
      {kPlain, "sizes { m: 2 n: 2 k: 2 batch: 2 } lhs_strides { batch: -4 }", "must not be negative"},
      {kPlain, "sizes { m: 2 n: 2 k: 2 batch: 2 } out_strides { batch: 3 }", "must follow one another"},
      {kPlain, "sizes { m: 2 n: 2 k: 2 } c_strides { row: 2 }", "without c"},
      {kPlain, "sizes { m: 2 n: 2 k: 2 } beta: 1 c: 'out0' c_strides { row: 3 }", "is written but overlaps c"},
  });
}

TEST(RefusalTest, Fft) {
  ExpectRefused("fft", {
      {"operand:f32[8] out:c64[8]", "", "is f32[8] but for kind FORWARD it must be c64 or c128"},
      {"operand:f16[8] out:c64[5]", "kind: REAL", "it must be f32 or f64"},
      {"operand:f32[8] out:c64[8]", "kind: REAL", "it must be c64[5]"},
      {"operand:c64[8] out:c128[8]", "", "it must be c64[8]"},
      {"operand:c64[3,5] out:f32[3,10]", "kind: INVERSE_REAL", "it must be c64[3,6]"},
      {"operand:c64[8] out:c64[8]", "rank: 2", "is c64[8] but rank is 2"},
      {"operand:c64[2,2,2,2] out:c64[2,2,2,2]", "rank: 4", "must be 1, 2 or 3"},
      {"out:c64[8]", "operand: 'out0'", "is written but overlaps operand"},
  });
}

TEST(RefusalTest, Convolution) {
  constexpr char kPlain[] = "input:f32[1,4,8,8] filter:f32[6,4,3,3] output:f32[1,6,6,6]";
  ExpectRefused("convolution", {
      {"input:s8[1,1,4] filter:s8[1,1,1] output:s8[1,1,4]", "", "takes f16, bf16, f32 or f64"},
      {"input:f32[1,4] filter:f32[1,4] output:f32[1,1]", "", "1 to 3 spatial dimensions"},
      {"input:f16[1,1,4] filter:f16[1,1,1] output:f32[1,1,4]", "", "one type and rank"},
      {"input:f32[1,1,4] filter:f32[1,1,0] output:f32[1,1,5]", "", "a window with no elements"},
      {"input:f32[1,4,4] filter:f32[3,2,1] output:f32[1,3,4]", "groups: 2", "do not divide into 2 groups"},
      {"input:f32[1,1,4] filter:f32[2,1,1] bias:f32[1] output:f32[1,2,4]", "", "must be f32[2]"},
      {"filter:f32[1,1,1] output:f32[1,1,4]", "input: 'output0'", "is written but overlaps input"},
      {kPlain, "strides: [2,2]", "give f32[1,6,3,3]"},
      {kPlain, "channels_last: true", "(channels last), with 8 channels"},
      {kPlain, "groups: 2", "with 4 for each of 2 groups"},
      {kPlain, "groups: 0", "at least 1"},
      {kPlain, "strides: [0,1]", "strides has 0"},
      {kPlain, "padding_low: [1,9223372036854775807]", "padding_low has 9223372036854775807"},
      {kPlain, "dilation: 1", "dilation has 1 entries"},
      {kPlain, "kind: BACKWARD_DATA activation: RELU", "only FORWARD takes"},
  });
}
// clang-format on

TEST(AccessTest, GemmOverwritesOutOnlyWhenItCoversAndDoesNotReadIt) {
  const auto access = [](const char* options) {
    const auto program = Must(Verify(Instance({"gemm", "lhs:f32[4,4] rhs:f32[4,4] out:f32[4,4]", options}).program()));
    return program->thunks()[0]->uses()[2].operand.access;
  };
  EXPECT_EQ(access(""), Access::kWrite);
  EXPECT_EQ(access("beta: 1 c: 'lhs0'"), Access::kWrite);
  EXPECT_EQ(access("sizes { m: 4 n: 2 k: 2 batch: 2 } out_strides { row: 4 batch: 2 }"), Access::kWrite);
  EXPECT_EQ(access("beta: 1"), Access::kReadWrite);
  EXPECT_EQ(access("beta: 1 c: 'out0'"), Access::kReadWrite);
  EXPECT_EQ(access("sizes { m: 4 n: 3 k: 4 } out_strides { row: 4 }"), Access::kReadWrite);
}

}  // namespace
}  // namespace thunkrt::testing
