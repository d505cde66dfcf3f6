// NCCL for ranks that share a process. They plan by meeting on the host: a rank that waited in a kernel would keep the
// others from loading code or allocating, for which the driver may wait until that kernel has ended.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "device/collective.h"

namespace thunkrt {

class NcclInOneProcess final : public CollectiveLibrary {
 public:
  NcclInOneProcess(std::unique_ptr<CollectiveLibrary> host, std::unique_ptr<CollectiveLibrary> nccl)
      : host_(std::move(host)), nccl_(std::move(nccl)) {}

  absl::Status Connect(int64_t generation, StopCheck check_stop) override {
    THUNKRT_RETURN_IF_ERROR(host_->Connect(generation, check_stop));
    // Nor does one start to connect unless all do.
    THUNKRT_ASSIGN_OR_RETURN(const std::string counts, host_->Exchange(BytesOf(connections_), check_stop));
    std::vector<int64_t> all(counts.size() / sizeof connections_);
    std::memcpy(all.data(), counts.data(), counts.size());
    // A rank that gave up waiting for a connection which another has since made and aborted ends that one first.
    for (const int64_t most = std::ranges::max(all); connections_ <= most; ++connections_) {
      nccl_->Abort();
      THUNKRT_RETURN_IF_ERROR(nccl_->Connect(generation, check_stop));
    }
    return absl::OkStatus();
  }
  absl::StatusOr<std::string> Exchange(std::string_view mine, StopCheck check_stop) override {
    return host_->Exchange(mine, check_stop);
  }
  absl::StatusOr<std::shared_ptr<Operation>> Plan(const CollectiveSite& site, bool record,
                                                  StopCheck check_stop) override {
    return nccl_->Plan(site, record, check_stop);
  }
  absl::StatusOr<Memory> Allocate(int64_t bytes) override { return nccl_->Allocate(bytes); }
  std::shared_ptr<void> HoldStalls() override { return nccl_->HoldStalls(); }
  absl::Status Poll() override { return nccl_->Poll(); }
  void Abort() override {
    host_->Abort();
    nccl_->Abort();
  }

 private:
  const std::unique_ptr<CollectiveLibrary> host_, nccl_;
  int64_t connections_ = 0;
};

}  // namespace thunkrt
