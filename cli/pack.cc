// thunkrt pack
#include "base/status.h"
#include "cli/commands.h"
#include "cli/load.h"

namespace thunkrt::cli {

Outcome Pack(const Options& options) {
  ASSIGN_OR_RETURN(const ProgramFile file, ReadProgramArgument(options));
  RETURN_IF_ERROR(Program::Create(file).status());
  if (std::error_code absent; std::filesystem::equivalent(options.program, options.output_file, absent)) {
    return Invalid("-o names the program itself, which would lose its comments and file names; choose another name");
  }
  RETURN_IF_ERROR(WriteProgramFile(*file.program, options.output_file));
  return Exit::kOk;
}

}  // namespace thunkrt::cli
