// Runs an executor's commands, or those with probes added, under other options and in an arena of its own.
//
// It shares the executor's stream, mailbox and library plans, so the executor outlives it and the two never run at
// once.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "runtime/executor.h"
#include "runtime/specialization.h"

namespace thunkrt::diagnose {

class Variant {
 public:
  static absl::StatusOr<std::unique_ptr<Variant>> Create(const Executor& executor, Block commands,
                                                         ExecutorOptions options);

  // Runs and waits. `stop` is a new token, which stops it.
  absl::Status Run(absl::Span<const Binding> bindings, const RunOptions& options,
                   const std::shared_ptr<StopToken>& stop);

  const Program& program() const { return specialized_->executable->program(); }

 private:
  Variant(ExecutorOptions options, std::unique_ptr<Specialization> specialized, Mailbox* mailbox)
      : options_(std::move(options)), specialized_(std::move(specialized)), mailbox_(mailbox) {}

  const ExecutorOptions options_;
  const std::unique_ptr<Specialization> specialized_;
  Mailbox* const mailbox_;
};

}  // namespace thunkrt::diagnose
