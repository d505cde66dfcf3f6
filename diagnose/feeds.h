// The host's side of a program's queues during one run: a thread for each, which fills or drains it.
#pragma once

#include <deque>
#include <future>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "diagnose/inputs.h"
#include "runtime/program.h"
#include "thunks/feed_queue.h"

namespace thunkrt::diagnose {

class Feeds {
 public:
  // `inputs` has a value for each infeed. Both arguments outlive this object.
  Feeds(const Program& program, const NamedArrays& inputs);
  ~Feeds();

  // For RunOptions.
  std::map<std::string, FeedQueue*> queues();
  // After the run, which ended with `run`: what each outfeed was given. A thread that fails closes its queue, so its
  // error is given rather than the run's.
  absl::StatusOr<NamedArrays> Finish(const absl::Status& run = absl::OkStatus());
  // Instead of that, where only the error matters.
  absl::Status Join(const absl::Status& run);
  // After Finish(): a line for each infeed that was not read to its end.
  const std::vector<std::string>& unread() const { return unread_; }

 private:
  // Lets the threads work ahead of the program.
  static constexpr int64_t kCapacity = 4;

  struct Channel {
    const Feed* feed = nullptr;
    FeedQueue queue{kCapacity};
    // Of an infeed: how many arrays it has. Of both: how many the thread has moved.
    int64_t total = 0;
    int64_t moved = 0;
    std::string drained;
    std::future<absl::Status> thread;
  };

  static absl::Status Fill(Channel& channel, const HostArray& arrays);
  static absl::Status Drain(Channel& channel);

  std::deque<Channel> channels_;
  std::vector<std::string> unread_;
};

}  // namespace thunkrt::diagnose
