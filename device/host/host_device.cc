#include "device/host/host_device.h"

#include <unistd.h>

#include <cstdlib>

#include "base/math.h"
#include "base/status.h"
#include "device/host/compiler.h"
#include "device/host/host_stream.h"

namespace thunkrt {
namespace {

class HostDevice final : public Device {
 public:
  explicit HostDevice(const DeviceOptions& options) : Device(DescribeHostDevice(), options), options_(options) {}

  absl::StatusOr<std::shared_ptr<Stream>> CreateStream(const StreamOptions& options) override {
    if (options.native_stream || options.cublaslt_handle || options.cudnn_handle) {
      return Invalid("the host device takes no native stream or library handles");
    }
    return host::MakeStream(shared_from_this(), options_);
  }

  absl::StatusOr<Memory> AllocatePinned(int64_t bytes) override {
    // The system would promise more than it has, and kill the process later.
    const bool fits = bytes >= 0 && bytes <= description().memory_bytes;
    void* data =
        fits ? std::aligned_alloc(kMaxAlignment, RoundUp(std::max<int64_t>(bytes, 1), kMaxAlignment)) : nullptr;
    if (data == nullptr) return absl::ResourceExhaustedError(absl::StrCat("out of host memory for ", bytes, " bytes"));
    return Memory(data, bytes, [data] { std::free(data); });
  }

  absl::Status CheckAddress(const void*, bool) const override { return absl::OkStatus(); }

  absl::StatusOr<std::vector<std::shared_ptr<const Kernel>>> Load(const ModuleCode& code) override {
    return host::LoadModule(code, cache());
  }

 private:
  const DeviceOptions options_;
};

}  // namespace

DeviceDescription DescribeHostDevice() {
  // The limits are a small GPU's, whatever the processor, so that a program behaves alike on all machines. Only
  // a cooperative grid may be as large as the largest GPU's, so that a program made for that one runs here too.
  constexpr int64_t kCooperativeThreads = 160 * 512;
  return {.platform = "host",
          .model = "CPU",
          .architecture = "host",
          .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
          .limits = {.multiprocessors = 8, .cooperative_threads = kCooperativeThreads}};
}

std::shared_ptr<Device> OpenHostDevice(const DeviceOptions& options) { return std::make_shared<HostDevice>(options); }

}  // namespace thunkrt
