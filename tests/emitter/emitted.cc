#include "tests/emitter/emitted.h"

#include <google/protobuf/text_format.h>

#include "absl/strings/match.h"
#include "emitter/hlo/emit.h"
#include "format/compare.h"
#include "format/program.pb.h"

namespace thunkrt::testing {
namespace {

absl::StatusOr<ProgramPtr> Verify(absl::StatusOr<proto::Program> program) {
  THUNKRT_RETURN_IF_ERROR(program.status());
  THUNKRT_ASSIGN_OR_RETURN(const ProgramFile file, AdoptProgram(*std::move(program)));
  return Program::Create(file);
}

std::string OutlineOfList(const ThunkList& thunks) {
  std::string text;
  for (const auto& thunk : thunks) {
    absl::StrAppend(&text, text.empty() ? "" : " ", thunk->kind());
    for (const Thunk::Children& list : thunk->children()) absl::StrAppend(&text, "{", OutlineOfList(list.thunks), "}");
  }
  return text;
}

}  // namespace

std::string Hlo(std::string_view entry, std::string_view before, std::string_view header) {
  constexpr std::string_view kCombiners[][3] = {
      {"add", "f32", "add"}, {"max", "f32", "maximum"}, {"add_s32", "s32", "add"}};
  std::string text = absl::StrCat("HloModule m", header, " ");
  for (const auto& [name, type, opcode] : kCombiners) {
    if (!absl::StrContains(absl::StrCat(entry, before), absl::StrCat("=", name))) continue;
    absl::StrAppend(&text, name, " { a = ", type, "[] parameter(0) b = ", type, "[] parameter(1) c = ", type, "[] ",
                    opcode, "(a, b) } ");
  }
  return absl::StrCat(text, before, " ENTRY main {\n", entry, "\n}");
}

absl::StatusOr<ProgramPtr> Emit(std::string_view text, const HloOptions& options) {
  return Verify(EmitHlo(text, "m.hlo", options));
}

absl::StatusOr<ProgramPtr> Finish(ProgramBuilder builder) { return Verify(std::move(builder).Build()); }

std::string EmitText(std::string_view text, const HloOptions& options) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::string printed;
  printer.PrintToString(Must(EmitHlo(text, "m.hlo", options)), &printed);
  return printed;
}

std::string Outline(const ProgramPtr& program) { return OutlineOfList(program->thunks()); }

int64_t SourceBytes(const ProgramPtr& program) {
  int64_t bytes = 0;
  for (const Module& module : program->scope().modules()) bytes += std::ssize(module.code.source.text);
  return bytes;
}

Arrays InputsFor(const Program& program) {
  Arrays inputs;
  uint32_t seed = 1;
  for (const Buffer* buffer : program.parameters()) {
    if (buffer->role == Role::kOutput) continue;
    HostArray array(buffer->shape);
    for (int64_t i = 0; i < buffer->shape.elements(); ++i) {
      const uint32_t random = (seed = seed * 1664525 + 1013904223) >> 16;
      array.Set(i, IsInteger(buffer->shape.type) ? random % 5 - 1.0 : random % 9 / 8.0 - 0.5);
    }
    inputs.emplace(buffer->name, std::move(array));
  }
  return inputs;
}

void ExpectClose(const Arrays& got, const Arrays& want) {
  ASSERT_EQ(got.size(), want.size());
  for (const auto& [name, array] : want) {
    const double tolerance = IsInteger(array.shape().type) ? 0 : 1e-4;
    EXPECT_EQ(FindDifference(got.at(name), array, {tolerance, tolerance / 10}), std::nullopt) << name;
  }
}

Arrays HloTest::RunHlo(std::string_view text, const HloOptions& options) const {
  const ProgramPtr program = Must(Emit(text, options));
  return Must(RunOnce(*Must(Load(program)), InputsFor(*program)));
}

void HloTest::Check(std::string_view text, const std::vector<std::string>& inputs,
                    const std::vector<std::string>& results) const {
  for (const HloOptions& options : {HloOptions{}, WithoutOptimisations({})}) {
    SCOPED_TRACE(options.fuse ? "optimised" : "plain");
    const ProgramPtr program = Must(Emit(text, options));
    Arrays given;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Buffer& buffer = *program->parameters().at(i);
      given.emplace(buffer.name, Literal(buffer.shape.ToString(), inputs[i]));
    }
    const Arrays got = Must(RunOnce(*Must(Load(program)), given));
    ASSERT_EQ(got.size(), results.size());
    auto want = results.begin();
    for (const auto& [name, array] : got) {
      EXPECT_EQ(FindDifference(array, Literal(array.shape().ToString(), *want++), {1e-6, 0}), std::nullopt) << name;
    }
  }
}

}  // namespace thunkrt::testing
