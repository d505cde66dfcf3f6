// Which thunks a module becomes. Nothing runs here.
#include "absl/strings/str_replace.h"
#include "tests/emitter/emitted.h"

namespace thunkrt::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// Shows each stage as a kernel, before any share a launch.
HloOptions Unmerged() { return {.resident_loops = false, .merge_producers = false, .merge_siblings = false}; }

std::string OutlineOf(std::string_view text, const HloOptions& options = Unmerged()) {
  return Outline(Must(Emit(text, options)));
}

TEST(StructureTest, AChainWithBroadcastsSlicesAndGathersIsOneKernelWithWideLoads) {
  const std::string text = Hlo(R"(
      table = f32[900,512] parameter(0) ids = s32[1000] parameter(1) bias = f32[1024] parameter(2)
      rows = f32[1000,512] gather(table, ids), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0},
          index_vector_dim=1, slice_sizes={1,512}
      half = f32[512] slice(bias), slice={[512:1024]}
      wide = f32[1000,512] broadcast(half), dimensions={1}
      sum = f32[1000,512] add(rows, wide) t = f32[1000,512] tanh(sum) y = f32[1000,512] multiply(t, t))");
  const ProgramPtr program = Must(Emit(text));
  EXPECT_EQ(Outline(program), "kernel");
  const std::string& source = program->scope().modules()[0].code.source.text;
  EXPECT_THAT(source, AllOf(HasSubstr("LoadPack<4>(p1"), HasSubstr("LoadPack<4>(p2"), HasSubstr("StorePack<4>"),
                            Not(HasSubstr("__restrict__"))));
  EXPECT_NE(OutlineOf(text, {.fuse = false}), "kernel");
}

TEST(StructureTest, SoftmaxIsOneKernel) {
  EXPECT_EQ(OutlineOf(Hlo(R"(
      x = f32[512,4096] parameter(0) low = f32[] constant(-inf) zero = f32[] constant(0)
      top = f32[512] reduce(x, low), dimensions={1}, to_apply=max
      tops = f32[512,4096] broadcast(top), dimensions={0}
      d = f32[512,4096] subtract(x, tops) e = f32[512,4096] exponential(d)
      sum = f32[512] reduce(e, zero), dimensions={1}, to_apply=add
      sums = f32[512,4096] broadcast(sum), dimensions={0}
      y = f32[512,4096] divide(e, sums))")),
            "kernel");
}

TEST(StructureTest, SharedValuesDoNotBlowUpTheCode) {
  for (const std::string_view other : {"negate(x$0)", "reverse(x$0), dimensions={0}"}) {
    const auto bytes = [&](int depth) {
      std::string text = "x0 = f32[64] parameter(0)";
      for (int i = 0; i < depth; ++i) {
        const std::string step = absl::StrCat(" o$0 = f32[64] ", other, " x$1 = f32[64] multiply(x$0, o$0)");
        text += absl::StrReplaceAll(step, {{"$0", absl::StrCat(i)}, {"$1", absl::StrCat(i + 1)}});
      }
      return SourceBytes(Must(Emit(Hlo(text))));
    };
    EXPECT_LT(bytes(200), 200 * 300);
  }
}

TEST(StructureTest, EqualKernelsAreCompiledOnce) {
  const ProgramPtr program = Must(Emit(Hlo(R"(
      w = f32[9,9] parameter(0)
      a = f32[9,9] dot(w, w), lhs_contracting_dims={1}, rhs_contracting_dims={0} b = f32[9,9] tanh(a)
      c = f32[9,9] dot(b, w), lhs_contracting_dims={1}, rhs_contracting_dims={0} d = f32[9,9] tanh(c))"),
                                       {.skinny_products = false}));
  EXPECT_EQ(Outline(program), "gemm kernel gemm kernel");
  EXPECT_EQ(program->scope().modules().at(0).code.kernels.size(), 1);
}

TEST(StructureTest, AProductReadsItsOperandsWhereTheyLieAndTakesItsEpilogue) {
  const std::string text = Hlo(R"(
      x = f32[20,3,16] parameter(0) w = f32[3,8,40] parameter(1) b = f32[8] parameter(2)
      part = f32[3,8,20] slice(w), slice={[0:3], [0:8], [20:40]}
      d = f32[3,16,8] dot(x, part), lhs_batch_dims={1}, rhs_batch_dims={0}, lhs_contracting_dims={0}, rhs_contracting_dims={2}
      bs = f32[3,16,8] broadcast(b), dimensions={2} sum = f32[3,16,8] add(d, bs)
      zero = f32[] constant(0) zeros = f32[3,16,8] broadcast(zero), dimensions={}
      y = f32[3,16,8] maximum(sum, zeros))");
  EXPECT_EQ(OutlineOf(text), "gemm");
  EXPECT_THAT(EmitText(text), AllOf(HasSubstr("bias: \"in2\""), HasSubstr("RELU"), Not(HasSubstr("allow_tf32"))));
  EXPECT_EQ(OutlineOf(text, {.fold_epilogues = false}), "gemm kernel");
  const std::string large = absl::StrReplaceAll(text, {{"16", "160"}});
  EXPECT_THAT(EmitText(large, {.allow_tf32 = true}), HasSubstr("allow_tf32"));
  const std::string highest =
      absl::StrReplaceAll(large, {{"dot(x, part)", "dot(x, part), operand_precision={highest,highest}"}});
  EXPECT_THAT(EmitText(highest, {.allow_tf32 = true}), Not(HasSubstr("allow_tf32")));
}

TEST(StructureTest, AReluAndItsMaskKeepOnlyTheResult) {
  const std::string text = Hlo(R"(x = f64[64,64] parameter(0) zero = f64[] constant(0)
      zeros = f64[64,64] broadcast(zero), dimensions={} d = f64[64,64] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      mask = pred[64,64] compare(d, zeros), direction=GT y = f64[64,64] maximum(d, zeros)
      t = (f64[64,64], pred[64,64]) tuple(y, mask))");
  EXPECT_THAT(EmitText(text), HasSubstr("activation: RELU"));
}

TEST(StructureTest, GradientsOfAConvolutionAreRecognised) {
  constexpr std::string_view kArrays =
      "x = f32[2,8,8,4] parameter(0) w = f32[3,3,4,6] parameter(1) dy = f32[2,4,4,6] parameter(2)";
  EXPECT_THAT(EmitText(Hlo(absl::StrCat(kArrays, R"(
      r = f32[3,3,4,6] reverse(w), dimensions={0,1}
      dx = f32[2,8,8,4] convolution(dy, r), window={size=3x3 pad=2_1x2_1 lhs_dilate=2x2}, dim_labels=b01f_01oi->b01f)"))),
              AllOf(HasSubstr("BACKWARD_DATA input: \"out0\""), HasSubstr("output: \"in2\" strides: 2")));
  EXPECT_THAT(EmitText(Hlo(absl::StrCat(kArrays, R"(
      dw = f32[3,3,4,6] convolution(x, dy), window={size=4x4 pad=0_1x0_1 rhs_dilate=2x2}, dim_labels=f01b_i01o->01bf)"))),
              AllOf(HasSubstr("BACKWARD_FILTER input: \"in0\""), HasSubstr("output: \"in2\" strides: 2")));
}

// Makes row i + 1 twice row i, for i from `first` while it is under 99.
std::string Doubling(std::string_view first) {
  return Hlo(absl::StrCat("x = f32[100,16] parameter(0) i = s32[] ", first, R"(
      start = (s32[], f32[100,16]) tuple(i, x)
      end = (s32[], f32[100,16]) while(start), condition=test, body=step
      y = f32[100,16] get-tuple-element(end), index=1)"),
             R"(
      test { s = (s32[], f32[100,16]) parameter(0) i = s32[] get-tuple-element(s), index=0
             n = s32[] constant(99) go = pred[] compare(i, n), direction=LT }
      step { s = (s32[], f32[100,16]) parameter(0) i = s32[] get-tuple-element(s), index=0
             x = f32[100,16] get-tuple-element(s), index=1 zero = s32[] constant(0) one = s32[] constant(1)
             j = s32[] add(i, one) row = f32[1,16] dynamic-slice(x, i, zero), dynamic_slice_sizes={1,16}
             twice = f32[1,16] add(row, row) y = f32[100,16] dynamic-update-slice(x, twice, j, zero)
             t = (s32[], f32[100,16]) tuple(j, y) })",
             ", input_output_alias={ {}: (0, {}, may-alias) }");
}

TEST(StructureTest, LoopsUpdateADonatedArrayInPlace) {
  EXPECT_EQ(OutlineOf(Doubling("constant(0)")), "for{kernel kernel}");
  const ProgramPtr unknown = Must(Emit(Doubling("parameter(1)"), Unmerged()));
  EXPECT_THAT(Outline(unknown), HasSubstr("while{}{kernel"));
  for (const Buffer& buffer : unknown->scope().buffers()) {
    EXPECT_TRUE(buffer.role == Role::kInOut || buffer.shape.bytes() <= 64) << buffer.name;
  }
}

TEST(StructureTest, AnUpdateFromATransposedSliceOfItsTargetCopiesNothing) {
  EXPECT_EQ(
      OutlineOf(Hlo(R"(x = f32[9,9] parameter(0) i = s32[] parameter(1) t = f32[9,9] transpose(x), dimensions={1,0}
      s = f32[2,2] dynamic-slice(t, i, i), dynamic_slice_sizes={2,2} y = f32[9,9] dynamic-update-slice(x, s, i, i))",
                    "", ", input_output_alias={ {}: (0, {}) }")),
      "kernel kernel");
}

TEST(StructureTest, LongArraysTakeFewPasses) {
  constexpr std::string_view kArray = "x = f32[4194304] parameter(0) zero = f32[] constant(0) ";
  const auto passes = [&](std::string_view rest) {
    return Must(Emit(Hlo(absl::StrCat(kArray, rest))))->thunks().size();
  };
  EXPECT_EQ(passes("y = f32[] reduce(x, zero), dimensions={0}, to_apply=add"), 2);
  EXPECT_LE(passes("y = f32[4194304] reduce-window(x, zero), window={size=4194304 pad=4194303_0}, to_apply=add"), 5);
  // Only the first goes through the whole array. The others sort a few thousand elements.
  EXPECT_LE(passes("y = (f32[8], s32[8]) topk(x), k=8"), 7);
}

}  // namespace
}  // namespace thunkrt::testing
