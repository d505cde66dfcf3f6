// Loops and branches that do not depend on one another. Without ChainConditionals() the first three tests hang an H100.

#include <random>

#include "tests/robustness/seeds.h"
#include "tests/support/harness.h"
#include "tests/support/programs.h"

namespace thunkrt::testing {
namespace {

constexpr std::string_view kSparseKernels = R"(
    // Folds a range of words into another word, and draws a number below `bound` from that.
    __global__ void fold(const unsigned* from, int words, unsigned* to, int* number, int bound) {
      thunkrt::WaitForInputs();
      unsigned sum = *to + 1;
      for (int i = 0; i < words; ++i) sum = sum * 31 + from[i];
      *to = sum * 2654435761u;
      *number = (*to >> 16) % bound;
    }
    __global__ void count_down(int* left, bool* more) {
      thunkrt::WaitForInputs();
      *more = --*left >= 0;
    })";

// Each thunk has words of its own in one buffer, and reads those of few others. So its graph is wide, where in a
// RandomProgram most loops and branches depend on one another.
class SparseProgram {
 public:
  explicit SparseProgram(int seed) : random_(seed) {
    // The first holds every kernel, so that they are compiled once.
    const std::string first = For(0, "", {Fold(0, 0, 1), CountedWhile(Word("s32[]", 1), NewWord("pred[]"), {})});
    const std::string thunks = Thunks({first}) + Thunks(MakeBlock(0));
    text_ = Declare("all", absl::StrCat("u32[", words_, "]"), "IN_OUT") + views_ + Source(kSparseKernels) + thunks;
  }

  const std::string& text() const { return text_; }
  HostArray Zeros() const { return Literal(absl::StrCat("u32[", words_, "]"), "0"); }

 private:
  int Below(int bound) { return static_cast<int>(random_() % bound); }

  std::string Word(std::string_view type, int word) {
    std::string name = absl::StrCat("v", names_++);
    views_ += View(name, type, "all", 4 * word);
    return name;
  }
  std::string NewWord(std::string_view type) { return Word(type, words_++); }

  // Its number is in the last word.
  std::string Fold(int first, int count, int bound) {
    const std::string from = Word(absl::StrCat("u32[", count, "]"), first);
    const std::string to = NewWord("u32[]");
    return Waiting("fold", absl::StrCat("{read: '", from, "'}, {s32: ", count, "}, {read_write: '", to, "'}, {write: '",
                                        NewWord("s32[]"), "'}, {s32: ", bound, "}"));
  }

  std::vector<std::string> MakeBlock(int depth) {
    std::vector<std::string> thunks;
    std::vector<int> starts = {words_};
    for (int i = 0, count = depth == 0 ? 6 : Below(7 - depth); i < count; ++i) {
      const int first = Below(i + 1), last = std::min(i, first + Below(5));
      const int kind = depth < 4 ? Below(4 + depth) : 3;
      thunks.push_back(Fold(starts[first], starts[last] - starts[first], kind == 2 ? 2 : 3));
      if (kind < 3) thunks.push_back(MakeControl(kind, depth + 1));
      starts.push_back(words_);
    }
    return thunks;
  }

  // A While, or a Conditional on an index or a predicate, on the number that was drawn last.
  std::string MakeControl(int kind, int depth) {
    const std::string number = Word(kind == 2 ? "pred[]" : "s32[]", words_ - 1);
    const std::vector<std::string> body = MakeBlock(depth);
    if (kind == 0) return CountedWhile(number, NewWord("pred[]"), body);
    return kind == 1 ? Conditional(number, {body, {}, MakeBlock(4)}) : Conditional(number, {body, MakeBlock(4)});
  }

  std::mt19937 random_;
  int words_ = 0, names_ = 0;
  std::string views_, text_;
};

class SideBySideTest : public ProgramTest {};
ON_EVERY_TARGET(SideBySideTest);

TEST_P(SideBySideTest, SparseProgramsAgreeWithStreamMode) {
  if (!recorded()) GTEST_SKIP() << "it covers both modes";
  ForEachSeed(20, [&](int seed) {
    const SparseProgram program(seed);
    const auto graph = Must(Load(program.text(), {.dependent_launch = seed % 4 != 0}));
    const auto executable = Must(Executable::Load(Must(Program::FromText(program.text() + "version: 1")), device()));
    const auto stream = Must(Executor::Create(executable, {.mode = Mode::kStream}));
    Arrays state = {{"all", program.Zeros()}};
    for (int run = 0; run < 4; ++run) {
      const Arrays want = Must(RunOnce(*stream, state));
      ASSERT_NE(want.at("all"), state.at("all"));
      state = Must(RunOnce(*graph, state));
      ASSERT_EQ(state.at("all"), want.at("all")) << "run " << run;
    }
  });
}

TEST_P(SideBySideTest, TwoIdleLoopsInALoopEnd) {
  std::string text = Source() + Declare("left", "s32[]", "IN_OUT") + Declare("go", "pred[]");
  std::vector<std::string> body;
  for (const std::string name : {"a", "b"}) {
    text += Declare(name, "s32[]") + Declare(name + "_go", "pred[]");
    body.insert(body.end(), {Fill(name, "0"), CountedWhile(name, name + "_go", {})});
  }
  const Arrays got = Must(Run(text + Thunks({CountedWhile("left", "go", body)}), {{"left", Literal("s32[]", "1000")}}));
  EXPECT_EQ(got.at("left"), Literal("s32[]", "-1"));
}

TEST_P(SideBySideTest, TwoBranchesAndAKernelInABranchEnd) {
  const std::string text = Source() + Declare("yes", "pred[]", "INPUT") + Declare("all", "s32[3]", "IN_OUT") +
                           View("a", "s32[]", "all", 0) + View("b", "s32[]", "all", 4) + View("c", "s32[]", "all", 8);
  const auto when_yes = [](const std::vector<std::string>& body) { return Conditional("yes", {body, {}}); };
  const std::string outer =
      when_yes({when_yes({Add("a", 1)}), when_yes({Add("b", 2)}), Add("c", 3), Add("all", 10, 3)});
  const Arrays inputs = {{"yes", Literal("pred[]", "true")}, {"all", Literal("s32[3]", "0")}};
  EXPECT_EQ(Must(Run(text + Thunks({outer}), inputs)).at("all"), Literal("s32[3]", "[11,12,13]"));
}

// While other processes use the GPU, this faults if a trip's last kernel may start early (docs/limits.md).
TEST_P(SideBySideTest, LoopsOfManyExecutorsMakeAllTheirTrips) {
  if (!recorded()) GTEST_SKIP() << "the host would drive them one after the other";
  const HostArray trips = Literal("s32[]", on_gpu() ? "20000" : "100");
  const std::string text = Source() + Declare("left", "s32[]", "IN_OUT") + Declare("made", "s32[]", "IN_OUT") +
                           Declare("go", "pred[]") + Thunks({CountedWhile("left", "go", {Add("made", 1)})});
  const auto executable = Must(Executable::Load(Must(Program::FromText(text + "version: 1")), device()));
  std::vector<std::unique_ptr<Executor>> executors;
  std::vector<Arguments> arguments;
  for (int i = 0; i < 32; ++i) {
    arguments.push_back(Must(Arguments::Allocate(*executors.emplace_back(Must(Executor::Create(executable))))));
    Must(arguments[i].Set("left", trips));
  }
  for (size_t i = 0; i < executors.size(); ++i) Must(executors[i]->Run(arguments[i].bindings()));
  for (size_t i = 0; i < executors.size(); ++i) {
    Must(executors[i]->Wait());
    EXPECT_EQ(Must(arguments[i].Get("made")), trips);
  }
}

}  // namespace
}  // namespace thunkrt::testing
