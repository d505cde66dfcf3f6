#include "base/file.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "base/status.h"

namespace thunkrt {
namespace {

namespace fs = std::filesystem;

struct Closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Closer>;

absl::Status LastError(std::string_view verb, const fs::path& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", verb, " ", path.string()));
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const fs::path& path, int64_t max_bytes) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) return LastError("read", path);
  const auto too_large = [&] {
    return absl::ResourceExhaustedError(absl::StrCat(path.string(), " is over the limit of ", max_bytes, " bytes"));
  };
  std::string contents;
  std::error_code no_size;
  if (const auto size = fs::file_size(path, no_size); !no_size) {
    if (size > max_bytes) return too_large();
    contents.reserve(size);
  }
  char chunk[1 << 16];
  while (const size_t count = std::fread(chunk, 1, sizeof chunk, file.get())) {
    if (contents.size() + count > max_bytes) return too_large();
    contents.append(chunk, count);
  }
  if (std::ferror(file.get())) return LastError("read", path);
  return contents;
}

absl::Status WriteFile(const fs::path& path, absl::Span<const std::string_view> pieces) {
  ASSIGN_OR_RETURN(const TemporaryDirectory staging,
                   TemporaryDirectory::Create(path.has_parent_path() ? path.parent_path() : "."));
  const fs::path draft = staging.path() / "draft";
  File file(std::fopen(draft.c_str(), "wbe"));
  if (!file) return LastError("write", path);
  for (const std::string_view piece : pieces) {
    if (!piece.empty() && std::fwrite(piece.data(), piece.size(), 1, file.get()) != 1) return LastError("write", path);
  }
  if (std::fclose(file.release()) != 0 || std::rename(draft.c_str(), path.c_str()) != 0) {
    return LastError("write", path);
  }
  return absl::OkStatus();
}

absl::StatusOr<TemporaryDirectory> TemporaryDirectory::Create(const fs::path& parent) {
  std::error_code error;
  const fs::path folder = parent.empty() ? fs::temp_directory_path(error) : parent;
  if (error) return absl::ErrnoToStatus(error.value(), "no folder for temporary files (see TMPDIR)");
  std::string name = folder / ".thunkrt-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) return LastError("write in", folder);
  return TemporaryDirectory(name);
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

}  // namespace thunkrt
