#include "cli/output_folder.h"

#include <climits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "base/file.h"
#include "base/status.h"
#include "format/npy.h"

namespace thunkrt::cli {
namespace {

namespace fs = std::filesystem;

std::string FileName(std::string_view name) {
  std::string file;
  for (const char c : name) {
    file += c == '/' || c == '%' || absl::ascii_iscntrl(c) ? absl::StrFormat("%%%02X", c) : std::string(1, c);
  }
  return file + ".npy";
}

}  // namespace

absl::Status CheckOutputFolder(const fs::path& folder, const std::vector<Port>& outputs) {
  if (folder.empty()) return Invalid("the folder's name is empty");
  std::error_code error;
  fs::path existing = folder;
  while (!existing.empty() && fs::symlink_status(existing, error).type() == fs::file_type::not_found) {
    existing = existing.parent_path();
  }
  RETURN_IF_ERROR(TemporaryDirectory::Create(existing.empty() ? "." : existing).status());
  for (const Port& port : outputs) {
    const std::string file = FileName(port.name);
    if (file.size() > NAME_MAX) return Invalid("the name \"", port.name, "\" is too long for a file");
    if (fs::is_directory(folder / file, error)) return Invalid((folder / file).string(), " is a folder");
  }
  return absl::OkStatus();
}

absl::Status WriteOutputs(const fs::path& folder, const Values& results, absl::FunctionRef<absl::Status()> may_commit) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot make " + folder.string());
  ASSIGN_OR_RETURN(const TemporaryDirectory staging, TemporaryDirectory::Create(folder));
  for (const auto& [name, array] : results) RETURN_IF_ERROR(WriteNpy(array, staging.path() / FileName(name)));
  RETURN_IF_ERROR(may_commit());
  for (const auto& [name, array] : results) {
    const fs::path path = folder / FileName(name);
    fs::rename(staging.path() / path.filename(), path, error);
    if (error) return absl::ErrnoToStatus(error.value(), "cannot write " + path.string());
  }
  return absl::OkStatus();
}

}  // namespace thunkrt::cli
