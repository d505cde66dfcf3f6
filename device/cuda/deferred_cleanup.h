// Clean-ups in which the driver waits for the whole GPU, kept out of the embedder's way. Thread-safe.
//
// Unloading a module or destroying a library's plan holds up only the thread that does it, so a background thread does.
// Destroying a graph with conditional nodes or freeing pinned memory stalls every thread that calls the driver
// meanwhile. So does loading a module, and those clean-ups are put off until then, unless too much piles up.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/functional/any_invocable.h"

namespace thunkrt::cuda {

using Job = absl::AnyInvocable<void()>;

// Does any job on the background thread, soon.
void RunInBackground(Job job);

// Clean-ups are done in the order of these calls, which return at once. One that `stalls` holds about `bytes`.
void AddCleanup(Job job, bool stalls, int64_t bytes);
// Does those that were put off, on this thread.
void FinishCleanups();
// Until the result is dropped, the background thread does none that stalls. It waits for one that is under way.
std::shared_ptr<void> HoldStalls();

// For the end of the process, when libraries are about to go: no job starts any more, and one that is under way gets a
// moment to end.
void StopCleanups();

}  // namespace thunkrt::cuda
