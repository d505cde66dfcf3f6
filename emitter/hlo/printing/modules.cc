#include "emitter/hlo/printing/modules.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "emitter/hlo/kernels/library.h"
#include "thunks/kernels/tile_source.h"

namespace thunkrt::hlo {
namespace {

struct Header {
  std::string_view name, text;
  // A kernel needs it if it has one of these names. If there are none, every kernel does.
  std::string_view names;
  // What its templates add to each such kernel's time to compile, in bytes of plain source.
  size_t weight = 0;
};

// Each may rely on those before it.
constexpr Header kHeaders[] = {
    {"basics.cuh", embedded::kBasics},
    {"math.cuh", embedded::kMath},
    {"complex.cuh", embedded::kComplex, "c64 c128 Team"},
    {"packed.cuh", embedded::kPacked, "CodeAt DecodeSmallFloat EncodeSmallFloat SignExtend ZeroExtend"},
    {"atomics.cuh", embedded::kAtomics, "AtomicAdd AtomicChange"},
    {"reduce.cuh", embedded::kReduce, "ReduceAcross ReduceAlong ReduceInOrder ScanByThread ScanByWarp Team PostTotals"},
    {"sort.cuh", embedded::kSort, "MergeRuns SortPieces"},
    {"radix.cuh", embedded::kRadix, "CountDigits MoveByDigits", 4 << 10},
    {"transpose.cuh", embedded::kTranspose, "TransposeTile"},
    {"random.cuh", embedded::kRandom, "Philox ThreeFry"},
    {"team.cuh", embedded::kTeam, "Team"},
    {"elimination.cuh", embedded::kElimination, "Cholesky Lu PivotsToPermutation SolveTriangular"},
    {"householder.cuh", embedded::kHouseholder, "ApplyQ Qr"},
    {"jacobi.cuh", embedded::kJacobi, "Eigh SingularValues Svd"},
    {"product.cuh", embedded::kProduct, "ProductTile"},
    {"tiles.cuh", embedded::kTiles, "StreamProduct Sweep"},
    {"streamed.cuh", embedded::kStreamed, "StreamProduct", 5 << 10},
    {"sweep.cuh", embedded::kSweep, "Sweep", 10 << 10},
    {"fourier.cuh", embedded::kFourier, "Transform TransformTwice", 5 << 10},
    {"persistent.cuh", embedded::kPersistent, "HLO_STAGE_CLOCK"},
    {"exchange.cuh", embedded::kExchange, "Post PostTotals"},
};

bool Needs(const PrintedKernel& kernel, const Header& header) {
  const std::vector<std::string_view> names = absl::StrSplit(header.names, ' ', absl::SkipEmpty());
  return names.empty() ||
         std::ranges::any_of(names, [&](std::string_view name) { return kernel.names.contains(name); });
}

// Far above the estimate, which is rough and is for an H100. Atomic updates may all meet at one address. A persistent
// kernel has no bound: it is short, or watches the stop flag. Its code shows that it is short unless it may call the
// host, and a stop ends that wait.
std::optional<int64_t> MaxMicroseconds(const form::Kernel& kernel, const Target& target) {
  if (kernel.is_persistent && (kernel.polls || kernel.callbacks.empty())) return std::nullopt;
  double time = 200 + 100 * target.WorkTime(kernel.work, kernel.blocks);
  if (form::Contains(kernel,
                     [](const form::Statement& statement) { return statement.get<form::Statement::Atomic>(); })) {
    time += 0.01 * static_cast<double>(kernel.work);
  }
  return static_cast<int64_t>(std::min(kernel.is_persistent ? form::kMaxBlindTrips * time : time, 1e15));
}

}  // namespace

absl::Status KernelModules::Define(const form::Kernel& kernel, const std::string& name, const PrintedKernel& printed) {
  const size_t module_bytes = target_.is_host ? 48 << 10 : 10 << 10;
  size_t bytes = printed.definition.size();
  for (const Header& header : kHeaders) bytes += Needs(printed, header) ? header.weight : 0;
  const bool is_new = modules_ == 0 || bytes_ + bytes > module_bytes;
  if (is_new) {
    module_ = absl::StrCat("kernels", modules_++);
    bytes_ = 0;
    included_.clear();
  }
  bytes_ += bytes;
  ModuleSpec module{.name = module_};
  // A value must have the same bits wherever it is computed, and the compiler would fuse a product into only some of
  // the sums that use it. Without the features that no kernel here needs, it starts sooner.
  if (is_new) module.nvrtc_options = {"--fmad=false", "--minimal"};
  for (const Header& header : kHeaders) {
    if (!Needs(printed, header) || !included_.insert(header.name).second) continue;
    module.headers.emplace_back(header.name, header.text);
    absl::StrAppend(&module.source, "#include \"", header.name, "\"\n");
  }
  // Unless it is told that one block is enough, the compiler saves registers by keeping few loads in flight.
  const bool is_alone = kernel.is_cooperative || (kernel.has_teams && kernel.blocks <= target_.multiprocessors);
  const int64_t blocks_at_once = is_alone || printed.names.contains("ProductTile") ? 1 : kernel.blocks_at_once;
  const std::string occupancy = blocks_at_once > 0 ? absl::StrCat(", ", blocks_at_once) : "";
  if (is_new) module.source += "using namespace hlo;\n";
  for (const std::string_view name : {"Each", "FastExp", "LinesOf", "None", "SameAs", "Sweep", "Total"}) {
    if (printed.names.contains(name)) absl::StrAppend(&module.source, "using thunkrt::tiles::", name, ";\n");
  }
  absl::StrAppend(&module.source, "\n__global__ void __launch_bounds__(", kernel.threads, occupancy, ") ", name,
                  printed.definition);
  return is_new ? builder_.AddModule(module) : builder_.ExtendModule(module);
}

absl::Status KernelModules::Launch(const form::Kernel& kernel, const Module& source) {
  PrintedKernel printed = PrintKernel(kernel);
  auto& [module, name] = known_[absl::StrCat(kernel.threads, printed.definition)];
  if (name.empty()) {
    name = absl::StrCat(kernel.stem, "_k", known_.size() - 1);
    THUNKRT_RETURN_IF_ERROR(Define(kernel, name, printed));
    module = module_;
  }
  LaunchRequest launch{.block = Dim3{kernel.threads, 1, 1}};
  launch.shared_bytes = printed.dynamic_shared_bytes;
  if (kernel.is_cooperative) {
    launch.cooperative = launch.resident = true;
    launch.elements = kernel.blocks * kernel.threads;
  } else {
    launch.cooperative = kernel.needs_all_blocks;
    launch.grid = Dim3{kernel.blocks, 1, 1};
  }
  if (kernel.cleared) THUNKRT_RETURN_IF_ERROR(builder_.Fill(kernel.cleared, "0"));
  std::vector<std::pair<std::string, std::string>> stages;
  stages.reserve(kernel.parts.size());
  for (const auto& [part, origin] : kernel.parts) stages.emplace_back(part, source.Origin(origin->line));
  return builder_.Kernel({.module = module,
                          .name = name,
                          .launch = launch,
                          .args = std::move(printed.args),
                          .waits = true,
                          .max_microseconds = MaxMicroseconds(kernel, target_),
                          .stages = std::move(stages),
                          .remarks = kernel.remarks});
}

}  // namespace thunkrt::hlo
