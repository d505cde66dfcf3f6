#include "emitter/hlo/kernel_form/merging/team_order.h"

#include <algorithm>

namespace thunkrt::hlo::form {

Launches InBarrierOrder(const Tasks& tasks, const Kernel& kernel) {
  // A task's level is how many barriers come before it.
  struct Levels {
    int read = -1, written = -1;
  };
  absl::flat_hash_map<BufferRef, Levels> last;
  std::vector<std::pair<int, Launch>> ordered;
  int floor = 0, highest = 0;
  const bool has_barriers = std::ranges::count(kernel.homes, Home::Kind::kShared, &Home::kind) > 0;
  for (const Task& task : tasks) {
    const Touched touched = TouchedBy(task);
    int level = floor;
    const auto follow = [&](BufferRef buffer, int before) {
      const Home* home = kernel.HomeOf(buffer);
      const bool is_own = home != nullptr && home->kind != Home::Kind::kShared;
      if (before >= 0) level = std::max(level, before + (has_barriers && !is_own));
    };
    for (const BufferRef buffer : touched.reads) follow(buffer, last[buffer].written);
    for (const BufferRef buffer : touched.writes) follow(buffer, std::max(last[buffer].read, last[buffer].written));
    // Nothing moves across a loop, a branch or a wait for other teams.
    const bool is_fence = !HasKernel(task) && !(task.get<Task::Call>() && task.origin->op == Op::kPost);
    if (is_fence) floor = (level = std::max(level, highest)) + 1;
    highest = std::max(highest, level);
    for (const BufferRef buffer : touched.reads) last[buffer].read = std::max(last[buffer].read, level);
    for (const BufferRef buffer : touched.writes) last[buffer].written = level;

    Launch& launch = ordered.emplace_back(level, Launch{&task}).second;
    if (HasKernel(task)) launch.chains = {{{&task}}};
    for (const Tasks& body : task.bodies) launch.bodies.push_back(InBarrierOrder(body, kernel));
  }
  std::ranges::stable_sort(ordered, {}, &std::pair<int, Launch>::first);
  Launches launches;
  for (auto& [level, launch] : ordered) launches.push_back(std::move(launch));
  return launches;
}

}  // namespace thunkrt::hlo::form
