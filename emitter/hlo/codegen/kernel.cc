#include "emitter/hlo/codegen/kernel.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "emitter/hlo/codegen/writer.h"
#include "emitter/hlo/kernels/library.h"

namespace thunkrt::hlo {
namespace {

// Each may rely on those before it.
constexpr std::pair<std::string_view, std::string_view> kHeaders[] = {
    {"basics.cuh", embedded::kBasics},   {"math.cuh", embedded::kMath},
    {"complex.cuh", embedded::kComplex}, {"atomics.cuh", embedded::kAtomics},
    {"reduce.cuh", embedded::kReduce},   {"sort.cuh", embedded::kSort},
    {"random.cuh", embedded::kRandom},   {"linear_algebra.cuh", embedded::kLinearAlgebra}};

// From the last few different instructions, without their numbers.
std::string StemOf(const Group& group) {
  std::vector<std::string> words;
  for (auto member = group.members.rbegin(); member != group.members.rend() && words.size() < 3; ++member) {
    const std::string word = Identifier((*member)->name.substr(0, (*member)->name.find('.')));
    if (std::ranges::count(words, word) == 0) words.insert(words.begin(), word);
  }
  return absl::StrJoin(words, "_");
}

}  // namespace

std::string Identifier(std::string_view name) {
  std::string identifier;
  for (const char c : name.substr(0, 40)) {
    if (absl::ascii_isalpha(c) || (!identifier.empty() && absl::ascii_isdigit(c))) {
      identifier += c;
    } else if (!identifier.empty() && !identifier.ends_with('_')) {
      identifier += '_';
    }
  }
  if (identifier.ends_with('_')) identifier.pop_back();
  return identifier.empty() ? "value" : identifier;
}

GeneratedKernel Generate(const KernelRequest& request) {
  Writer writer(request);
  const Node& last = *writer.group().members.back();
  writer.Line("thunkrt::WaitForInputs();");
  if (writer.group().kind == Group::Kind::kLoop) {
    WriteLoop(writer);
  } else {
    (last.op == Op::kScan     ? WriteScan
     : last.op == Op::kSort   ? WriteSort
     : last.op == Op::kUpdate ? WriteScatter
                              : WriteSerial)(writer, last);
  }
  GeneratedKernel kernel = writer.Finish();
  kernel.stem = StemOf(writer.group());
  return kernel;
}

absl::Status KernelModules::Define(const GeneratedKernel& kernel, const std::string& name,
                                   const std::string& definition) {
  const bool is_new = modules_ == 0 || bytes_ + definition.size() > module_bytes_;
  if (is_new) {
    module_ = absl::StrCat("kernels", modules_++);
    bytes_ = 0;
    included_.clear();
  }
  bytes_ += definition.size();
  ModuleSpec module{.name = module_};
  for (const auto& [header, text] : kHeaders) {
    if ((header != "basics.cuh" && header != "math.cuh" && !kernel.headers.contains(header)) ||
        !included_.insert(header).second)
      continue;
    module.headers.emplace_back(header, text);
    absl::StrAppend(&module.source, "#include \"", header, "\"\n");
  }
  if (is_new) module.source += "using namespace hlo;\n";
  absl::StrAppend(&module.source, "\n__global__ void __launch_bounds__(", kernel.block, ") ", name, definition);
  return is_new ? builder_.AddModule(module) : builder_.ExtendModule(module);
}

absl::Status KernelModules::Launch(const GeneratedKernel& kernel) {
  const std::string definition = absl::StrCat("(", absl::StrJoin(kernel.parameters, ", "), ") {\n", kernel.body, "}\n");
  auto& [module, name] = known_[absl::StrCat(kernel.block, definition)];
  if (name.empty()) {
    name = absl::StrCat(kernel.stem, "_k", known_.size() - 1);
    RETURN_IF_ERROR(Define(kernel, name, definition));
    module = module_;
  }
  return builder_.Kernel({.module = module,
                          .name = name,
                          .launch = {.grid = Dim3{kernel.blocks, 1, 1}, .block = Dim3{kernel.block, 1, 1}},
                          .args = kernel.args,
                          .waits = true});
}

}  // namespace thunkrt::hlo
