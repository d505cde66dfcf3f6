// Lets an executor's kernels call functions on the host while they run. kernels/mailbox_abi.h has the protocol. Usable
// from any thread.
//
// A loop on a GPU can hold no node that calls the host, and a kernel cannot wake a thread. So while runs are open, one
// thread for the whole process looks into their mailboxes, every millisecond and more often after a call, and gives
// each call to a worker. That thread never calls the driver, which may be stalled until the calling kernel ends. So it
// can always release the kernel: when its run is stopped, or when the function takes so long that it may be waiting for
// the GPU itself.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "device/callback.h"
#include "device/command.h"
#include "device/device.h"
#include "device/stop_token.h"

namespace thunkrt {

// In place of kStopOperand, for a kernel that calls the host but does not end early. What follows it needs no guard.
inline constexpr Operand kRunOperand{.slot = kStopSlot, .in_host_memory = true};

// What a kernel must give for operands or results of these shapes; see mailbox_abi::HashSize().
uint64_t HashSizes(absl::Span<const Shape> shapes);

class Mailbox {
 public:
  // A kernel waits at most `timeout_seconds` for one call; 0 is no limit. Nothing is allocated until Connect().
  Mailbox(std::shared_ptr<Device> device, std::map<std::string, Callback> callbacks, double timeout_seconds);
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  // No work may still use it. See Callback::may_outlive_executor.
  ~Mailbox();

  Callbacks& callbacks() const;

  // A thunkrt::HostFunction for a kernel, which `site` and `origin` outlive. `flag` is kStopOperand or kRunOperand.
  absl::StatusOr<StructArgument> Connect(const CallbackSite& site, const std::string& origin, const Operand& flag);
  bool IsConnected() const;

  // Before a run is enqueued. Its calls are answered until its token has ended, or until Close(). The token is attached
  // to `flag`, and gets the error of a call that fails.
  absl::Status Open(std::shared_ptr<StopToken> token, const uint32_t* flag);
  void Close(const StopToken& token);
  // Whether a run is waiting for one of the functions, on the device or on the host.
  bool IsCalling() const;

  // Loading a module on a GPU waits for the kernels that are running. The first refuses that if one of them waits for
  // this thread. The second then waits for the open runs itself, since the driver would stall other threads meanwhile.
  static absl::Status CheckMayLoad(const Device& device);
  static absl::Status AwaitRunsBeforeLoad(const Device& device);

 private:
  class Poller;
  class State;
  const std::shared_ptr<State> state_;
};

}  // namespace thunkrt
