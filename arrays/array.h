// A dense array on a device, whose contents a run may still be writing. Usable from any thread.
//
// Its memory is the client's, or borrowed from another library. Work in flight holds the arrays that it uses, so an
// array may be dropped at any time.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "arrays/execution.h"
#include "arrays/waiter.h"
#include "format/host_array.h"

namespace thunkrt::arrays {

class Client;
using ArrayPtr = std::shared_ptr<Array>;

// While it lasts, someone outside the library sees the array's memory, which therefore stays and is never donated. It
// may be dropped on any thread, even one that may not call a lender's release function.
class Loan {
 public:
  Loan(Loan&&) = default;
  ~Loan();

 private:
  friend class Array;
  friend class Arena;
  Loan(ArrayPtr array, std::shared_ptr<Stream> peer) : array_(std::move(array)), peer_(std::move(peer)) {}

  ArrayPtr array_;
  std::shared_ptr<Stream> peer_;
};

class Array : public std::enable_shared_from_this<Array> {
 public:
  enum class Storage : uint8_t {
    kPooled,
    // Host memory that the client's device can reach.
    kPinned,
    kBorrowed,
  };

  // For Client, which makes arrays.
  Array(Client& client, Shape shape, Memory&& memory, Storage storage)
      : client_(client),
        shape_(std::move(shape)),
        data_(memory.data()),
        storage_(storage),
        memory_(std::move(memory)) {}
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array();

  Client& client() const { return client_; }
  const Shape& shape() const { return shape_; }
  void* data() const { return data_; }
  bool is_pinned() const { return storage_ == Storage::kPinned; }
  // If it is not, a run that is to update it works on a copy.
  bool is_writable() const { return writable_; }
  void MakeReadOnly() { writable_ = false; }

  // What makes its contents, while that is in flight or if it failed; otherwise null.
  std::shared_ptr<Execution> writer() const;
  // Whether that has ended, well or not.
  bool IsReady() const;
  // Waits for the contents, and gives the error of a run that was to make them. An interrupt stops that run.
  absl::Status Await(Waiter& waiter) const;
  // Between any devices, and waits. No work in flight uses `to`.
  absl::Status CopyTo(Array& to, Waiter& waiter);
  absl::StatusOr<HostArray> ToHost(Waiter& waiter);

  // Keeps it from being donated, and waits for nothing.
  Loan Hold();

  // For sharing memory with other libraries, whose streams are given as borrowed ones.

  // Treats what is on `stream` so far as having written it.
  absl::Status OrderAfter(const std::shared_ptr<Stream>& stream);
  // Its owner may read or write it on `peer` at any time, so each use here is ordered with that stream, both ways.
  void ShareWith(std::shared_ptr<Stream> peer);
  // Calls the lender's release function now. The lender frees or overwrites the memory only in order with `stream`,
  // which from now on waits for each run that uses the array.
  void ReturnToLender(std::shared_ptr<Stream> stream);
  // The consumer's work on `stream` starts after the contents are made; without a stream, this waits for them. With
  // `as_peer` the array is shared with that stream until the loan ends, and its memory is reused only after that.
  absl::StatusOr<Loan> Lend(const std::shared_ptr<Stream>& stream, bool as_peer, Waiter& waiter);

 private:
  friend class Arena;
  friend class Client;
  friend class Loan;
  friend class Runner;

  // These need the client's mutex.
  absl::Status Fence(const std::shared_ptr<Stream>& stream);
  // Of all but `except`, which may be null.
  absl::Status FencePeers(const Stream* except);

  Client& client_;
  const Shape shape_;
  void* const data_;
  const Storage storage_;
  std::atomic<bool> writable_ = true;

  // The client's mutex guards the rest.
  Memory memory_;
  // Loans, executors that have it as state, and calls that are waiting to read it. It cannot be donated meanwhile.
  int holders_ = 0;
  std::vector<std::shared_ptr<Stream>> peers_;
  std::shared_ptr<Stream> lender_stream_;
  std::shared_ptr<Execution> writer_;
  // Scratch for the call that is being started: how many of its parameters this is.
  int bound_ = 0;
};

}  // namespace thunkrt::arrays
