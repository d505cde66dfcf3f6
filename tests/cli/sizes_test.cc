// Programs with run-time sizes and weights files.
#include <fstream>

#include "absl/strings/str_replace.h"
#include "tests/cli/workspace.h"

namespace thunkrt::testing {
namespace {

// y is x without its first `skip` rows.
constexpr std::string_view kTail = R"(
  sizes { name: "n" max: 100 }
  sizes { name: "skip" max: 50 at_most: "n" }
  buffers { name: "x" type: "f32[n,2]" role: INPUT }
  buffers { name: "y" type: "f32[n-skip,2]" role: OUTPUT }
  buffers { name: "tail" type: "f32[n-skip,2]" view { of: "x" offset_expr: "8 * skip" } }
  thunks { copy { from: "tail" to: "y" } }
  version: 1)";

// Adds up the last byte of each of the three rows of "w".
std::string SumOfEnds(int64_t row) {
  return absl::StrReplaceAll(R"(
    buffers { name: "sum" type: "s32[]" role: IN_OUT }
    buffers { name: "i" type: "s32[]" }
    buffers { name: "w" type: "u8[3,ROW]" role: CONSTANT tensor { file: "w.safetensors" name: "model.w" } }
    buffers { name: "end" type: "u8[]" view { of: "w" offset: LAST index: "i" step: ROW } }
    modules { name: "m" source: "__global__ void add(const uint8_t* end, int* sum) { *sum += *end; }" }
    thunks { for { count: 3 index: "i" body { kernel { module: "m" name: "add" launch { grid: 1 block: 1 }
                                                       args { read: "end" } args { read_write: "sum" } } } } }
    version: 1)",
                             {{"ROW", absl::StrCat(row)}, {"LAST", absl::StrCat(row - 1)}});
}

// A sparse file of rows that end in 1, 2 and 3. They are aligned to 16 bytes, so a kernel reads them in place.
void WriteRows(const std::string& path, int64_t row, std::string_view name = "model.w") {
  std::string header =
      absl::StrCat("{\"", name, R"(":{"dtype":"U8","shape":[3,)", row, R"(],"data_offsets":[0,)", 3 * row, "]}}");
  header.resize(120, ' ');
  std::ofstream file(path);
  file << std::string_view("\x78\0\0\0\0\0\0\0", 8) << header;
  for (char end = 1; end <= 3; ++end) file.seekp(row - 1, std::ios::cur).put(end);
}

class CliSizesTest : public CliTest {
 protected:
  const std::string tail_ = Write("tail.txtpb", kTail);
  const std::string x_ = Save("x.npy", "f32[3,2]", "[[1,2],[3,4],[5,6]]");
  const std::string sum_ = Write("sum.txtpb", SumOfEnds(8));
  const std::string weights_ = Path("w.safetensors");
};

TEST_F(CliSizesTest, ASizeIsGivenOrIsADimensionOfAnInput) {
  for (const std::string& x : {x_, "x=" + x_, std::string(" [ [1,2], [3,4], [5,6] ]")}) {
    EXPECT_TRUE(Ends(Cli("run", tail_, {"--input", x, "--input", "skip=1", "--expect", "[[3,4],[5,6]]"}), 0,
                     {"sizes: n = 3, skip = 1", "y: f32[2,2]", "y matches"}));
  }
  EXPECT_TRUE(Ends(Cli("run", tail_, {"--input", "n=37", "--input", "skip=30", "--input", "5", "--expect", "5"}), 0,
                   {"y: f32[7,2]"}));
  EXPECT_TRUE(Ends(Cli("run", tail_, {"--input", "[]", "--input", "skip=0"}), 0, {"y: f32[0,2]"}));
}

TEST_F(CliSizesTest, RefusesSizesThatAreMissingOutOfBoundsOrContradicted) {
  const auto run = [&](const std::string& x, const std::string& size) {
    return Cli("run", tail_, {"--input", x, "--input", size});
  };
  EXPECT_TRUE(Ends(run(x_, "n=3"), 2, {"no value for size \"skip\" (0 to 50)", "--input skip=VALUE"}));
  EXPECT_TRUE(Ends(run("x=1", "skip=0"), 2, {"no value for size \"n\""}));
  EXPECT_TRUE(Ends(run(x_, "skip=4"), 2, {"\"skip\"", "4"}));
  EXPECT_TRUE(Ends(run(x_, "skip=-1"), 2, {"\"skip\"", "-1"}));
  EXPECT_TRUE(Ends(run(x_, "skip=1.5"), 2, {"--input for \"skip\"", "1.5"}));
  EXPECT_TRUE(Ends(run(x_, "1"), 2, {"one value too many", "x (f32[n,2]), n (a size)"}));
  EXPECT_TRUE(Ends(run(Save("long.npy", "f32[101,2]", "0"), "skip=0"), 2, {"\"n\"", "101", "100"}));
  EXPECT_TRUE(Ends(run("[1,2]", "skip=0"), 2, {"the array is f32[2] but the buffer is f32[n,2]"}));
  EXPECT_TRUE(Ends(run(Path("none.npy"), "skip=0"), 2, {"--input for \"x\"", "none.npy"}));
  EXPECT_TRUE(
      Ends(Cli("run", tail_, {"--input", x_, "--input", "n=2", "--input", "skip=0"}), 2, {"f32[3,2]", "f32[2,2]"}));
  for (const char* command : {"bench", "check", "profile"}) EXPECT_TRUE(Ends(Cli(command, tail_), 2, {"size \"n\""}));
}

TEST_F(CliSizesTest, EveryCommandTakesSizes) {
  const Words sizes = {"--input", "n=7", "--input", "skip=2"};
  EXPECT_TRUE(Ends(Cli("check", tail_, sizes), 0, {"no mistake found"}));
  EXPECT_TRUE(Ends(Cli("profile", tail_, sizes), 0, {"thunks[0] copy"}));
  EXPECT_TRUE(Ends(Cli("bench", tail_, {"--input", x_, "--input", "skip=2", "--runs", "1", "--json"}), 0,
                   {"\"n\": 3", "\"skip\": 2"}));
  EXPECT_TRUE(Ends(Cli("explain", tail_, sizes), 0, {"sizes: n = 7, skip = 2"}));
  EXPECT_TRUE(Ends(Cli("explain", tail_), 0, {"sizes: n = 100, skip = 50"}));
  EXPECT_TRUE(Ends(Cli("inspect", tail_), 0, {"n: 0 to 100, shown at 100", "f32[n-skip,2] = f32[50,2]"}));
  EXPECT_TRUE(Ends(Cli("inspect", tail_, {"--input", "n=7"}), 0, {"skip: 0 to 50 and at most n, shown at 7"}));
  const std::string bounded =
      Write("b.txtpb", "sizes { name: 'n' max: 8 } sizes { name: 'past' max: 7 at_most: '8-n' } version: 1");
  EXPECT_TRUE(Ends(Cli("explain", bounded, {"--input", "past=3"}), 0, {"sizes: n = 0, past = 3"}));
  EXPECT_TRUE(Ends(Cli("explain", bounded, {"--input", "n=20"}), 2, {"\"n\" is 20 but must be from 0 to 8"}));
}

TEST_F(CliSizesTest, OnlyARunNeedsTheWeightsAndItNamesTheTensor) {
  const Finished inspected = Cli("inspect", sum_);
  EXPECT_TRUE(Ends(inspected, 0, {"tensor model.w of ", "view of w at byte 7 + 8 * i", "launches add"}));
  EXPECT_THAT(inspected.err, ::testing::HasSubstr("a run would be refused: constant \"w\" needs tensor \"model.w\""));
  std::filesystem::create_directory(Path("packed"));
  EXPECT_TRUE(Ends(Thunkrt({"pack", sum_, "-o", Path("packed/sum.txtpb")}), 0));
  EXPECT_THAT(Must(ReadFile(Path("packed/sum.txtpb"))), ::testing::HasSubstr("\"../w.safetensors\""));

  const auto run = [&] { return Cli("run", Path("packed/sum.txtpb"), {"--input", "10", "--expect", "16"}); };
  EXPECT_TRUE(Ends(run(), 2, {"\"model.w\"", "w.safetensors", "No such file"}));
  WriteRows(weights_, 8, "other");
  EXPECT_TRUE(Ends(run(), 2, {"\"model.w\"", "w.safetensors"}));
  WriteRows(weights_, 9);
  EXPECT_TRUE(Ends(run(), 2, {"\"model.w\"", "[3,9]", "[3,8]"}));
  WriteRows(weights_, 8);
  EXPECT_TRUE(Ends(run(), 0));
  EXPECT_EQ(Cli("inspect", sum_).err, "");
  for (const int bytes : {151, 50, 0}) {
    std::filesystem::resize_file(weights_, bytes);
    EXPECT_TRUE(Ends(run(), 2, {"\"model.w\"", "w.safetensors"})) << bytes;
  }
}

TEST_F(CliSizesTest, ThreeGibibytesOfWeightsAreReadInPlace) {
  const auto peak_with = [&](int64_t row) {
    WriteRows(weights_, row);
    const Finished finished = Cli("run", Write("sum.txtpb", SumOfEnds(row)), {"--input", "0", "--expect", "6"});
    EXPECT_TRUE(Ends(finished, 0));
    return finished.peak_bytes;
  };
  const int64_t small = peak_with(8);
  ASSERT_GT(small, 0);
  EXPECT_LT(peak_with(int64_t{1} << 30) - small, 64 << 20);
}

}  // namespace
}  // namespace thunkrt::testing
