#include "arrays/array.h"

#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "arrays/client.h"
#include "base/status.h"

namespace thunkrt::arrays {

Loan::~Loan() {
  if (!array_) return;
  Client& client = array_->client_;
  const std::lock_guard lock(client.returned_mutex_);
  client.returned_.push_back({std::move(array_), std::move(peer_)});
}

Array::~Array() {
  if (client_.is_abandoned()) {
    client_.DropUnlessAbandoned(std::make_shared<Memory>(std::move(memory_)));
  } else if (storage_ == Storage::kPooled) {
    client_.pool_.Give(std::move(memory_));
  }
}

std::shared_ptr<Execution> Array::writer() const {
  // In a forked child the mutex may be locked for good, and nothing changes any more.
  if (client_.is_abandoned()) return writer_;
  const std::lock_guard lock(client_.mutex_);
  return writer_;
}

bool Array::IsReady() const {
  client_.Reap();
  const std::shared_ptr<Execution> execution = writer();
  return !execution || execution->settled_;
}

absl::Status Array::Await(Waiter& waiter) const {
  const std::shared_ptr<Execution> execution = writer();
  if (!execution) return absl::OkStatus();
  THUNKRT_RETURN_IF_ERROR(execution->status());
  return client_.Await(execution, waiter);
}

absl::Status Array::CopyTo(Array& to, Waiter& waiter) {
  if (shape_.bytes() != to.shape_.bytes()) return Invalid("cannot copy ", shape_, " to ", to.shape_);
  // A forked child can still read what was ready on the host device.
  const bool holds = !client_.is_abandoned();
  if (holds) {
    const std::lock_guard lock(client_.mutex_);
    THUNKRT_RETURN_IF_ERROR(FencePeers(nullptr));
    ++holders_;
  }
  const absl::Cleanup let_go = [&] {
    if (!holds) return;
    const std::lock_guard lock(client_.mutex_);
    --holders_;
  };
  THUNKRT_RETURN_IF_ERROR(Await(waiter));
  if (shape_.bytes() == 0) return absl::OkStatus();
  Client& copier = to.client_.is_host() ? client_ : to.client_;
  return waiter.Blocking([&] { return copier.CopyAndWait(data_, to.data_, shape_.bytes()); });
}

absl::StatusOr<HostArray> Array::ToHost(Waiter& waiter) {
  THUNKRT_ASSIGN_OR_RETURN(HostArray array, HostArray::Create(shape_));
  Array view(client_, shape_, Memory(array.data(), shape_.bytes(), nullptr), Storage::kBorrowed);
  THUNKRT_RETURN_IF_ERROR(CopyTo(view, waiter));
  return array;
}

absl::Status Array::OrderAfter(const std::shared_ptr<Stream>& stream) {
  THUNKRT_RETURN_IF_ERROR(client_.CheckProcess());
  const std::lock_guard lock(client_.mutex_);
  return Fence(stream);
}

absl::Status Array::Fence(const std::shared_ptr<Stream>& stream) {
  // What is being captured does not run.
  if (stream->IsCapturing()) return absl::OkStatus();
  if (writer_) THUNKRT_RETURN_IF_ERROR(stream->WaitFor(writer_->end_));
  auto fence = std::make_shared<Execution>();
  THUNKRT_ASSIGN_OR_RETURN(fence->end_, stream->Mark());
  fence->stop_->SetEnd(fence->end_);
  fence->held_ = {.stream = stream, .arrays = {shared_from_this()}};
  if (writer_) {
    writer_->stop_->AddDependent(fence->stop_);
    fence->held_.sources.push_back(writer_);
  }
  client_.in_flight_.push_back(writer_ = std::move(fence));
  return absl::OkStatus();
}

absl::Status Array::FencePeers(const Stream* except) {
  for (const std::shared_ptr<Stream>& peer : peers_) {
    if (except == nullptr || !IsSameQueue(*peer, *except)) THUNKRT_RETURN_IF_ERROR(Fence(peer));
  }
  return absl::OkStatus();
}

void Array::ShareWith(std::shared_ptr<Stream> peer) {
  const std::lock_guard lock(client_.mutex_);
  peers_.push_back(std::move(peer));
}

void Array::ReturnToLender(std::shared_ptr<Stream> stream) {
  if (storage_ != Storage::kBorrowed) return;
  // It goes after the lock, as does any earlier stream.
  Memory memory;
  const std::lock_guard lock(client_.mutex_);
  lender_stream_.swap(stream);
  memory = std::move(memory_);
}

Loan Array::Hold() {
  if (client_.is_abandoned()) return {nullptr, nullptr};
  const std::lock_guard lock(client_.mutex_);
  ++holders_;
  return {shared_from_this(), nullptr};
}

absl::StatusOr<Loan> Array::Lend(const std::shared_ptr<Stream>& stream, bool as_peer, Waiter& waiter) {
  THUNKRT_RETURN_IF_ERROR(client_.CheckProcess());
  Loan loan = Hold();
  client_.Reap();
  // A capture cannot wait for an event from outside it.
  const bool host_waits = !stream || stream->IsCapturing();
  std::unique_lock lock(client_.mutex_);
  THUNKRT_RETURN_IF_ERROR(FencePeers(stream.get()));
  if (host_waits) {
    lock.unlock();
    THUNKRT_RETURN_IF_ERROR(Await(waiter));
    lock.lock();
  } else if (writer_) {
    THUNKRT_RETURN_IF_ERROR(writer_->status());
    THUNKRT_RETURN_IF_ERROR(stream->WaitFor(writer_->end_));
  }
  if (as_peer && stream) peers_.push_back(loan.peer_ = stream);
  return loan;
}

}  // namespace thunkrt::arrays
