#include "diagnose/variant.h"

#include "base/status.h"
#include "device/mailbox.h"
#include "runtime/host_loop.h"

namespace thunkrt::diagnose {

absl::StatusOr<std::unique_ptr<Variant>> Variant::Create(const Executor& executor, Block commands,
                                                         ExecutorOptions options) {
  options.arena = nullptr;
  options.arena_per_run = false;
  THUNKRT_ASSIGN_OR_RETURN(auto specialized, Specialization::Create(executor.executable(), options, std::move(commands),
                                                                    executor.scratch_bytes()));
  return std::unique_ptr<Variant>(new Variant(std::move(options), std::move(specialized), executor.mailbox()));
}

absl::Status Variant::Run(absl::Span<const Binding> bindings, const RunOptions& options,
                          const std::shared_ptr<StopToken>& stop) {
  THUNKRT_RETURN_IF_ERROR(specialized_->binder.Bind(bindings, specialized_->slots.addresses()));
  Stream& stream = *options_.stream;
  Counters counters;
  uint32_t* const flag = specialized_->slots.stop_flags().data();
  if (mailbox_) THUNKRT_RETURN_IF_ERROR(mailbox_->Open(stop, flag));
  stop->Attach(flag);
  const absl::Status status =
      HostLoop(options_, options, stream, stream, specialized_->slots, stop, counters).Run(specialized_->schedule);
  // What is in flight may never end without the rest.
  stop->Fail(status);
  const absl::Status device = stream.Wait();
  if (mailbox_) mailbox_->Close(*stop);
  stop->Detach();
  THUNKRT_RETURN_IF_ERROR(device);
  return status.ok() ? stop->status() : status;
}

}  // namespace thunkrt::diagnose
