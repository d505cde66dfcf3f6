#include "base/worker_threads.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/per_process.h"

namespace thunkrt {
namespace {

class WorkerThreads {
 public:
  bool Run(absl::AnyInvocable<void()> job) {
    std::unique_lock lock(mutex_);
    if (jobs_.size() >= idle_) {
      try {
        std::thread([this] { Serve(); }).detach();
      } catch (const std::system_error&) {
        return false;
      }
      ++idle_;
    }
    jobs_.push_back(std::move(job));
    lock.unlock();
    added_.notify_one();
    return true;
  }

 private:
  static constexpr std::chrono::seconds kMaxIdleTime{5};

  void Serve() {
    std::unique_lock lock(mutex_);
    while (added_.wait_for(lock, kMaxIdleTime, [this] { return !jobs_.empty(); })) {
      absl::AnyInvocable<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      --idle_;
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
      ++idle_;
    }
    --idle_;
  }

  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<absl::AnyInvocable<void()>> jobs_;
  // Threads without a job. There is one for each of `jobs_` at least.
  size_t idle_ = 0;
};

}  // namespace

bool RunOnWorkerThread(absl::AnyInvocable<void()> job) { return PerProcess<WorkerThreads>().Run(std::move(job)); }

}  // namespace thunkrt
