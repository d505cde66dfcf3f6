// thunkrt pack and thunkrt emit
#include "base/status.h"
#include "cli/commands.h"
#include "cli/load.h"
#include "emitter/hlo/options.h"

namespace thunkrt::cli {
namespace {

Outcome Save(const ProgramFile& file, const Options& options) {
  RETURN_IF_ERROR(Program::Create(file).status());
  if (std::error_code absent; std::filesystem::equivalent(options.program, options.output_file, absent)) {
    return Invalid("-o names the program itself, which would lose its comments and file names; choose another name");
  }
  RETURN_IF_ERROR(WriteProgramFile(*file.program, options.output_file));
  return Exit::kOk;
}

// What is saved does not depend on the machine that it was made on.
Options ForElsewhere(Options options) {
  if (options.target.empty()) options.target = HloOptions().target;
  return options;
}

}  // namespace

Outcome Pack(const Options& options) {
  ASSIGN_OR_RETURN(const ProgramFile file, ReadProgramArgument(ForElsewhere(options)));
  return Save(file, options);
}

Outcome Emit(const Options& options) {
  ASSIGN_OR_RETURN(const ProgramFile file, EmitProgramArgument(ForElsewhere(options)));
  return Save(file, options);
}

}  // namespace thunkrt::cli
