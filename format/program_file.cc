#include "format/program_file.h"

#include <climits>

#include "absl/functional/function_ref.h"
#include "base/file.h"
#include "base/status.h"
#include "format/program.pb.h"
#include "format/program_forms.h"
#include "format/schema.h"

namespace thunkrt {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<ProgramFile> Load(const fs::path& path,
                                 absl::FunctionRef<absl::Status(proto::Program&, ProgramFile&)> fill) {
  const auto program = std::make_shared<proto::Program>();
  ProgramFile file{.program = program, .name = path};
  RETURN_IF_ERROR(fill(*program, file));
  RETURN_IF_ERROR(At(file.name, CheckVersion(program->version())));
  RETURN_IF_ERROR(CheckMessages(file));
  RETURN_IF_ERROR(InlineFiles(path.parent_path(), *program, file));
  return file;
}

absl::StatusOr<std::string> Serialize(const proto::Program& program, bool binary) {
  RETURN_IF_ERROR(CheckVersion(program.version()));
  RETURN_IF_ERROR(CheckWritable(program));
  if (program.ByteSizeLong() < INT_MAX) {
    std::string bytes = binary ? program.SerializeAsString() : WriteText(program);
    if (bytes.size() < INT_MAX) return bytes;
  }
  return absl::ResourceExhaustedError("a program's file is limited to 2 GiB; make its large constants inputs");
}

}  // namespace

std::string ProgramFile::Where(const void* message) const {
  const auto found = lines.find(message);
  return found == lines.end() ? name : absl::StrCat(name, ":", found->second);
}

absl::StatusOr<ProgramFile> ReadProgramFile(const fs::path& path) {
  ASSIGN_OR_RETURN(const std::string contents, ReadFile(path));
  return path.extension() == ".binpb" ? ParseProgramBinary(contents, path) : ParseProgramText(contents, path);
}

absl::StatusOr<ProgramFile> ParseProgramText(std::string_view text, const fs::path& path) {
  return Load(path, [&](proto::Program& program, ProgramFile& file) { return ReadText(text, program, file); });
}

absl::StatusOr<ProgramFile> ParseProgramBinary(std::string_view bytes, const fs::path& path) {
  return Load(path, [&](proto::Program& program, ProgramFile& file) { return ReadBinary(bytes, program, file); });
}

absl::StatusOr<ProgramFile> AdoptProgram(proto::Program program, const fs::path& path) {
  return Load(path, [&](proto::Program& adopted, ProgramFile&) {
    adopted = std::move(program);
    return absl::OkStatus();
  });
}

absl::Status WriteProgramFile(const proto::Program& program, const fs::path& path) {
  const bool binary = path.extension() == ".binpb";
  if (!binary && path.extension() != ".txtpb") {
    return Invalid(path.string(), ": the name must end in .txtpb for text or .binpb for binary");
  }
  ASSIGN_OR_RETURN(const std::string bytes, At("cannot write " + path.string(), Serialize(program, binary)));
  return WriteFile(path, {bytes});
}

}  // namespace thunkrt
