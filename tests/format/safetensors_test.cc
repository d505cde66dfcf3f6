#include "format/safetensors.h"

#include <sys/stat.h>

#include "base/file.h"
#include "format/literal.h"
#include "tests/support/status.h"

namespace thunkrt::testing {
namespace {

constexpr const char* kSavedWeights = "tests/format/testdata/weights.safetensors";

class SafetensorsTest : public ::testing::Test {
 protected:
  static HostArray Value(std::string_view type, std::string_view text) {
    return Must(ParseLiteral(text, Must(Shape::Parse(type))));
  }

  // Looks for "w" as f32[2] in a file of these bytes.
  absl::Status Find(std::string_view bytes) const {
    Must(WriteFile(path_, {bytes}));
    const auto file = SafetensorsFile::Open(path_);
    return file.ok() ? (*file)->Find("w", {ElementType::kF32, {2}}).status() : file.status();
  }

  static std::string WithHeader(std::string_view header) {
    const uint64_t length = header.size();
    return std::string(reinterpret_cast<const char*>(&length), 8).append(header).append(8, '\0');
  }

  const std::map<std::string, HostArray> tensors_ = {{"layer.0.w", Value("f32[2,3]", "[[0,1,2],[3,4,5]]")},
                                                     {"half", Value("f16[2]", "[0.5,-2]")},
                                                     {"mask", Value("pred[2]", "[true,false]")},
                                                     {"step", Value("s64[]", "7")},
                                                     {"none", Value("s32[0,3]", "0")},
                                                     {"größe", Value("u8[1]", "200")}};
  const TemporaryDirectory folder_ = Must(TemporaryDirectory::Create());
  const std::filesystem::path path_ = folder_.path() / "w.safetensors";
};

TEST_F(SafetensorsTest, ReadsWhatThePythonPackageAndWeWrite) {
  Must(WriteSafetensors(path_, tensors_));
  for (const std::filesystem::path& path : {std::filesystem::path(kSavedWeights), path_}) {
    const auto file = Must(SafetensorsFile::Open(path));
    for (const auto& [name, array] : tensors_) {
      HostArray read(array.shape());
      Must(file->file().Read(Must(file->Find(name, array.shape())), read.as<char>()));
      EXPECT_EQ(read, array) << name;
    }
  }
}

TEST_F(SafetensorsTest, WritesWholeBlocksAligned) {
  const HostArray block = Value("f32[64]", "1");
  Must(WriteSafetensors(path_, {{"a", Value("u8[3]", "1")}, {"b", block}, {"c", block}}));
  const auto file = Must(SafetensorsFile::Open(path_));
  for (const char* name : {"b", "c"}) {
    EXPECT_EQ(Must(file->Find(name, block.shape())) % 256, 0);
  }
  EXPECT_TRUE(Fails(WriteSafetensors(path_, {{"z", Value("c128[]", "1")}}), {"\"z\"", "c128"}));
  EXPECT_TRUE(Fails(WriteSafetensors(path_, {{"\xFF", block}}), {"cannot name"}));
}

TEST_F(SafetensorsTest, RefusesAFileThatIsCutOffAnywhere) {
  const std::string whole = Must(ReadFile(kSavedWeights));
  for (size_t length = 0; length < whole.size(); ++length) {
    EXPECT_TRUE(Fails(Find(whole.substr(0, length)), {"w.safetensors", "cut off"})) << length;
  }
  EXPECT_TRUE(Fails(Find(whole.substr(0, whole.size() - 1)), {"1 bytes before the end of tensor \"mask\""}));
}

TEST_F(SafetensorsTest, RefusesOtherFilesAndOtherTensors) {
  const auto entry = [](std::string_view dtype, std::string_view shape, std::string_view range) {
    return WithHeader(std::string(R"({"w":{"dtype":)")
                          .append(dtype)
                          .append(R"(,"shape":)")
                          .append(shape)
                          .append(R"(,"data_offsets":)")
                          .append(range)
                          .append("}}"));
  };
  Must(Find(entry(R"("F32")", "[2]", "[0,8]")));
  const std::pair<std::string, std::string_view> cases[] = {
      {"PK\3\4 a PyTorch checkpoint", "not a safetensors file"},
      {"version 1 of a pointer\noid sha256:0", "Git LFS"},
      {WithHeader("{\"w\":"), "not JSON"},
      {WithHeader("{\"w\":" + std::string(1 << 18, '[')), "not JSON"},
      {WithHeader("{}"), "no tensor \"w\""},
      {WithHeader(R"({"w":3})"), "tensor \"w\" no proper"},
      {entry("32", "[2]", "[0,8]"), "no proper"},
      {entry(R"("F32")", "[-2]", "[0,8]"), "no proper"},
      {entry(R"("F32")", "[2]", "[8,0]"), "no proper"},
      {entry(R"("F32")", "[2]", "[0,18446744073709551615]"), "no proper"},
      {entry(R"("F32")", "[2]", "[0,4]"), "has 4 bytes but f32[2] has 8"},
      {entry(R"("F32")", "[1,2]", "[0,8]"), "tensor \"w\" is f32[1,2] but must be f32[2]"},
      {entry(R"("BF16")", "[2]", "[0,4]"), "is bf16[2] but must be f32[2]"},
      {entry(R"("F8_E4M3")", "[2]", "[0,2]"), "is f8e4m3fn[2] but"},
      {entry(R"("F8_E8M0")", "[2]", "[0,2]"), "is f8e8m0fnu[2]"},
      {entry(R"("F6_E2M3")", "[2]", "[0,1]"), "of type F6_E2M3"}};
  for (const auto& [bytes, cause] : cases) EXPECT_TRUE(Fails(Find(bytes), {"w.safetensors", cause})) << cause;
  ASSERT_EQ(mkfifo((folder_.path() / "pipe").c_str(), 0600), 0);
  EXPECT_TRUE(Fails(SafetensorsFile::Open(folder_.path() / "pipe"), {"not a regular file"}));
}

}  // namespace
}  // namespace thunkrt::testing
