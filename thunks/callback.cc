// Callback and Assert: the thunks that call the host. device/mailbox.h says how they do so from inside a graph.
#include "absl/strings/escaping.h"
#include "base/status.h"
#include "device/kernels/mailbox_abi.h"
#include "device/mailbox.h"
#include "thunks/argument.h"
#include "thunks/callback_source.h"
#include "thunks/feed.h"
#include "thunks/kinds.h"
#include "thunks/lowering.h"

namespace thunkrt {
namespace {

// As struct CallbackArrays in callback.cu.
constexpr size_t kMaxCallbackArrays = 64;
constexpr int64_t kCallbackArrayBytes = 16;

absl::StatusOr<Command> LaunchCaller(Device& device, const std::string& name, int64_t threads,
                                     absl::Span<const LaunchArgument> arguments) {
  constexpr std::string_view kCallers[] = {"thunkrt_callback", "thunkrt_assert"};
  THUNKRT_ASSIGN_OR_RETURN(auto kernel, device.Builtin(embedded::kCallbackKernels, name, kCallers));
  LaunchDimensions dimensions;
  dimensions.block[0] = threads;
  return MakeLaunch(std::move(kernel), dimensions, arguments, /*waits=*/true);
}

// The GPU is idle meanwhile, so the function may do anything.
absl::Status CallFromHost(Callbacks& callbacks, const CallbackSite& site, HostSide& host,
                          absl::Span<void* const> addresses) {
  Stream& stream = host.stream();
  THUNKRT_ASSIGN_OR_RETURN(std::vector<HostArray> arrays, CreateArrays(site.operands));
  const auto copy = [&](absl::Span<void* const> on_device, bool to_device) {
    absl::Status status;
    for (size_t i = 0; i < arrays.size() && status.ok(); ++i) {
      void* const on_host = arrays[i].data();
      status = stream.Copy(to_device ? on_host : on_device[i], to_device ? on_device[i] : on_host,
                           arrays[i].shape().bytes());
    }
    status.Update(stream.Wait());
    return status;
  };
  // A copy to ordinary memory would wait inside the driver, where it can hold up other threads.
  THUNKRT_RETURN_IF_ERROR(stream.Wait());
  THUNKRT_RETURN_IF_ERROR(copy(addresses, /*to_device=*/false));
  THUNKRT_RETURN_IF_ERROR(host.CheckStop());
  THUNKRT_ASSIGN_OR_RETURN(arrays, callbacks.InvokeAndWait(site, std::move(arrays), [&] { return host.CheckStop(); }));
  return copy(addresses.subspan(site.operands.size()), /*to_device=*/true);
}

// Its uses are the operands and then the results.
class CallbackThunk final : public Thunk {
 public:
  CallbackThunk(std::vector<Use> uses, CallbackSite site, bool host_driven)
      : Thunk(std::move(uses)), site_(std::move(site)), host_driven_(host_driven) {}

  std::string Describe() const override { return site_.name + DescribeUses(uses()); }
  absl::Span<const CallbackSite> callbacks() const override { return {&site_, 1}; }

  absl::Status Lower(Lowering& lowering) const override {
    Callbacks& functions = lowering.mailbox->callbacks();
    const bool asked = host_driven_ || functions.Find(site_.name).host_driven;
    if (!asked && lowering.is_recorded && lowering.IsInLoopOrBranch()) return Post(lowering);
    Command command{.action = Command::HostStep{
                        .run = std::bind_front(CallFromHost, std::ref(functions), std::cref(site_)),
                        .reason = asked ? "the callback is declared host-driven"
                                        : "a callback that is in no recorded loop or branch may use the GPU"}};
    for (const Use& use : uses()) command.operands.push_back(use.operand);
    if (site_.has_effects) command.operands.push_back(kEffectsOperand);
    lowering.Add(std::move(command));
    return absl::OkStatus();
  }

 private:
  // Scratch that holds the arrays as the mailbox does, and the part of it for each.
  static Operand Pack(Lowering& lowering, absl::Span<const Use> uses, std::vector<Operand>& parts) {
    int64_t bytes = 0;
    for (const Use& use : uses) bytes += mailbox_abi::Padded(use.operand.bytes);
    const Operand whole = lowering.Scratch(bytes);
    int64_t start = 0;
    for (const Use& use : uses) {
      parts.push_back(whole.Slice(start, use.operand.bytes));
      start += mailbox_abi::Padded(use.operand.bytes);
    }
    return whole;
  }

  absl::Status Post(Lowering& lowering) const {
    const size_t operands = site_.operands.size();
    if (uses().size() <= kMaxCallbackArrays) {
      std::vector<Operand> arrays;
      for (const Use& use : uses()) arrays.push_back(use.operand);
      return Launch(lowering, arrays, operands);
    }
    std::vector<Operand> parts;
    const absl::Span<const Use> all = uses();
    const Operand packed[] = {Pack(lowering, all.first(operands), parts), Pack(lowering, all.subspan(operands), parts)};
    for (size_t i = 0; i < operands; ++i) {
      if (parts[i].bytes > 0) lowering.Add(MakeCopy(all[i].operand, parts[i]));
    }
    THUNKRT_RETURN_IF_ERROR(Launch(lowering, packed, 1));
    for (size_t i = operands; i < all.size(); ++i) {
      if (parts[i].bytes > 0) lowering.Add(MakeCopy(parts[i], all[i].operand));
    }
    return absl::OkStatus();
  }

  absl::Status Launch(Lowering& lowering, absl::Span<const Operand> arrays, size_t operands) const {
    StructArgument list;
    int64_t largest = 0;
    for (const Operand& array : arrays) {
      list.fields.push_back({std::ssize(list.bytes), array});
      list.bytes += BytesOf<void*>(nullptr) + BytesOf(array.bytes);
      largest = std::max(largest, array.bytes);
    }
    list.bytes.resize(kMaxCallbackArrays * kCallbackArrayBytes);
    // After a failure the results are zeros, which a guard keeps from the kernels that would read them.
    THUNKRT_ASSIGN_OR_RETURN(
        const StructArgument function,
        lowering.mailbox->Connect(site_, where(), site_.results.empty() ? kRunOperand : kStopOperand));
    Device& device = lowering.stream.device();
    const int64_t threads = device.description().platform == "host" ? 1 : largest > 1024 ? 512 : 64;
    THUNKRT_ASSIGN_OR_RETURN(
        Command command,
        LaunchCaller(device, "thunkrt_callback", threads,
                     {function, list, BytesOf(static_cast<int>(operands)), BytesOf(static_cast<int>(arrays.size())),
                      BytesOf(HashSizes(site_.operands)), BytesOf(HashSizes(site_.results)), kPollTimeOperand}));
    if (site_.has_effects) command.operands.push_back(kEffectsOperand);
    lowering.Add(std::move(command));
    return absl::OkStatus();
  }

  CallbackSite site_;
  bool host_driven_;
};

ThunkOrError MakeCallback(const proto::Thunk& thunk, Scope& scope, std::vector<Thunk::Children>&&) {
  const proto::Callback& call = thunk.callback();
  if (call.name().empty()) return Invalid("it names no function");
  CallbackSite site{.name = call.name(), .has_effects = call.has_effects()};
  std::vector<Use> uses;
  for (const std::string& name : call.operands()) {
    THUNKRT_ASSIGN_OR_RETURN(Use use, scope.Find(absl::StrCat("operands[", uses.size(), "]"), name, Access::kRead));
    site.operands.push_back(uses.emplace_back(std::move(use)).shape());
  }
  for (const std::string& name : call.results()) {
    THUNKRT_ASSIGN_OR_RETURN(Use use,
                             scope.Find(absl::StrCat("results[", site.results.size(), "]"), name, Access::kWrite));
    for (const Use& other : absl::MakeSpan(uses).subspan(site.operands.size()))
      THUNKRT_RETURN_IF_ERROR(CheckDisjoint(use, other));
    site.results.push_back(uses.emplace_back(std::move(use)).shape());
  }
  return std::make_unique<CallbackThunk>(std::move(uses), std::move(site), call.host_driven());
}

class AssertThunk final : public Thunk {
 public:
  AssertThunk(const Use& predicate, std::string message) : Thunk({predicate}), site_{.failure = std::move(message)} {}

  std::string Describe() const override {
    return absl::StrCat(uses()[0].buffer->name, ", or \"", absl::Utf8SafeCEscape(site_.failure), "\"");
  }
  absl::Span<const CallbackSite> callbacks() const override { return {&site_, 1}; }

  // It counts as writing the stop flag, so all that follows it goes under a guard.
  absl::Status Lower(Lowering& lowering) const override {
    THUNKRT_ASSIGN_OR_RETURN(const StructArgument function,
                             lowering.mailbox->Connect(site_, where(), kStopOperand.With(Access::kReadWrite)));
    THUNKRT_ASSIGN_OR_RETURN(Command command, LaunchCaller(lowering.stream.device(), "thunkrt_assert", 1,
                                                           {function, uses()[0].operand, kPollTimeOperand}));
    command.operands.push_back(kEffectsOperand);
    lowering.Add(std::move(command));
    return absl::OkStatus();
  }

 private:
  CallbackSite site_;
};

ThunkOrError MakeAssert(const proto::Thunk& thunk, Scope& scope, std::vector<Thunk::Children>&&) {
  const proto::Assert& check = thunk.assert_();
  THUNKRT_ASSIGN_OR_RETURN(const Use predicate, scope.Find("predicate", check.predicate(), Access::kRead));
  THUNKRT_RETURN_IF_ERROR(CheckScalar(predicate, {ElementType::kPred}));
  return std::make_unique<AssertThunk>(
      predicate, check.message().empty() ? absl::StrCat(predicate, " is false") : check.message());
}

const ThunkKind kCallbackKind(proto::Thunk::kCallback, MakeCallback);
const ThunkKind kAssertKind(proto::Thunk::kAssert, MakeAssert);

}  // namespace
}  // namespace thunkrt
