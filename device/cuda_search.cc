#include "device/cuda_search.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <optional>

#include "base/status.h"

namespace thunkrt {
namespace {

namespace fs = std::filesystem;

// Where the toolkit's installers and conda put the real files. Those in `lib` are often links to them.
constexpr std::string_view kTargetFolder = "targets/x86_64-linux";

struct SitePackages {
  std::mutex mutex;
  std::vector<fs::path> folders;
};

SitePackages& AddedSitePackages() {
  static auto* const added = new SitePackages;
  return *added;
}

// A root is a folder that has `lib` and `include` in it.
std::vector<fs::path> WheelRoots() {
  std::unique_lock lock(AddedSitePackages().mutex);
  std::vector<fs::path> sites = AddedSitePackages().folders;
  lock.unlock();
  const fs::path own_folder = FileOfAddress(reinterpret_cast<const void*>(&AddSitePackages)).parent_path();
  if (own_folder.filename() == "thunkrt") sites.push_back(own_folder.parent_path());
  std::vector<fs::path> roots;
  for (const fs::path& site : sites) {
    for (const CudaLibrary& library : kCudaLibraries) {
      if (fs::path root = site / library.wheel_folder; std::ranges::count(roots, root) == 0)
        roots.push_back(std::move(root));
    }
  }
  return roots;
}

void AppendRootsIn(const char* variable, std::vector<fs::path>& roots) {
  if (const char* root = std::getenv(variable); root != nullptr && *root != '\0') {
    roots.insert(roots.end(), {root, fs::path(root) / kTargetFolder});
  }
}

std::vector<fs::path> RootsBeforeTheLoader() {
  std::vector<fs::path> roots = WheelRoots();
  AppendRootsIn("CONDA_PREFIX", roots);
  return roots;
}

std::vector<fs::path> RootsAfterTheLoader() {
  std::vector<fs::path> toolkits;
  AppendRootsIn("CUDA_PATH", toolkits);
  AppendRootsIn("CUDA_HOME", toolkits);
  if (toolkits.empty()) toolkits.emplace_back("/usr/local/cuda");
  std::vector<fs::path> roots;
  AppendRootsIn("CUDNN_PATH", roots);
  roots.insert(roots.end(), toolkits.begin(), toolkits.end());
  return roots;
}

// Appends to `problems` why a file that is there does not load.
std::optional<DynamicLibrary> OpenUnder(const std::vector<fs::path>& roots, const std::string& soname,
                                        std::string& problems) {
  for (const fs::path& root : roots) {
    for (const char* folder : {"lib64", "lib"}) {
      std::error_code error;
      const fs::path path = fs::absolute(root / folder / soname, error);
      if (!fs::exists(path, error)) continue;
      absl::StatusOr<DynamicLibrary> library = DynamicLibrary::Open(path);
      if (library.ok()) return *std::move(library);
      absl::StrAppend(&problems, library.status().message(), "; ");
    }
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<DynamicLibrary> OpenCudaLibrary(const std::string& soname, std::string_view wheel) {
  if (auto loaded = DynamicLibrary::AlreadyLoaded(soname)) return *std::move(loaded);
  std::string problems;
  if (auto found = OpenUnder(RootsBeforeTheLoader(), soname, problems)) return *std::move(found);
  absl::StatusOr<DynamicLibrary> by_name = DynamicLibrary::Open(soname);
  if (by_name.ok()) return by_name;
  if (auto found = OpenUnder(RootsAfterTheLoader(), soname, problems)) return *std::move(found);
  return absl::NotFoundError(absl::StrCat(problems, by_name.status().message(),
                                          "; no usable copy is in a wheel, the conda environment or CUDA_HOME either. ",
                                          "Run `pip install ", wheel, "`, or set CUDA_HOME to a CUDA 13 toolkit"));
}

std::vector<fs::path> CudaIncludeFolders(const fs::path& library) {
  std::error_code error;
  std::vector<fs::path> roots = {fs::canonical(library, error).parent_path().parent_path(),
                                 library.parent_path().parent_path()};
  std::ranges::move(RootsBeforeTheLoader(), std::back_inserter(roots));
  std::ranges::move(RootsAfterTheLoader(), std::back_inserter(roots));
  std::vector<fs::path> folders;
  for (const fs::path& root : roots) {
    // A prefix such as /usr or a conda environment has an `include` too, full of other people's headers.
    const fs::path folder = fs::canonical(root / "include", error);
    if (error || std::ranges::count(folders, folder) > 0) continue;
    if (fs::exists(folder / "cuda.h", error) || fs::exists(folder / "cccl", error)) folders.push_back(folder);
  }
  return folders;
}

void AddSitePackages(const fs::path& folder) {
  SitePackages& added = AddedSitePackages();
  const std::lock_guard lock(added.mutex);
  if (std::ranges::count(added.folders, folder) == 0) added.folders.push_back(folder);
}

}  // namespace thunkrt
