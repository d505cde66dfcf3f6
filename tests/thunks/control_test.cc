#include "tests/support/harness.h"
#include "tests/support/programs.h"

namespace thunkrt::testing {
namespace {

using ::testing::ElementsAre;

class ControlTest : public ProgramTest {};
ON_EVERY_TARGET(ControlTest);

uint64_t Fold(uint64_t hash, int64_t value) { return hash * 1000003 + value + 1; }

std::string FoldIn(std::string_view index, std::string_view type = "int") {
  return Waiting(absl::StrCat("fold<", type, ">"), absl::StrCat("{read: '", index, "'}, {read_write: 'hash'}"));
}

TEST_P(ControlTest, ForGivesEachTripItsIndexInOrder) {
  for (const bool unroll : {true, false}) {
    for (const int count : {0, 1, 2, 16, 17, 18, 97, 194, 1000}) {
      uint64_t expected = 0;
      for (int i = 0; i < count; ++i) expected = Fold(expected, i);
      const std::string program = Declare("hash", "u64[]", "IN_OUT") + Declare("i", "s32[]") + Source() +
                                  Thunks({For(count, "i", {FoldIn("i")})});
      EXPECT_THAT(Values<uint64_t>(Must(Run(program, {}, {.unroll = unroll})).at("hash")), ElementsAre(expected))
          << count;
    }
  }
}

TEST_P(ControlTest, NestedForsKeepTheirOwnIndices) {
  for (const auto [outer, inner] : {std::array{3, 4}, {3, 40}, {40, 3}, {20, 30}}) {
    uint64_t expected = 0;
    for (int i = 0; i < outer; ++i) {
      for (int j = 0; j < inner; ++j) expected = Fold(Fold(expected, i), j);
    }
    const std::string program = Declare("hash", "u64[]", "IN_OUT") + Declare("i", "s32[]") + Declare("j", "s64[]") +
                                Source() +
                                Thunks({For(outer, "i", {For(inner, "j", {FoldIn("i"), FoldIn("j", "int64_t")})})});
    EXPECT_THAT(Values<uint64_t>(Must(Run(program)).at("hash")), ElementsAre(expected)) << outer << "x" << inner;
  }
}

TEST_P(ControlTest, AForIndexChoosesABranch) {
  const std::string program =
      Declare("x", "s32[]", "IN_OUT") + Declare("i", "s32[]") + Source() +
      Thunks(
          {For(50, "i", {Conditional("i", {{Add("x", 1000)}, {}, {"sequential { body { " + Add("x", 1) + " } }"}})})});
  EXPECT_THAT(Values<int>(Must(Run(program)).at("x")), ElementsAre(1048));
}

TEST_P(ControlTest, OneRecordingServesAnyNumberOfTrips) {
  const auto executor =
      Must(Load(Declare("n", "s32[]", "IN_OUT") + Declare("x", "s32[]", "IN_OUT") + Declare("more", "pred[]") +
                Source() + Thunks({CountedWhile("n", "more", {Add("x", 1)})})));
  for (const int trips : {0, 2, 100, 0}) {
    const Arrays results =
        Must(RunOnce(*executor, {{"n", Array<int>("s32[]", {trips})}, {"x", Literal("s32[]", "5")}}));
    EXPECT_THAT(Values<int>(results.at("x")), ElementsAre(5 + trips));
  }
  EXPECT_EQ(executor->counters().recordings, recorded() ? 1 : 0);
  EXPECT_EQ(executor->counters().graph_launches, recorded() ? 4 : 0);
  EXPECT_EQ(executor->counters().host_round_trips, recorded() ? 0 : 106);
}

TEST_P(ControlTest, NestedWhilesFollowNewAddresses) {
  const auto executor = Must(Load(
      Declare("x", "s32[3]", "IN_OUT") + Declare("a", "s32[]") + Declare("b", "s32[]") + Declare("p", "pred[]") +
      Declare("q", "pred[]") + Source() +
      Thunks({Fill("a", "3"), CountedWhile("a", "p", {Fill("b", "4"), CountedWhile("b", "q", {Add("x", 1, 3)})})})));
  std::vector<Arguments> sets;
  for (int run = 0; run < 3; ++run) {
    Must(sets.emplace_back(Must(Arguments::Allocate(*executor))).Set("x", Array<int>("s32[3]", {run, 10, 20})));
  }
  for (const Arguments& set : sets) Must(executor->Run(set.bindings()));
  Must(executor->Wait());
  for (int run = 0; run < 3; ++run) EXPECT_THAT(Values<int>(Must(sets[run].Get("x"))), ElementsAre(run + 12, 22, 32));
}

TEST_P(ControlTest, APredicateIsOneByte) {
  const auto executor = Must(Load(
      Declare("word", "u8[4]", "INPUT") + View("p", "pred[]", "word", 0) + Declare("y", "s32[]", "OUTPUT") + Source() +
      Thunks({Conditional("p", {{Fill("y", "10")}, {Fill("y", "20")}}), Conditional("p", {{Add("y", 1)}})})));
  for (const auto& [word, expected] : {std::pair{"[0,255,255,255]", 20}, {"[1,255,255,255]", 11}, {"[2,0,0,0]", 11}}) {
    EXPECT_THAT(Values<int>(Must(RunOnce(*executor, {{"word", Literal("u8[4]", word)}})).at("y")),
                ElementsAre(expected))
        << word;
  }
}

TEST_P(ControlTest, AnIndexOutOfRangeTakesTheLastBranch) {
  const auto executor = Must(Load(Declare("i", "s32[]", "INPUT") + Declare("y", "s32[]", "OUTPUT") + Source() +
                                  Thunks({Conditional("i", {{Fill("y", "0")}, {Fill("y", "10")}, {Fill("y", "20")}}),
                                          Conditional("i", {{Add("y", 1)}})})));
  for (const auto [index, expected] : {std::array{-1, 21}, {0, 1}, {1, 11}, {2, 21}, {7, 21}}) {
    EXPECT_THAT(Values<int>(Must(RunOnce(*executor, {{"i", Array<int>("s32[]", {index})}})).at("y")),
                ElementsAre(expected))
        << index;
  }
}

TEST_P(ControlTest, ALongScanWritesEveryRow) {
  const std::string head =
      Declare("rows", "f32[100000,16]", "OUTPUT") + Declare("i", "s32[]") + Declare("more", "pred[]") + Source(R"(
    __global__ void row(const int* i, float* rows) {
      thunkrt::WaitForInputs();
      rows[*i * 16 + threadIdx.x] = *i * 16 + threadIdx.x;
    }
    __global__ void next(int* i, bool* more) { *more = ++*i < 100000; })");
  const std::string row = Waiting("row", "{read: 'i'}, {read_write: 'rows'}", "grid: 1 block: 16");
  const std::string as_while = "while { " + List("condition", {Launch("next", "{read_write: 'i'}, {write: 'more'}")}) +
                               "predicate: 'more' " + List("body", {row}) + "}";
  for (const std::string& thunks : {Thunks({For(100000, "i", {row})}), Thunks({Fill("i", "-1"), as_while})}) {
    const std::vector<float> rows = Values<float>(Must(Run(head + thunks)).at("rows"));
    int wrong = 0;
    for (int i = 0; i < rows.size(); ++i) wrong += rows[i] != i;
    EXPECT_EQ(wrong, 0);
  }
}

TEST_P(ControlTest, NestsToTheLimit) {
  std::string thunk = Add("x", 1);
  for (int depth = 0; depth < kMaxNesting; ++depth)
    thunk = depth % 2 ? For(1, "", {thunk}) : Conditional("yes", {{thunk}});
  const std::string program =
      Declare("x", "s32[]", "IN_OUT") + Declare("yes", "pred[]") + Source() + Thunks({Fill("yes", "true"), thunk});
  EXPECT_THAT(Values<int>(Must(Run(program)).at("x")), ElementsAre(1));
}

TEST_P(ControlTest, ConditionsThatWouldMultiplyWithoutBoundAreRefused) {
  std::string thunk = Fill("p", "false");
  for (int depth = 0; depth < 40; ++depth) thunk = absl::StrCat("while { predicate: 'p' condition { ", thunk, " } }");
  EXPECT_TRUE(Fails(Load(Declare("p", "pred[]") + Thunks({thunk})), {"limit of 2000000"}));
}

}  // namespace
}  // namespace thunkrt::testing
