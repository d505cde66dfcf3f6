#include "device/callback.h"

#include <chrono>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "base/callback_scope.h"
#include "base/exceptions.h"
#include "base/status.h"
#include "base/worker_threads.h"

namespace thunkrt {

absl::StatusOr<std::vector<HostArray>> CreateArrays(absl::Span<const Shape> shapes) {
  std::vector<HostArray> arrays;
  for (const Shape& shape : shapes) {
    THUNKRT_ASSIGN_OR_RETURN(HostArray array, HostArray::Create(shape));
    arrays.push_back(std::move(array));
  }
  return arrays;
}

std::shared_ptr<void> Callbacks::Reserve(const CallbackSite& site) {
  if (site.name.empty() || Find(site.name).may_outlive_executor) return nullptr;
  ++reserved_;
  return {this, [self = shared_from_this()](void*) { --self->reserved_; }};
}

absl::StatusOr<std::vector<HostArray>> Callbacks::Invoke(const CallbackSite& site, std::vector<HostArray> operands,
                                                         std::string_view waiting_device) const {
  if (site.name.empty()) {
    if (site.before_failure) site.before_failure();
    const std::string value = operands.empty() ? "" : absl::StrCat(operands[0].as<int64_t>()[0]);
    return absl::AbortedError(absl::StrCat(site.failure, value, site.failure_end));
  }
  std::vector<HostArray> results;
  const absl::Status status = CatchExceptions([&]() -> absl::Status {
    THUNKRT_ASSIGN_OR_RETURN(results, CreateArrays(site.results));
    const CallbackScope scope(waiting_device);
    THUNKRT_RETURN_IF_ERROR(Find(site.name).function(absl::MakeSpan(operands), absl::MakeSpan(results)));
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].shape() != site.results[i] || results[i].bytes().size() != site.results[i].bytes())
        return Invalid("result ", i, " must be ", site.results[i], " but is ", results[i].shape());
    }
    return absl::OkStatus();
  });
  if (status.ok()) return results;
  return absl::AbortedError(absl::StrCat("callback \"", site.name, "\" failed: ", status.message()));
}

absl::StatusOr<std::vector<HostArray>> Callbacks::InvokeAndWait(const CallbackSite& site,
                                                                std::vector<HostArray> operands, StopCheck check_stop) {
  std::promise<absl::StatusOr<std::vector<HostArray>>> promise;
  auto results = promise.get_future();
  auto job = [self = shared_from_this(), reservation = Reserve(site), site, operands = std::move(operands),
              promise = std::move(promise)]() mutable {
    promise.set_value(self->Invoke(site, std::move(operands), /*waiting_device=*/""));
  };
  ++awaited_;
  const absl::Cleanup done = [&] { --awaited_; };
  if (!RunOnWorkerThread(std::move(job))) return absl::ResourceExhaustedError("there is no thread for the callback");
  while (results.wait_for(std::chrono::milliseconds(5)) != std::future_status::ready)
    THUNKRT_RETURN_IF_ERROR(check_stop());
  return results.get();
}

void Callbacks::Drain() const {
  // A function may be dropping its own executor.
  if (!IsInCallback()) PollUntil([&] { return reserved_ == 0; }, absl::OkStatus).IgnoreError();
}

}  // namespace thunkrt
