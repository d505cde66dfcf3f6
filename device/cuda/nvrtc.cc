#include "device/cuda/nvrtc.h"

#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "device/dynamic_library.h"
#include "device/kernels/preludes.h"

namespace thunkrt::cuda {
namespace {

// clang-format off
#define THUNKRT_NVRTC_FUNCTIONS(F) \
  F(nvrtcAddNameExpression) F(nvrtcCompileProgram) F(nvrtcCreateProgram) F(nvrtcDestroyProgram) F(nvrtcGetCUBIN) \
  F(nvrtcGetCUBINSize) F(nvrtcGetErrorString) F(nvrtcGetLoweredName) F(nvrtcGetProgramLog) F(nvrtcGetProgramLogSize)
// clang-format on

struct Nvrtc {
  THUNKRT_NVRTC_FUNCTIONS(THUNKRT_DECLARE_FUNCTION)
  // The toolkit's headers, for sources that include cuda_fp16.h and the like.
  std::string include_folder;

  absl::Status Check(nvrtcResult result) const {
    return result == NVRTC_SUCCESS ? absl::OkStatus() : absl::InternalError(nvrtcGetErrorString(result));
  }
};

std::string Soname() { return absl::StrCat("libnvrtc.so.", CUDA_VERSION / 1000); }

absl::StatusOr<Nvrtc> Open() {
  ASSIGN_OR_RETURN(const DynamicLibrary library,
                   At("compiling for a GPU needs NVRTC on the library path", DynamicLibrary::Open(Soname())));
  Nvrtc api;
  THUNKRT_NVRTC_FUNCTIONS(THUNKRT_FIND_FUNCTION)
  if (Dl_info info; dladdr(reinterpret_cast<void*>(api.nvrtcCreateProgram), &info) != 0) {
    api.include_folder = std::filesystem::path(info.dli_fname).parent_path() / "../include";
  }
  return api;
}

// Each code is a char template argument, which is mangled as "Lc", its decimal value and "E".
std::string ReadCodes(std::string_view mangled) {
  std::string codes;
  for (const std::string_view piece : absl::StrSplit(mangled, "Lc")) {
    if (int code = 0; absl::SimpleAtoi(piece.substr(0, piece.find('E')), &code)) codes += static_cast<char>(code);
  }
  return codes;
}

absl::Status RunCompiler(const Nvrtc& api, nvrtcProgram program, const std::string& architecture) {
  // From sm_90 on, the "a" targets have all of a chip's instructions. The cubin is for this chip alone in any case.
  int number = 0;
  const bool specific = absl::SimpleAtoi(architecture.substr(architecture.find('_') + 1), &number) && number >= 90;
  const std::string target = absl::StrCat("--gpu-architecture=", architecture, specific ? "a" : "");
  const std::string include = "-I" + api.include_folder;
  const std::string cccl = include + "/cccl";
  const char* options[] = {target.c_str(),       "--std=c++20", "--device-as-default-execution-space",
                           "--disable-warnings", "--no-cache",  include.c_str(),
                           cccl.c_str()};
  if (api.nvrtcCompileProgram(program, std::size(options), options) == NVRTC_SUCCESS) return absl::OkStatus();
  size_t size = 0;
  RETURN_IF_ERROR(api.Check(api.nvrtcGetProgramLogSize(program, &size)));
  std::string log(size, '\0');
  RETURN_IF_ERROR(api.Check(api.nvrtcGetProgramLog(program, log.data())));
  return Invalid("it does not compile for ", architecture, ":\n", absl::StripTrailingAsciiWhitespace(log.c_str()));
}

// Gives a line for each of `expressions` with its mangled name, and then the cubin.
absl::StatusOr<std::string> Build(const std::string& text, const ModuleCode& code,
                                  const std::vector<std::string>& expressions, const std::string& architecture) {
  static const auto& loaded = *new absl::StatusOr<Nvrtc>(Open());
  RETURN_IF_ERROR(loaded.status());
  const Nvrtc& api = *loaded;

  std::vector<const char*> names;
  std::vector<const char*> contents;
  const auto add_header = [&](const char* name, const char* header) {
    if (std::ranges::count(names, std::string_view(name)) > 0) return;
    names.push_back(name);
    contents.push_back(header);
  };
  for (const SourceFile& header : code.headers) add_header(header.name.c_str(), header.text.c_str());
  for (const char* name : kPreludeHeaders) add_header(name, "");
  // The host device has the real ones. cuda.h includes the second.
  for (const char* name : {"math.h", "stdlib.h"}) add_header(name, "");

  nvrtcProgram program = nullptr;
  RETURN_IF_ERROR(api.Check(api.nvrtcCreateProgram(&program, text.c_str(), "module.cu", static_cast<int>(names.size()),
                                                   contents.data(), names.data())));
  const absl::Cleanup destroy = [&] { api.nvrtcDestroyProgram(&program); };
  for (const std::string& name : expressions)
    RETURN_IF_ERROR(api.Check(api.nvrtcAddNameExpression(program, name.c_str())));
  RETURN_IF_ERROR(RunCompiler(api, program, architecture));

  std::string result;
  for (const std::string& name : expressions) {
    const char* mangled = nullptr;
    RETURN_IF_ERROR(api.Check(api.nvrtcGetLoweredName(program, name.c_str(), &mangled)));
    absl::StrAppend(&result, mangled, "\n");
  }
  size_t size = 0;
  RETURN_IF_ERROR(api.Check(api.nvrtcGetCUBINSize(program, &size)));
  result.resize(result.size() + size);
  RETURN_IF_ERROR(api.Check(api.nvrtcGetCUBIN(program, result.data() + result.size() - size)));
  return result;
}

}  // namespace

absl::StatusOr<CompiledModule> Compile(const ModuleCode& code, const std::string& architecture,
                                       const DiskCache& cache) {
  std::vector<std::string> expressions;
  for (const std::string& name : code.kernels) {
    expressions.push_back(name);
    expressions.push_back(
        absl::StrCat("&thunkrt::detail::spelled<thunkrt::detail::Signature<decltype(&", name, ")>::type>"));
  }
  const std::string text = code.Assemble(absl::StrCat(embedded::kCudaPrelude, embedded::kPrelude), "");
  const std::string soname = Soname();
  std::vector<std::string_view> key = {soname, architecture, text};
  key.insert(key.end(), expressions.begin(), expressions.end());
  code.AppendHeaders(key);
  std::optional<std::string> built = cache.Find(key);
  if (!built) {
    ASSIGN_OR_RETURN(built, Build(text, code, expressions, architecture));
    cache.Store(key, *built);
  }

  std::string_view rest = *built;
  const auto take_line = [&] {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(line.size() + 1);
    return line;
  };
  CompiledModule module;
  for (size_t i = 0; i < code.kernels.size(); ++i) {
    module.symbols.emplace_back(take_line());
    module.parameter_codes.push_back(ReadCodes(take_line()));
  }
  module.cubin = rest;
  return module;
}

}  // namespace thunkrt::cuda
