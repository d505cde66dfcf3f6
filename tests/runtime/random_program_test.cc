#include <functional>
#include <random>

#include "tests/support/harness.h"
#include "tests/support/programs.h"

namespace thunkrt::testing {
namespace {

// Seeded nested programs over overlapping byte ranges, each with a plain interpreter of its own as the reference.
class RandomProgram {
 public:
  static constexpr int kWords = 16;
  using State = std::map<std::string, std::vector<uint32_t>>;

  explicit RandomProgram(int seed) : random_(seed) {
    for (const char* name : {"a", "b", "c"}) declarations_ += Declare(name, "u32[16]", "IN_OUT");
    const Sequence top = MakeSequence({"a", "b", "c"}, 0);
    text = declarations_ + Source(kKernels) + Thunks(top.thunks);
    interpret = top.run;
  }

  std::string text;
  std::function<void(State&)> interpret;

 private:
  static constexpr std::string_view kKernels = R"(
    __global__ void mix(const unsigned* from, int from_words, unsigned* to, int to_words, int keep) {
      thunkrt::WaitForInputs();
      unsigned sum = 1;
      for (int i = 0; i < from_words; ++i) sum = sum * 31 + from[i];
      for (int i = 0; i < to_words; ++i) to[i] = (keep ? to[i] * 7 : 0) + (sum >> 3) + i;
    }
    __global__ void choose(const unsigned* from, int* index) { *index = *from % 4; }
    __global__ void count_down(int* left, bool* more) {
      thunkrt::WaitForInputs();
      *more = (*left)-- > 0;
    })";

  struct Sequence {
    std::vector<std::string> thunks;
    std::function<void(State&)> run;
  };
  struct Range {
    std::string view;
    std::string buffer;
    int start;
    int words;
  };

  int Below(int bound) { return static_cast<int>(random_() % bound); }

  std::string NewTemporary(std::string_view type) {
    std::string name = absl::StrCat("t", names_++);
    declarations_ += Declare(name, type);
    return name;
  }

  Range NewRange(const std::string& buffer, int words) {
    const Range range{absl::StrCat("v", names_++), buffer, Below(kWords - words + 1), words};
    declarations_ += View(range.view, absl::StrCat("u32[", words, "]"), buffer, 4 * range.start);
    return range;
  }

  static Sequence Mix(const Range& from, const Range& to, bool keep) {
    return {{Waiting("mix", absl::StrCat("{read: '", from.view, "'}, {s32: ", from.words, "}, {",
                                         keep ? "read_write" : "write", ": '", to.view, "'}, {s32: ", to.words,
                                         "}, {s32: ", keep, "}"))},
            [=](State& state) {
              uint32_t sum = 1;
              for (int i = 0; i < from.words; ++i) sum = sum * 31 + state[from.buffer][from.start + i];
              state[to.buffer].resize(kWords);
              uint32_t* words = &state[to.buffer][to.start];
              for (int i = 0; i < to.words; ++i) words[i] = (keep ? words[i] * 7 : 0) + (sum >> 3) + i;
            }};
  }

  Sequence MakeLeaf(std::vector<std::string>& live) {
    const auto any = [&] { return live[Below(static_cast<int>(live.size()))]; };
    const Range from = NewRange(any(), 1 + Below(kWords));
    const int kind = Below(8);
    if (kind < 3) return Mix(from, NewRange(live.emplace_back(NewTemporary("u32[16]")), kWords), /*keep=*/false);
    const Range to = NewRange(any(), kind == 3 ? from.words : 1 + Below(6));
    if (kind == 3 && to.buffer != from.buffer) {
      return {{Copy(from.view, to.view)}, [=](State& state) {
                std::copy_n(&state[from.buffer][from.start], to.words, &state[to.buffer][to.start]);
              }};
    }
    if (kind == 4)
      return {{Fill(to.view, "5")}, [=](State& state) { std::fill_n(&state[to.buffer][to.start], to.words, 5); }};
    return Mix(from, to, /*keep=*/true);
  }

  Sequence MakeFor(const std::vector<std::string>& live, int depth) {
    const int count = depth == 0 && Below(2) == 0 ? 17 + Below(10) : Below(4);
    const std::string index = NewTemporary("s32[]");
    const Sequence stamp = Mix({index, index, 0, 1}, NewRange(live.back(), 2), /*keep=*/true);
    Sequence body = MakeSequence(live, depth + 1);
    body.thunks.push_back(stamp.thunks[0]);
    return {{For(count, index, body.thunks)}, [=](State& state) {
              for (uint32_t trip = 0; trip < count; ++trip) {
                state[index] = {trip};
                body.run(state);
                stamp.run(state);
              }
            }};
  }

  // A While or Conditional on a number from 0 to 3 that comes from the data.
  Sequence MakeDataDependent(const std::vector<std::string>& live, int depth, bool loop) {
    const Range from = NewRange(live[Below(static_cast<int>(live.size()))], 1);
    const std::string number = NewTemporary("s32[]");
    const Sequence first = MakeSequence(live, depth + 1);
    const Sequence second = loop ? Sequence() : MakeSequence(live, depth + 1);
    return {{Launch("choose", absl::StrCat("{read: '", from.view, "'}, {write: '", number, "'}")),
             loop ? CountedWhile(number, NewTemporary("pred[]"), first.thunks)
                  : Conditional(number, {first.thunks, {}, second.thunks})},
            [=](State& state) {
              const uint32_t value = state[from.buffer][from.start] % 4;
              for (uint32_t trip = 0; trip < (loop ? value : value == 0); ++trip) first.run(state);
              if (!loop && value >= 2) second.run(state);
            }};
  }

  // `live` are the buffers that hold a value here.
  Sequence MakeSequence(std::vector<std::string> live, int depth) {
    std::vector<Sequence> parts;
    for (int count = depth == 0 ? 25 : Below(7); count > 0; --count) {
      const int kind = depth < 3 ? Below(12) : 3;
      parts.push_back(kind == 0  ? MakeFor(live, depth)
                      : kind < 3 ? MakeDataDependent(live, depth, kind == 1)
                                 : MakeLeaf(live));
    }
    Sequence sequence{.run = [parts](State& state) {
      for (const Sequence& part : parts) part.run(state);
    }};
    for (const Sequence& part : parts)
      sequence.thunks.insert(sequence.thunks.end(), part.thunks.begin(), part.thunks.end());
    return sequence;
  }

  std::mt19937 random_;
  std::string declarations_;
  int names_ = 0;
};

class RandomProgramTest : public ProgramTest {};
ON_EVERY_TARGET(RandomProgramTest);

TEST_P(RandomProgramTest, GivesWhatRunningInOrderGives) {
  for (int seed = 0; seed < 200; ++seed) {
    const RandomProgram program(seed);
    const auto executor = Must(Load(program.text, {.overlap = seed % 8 != 0,
                                                   .unroll = seed % 8 != 1,
                                                   .dependent_launch = seed % 8 != 2,
                                                   .compact_arena = seed % 3 == 0}));
    RandomProgram::State state;
    Arrays arrays;
    for (const char* name : {"a", "b", "c"}) {
      for (uint32_t i = 0; i < RandomProgram::kWords; ++i) state[name].push_back(i * name[0] + seed);
      arrays.emplace(name, Array<uint32_t>("u32[16]", state[name]));
    }
    std::vector<Arguments> to_move_the_addresses;
    for (int run = 0; run < 2; ++run) {
      arrays = Must(RunOnce(*executor, arrays));
      program.interpret(state);
      for (const auto& [name, array] : arrays)
        ASSERT_EQ(Values<uint32_t>(array), state[name]) << "seed " << seed << ", run " << run;
      to_move_the_addresses.push_back(Must(Arguments::Allocate(*executor)));
    }
  }
}

}  // namespace
}  // namespace thunkrt::testing
