#include <gtest/gtest.h>

#include <cmath>

#include "base/file.h"
#include "format/compare.h"
#include "format/convert.h"
#include "format/element.h"
#include "format/literal.h"
#include "format/npz.h"
#include "tests/support/status.h"

namespace thunkrt::testing {
namespace {

absl::StatusOr<HostArray> Parse(std::string_view type, std::string_view text) {
  return ParseLiteral(text, Must(Shape::Parse(type)));
}
HostArray Of(std::string_view type, std::string_view text) { return Must(Parse(type, text)); }

TEST(HostArray, RoundsToSixteenBitsOnce) {
  const auto rounded = [](ElementType type, double value) {
    HostArray array(Shape{type});
    array.Set(0, value);
    return array.Get(0).real();
  };
  for (const auto& [type, step] : {std::pair{ElementType::kF16, 0x1p-10}, {ElementType::kBF16, 0x1p-7}}) {
    EXPECT_EQ(rounded(type, 1 + step / 2 + 0x1p-40), 1 + step);
    EXPECT_EQ(rounded(type, -1 - 1.5 * step + 0x1p-40), -1 - step);
    EXPECT_EQ(rounded(type, 1 + step / 2), 1);
    EXPECT_EQ(rounded(type, 1e-300), 0);
    EXPECT_EQ(rounded(type, 1e300), INFINITY);
  }
  EXPECT_EQ(rounded(ElementType::kF16, 65520 - 0x1p-20), 65504);
}

TEST(Literal, ReadsListsAndBroadcasts) {
  EXPECT_EQ(Of("s16[2,2]", " [[1, -2],\r\n\t[+3, 4e1,],] ").bytes(), std::string_view("\1\0\xFE\xFF\3\0\50\0", 8));
  EXPECT_EQ(Of("u8[7]", "65").bytes(), "AAAAAAA");
  EXPECT_EQ(Of("pred[4]", "[true,False,1,0]").bytes(), std::string_view("\1\0\1\0", 4));
  EXPECT_EQ(Of("f32[2,0]", "[[],[]]"), Of("f32[2,0]", "1"));
  EXPECT_EQ(Of("f16[]", "1.5").as<uint16_t>()[0], 0x3E00);
  EXPECT_EQ(Of("bf16[]", "-inf").as<uint16_t>()[0], 0xFF80);
  EXPECT_TRUE(std::signbit(Of("f32[]", "-0").as<float>()[0]));
  EXPECT_EQ(Of("c128[]", "(1e-3-2e+2j)").Get(0), std::complex<double>(1e-3, -200));
  EXPECT_EQ(Of("c64[]", "-2j").Get(0), std::complex<double>(0, -2));
}

TEST(Literal, ElementsPrintAsTheyRead) {
  for (const auto& [type, text] : {std::pair{"s64[]", "-9223372036854775808"},
                                   {"u64[]", "18446744073709551615"},
                                   {"f32[]", "0.1"},
                                   {"f32[]", "3.4028235e+38"},
                                   {"f64[]", "5e-324"},
                                   {"f64[]", "nan"},
                                   {"c64[]", "1-infj"},
                                   {"pred[]", "true"}}) {
    EXPECT_EQ(FormatElement(Of(type, text), 0), text);
  }
}

TEST(Literal, RefusesWhatWouldChange) {
  EXPECT_TRUE(Fails(Parse("s8[]", "128"), {"\"128\" does not fit in s8"}));
  EXPECT_TRUE(Fails(Parse("u64[]", "-1"), {"does not fit"}));
  EXPECT_TRUE(Fails(Parse("s64[]", "9007199254740993.0"), {"plain digits"}));
  EXPECT_TRUE(Fails(Parse("s32[]", "1.5"), {"not an integer"}));
  EXPECT_TRUE(Fails(Parse("s32[]", "nan"), {"not an integer"}));
  EXPECT_TRUE(Fails(Parse("f16[]", "1e5"), {"does not fit in f16"}));
  EXPECT_TRUE(Fails(Parse("f64[]", "1e999"), {"does not fit"}));
  EXPECT_TRUE(Fails(Parse("f32[]", "1+2j"), {"imaginary"}));
  EXPECT_TRUE(Fails(Parse("f32[]", ""), {"not a number"}));
  EXPECT_TRUE(Fails(Parse("f32[2]", "1,5"), {"not a number"}));
  EXPECT_TRUE(Fails(Parse("f32[1000000000000]", "[1,2]"), {"2 entries", "f32[1000000000000]"}));
  EXPECT_TRUE(Fails(Parse("f32[2,1]", "[1,2]"), {"expected a list for dimension 1"}));
  EXPECT_TRUE(Fails(Parse("f32[1]", std::string(100000, '[')), {"more than the 1 dimensions"}));
  EXPECT_TRUE(Fails(Parse("f32[2]", "[1,2"), {"closing"}));
  EXPECT_TRUE(Fails(Parse("f32[2]", "[1,2]]"), {"after the literal"}));
}

TEST(Convert, RoundsFloatsAndKeepsIntegersExact) {
  EXPECT_EQ(Must(ConvertArray(Of("f64[3]", "[0.1,inf,-2]"), ElementType::kF32)), Of("f32[3]", "[0.1,inf,-2]"));
  EXPECT_EQ(Must(ConvertArray(Of("s64[]", "9007199254740993"), ElementType::kU64)), Of("u64[]", "9007199254740993"));
  EXPECT_TRUE(Fails(ConvertArray(Of("s64[2,1]", "[[1],[2147483648]]"), ElementType::kS32),
                    {"[1,0]", "2147483648", "does not fit in s32"}));
  EXPECT_TRUE(Fails(ConvertArray(Of("f64[]", "1e300"), ElementType::kF32), {"does not fit in f32"}));
  EXPECT_TRUE(Fails(ConvertArray(Of("f64[]", "0.5"), ElementType::kS32), {"not an integer"}));
}

TEST(Compare, FollowsTheRule) {
  const auto agree = [](const char* type, const char* got, const char* want) {
    return !FindDifference(Of(type, got), Of(type, want), {.rtol = 0.1, .atol = 1});
  };
  EXPECT_TRUE(agree("f64[]", "111", "100"));
  EXPECT_FALSE(agree("f64[]", "111.1", "100"));
  EXPECT_TRUE(agree("f32[2]", "[nan,-inf]", "[nan,-inf]"));
  EXPECT_FALSE(agree("f32[]", "nan", "1"));
  EXPECT_FALSE(agree("f32[]", "1", "nan"));
  EXPECT_FALSE(agree("f32[]", "3e38", "inf"));
  EXPECT_FALSE(agree("f32[]", "-inf", "inf"));
  EXPECT_TRUE(agree("c64[]", "105+5j", "100"));
  EXPECT_FALSE(agree("c64[]", "109+9j", "100"));
  EXPECT_FALSE(agree("s64[]", "9007199254740993", "9007199254740992"));
}

TEST(Compare, SaysWhereAndByHowMuch) {
  EXPECT_EQ(FindDifference(Of("s32[2,2]", "[[1,3],[9,4]]"), Of("s32[2,2]", "[[1,2],[3,4]]")),
            "2 of 4 elements differ; first at [0,1]: got 3, expected 2 (off by 1, allowed 0); "
            "most at [1,0]: got 9, expected 3 (off by 6, allowed 0)");
  EXPECT_EQ(FindDifference(Of("f32[2]", "0"), Of("f64[2]", "0")), "got f32[2], expected f64[2]");
}

TEST(Npy, ReadsAndWritesEveryTypeAsNumpyDoes) {
  const NpzFile file = Must(NpzFile::Open("tests/format/testdata/types.npz"));
  ASSERT_EQ(file.names().size(), 15);
  for (const std::string& type : file.names()) {
    const HostArray want = Of(type + "[2,3]", type == "pred" ? "[[0,0,0],[1,1,1]]" : "[[0,1,2],[3,4,5]]");
    EXPECT_EQ(Must(file.Read(type)), want) << type;
    EXPECT_EQ(Must(ParseNpy(NpyHeader(want.shape()) + std::string(want.bytes()))), want) << type;
  }
  const TemporaryDirectory folder = Must(TemporaryDirectory::Create());
  Must(WriteNpy(Must(ReadNpy("tests/format/testdata/matrix.npy")), folder.path() / "a.npy"));
  EXPECT_EQ(Must(ReadFile(folder.path() / "a.npy")), Must(ReadFile("tests/format/testdata/matrix.npy")));
}

TEST(Npy, ReadsEveryFormThatNumpySaves) {
  const NpzFile file = Must(NpzFile::Open("tests/format/testdata/forms.npz"));
  EXPECT_EQ(Must(file.Read("version2")), Of("f32[2,3]", "[[0,1,2],[3,4,5]]"));
  EXPECT_EQ(Must(file.Read("version3")), Of("f32[2,3]", "[[0,1,2],[3,4,5]]"));
  EXPECT_EQ(Must(file.Read("fortran")), Of("s16[2,3,2]", "[[[0,1],[2,3],[4,5]],[[6,7],[8,9],[10,11]]]"));
  EXPECT_EQ(Must(file.Read("big_endian")), Of("c64[2]", "[1+2j,-0-3j]"));
  EXPECT_EQ(Must(file.Read("scalar")), Of("f64[]", "2.5"));
  EXPECT_EQ(Must(file.Read("empty")), Of("f32[0,5]", "[]"));
  EXPECT_TRUE(Fails(file.Read("objects"), {"forms.npz[\"objects\"]", "Python objects"}));
  EXPECT_TRUE(Fails(file.Read("strings"), {"'<U2' is not supported"}));
  EXPECT_TRUE(Fails(file.Read("records"), {"structured"}));
  EXPECT_TRUE(Fails(file.Read("other"), {"no array \"other\"", "version2"}));
}

TEST(Npy, RefusesDamagedFiles) {
  const std::string whole = Must(ReadFile("tests/format/testdata/matrix.npy"));
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_TRUE(Fails(ParseNpy(whole.substr(0, size)), {size < 6 ? "not a .npy file" : "cut off"})) << size;
  }
  EXPECT_TRUE(Fails(ParseNpy(whole + whole), {"one array per file"}));
  EXPECT_TRUE(Fails(ParseNpy(NpyHeader({ElementType::kF64, {int64_t{1} << 40}}) + "12345678"), {"but 8 follow"}));
  EXPECT_TRUE(Fails(ParseNpy(NpyHeader({ElementType::kF64, {int64_t{1} << 40, int64_t{1} << 40}})), {"limit"}));
  EXPECT_TRUE(Fails(ReadNpy("missing.npy"), {"missing.npy", "No such file"}));
  EXPECT_TRUE(Fails(NpzFile::Open("tests/format/testdata/matrix.npy"), {"not a .npz"}));
}

absl::StatusOr<HostArray> ReadFirst(const std::string& archive) {
  const TemporaryDirectory folder = Must(TemporaryDirectory::Create());
  Must(WriteFile(folder.path() / "a.npz", {archive}));
  const NpzFile file = Must(NpzFile::Open(folder.path() / "a.npz"));
  return file.Read(file.names()[0]);
}

TEST(Npz, RefusesChangedDataAndHugeExpansion) {
  std::string stored = Must(ReadFile("tests/format/testdata/unnamed.npz"));
  stored[stored.find("NUMPY") + 130] ^= 1;
  EXPECT_TRUE(Fails(ReadFirst(stored), {"damaged"}));

  // The top byte of the first entry's full size, in the archive's directory.
  std::string compressed = Must(ReadFile("tests/format/testdata/types.npz"));
  compressed[compressed.find("PK\1\2") + 27] = 0x7F;
  EXPECT_TRUE(Fails(ReadFirst(compressed), {"expands from", "limit"}));
}

TEST(Npz, TheLimitOfExpansionIsForAllThatIsRead) {
  // Each entry says that it is a little over 96 MiB.
  std::string archive = Must(ReadFile("tests/format/testdata/types.npz"));
  for (size_t at = 0; (at = archive.find("PK\1\2", at + 1)) != std::string::npos;) archive[at + 27] = 6;
  const TemporaryDirectory folder = Must(TemporaryDirectory::Create());
  Must(WriteFile(folder.path() / "a.npz", {archive}));
  const NpzFile file = Must(NpzFile::Open(folder.path() / "a.npz"));
  for (const char* name : {"f32", "s32", "f32", "s32"})
    EXPECT_FALSE(absl::IsResourceExhausted(file.Read(name).status()));
  EXPECT_TRUE(Fails(file.Read("f64"), {"expands from", "limit"}));
}

}  // namespace
}  // namespace thunkrt::testing
