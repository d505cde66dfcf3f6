// Generated kernels compile for a GPU, which takes none.
#include "device/cuda/nvrtc.h"

#include "absl/strings/str_replace.h"
#include "tests/emitter/large_module.h"
#include "tests/emitter/samples.h"

namespace thunkrt::testing {
namespace {

void ExpectCompiles(const std::string& text) {
  const ProgramPtr program = Must(Emit(text));
  ASSERT_FALSE(program->scope().modules().empty());
  for (const Module& module : program->scope().modules()) {
    EXPECT_EQ(Must(cuda::Compile(module.code, "sm_90", DiskCache(""))).symbols.size(), module.code.kernels.size());
  }
}

// Applies each of the operations in turn to an array of `type`, and then `last`, in which $ is the type.
std::string Chain(std::string_view type, const std::vector<std::string_view>& unary,
                  const std::vector<std::string_view>& binary, std::string_view last) {
  std::string text = "v0 = $[4,4] parameter(0) at = s32[4,64] parameter(1)";
  int n = 0;
  for (const std::string_view opcode : unary)
    absl::StrAppend(&text, " v", n + 1, " = $[4,4] ", opcode, "(v", n, ")"), ++n;
  for (const std::string_view opcode : binary)
    absl::StrAppend(&text, " v", n + 1, " = $[4,4] ", opcode, "(v", n, ", v0)"), ++n;
  absl::StrAppend(&text, " x = $[4,4] copy(v", n, ") ", last, R"( u = $[4,64,4] broadcast(y), dimensions={0,2}
      s = $[4,4] scatter(y, at, u), update_window_dims={2}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},
          index_vector_dim=2, to_apply=times)");
  const std::string times = "times { a = $[] parameter(0) b = $[] parameter(1) c = $[] multiply(a, b) }";
  return absl::StrReplaceAll(Hlo(text, times), {{"$", type}});
}

TEST(NvrtcTest, ParallelKernels) { ExpectCompiles(LargeModule()); }

TEST(NvrtcTest, OptimisedKernels) {
  for (const Sample& sample : Samples()) ExpectCompiles(sample.text);
}

TEST(NvrtcTest, KernelsForLargeArrays) {
  const std::pair<std::string_view, std::string_view> kKernels[] = {
      {"StreamProduct", R"(x = bf16[3,2048] parameter(0) w = bf16[2048,2048] parameter(1)
                           y = bf16[3,2048] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0})"},
      {"MoveByDigits", "x = u8[50000] parameter(0) y = u8[50000] sort(x), dimensions={0}, to_apply=before"},
      {"TransposeTile", "x = u8[401,333] parameter(0) y = u8[333,401] transpose(x), dimensions={1,0}"},
  };
  for (const auto& [function, body] : kKernels) {
    const std::string text =
        Hlo(body, "before { a = u8[] parameter(0) b = u8[] parameter(1) c = pred[] compare(a, b), direction=LT }");
    EXPECT_THAT(EmitText(text), ::testing::HasSubstr(function));
    ExpectCompiles(text);
  }
}

TEST(NvrtcTest, Teams) {
  for (const std::string& text : {UnevenTrips(5000, 3), UnevenTrips(300, 70), Descent(5003, 21), Descent(16384, 130),
                                  UnevenTrips(5000, 3, "n2 = s32[$M] add(s2, top)")}) {
    EXPECT_THAT(EmitText(text), ::testing::HasSubstr("resident_teams"));
    ExpectCompiles(text);
  }
}

TEST(NvrtcTest, PersistentKernelsThatCallTheHost) {
  for (const std::string_view size : {"64", "100000"}) {
    const std::string loop = R"(
        test { s = (s32[], f32[$]) parameter(0) i = s32[] get-tuple-element(s), index=0 n = s32[] constant(99)
               p = pred[] compare(i, n), direction=LT }
        step { s = (s32[], f32[$]) parameter(0) i = s32[] get-tuple-element(s), index=0 one = s32[] constant(1)
               x = f32[$] get-tuple-element(s), index=1 y = f32[$] negate(x) j = s32[] add(i, one)
               z = f32[$] custom-call(i, y), custom_call_target="thunkrt_callback", backend_config={name = "f"}
               t = (s32[], f32[$]) tuple(j, z) })";
    const std::string text =
        absl::StrReplaceAll(Hlo("x = f32[$] parameter(0) i = s32[] constant(0) s = (s32[], f32[$]) tuple(i, x)"
                                " w = (s32[], f32[$]) while(s), condition=test, body=step",
                                loop),
                            {{"$", size}});
    EXPECT_THAT(EmitText(text), ::testing::HasSubstr("thunkrt::CallHost(callback0"));
    ExpectCompiles(text);
  }
}

TEST(NvrtcTest, Integers) {
  for (const std::string_view type : {"s8", "u16", "s32", "u64"}) {
    ExpectCompiles(Chain(type, {"abs", "negate", "sign", "not", "popcnt", "count-leading-zeros"},
                         {"add", "subtract", "divide", "remainder", "power", "maximum", "minimum", "and", "or", "xor",
                          "mulhi", "shift-left", "shift-right-logical", "shift-right-arithmetic"},
                         R"(k = u64[2] parameter(2) a = (u64[2], $[4,4]) rng-bit-generator(k), algorithm=rng_three_fry
                            b = (u64[2], $[4,4]) rng-bit-generator(k), algorithm=rng_philox
                            c = $[4,4] get-tuple-element(a), index=1 d = $[4,4] get-tuple-element(b), index=1
                            y = $[4,4] clamp(c, x, d))"));
  }
}

TEST(NvrtcTest, Fma) {
  for (const std::string_view type : {"f8e4m3fn", "f8e5m2", "f16", "bf16", "f32", "f64"})
    ExpectCompiles(Hlo(absl::StrReplaceAll("x = $[4] parameter(0) y = $[4] fma(x, x, x)", {{"$", type}})));
}

TEST(NvrtcTest, SmallTypesAndStatefulRandomNumbers) {
  ExpectCompiles(Hlo(R"(s = s4[6] parameter(0) d = f64[6] parameter(1) c = c64[6] parameter(2)
      n = s4[6] popcnt(s) f = f4e2m1fn[6] convert(d) g = f4e2m1fn[6] exp2(f) u = u2[6] convert(g)
      a = f8e8m0fnu[6] convert(d) b = f8e4m3b11fnuz[6] convert(a) l = f8e4m3b11fnuz[6] log2(b)
      e = c64[6] exp2(c) k = c64[6] log2(e) low = f32[] constant(0) high = f32[] constant(1)
      r = f32[6] rng(low, high), distribution=rng_normal
      t = (s4[6], u2[6], f8e4m3b11fnuz[6], c64[6], f32[6]) tuple(n, u, l, k, r))"));
}

TEST(NvrtcTest, SmallDecompositions) {
  constexpr std::string_view kText =
      R"(x = $[5,#,#] parameter(0) l = $[5,#,#] cholesky(x) y = $[5,#,#] triangular-solve(l, x)
      lu = ($[5,#,#], s32[5,#], s32[5,#]) custom-call(y), custom_call_target="LuDecomposition"
      qr = ($[5,#,#], $[5,#]) custom-call(x), custom_call_target="Qr"
      v = $[5,#,#] get-tuple-element(qr), index=0 taus = $[5,#] get-tuple-element(qr), index=1
      q = $[5,#,#] custom-call(v, taus), custom_call_target="ProductOfElementaryHouseholderReflectors"
      e = ($[5,#,#], %[5,#]) custom-call(q), custom_call_target="Eigh"
      s = (%[5,#], $[5,#,#], $[5,#,#]) custom-call(x), custom_call_target="thunkrt.svd", backend_config="vectors"
      all = (($[5,#,#], s32[5,#], s32[5,#]), ($[5,#,#], %[5,#]), (%[5,#], $[5,#,#], $[5,#,#])) tuple(lu, e, s))";
  ExpectCompiles(Hlo(absl::StrReplaceAll(kText, {{"$", "f32"}, {"%", "f32"}, {"#", "3"}})));
  ExpectCompiles(Hlo(absl::StrReplaceAll(kText, {{"$", "c128"}, {"%", "f64"}, {"#", "9"}})));
}

TEST(NvrtcTest, FloatsAndComplexNumbers) {
  for (const std::string_view type : {"f8e4m3fn", "f8e5m2", "f16", "bf16", "f32", "f64", "c64", "c128"}) {
    std::vector<std::string_view> unary = {
        "negate", "sign",         "sqrt",     "rsqrt", "exponential", "exponential-minus-one",
        "log",    "log-plus-one", "logistic", "sine",  "cosine",      "tan",
        "sinh",   "cosh",         "tanh",     "asin",  "acos",        "asinh",
        "acosh",  "atanh"};
    std::vector<std::string_view> binary = {"add", "subtract", "divide", "power", "atan2", "maximum", "minimum"};
    if (!type.starts_with('c')) {
      unary.insert(unary.end(), {"abs", "cbrt", "ceil", "floor", "erf", "round-nearest-afz", "round-nearest-even"});
      binary.push_back("remainder");
    }
    ExpectCompiles(Chain(type, unary, binary, "l = $[4,4] cholesky(x) y = $[4,4] triangular-solve(l, x)"));
  }
}

}  // namespace
}  // namespace thunkrt::testing
