// Runs one thunk several times in a sandbox, and tells from the results what is wrong with it.
#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "diagnose/check.h"
#include "diagnose/sandbox.h"

namespace thunkrt::diagnose {

struct Verdict {
  // The caller adds the trips.
  std::optional<Finding> mistake;
  // Without one: what the thunk leaves in each use that it writes.
  std::vector<std::pair<const Use*, Value>> results;
};

// That `thunk` needs an element of `use` which nothing has written, if there is one.
std::optional<Finding> FindUnwritten(const Thunk& thunk, const Use& use, ShadowMemory& memory);
// A sentence to add to a mistake of `thunk` whose cause is unknown, if it is given such an element. Else empty.
std::string SuspectUnwritten(const Thunk& thunk, ShadowMemory& memory);

class Examiner {
 public:
  // `host` is the same program on the host device, to compare with, or null. All of these outlive it.
  Examiner(Executor& executor, Executor* host, ShadowMemory& memory, Watchdog& watchdog,
           std::map<std::string, FeedQueue*> queues, const CheckOptions& options);

  // `thunk` is no loop or branch. It changes nothing in the shadow memory.
  absl::StatusOr<Verdict> Examine(const Thunk& thunk, absl::Span<const Command> commands);
  // That of the executor's device.
  Sandbox& sandbox() { return sandbox_; }

 private:
  class Case;

  ShadowMemory& memory_;
  const CheckOptions& options_;
  Sandbox sandbox_;
  std::optional<Sandbox> host_sandbox_;
  absl::flat_hash_map<const std::string*, absl::Span<const Command>> host_commands_;
  absl::flat_hash_set<const Thunk*> seen_;
};

}  // namespace thunkrt::diagnose
