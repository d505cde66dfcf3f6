// The host's side of a program's queues during one run: a thread for each, which fills or drains it.
#pragma once

#include <deque>
#include <future>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "cli/ports.h"
#include "thunks/feed_queue.h"

namespace thunkrt::cli {

class Feeds {
 public:
  // `inputs` has a value for each infeed. Both arguments outlive this object.
  Feeds(const Program& program, const Values& inputs);
  ~Feeds();

  // For RunOptions.
  std::map<std::string, FeedQueue*> queues();
  // After the run: what each outfeed was given. With `note_unread`, a note tells of infeeds not read to their end.
  absl::StatusOr<Values> Finish(bool note_unread);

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
};

}  // namespace thunkrt::cli
