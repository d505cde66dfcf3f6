#include "device/cuda/deferred_cleanup.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace thunkrt::cuda {
namespace {

// A job can be stuck behind someone's endless kernel, which must not keep the process from ending.
constexpr std::chrono::seconds kLastJobTime(2);
// How much may be put off, and what a clean-up counts as at least.
constexpr int64_t kMaxBytesPutOff = int64_t{256} << 20;
constexpr int64_t kMinCleanupBytes = int64_t{1} << 20;

struct CleanupQueues {
  std::mutex mutex;
  std::condition_variable idle;
  struct Entry {
    Job job;
    bool stalls = false;
  };
  std::deque<Entry> background, put_off;
  int64_t bytes_put_off = 0;
  // Whether a thread is going through each of the queues. There is a background thread only while it has jobs.
  bool working = false;
  bool finishing = false;
  bool stopped = false;
  // Of HoldStalls(), and whether a job that heeds them is under way.
  int holds = 0;
  bool stalling = false;

  void Drain(std::deque<Entry>& jobs, bool& busy, bool heeds_holds) {
    std::unique_lock lock(mutex);
    while (!jobs.empty() && !stopped) {
      const bool is_held_back = heeds_holds && jobs.front().stalls;
      if (is_held_back && holds > 0) {
        idle.wait(lock);
        continue;
      }
      Job job = std::move(jobs.front().job);
      jobs.pop_front();
      stalling |= is_held_back;
      lock.unlock();
      std::exchange(job, nullptr)();
      lock.lock();
      if (!is_held_back) continue;
      stalling = false;
      idle.notify_all();
    }
    busy = false;
    idle.notify_all();
  }

  void Finish(bool heeds_holds) {
    {
      const std::lock_guard lock(mutex);
      if (std::exchange(finishing, true)) return;
      bytes_put_off = 0;
    }
    Drain(put_off, finishing, heeds_holds);
  }

  // With the mutex held.
  void Start(Job job) {
    background.push_back({std::move(job)});
    if (working || stopped) return;
    try {
      std::thread([this] { Drain(background, working, /*heeds_holds=*/false); }).detach();
      working = true;
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // Destructors come here. The next job tries again.
    }
  }
};

CleanupQueues& queues() {
  static auto* const the_one = new CleanupQueues;
  return *the_one;
}

}  // namespace

void RunInBackground(Job job) {
  const std::lock_guard lock(queues().mutex);
  queues().Start(std::move(job));
}

void AddCleanup(Job job, bool stalls, int64_t bytes) {
  CleanupQueues& state = queues();
  const std::lock_guard lock(state.mutex);
  if (!stalls && state.put_off.empty() && !state.finishing) return state.Start(std::move(job));
  state.put_off.push_back({std::move(job), stalls});
  state.bytes_put_off += std::max(bytes, kMinCleanupBytes);
  if (state.bytes_put_off > kMaxBytesPutOff) {
    state.bytes_put_off = 0;
    state.Start([] { queues().Finish(/*heeds_holds=*/true); });
  }
}

void FinishCleanups() { queues().Finish(/*heeds_holds=*/false); }

std::shared_ptr<void> HoldStalls() {
  CleanupQueues& state = queues();
  std::unique_lock lock(state.mutex);
  ++state.holds;
  state.idle.wait(lock, [&] { return !state.stalling; });
  lock.unlock();
  return {&state, [](CleanupQueues* held) {
            const std::lock_guard relock(held->mutex);
            if (--held->holds == 0) held->idle.notify_all();
          }};
}

void StopCleanups() {
  CleanupQueues& state = queues();
  std::unique_lock lock(state.mutex);
  if (!std::exchange(state.stopped, true)) state.idle.wait_for(lock, kLastJobTime, [&] { return !state.working; });
}

}  // namespace thunkrt::cuda
