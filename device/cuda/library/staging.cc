#include "device/cuda/library/staging.h"

#include <array>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "base/math.h"
#include "base/status.h"
#include "device/cuda/library/staging_source.h"
#include "device/device.h"
#include "device/library/problem.h"

namespace thunkrt::cuda {
namespace {

constexpr char kPivotsKernel[] = "thunkrt::staging::CountPivotsFromZero";

std::string NameOf(std::string_view kernel, ElementType type) {
  const std::string_view real = RealType(type) == ElementType::kF32 ? "float" : "double";
  return absl::StrCat("thunkrt::staging::", kernel, "<",
                      IsComplex(type) ? absl::StrCat("thunkrt::", type) : std::string(real), ">");
}

// All the kernels for a type are compiled together.
absl::StatusOr<std::shared_ptr<const Kernel>> KernelFor(Device& device, ElementType type, const std::string& name) {
  static const absl::NoDestructor<std::string> source(
      absl::StrCat(embedded::kStagingArguments, embedded::kStagingKernels));
  const std::array names = {NameOf("FindExponents", type), NameOf("MoveMatrices", type),
                            NameOf("MoveMatrices", RealType(type))};
  std::vector<std::string_view> siblings = {kPivotsKernel, names[0], names[1]};
  if (IsComplex(type)) siblings.push_back(names[2]);
  return device.Builtin(*source, name, siblings);
}

absl::Status Launch(Device& device, ElementType type, const std::string& name, const LaunchRequest& request,
                    absl::Span<const LaunchArgument> arguments, CommandSink& sink) {
  THUNKRT_ASSIGN_OR_RETURN(auto kernel, KernelFor(device, type, name));
  THUNKRT_ASSIGN_OR_RETURN(const LaunchDimensions dimensions,
                           ChooseLaunch(request, device.description().limits, kernel->limits));
  sink.Add(MakeLaunch(std::move(kernel), dimensions, arguments, /*waits=*/true));
  return absl::OkStatus();
}

LaunchArgument ReadIf(bool is_wanted, const Operand& operand) {
  if (is_wanted) return operand.With(Access::kRead);
  return BytesOf<void*>(nullptr);
}

Operand ZeroedInts(int64_t count, CommandSink& sink) {
  const Operand ints = sink.Scratch(count * int64_t{sizeof(int)});
  sink.Add(MakeFill(ints, BytesOf(0)));
  return ints;
}

}  // namespace

Staging::Staging(Device& device, ElementType type, int64_t batch, CommandSink& sink)
    : device_(device), type_(type), batch_(batch), sink_(sink), statuses_(ZeroedInts(batch, sink)) {}

absl::Status Staging::Preload(Device& device, ElementType type) {
  return KernelFor(device, type, NameOf("FindExponents", type)).status();
}

absl::Status Staging::Measure(const Operand& a, int64_t rows, int64_t columns, bool lower_only) {
  constexpr int64_t kElementsPerThread = 16;
  exponents_ = ZeroedInts(batch_, sink_);
  const int64_t threads = RoundUp(CeilDiv(rows * columns, kElementsPerThread), kWarpSize);
  return Launch(device_, type_, NameOf("FindExponents", type_), {.elements = batch_ * threads},
                {a.With(Access::kRead), BytesOf(batch_), BytesOf(rows), BytesOf(columns), BytesOf(int{lower_only}),
                 BytesOf(threads), exponents_},
                sink_);
}

absl::Status Staging::Move(ElementType type, const Operand& from, const Operand& to, staging::Move move) {
  using staging::kTile;
  move.batch = batch_;
  move.batch_stride = from.bytes / ByteSize(type) / batch_;
  const int64_t tiles = batch_ * CeilDiv(move.rows, kTile) * CeilDiv(move.columns, kTile);
  return Launch(
      device_, type_, NameOf("MoveMatrices", type),
      {.grid = Dim3{tiles, 1, 1}, .block = Dim3{kTile, staging::kTileRows, 1}},
      {from.With(Access::kRead), to.With(Access::kWrite), BytesOf(move), ReadIf(IsPresent(exponents_), exponents_),
       ReadIf((move.changes & staging::kNanIfFailed) != 0, statuses_)},
      sink_);
}

absl::StatusOr<Operand> Staging::Load(const Operand& from, int64_t rows, int64_t columns, int64_t pitch, int changes) {
  const Operand to = Scratch(rows * columns);
  THUNKRT_RETURN_IF_ERROR(
      Move(type_, from, to,
           {.rows = columns, .columns = rows, .row_stride = 1, .column_stride = pitch, .changes = changes}));
  return to;
}

absl::Status Staging::Store(const Operand& from, const Operand& to, int64_t rows, int64_t columns, int changes) {
  return Move(type_, from, to,
              {.rows = rows, .columns = columns, .row_stride = 1, .column_stride = rows, .changes = changes});
}

absl::Status Staging::Copy(const Operand& from, const Operand& to, int64_t rows, int64_t columns, int changes) {
  return Move(type_, from, to,
              {.rows = rows, .columns = columns, .row_stride = columns, .column_stride = 1, .changes = changes});
}

absl::Status Staging::StoreValues(const Operand& from, const Operand& to, int64_t count) {
  constexpr int kChanges = staging::kUnscaleUpper | staging::kNanIfFailed;
  return Move(RealType(type_), from, to, {.rows = 1, .columns = count, .column_stride = 1, .changes = kChanges});
}

absl::Status Staging::StorePivots(const Operand& from, const Operand& to, int64_t rows) {
  const int64_t count = to.bytes / int64_t{sizeof(int)};
  return Launch(device_, type_, kPivotsKernel, {.elements = count},
                {from.With(Access::kRead), to.With(Access::kWrite), BytesOf(count), BytesOf(static_cast<int>(rows))},
                sink_);
}

}  // namespace thunkrt::cuda
