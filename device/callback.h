// The functions that a program calls on the host, on copies of its arrays. Usable from any thread.
//
// A function runs on a thread of thunkrt's own, so a run can be stopped while its function blocks. The function is then
// left to finish, and its results are dropped.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/poll.h"
#include "format/host_array.h"

namespace thunkrt {

struct Callback {
  // It may keep the operands. The results have their shapes, and start as zeros. An error stops the run.
  std::function<absl::Status(absl::Span<HostArray> operands, absl::Span<HostArray> results)> function;
  // As if each Callback thunk that names it said `host_driven`.
  bool host_driven = false;
  // The function owns all that it uses, so dropping an executor need not wait for a call that a stop has left behind.
  bool may_outlive_executor = false;
};

// A place in a program that calls the host.
struct CallbackSite {
  // Of the function. Empty for an Assert.
  std::string name;
  std::vector<Shape> operands, results;
  bool has_effects = false;
  // For an Assert: the call fails with this text. For the check of a bound, its one s64 operand goes between the two.
  std::string failure, failure_end;
  // Unless empty, it may first fail the run for a better reason.
  std::function<void()> before_failure;
};

// The functions of one executor.
class Callbacks : public std::enable_shared_from_this<Callbacks> {
 public:
  explicit Callbacks(std::map<std::string, Callback> by_name) : by_name_(std::move(by_name)) {}

  const Callback& Find(const std::string& name) const { return by_name_.at(name); }

  // Held from before a call of the site's function until it has returned.
  std::shared_ptr<void> Reserve(const CallbackSite& site);
  // Calls the function on this thread. Its error has the code Aborted. `waiting_device` is as for a CallbackScope.
  absl::StatusOr<std::vector<HostArray>> Invoke(const CallbackSite& site, std::vector<HostArray> operands,
                                                std::string_view waiting_device) const;
  // Calls it on another thread, and waits until it has returned or `check_stop` gives an error.
  absl::StatusOr<std::vector<HostArray>> InvokeAndWait(const CallbackSite& site, std::vector<HostArray> operands,
                                                       StopCheck check_stop);
  // Whether a thread is in InvokeAndWait().
  bool IsAwaited() const { return awaited_ > 0; }
  // Waits for the calls that may not outlive their executor.
  void Drain() const;

 private:
  const std::map<std::string, Callback> by_name_;
  std::atomic<int> reserved_ = 0;
  std::atomic<int> awaited_ = 0;
};

// Zeros of each shape.
absl::StatusOr<std::vector<HostArray>> CreateArrays(absl::Span<const Shape> shapes);

}  // namespace thunkrt
