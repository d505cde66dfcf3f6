#include "device/host/work_queue.h"

#include <utility>

#include "base/exceptions.h"
#include "base/worker_threads.h"

namespace thunkrt::host {
namespace {

constexpr size_t kCapacity = 1024;

}  // namespace

WorkQueue::~WorkQueue() {
  Wait().IgnoreError();
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !served_; });
}

void WorkQueue::Add(Task task, bool always) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return entries_.size() < kCapacity; });
  entries_.push_back({std::move(task), always});
  if (running_ || std::exchange(served_, true)) return;
  lock.unlock();
  if (!RunOnWorkerThread([this] { Serve(); })) Serve();
}

// Whoever is running a task goes on until there is none left.
void WorkQueue::Serve() {
  std::unique_lock lock(mutex_);
  while (!running_ && !entries_.empty()) RunNext(lock);
  served_ = false;
  changed_.notify_all();
}

// A caller that would only sleep runs the tasks itself, which saves two thread switches on each predicate that it
// reads.
absl::Status WorkQueue::Wait() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return !running_; });
    if (entries_.empty()) return std::exchange(failure_, absl::OkStatus());
    RunNext(lock);
  }
}

bool WorkQueue::IsIdle() {
  const std::lock_guard lock(mutex_);
  return !running_ && entries_.empty();
}

absl::Status WorkQueue::Failure() {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void WorkQueue::RunNext(std::unique_lock<std::mutex>& lock) {
  Entry entry = std::move(entries_.front());
  entries_.pop_front();
  const bool run = failure_.ok() || entry.always;
  running_ = true;
  lock.unlock();
  const absl::Status status = run ? CatchExceptions([&] { return entry.task(); }) : absl::OkStatus();
  entry.task = nullptr;
  lock.lock();
  running_ = false;
  failure_.Update(status);
  changed_.notify_all();
}

}  // namespace thunkrt::host
