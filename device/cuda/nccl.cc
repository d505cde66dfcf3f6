// Collectives never run on the first ncclComm_t, which may be the caller's, but on ones that are split from it. After a
// failure those are aborted, and the first is still whole to split new ones from. They are non-blocking, which is how
// NCCL lets one thread abort what another is waiting for.
#include "device/cuda/nccl.h"

#include <nccl.h>

#include <atomic>
#include <cstring>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "device/cuda/capture.h"
#include "device/cuda/cuda_context.h"
#include "device/cuda/deferred_cleanup.h"
#include "device/cuda_search.h"

namespace thunkrt {
namespace cuda {
namespace {

#define THUNKRT_NCCL_FUNCTIONS(X) \
  X(ncclAllGather)                \
  X(ncclAllReduce)                \
  X(ncclBroadcast)                \
  X(ncclCommAbort)                \
  X(ncclCommCount)                \
  X(ncclCommCuDevice)             \
  X(ncclCommDestroy)              \
  X(ncclCommFinalize)             \
  X(ncclCommGetAsyncError)        \
  X(ncclCommInitRankConfig)       \
  X(ncclCommSplit)                \
  X(ncclCommUserRank)             \
  X(ncclGetErrorString)           \
  X(ncclGetLastError)             \
  X(ncclGetUniqueId)              \
  X(ncclGetVersion)               \
  X(ncclGroupEnd)                 \
  X(ncclGroupStart)               \
  X(ncclMemAlloc)                 \
  X(ncclMemFree)                  \
  X(ncclRecv)                     \
  X(ncclReduceScatter)            \
  X(ncclSend)

struct NcclApi {
  THUNKRT_NCCL_FUNCTIONS(THUNKRT_DECLARE_FUNCTION)
  int version = 0;
};

absl::StatusOr<NcclApi> OpenNccl() {
  THUNKRT_ASSIGN_OR_RETURN(const DynamicLibrary library, OpenCudaLibrary(kNcclLibrary));
  NcclApi api;
  THUNKRT_NCCL_FUNCTIONS(THUNKRT_FIND_FUNCTION)
  api.ncclGetVersion(&api.version);
  return api;
}

constinit LazyApi<NcclApi> nccl(OpenNccl);

absl::Status FromNccl(ncclResult_t result, std::string_view call) {
  if (result == ncclSuccess || result == ncclInProgress) return absl::OkStatus();
  return {result == ncclRemoteError ? absl::StatusCode::kAborted : absl::StatusCode::kInternal,
          absl::StrCat(call, ": ", nccl->ncclGetErrorString(result), ". ", nccl->ncclGetLastError(nullptr))};
}
#define NCCL(function, ...) FromNccl(nccl->function(__VA_ARGS__), #function)

// Whether its last call has returned, in the background.
absl::StatusOr<bool> IsReady(ncclComm_t comm) {
  ncclResult_t state = ncclSuccess;
  THUNKRT_RETURN_IF_ERROR(NCCL(ncclCommGetAsyncError, comm, &state));
  THUNKRT_RETURN_IF_ERROR(FromNccl(state, "NCCL"));
  return state == ncclSuccess;
}

absl::Status Await(absl::FunctionRef<absl::StatusOr<bool>()> is_done, StopCheck check_stop) {
  absl::StatusOr<bool> done;
  THUNKRT_RETURN_IF_ERROR(PollUntil([&] { return (done = is_done()).value_or(true); }, check_stop));
  return done.status();
}

ncclConfig_t NonBlocking() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  config.splitShare = 0;
  // Launches follow one another, so NCCL need not order them with events, which a loop's body cannot hold. Its
  // manual calls this mode "one graph", but what it gives up is only that ordering.
  config.graphUsageMode = 1;
  return config;
}

// A thread of its own, since NCCL may never let it return.
template <typename Work>
auto InBackground(std::shared_ptr<Device> device, Work work) {
  std::packaged_task<absl::Status()> task(
      [device = std::move(device), work = std::move(work)]() mutable { return device->WithContext(work); });
  std::future<absl::Status> result = task.get_future();
  std::thread(std::move(task)).detach();
  return result;
}

bool HasReturned(const std::future<absl::Status>& work) {
  return work.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

constexpr std::chrono::seconds kLongestClosing(5);

// Lets what has been sent arrive, unless a rank that has gone makes that take too long.
void CloseComms(const std::shared_ptr<Device>& device, absl::Span<const ncclComm_t> comms) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestClosing;
  for (ncclComm_t comm : comms) {
    InBackground(device, [comm, deadline] {
      const auto check_stop = [&] {
        return std::chrono::steady_clock::now() < deadline ? absl::OkStatus() : absl::DeadlineExceededError("");
      };
      absl::Status status = IsReady(comm).value_or(false) ? NCCL(ncclCommFinalize, comm) : absl::AbortedError("");
      if (status.ok()) status = Await([&] { return IsReady(comm); }, check_stop);
      return status.ok() ? NCCL(ncclCommDestroy, comm) : NCCL(ncclCommAbort, comm);
    }).wait_until(deadline);
  }
}

// The ncclComm_t of one rank between two failures. One thread at a time makes calls, and any may abort them.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  explicit Connection(std::shared_ptr<Device> device) : device_(std::move(device)) {}
  ~Connection() {
    std::vector<ncclComm_t> open;
    open.reserve(comms_.size() + 1);
    for (const auto& [key, comm] : comms_) open.push_back(comm);
    open.push_back(world);
    std::erase(open, nullptr);
    if (!is_aborted_) CloseComms(device_, open);
  }

  // Makes a call on `comm`, and waits until NCCL has enqueued or done it.
  absl::Status Call(ncclComm_t comm, absl::FunctionRef<absl::Status()> call, StopCheck check_stop) {
    THUNKRT_RETURN_IF_ERROR(UnlessAborted(call));
    const auto is_ready = [&]() -> absl::StatusOr<bool> {
      absl::StatusOr<bool> ready;
      THUNKRT_RETURN_IF_ERROR(UnlessAborted([&] { return (ready = IsReady(comm)).status(); }));
      return ready;
    };
    return Await(is_ready, check_stop);
  }

  // NCCL does not allow a plain call on a communicator while a graph that has it is in flight, so each gets its own.
  absl::StatusOr<ncclComm_t> For(const CollectiveProblem& problem, int rank, bool recorded, StopCheck check_stop) {
    if (!recorded && problem.groups.size() == 1 && std::ranges::is_sorted(problem.groups[0])) return world;
    std::unique_lock lock(mutex_);
    // NCCL writes it when the split has ended.
    const auto [entry, is_new] = comms_.try_emplace({problem.groups, recorded});
    ncclComm_t& comm = entry->second;
    lock.unlock();
    if (!is_new) return comm;
    const auto [group, position] = problem.PlaceOf(rank);
    ncclConfig_t config = NonBlocking();
    THUNKRT_RETURN_IF_ERROR(
        Call(world, [&] { return NCCL(ncclCommSplit, world, group, position, &comm, &config); }, check_stop));
    THUNKRT_RETURN_IF_ERROR(PollUntil([&] { return std::atomic_ref(comm).load() != nullptr; }, check_stop));
    THUNKRT_RETURN_IF_ERROR(Call(comm, absl::OkStatus, check_stop));
    return comm;
  }

  absl::Status Poll() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || is_aborted_) return absl::OkStatus();
    for (auto& [key, comm] : comms_) {
      if (ncclComm_t made = std::atomic_ref(comm)) THUNKRT_RETURN_IF_ERROR(IsReady(made).status());
    }
    return IsReady(world).status();
  }

  // ncclCommAbort() stops the kernels at once, but frees the communicator only when all graphs that have it are gone.
  // The result is ready then.
  std::future<absl::Status> Abort() {
    is_aborted_ = true;
    return InBackground(device_, [self = shared_from_this()] {
      std::vector<std::future<absl::Status>> aborts;
      std::unique_lock lock(self->mutex_);
      for (auto& [key, comm] : self->comms_) {
        if (ncclComm_t made = std::atomic_ref(comm))
          aborts.push_back(InBackground(self->device_, [made] { return NCCL(ncclCommAbort, made); }));
      }
      lock.unlock();
      absl::Status status = NCCL(ncclCommAbort, self->world);
      for (std::future<absl::Status>& abort : aborts) status.Update(abort.get());
      return status;
    });
  }

  bool is_aborted() const { return is_aborted_; }

  // Of all ranks in their order, and never recorded. It is set before any of the above.
  ncclComm_t world = nullptr;

 private:
  absl::Status UnlessAborted(absl::FunctionRef<absl::Status()> call) {
    const std::lock_guard lock(mutex_);
    return is_aborted_ ? absl::AbortedError("the communicator has failed") : call();
  }

  const std::shared_ptr<Device> device_;
  std::mutex mutex_;
  std::atomic<bool> is_aborted_ = false;
  std::map<std::pair<std::vector<std::vector<int>>, bool>, ncclComm_t> comms_;
};

ncclDataType_t NcclType(ElementType type) {
  using enum ElementType;
  constexpr std::pair<ElementType, ncclDataType_t> kTypes[] = {
      {kS8, ncclInt8},     {kS32, ncclInt32},     {kU32, ncclUint32},  {kS64, ncclInt64},  {kU64, ncclUint64},
      {kF16, ncclFloat16}, {kBF16, ncclBfloat16}, {kF32, ncclFloat32}, {kF64, ncclFloat64}};
  const auto* found = std::ranges::find(kTypes, type, &std::pair<ElementType, ncclDataType_t>::first);
  return found == std::end(kTypes) ? ncclUint8 : found->second;
}

absl::Status SendAndReceive(const CollectiveSite& site, int position, ncclComm_t comm, CUstream stream) {
  const CollectiveProblem& problem = site.problem;
  const int count = static_cast<int>(problem.groups[0].size());
  const bool to_all = problem.sources.empty();
  const int64_t bytes = to_all ? problem.out_bytes / count : problem.out_bytes;
  absl::Status status = FromNccl(nccl->ncclGroupStart(), "ncclGroupStart");
  for (int peer = 0; peer < count; ++peer) {
    const int64_t offset = to_all ? peer * bytes : 0;
    if (to_all || problem.sources[peer] == position)
      status.Update(
          NCCL(ncclSend, static_cast<const char*>(site.operand) + offset, bytes, ncclUint8, peer, comm, stream));
    if (to_all || problem.sources[position] == peer)
      status.Update(NCCL(ncclRecv, static_cast<char*>(site.out) + offset, bytes, ncclUint8, peer, comm, stream));
  }
  status.Update(FromNccl(nccl->ncclGroupEnd(), "ncclGroupEnd"));
  return status;
}

absl::Status CallNccl(const CollectiveSite& site, int position, ncclComm_t comm, CUstream stream) {
  using enum CollectiveProblem::Kind;
  const CollectiveProblem& problem = site.problem;
  constexpr ncclRedOp_t kOperations[] = {ncclSum, ncclProd, ncclMin, ncclMax};
  if (problem.reduces()) {
    const auto reduce = problem.kind == kAllReduce ? nccl->ncclAllReduce : nccl->ncclReduceScatter;
    return FromNccl(reduce(site.operand, site.out, problem.out_bytes / ByteSize(problem.type), NcclType(problem.type),
                           kOperations[static_cast<int>(problem.reduction)], comm, stream),
                    "NCCL's reduction");
  }
  if (problem.kind == kAllGather)
    return NCCL(ncclAllGather, site.operand, site.out, problem.operand_bytes, ncclUint8, comm, stream);
  if (problem.kind == kBroadcast)
    return NCCL(ncclBroadcast, site.operand, site.out, problem.out_bytes, ncclUint8, problem.sources[0], comm, stream);
  return SendAndReceive(site, position, comm, stream);
}

struct NcclCollective final : Operation {
  absl::Status Enqueue(CUstream stream, StopCheck check_stop) const {
    return connection->Call(comm, [&] { return CallNccl(site, position, comm, stream); }, check_stop);
  }

  absl::Status Run(void* native_stream, absl::Span<void* const>) override {
    const absl::Status status = Enqueue(static_cast<CUstream>(native_stream), absl::OkStatus);
    return connection->is_aborted() ? absl::OkStatus() : status;
  }
  const void* recording() const override { return capture ? &*capture : nullptr; }

  std::shared_ptr<Connection> connection;
  ncclComm_t comm = nullptr;
  CollectiveSite site;
  int position = 0;
  // All ranks must launch what they captured together, so there is just this one.
  std::optional<Capture> capture;
};

// The communicator that the others are split from.
struct FirstComm {
  ~FirstComm() {
    if (comm && !id.empty()) CloseComms(device, {comm});
  }

  // It may block for as long as another rank stays away.
  absl::Status Split(ncclComm_t& child) {
    const auto check_stop = [&] { return is_abandoned ? absl::CancelledError("") : absl::OkStatus(); };
    ncclConfig_t config = NonBlocking();
    if (comm == nullptr) {
      ncclUniqueId unique_id;
      std::memcpy(&unique_id, id.data(), sizeof unique_id);
      THUNKRT_RETURN_IF_ERROR(NCCL(ncclCommInitRankConfig, &comm, rank_count, unique_id, rank, &config));
    }
    THUNKRT_RETURN_IF_ERROR(Await([&] { return IsReady(comm); }, check_stop));
    // NCCL writes it when the split ends, so after an error it is never freed.
    ncclComm_t& made = *new ncclComm_t();
    THUNKRT_RETURN_IF_ERROR(NCCL(ncclCommSplit, comm, 0, rank, &made, &config));
    THUNKRT_RETURN_IF_ERROR(Await([&] { return IsReady(comm); }, check_stop));
    THUNKRT_RETURN_IF_ERROR(PollUntil([&] { return std::atomic_ref(made).load() != nullptr; }, check_stop));
    child = *std::unique_ptr<ncclComm_t>(&made);
    return Await([&] { return IsReady(child); }, check_stop);
  }

  std::shared_ptr<Device> device;
  // Empty if `comm` is the caller's.
  std::string id;
  int rank = 0, rank_count = 0;
  ncclComm_t comm = nullptr;
  std::atomic<bool> is_abandoned = false;
};

class NcclCollectives final : public CollectiveLibrary {
 public:
  NcclCollectives(std::shared_ptr<FirstComm> first, std::shared_ptr<Stream> stream)
      : first_(std::move(first)), stream_(std::move(stream)), context_(ContextOf(*first_->device)) {}
  ~NcclCollectives() override { first_->is_abandoned = true; }

  absl::Status Connect(int64_t, StopCheck check_stop) override {
    ReleaseCaptures();
    // One that an earlier call gave up waiting for is still what the other ranks will join.
    if (!connecting_.valid()) {
      next_ = std::make_shared<Connection>(first_->device);
      connecting_ = InBackground(first_->device, [first = first_, next = next_] { return first->Split(next->world); });
    }
    THUNKRT_RETURN_IF_ERROR(PollUntil([&] { return HasReturned(connecting_); }, check_stop));
    THUNKRT_RETURN_IF_ERROR(AwaitAbort(check_stop));
    THUNKRT_RETURN_IF_ERROR(connecting_.get());
    connection_ = std::move(next_);
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Exchange(std::string_view mine, StopCheck check_stop) override {
    const ScopedContext scope(context_);
    const int64_t bytes = std::ssize(mine), all_bytes = bytes * first_->rank_count;
    if (exchanged_.bytes() < all_bytes) {
      THUNKRT_ASSIGN_OR_RETURN(exchanged_, Allocate(all_bytes));
    }
    char* const all = static_cast<char*>(exchanged_.data());
    char* const own = all + first_->rank * bytes;
    THUNKRT_RETURN_IF_ERROR(stream_->Copy(mine.data(), own, bytes));
    THUNKRT_ASSIGN_OR_RETURN(const std::shared_ptr<Connection> connection, Current());
    const auto gather = [&] { return NCCL(ncclAllGather, own, all, bytes, ncclUint8, connection->world, native()); };
    THUNKRT_RETURN_IF_ERROR(connection->Call(connection->world, gather, check_stop));
    THUNKRT_RETURN_IF_ERROR(Finish(*connection, check_stop));
    std::string result(all_bytes, '\0');
    THUNKRT_RETURN_IF_ERROR(stream_->Copy(all, result.data(), all_bytes));
    THUNKRT_RETURN_IF_ERROR(stream_->Wait());
    return result;
  }

  absl::StatusOr<std::shared_ptr<Operation>> Plan(const CollectiveSite& site, bool record,
                                                  StopCheck check_stop) override {
    const ScopedContext scope(context_);
    auto planned = std::make_shared<NcclCollective>();
    THUNKRT_ASSIGN_OR_RETURN(planned->connection, Current());
    THUNKRT_ASSIGN_OR_RETURN(planned->comm, planned->connection->For(site.problem, first_->rank, record, check_stop));
    planned->site = site;
    planned->position = site.problem.PlaceOf(first_->rank).position;
    // NCCL links the ranks for a call, and loads its kernel, when it is first made.
    THUNKRT_RETURN_IF_ERROR(planned->Enqueue(native(), check_stop));
    THUNKRT_RETURN_IF_ERROR(Finish(*planned->connection, check_stop));
    if (!record) return planned;
    absl::StatusOr<Capture> capture =
        Capture::Of(context_, [&](CUstream on) { return planned->Enqueue(on, check_stop); });
    if (absl::IsUnimplemented(capture.status())) return WhyNotRecorded(capture.status().message());
    THUNKRT_RETURN_IF_ERROR(capture.status());
    THUNKRT_RETURN_IF_ERROR(capture->LoadKernels());
    planned->capture = *std::move(capture);
    std::erase_if(recorded_, [](const auto& collective) { return collective.expired(); });
    recorded_.push_back(planned);
    return planned;
  }

  // NCCL can then reach it from other GPUs without a copy of its own.
  absl::StatusOr<Memory> Allocate(int64_t bytes) override {
    const ScopedContext scope(context_);
    void* data = nullptr;
    if (const absl::Status status = NCCL(ncclMemAlloc, &data, bytes); !status.ok())
      return absl::ResourceExhaustedError(absl::StrCat("no memory for ", bytes, " bytes: ", status.message()));
    return Memory(data, bytes, [data, bytes, &context = context_] {
      context.Dispose([data] { nccl->ncclMemFree(data); }, /*stalls=*/true, bytes);
    });
  }

  std::shared_ptr<void> HoldStalls() override { return cuda::HoldStalls(); }

  absl::Status Poll() override {
    const std::shared_ptr<Connection> connection = connection_;
    return connection ? connection->Poll() : absl::OkStatus();
  }

  void Abort() override {
    if (const std::shared_ptr<Connection> connection = connection_.exchange(nullptr))
      aborting_ = std::make_shared<std::future<absl::Status>>(connection->Abort());
  }

 private:
  static absl::Status WhyNotRecorded(std::string_view cause) {
    const std::string_view reason = cause.ends_with("a host function") ? ", as it does between machines"
                                    : nccl->version < NCCL_VERSION(2, 29, 0)
                                        ? "; use NCCL 2.29 or later, or set NCCL_GRAPH_MIXING_SUPPORT=0"
                                        : "; unset NCCL_GRAPH_MIXING_SUPPORT and NCCL_GRAPH_STREAM_ORDERING";
    return absl::UnimplementedError(absl::StrCat("when NCCL is recorded ", cause, reason));
  }

  // Their communicators have been aborted, and no run is in flight.
  void ReleaseCaptures() {
    const ScopedContext scope(context_);
    for (const std::weak_ptr<NcclCollective>& recorded : std::exchange(recorded_, {})) {
      if (const std::shared_ptr<NcclCollective> collective = recorded.lock()) collective->capture.reset();
    }
  }

  // To free a communicator the driver waits for the GPU, and stalls other threads meanwhile. One of those could be
  // about to launch what a kernel of the next connection is waiting for.
  absl::Status AwaitAbort(StopCheck check_stop) const {
    const std::shared_ptr<std::future<absl::Status>> aborting = aborting_;
    const auto deadline = std::chrono::steady_clock::now() + kLongestClosing;
    return PollUntil([&] { return !aborting || HasReturned(*aborting) || std::chrono::steady_clock::now() > deadline; },
                     check_stop);
  }

  CUstream native() const { return static_cast<CUstream>(stream_->native_handle()); }

  absl::StatusOr<std::shared_ptr<Connection>> Current() const {
    if (std::shared_ptr<Connection> connection = connection_) return connection;
    return absl::AbortedError("the communicator has failed");
  }

  absl::Status Finish(const Connection& connection, StopCheck check_stop) {
    THUNKRT_RETURN_IF_ERROR(Await([&] { return stream_->CheckIdle(); }, check_stop));
    return connection.is_aborted() ? check_stop() : absl::OkStatus();
  }

  const std::shared_ptr<FirstComm> first_;
  Memory exchanged_;
  const std::shared_ptr<Stream> stream_;
  const Context& context_;
  std::future<absl::Status> connecting_;
  std::shared_ptr<Connection> next_;
  std::atomic<std::shared_ptr<Connection>> connection_;
  std::vector<std::weak_ptr<NcclCollective>> recorded_;
  std::atomic<std::shared_ptr<std::future<absl::Status>>> aborting_;
};

absl::StatusOr<NcclRank> MakeRank(const std::shared_ptr<FirstComm>& first) {
  THUNKRT_ASSIGN_OR_RETURN(auto stream, first->device->CreateStream());
  return NcclRank{first->rank, first->rank_count, std::make_unique<NcclCollectives>(first, std::move(stream))};
}

}  // namespace
}  // namespace cuda

absl::StatusOr<std::string> NewNcclId() {
  using namespace cuda;
  THUNKRT_RETURN_IF_ERROR(nccl.Load());
  ncclUniqueId id{};
  THUNKRT_RETURN_IF_ERROR(NCCL(ncclGetUniqueId, &id));
  return BytesOf(id);
}

absl::StatusOr<NcclRank> JoinNccl(const std::shared_ptr<Device>& device, std::string_view id, int rank,
                                  int rank_count) {
  if (id.size() != sizeof(ncclUniqueId))
    return Invalid("the unique id has ", id.size(), " bytes but must have ", sizeof(ncclUniqueId));
  THUNKRT_RETURN_IF_ERROR(cuda::nccl.Load());
  return cuda::MakeRank(
      std::shared_ptr<cuda::FirstComm>(new cuda::FirstComm{device, std::string(id), rank, rank_count}));
}

absl::StatusOr<NcclRank> BorrowNccl(const std::shared_ptr<Device>& device, void* nccl_comm) {
  using namespace cuda;
  THUNKRT_RETURN_IF_ERROR(nccl.Load());
  const std::shared_ptr<FirstComm> first(new FirstComm{.device = device, .comm = static_cast<ncclComm_t>(nccl_comm)});
  int ordinal = 0;
  THUNKRT_RETURN_IF_ERROR(NCCL(ncclCommCuDevice, first->comm, &ordinal));
  if (const DeviceDescription& gpu = first->device->description(); ordinal != gpu.ordinal)
    return Invalid("the NCCL communicator is of cuda:", ordinal, ", not of ", gpu.id());
  THUNKRT_RETURN_IF_ERROR(NCCL(ncclCommUserRank, first->comm, &first->rank));
  THUNKRT_RETURN_IF_ERROR(NCCL(ncclCommCount, first->comm, &first->rank_count));
  return MakeRank(first);
}

}  // namespace thunkrt
