#include "tests/support/harness.h"
#include "tests/support/programs.h"

namespace thunkrt::testing {
namespace {

absl::Status Verify(const std::string& text) { return Program::FromText(text + "\nversion: 1").status(); }

// Lines 1 to 7.
const std::string kHead = Declare("in", "f32[4]", "INPUT") + Declare("t", "f32[4]") + Declare("small", "f32[2]") +
                          Declare("i", "s32[]") + Declare("p", "pred[]") + View("half", "f32[2]", "t", 4) + Source();

TEST(VerifierTest, NamesTheLineThePathAndTheCause) {
  EXPECT_EQ(Verify(kHead + "thunks { fill { buffer: 'p' value: 'true' } }\n"
                           "thunks { conditional { index: 'p' branches {} branches {\n"
                           "  body { name: 'step' origin: 'model.py:3' copy { from: 'in' to: 'nowhere' } } } } }")
                .message(),
            "program:10: thunks[1].branches[1].body[0] (copy \"step\" from model.py:3): to \"nowhere\" is not a "
            "declared buffer");
}

TEST(VerifierTest, RefusesBadBuffersAndModules) {
  const std::pair<std::string, std::string_view> cases[] = {
      {Declare("t", "f32[]"), "already a buffer"},
      {Declare("", "f32[]"), "needs a name"},
      {Declare("x", "float[2]"), "unknown element type \"float\""},
      {Declare("x", "f32"), "f32[] for a scalar"},
      {Declare("x", "f32[-1]"), "negative"},
      {Declare("x", "f32[4294967296,4294967296]"), "over the limit"},
      {Declare("x", "f32[]", "CONSTANT"), "needs a value"},
      {Declare("x", "f32[]", "OUTPUT"), "no thunk writes it"},
      {"buffers { name: 'x' type: 's16[2]' role: CONSTANT data: 'abc' }", "data has 3 bytes but s16[2] has 4"},
      {"buffers { name: 'x' type: 's16[]' value: '1' }", "only a buffer with role CONSTANT"},
      {View("x", "f32[2]", "t", 12), "8 bytes at offset 12 are not within the 16"},
      {View("x", "f32[2]", "t", -4), "not within"},
      {View("x", "f32[2]", "t", INT64_MAX), "not within"},
      {View("x", "f64[]", "half", 0), "starts at byte 4"},
      {View("x", "f32[]", "later", 0), "not declared before it"},
      {Source(), "already a module"},
      {"modules { name: 'm' }", "no source, PTX or cubin"},
      {"modules { name: 'm' source: ';' headers { name: '../x.h' } }", "relative path"},
      {"modules { name: 'm' source: ';' defines: 'A\\nB' }", "NAME=VALUE"},
  };
  for (const auto& [text, cause] : cases) EXPECT_TRUE(Fails(Verify(kHead + text), {"program:8: ", cause})) << text;
}

TEST(VerifierTest, RefusesBadThunks) {
  const std::string more = "buffers { name: 'h' type: 'f32[4]' role: IN_OUT memory: PINNED_HOST }" +
                           View("last", "f32[]", "t", 12) + View("m", "f32[2,2]", "in", 0) +
                           View("product", "f32[2,2]", "t", 0);
  const std::pair<std::string, std::string_view> cases[] = {
      {"name: 'x'", "has no kind"},
      {Fill("in", "0"), "read-only input"},
      {Fill("i", "1.5"), "value"},
      {Fill("", "1"), "names no buffer"},
      {Fill("h", "1"), "only a Copy"},
      {Copy("in", "small"), "16 bytes, but to \"small\" is f32[2], 8 bytes"},
      {Copy("t", "t"), "overlaps"},
      {Copy("h", "h"), "both in host memory"},
      {Copy("half", "small"), "from \"half\" is read before any thunk writes it"},
      {"kernel { module: 'none' name: 'k' launch { elements: 1 } }", "module \"none\" is not declared"},
      {Launch("k); int x(", ""), "not the name of a kernel"},
      {Launch("k", "", "grid: [1,1,1,1] block: 1"), "at most 3"},
      {Launch("k", "{}"), "args[0]: it is empty"},
      {Launch("k", "{grid_barrier: true}"), "cooperative"},
      {Launch("k", "{read: 'in' alignment: 24}"), "power of two"},
      {Launch("k", "{write: 'half' alignment: 8}"), "offset 4"},
      {Launch("k", "{s32: 1 early: true}"), "no buffer"},
      {Launch("k", "{write: 't'}, {read: 'half' early: true}"), "marked early but is written by"},
      {For(-1, "", {}), "negative"},
      {"for {}", "no count"},
      {For(2, "", {Copy("half", "small"), Fill("t", "1")}), "is read before"},
      {For(1, "", {Fill("half", "1"), Launch("k", "{read: 'last'}")}), "\"last\" is read before"},
      {"gemm { lhs: 'm' rhs: 'm' out: 'product' beta: 1 }", "\"product\" is read before"},
      {"gemm { lhs: 'm' rhs: 'm' out: 'product' c: 'm' }", "without beta"},
      {"gemm { lhs: 'm' rhs: 'm' out: 'product' sizes { m: 2 n: 2 } }", "needs m, n and k"},
      {For(2, "t", {}), "must be s32[] or s64[]"},
      {For(3000000000, "i", {}), "make it s64"},
      {For(2, "i", {Fill("i", "0")}), "no thunk may write"},
      {For(2, "i", {For(2, "i", {})}), "already the index"},
      {"sequential { " + List("body", {For(2, "i", {}), Conditional("i", {{}})}) + "}", "no value outside its body"},
      {"while { predicate: 'i' }", "must be pred[]"},
      {"while { predicate: 'p' body { " + Fill("p", "false") + " } }", "predicate \"p\" is read before"},
      {Conditional("p", {}), "no branches"},
      {Conditional("p", {{}, {}, {}}), "at most 2"},
      {"infeed { buffer: 't' }", "no queue"},
      {"sequential { body { infeed { queue: 'q' buffer: 't' } } body { outfeed { queue: 'q' buffer: 't' } } }", "both"},
      {"sequential { body { infeed { queue: 'q' buffer: 't' } } body { infeed { queue: 'q' buffer: 'small' } } }",
       "f32[2] here but f32[4]"},
      {"custom_call { target: 'f' args { s32: 1 } }", "attributes"},
  };
  for (const auto& [text, cause] : cases)
    EXPECT_TRUE(Fails(Verify(kHead + more + Thunks({text})), {"thunks[0]", cause})) << text;
}

TEST(VerifierTest, ATripMayReadWhatOnlyEarlierTripsWrite) {
  EXPECT_EQ(Verify(kHead + Thunks({For(3, "i", {Conditional("i", {{}, {Copy("half", "small")}}), Copy("in", "t")})})),
            absl::OkStatus());
}

}  // namespace
}  // namespace thunkrt::testing
