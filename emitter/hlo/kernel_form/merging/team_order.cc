#include "emitter/hlo/kernel_form/merging/team_order.h"

#include <algorithm>

namespace thunkrt::hlo::form {
namespace {

bool IsPost(const Task& task) { return task.get<Task::Call>() && task.origin->op == Op::kPost; }
// Nothing moves across a loop, a branch or a wait for other teams.
bool IsFence(const Task& task) { return !HasKernel(task) && !IsPost(task); }

// By task: whether a post comes before the next fence or has come since the last, and no post needs the task. It can
// then run while the exchange is under way.
std::vector<bool> FindFillers(const Tasks& tasks) {
  std::vector<bool> fills(tasks.size());
  for (size_t end = tasks.size(), first = end; end > 0; end = first > 0 ? first - 1 : 0, first = end) {
    while (first > 0 && !IsFence(tasks[first - 1])) --first;
    if (std::ranges::none_of(absl::MakeSpan(tasks).subspan(first, end - first), IsPost)) continue;
    Footprint urgent;
    for (size_t i = end; i-- > first;) {
      const Touched touched = TouchedBy(tasks[i]);
      const Footprint own{{touched.reads.begin(), touched.reads.end()}, {touched.writes.begin(), touched.writes.end()}};
      fills[i] = !IsPost(tasks[i]) && !own.ConflictsWith(urgent);
      if (!fills[i]) urgent.Add(own);
    }
  }
  return fills;
}

// With the fillers of each stretch between fences at its end.
std::vector<std::pair<const Task*, bool>> WithFillersLast(const Tasks& tasks) {
  const std::vector<bool> fills = FindFillers(tasks);
  std::vector<std::pair<const Task*, bool>> ordered, fillers;
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (IsFence(tasks[i])) std::ranges::copy(std::exchange(fillers, {}), std::back_inserter(ordered));
    (fills[i] ? fillers : ordered).emplace_back(&tasks[i], fills[i]);
  }
  std::ranges::copy(fillers, std::back_inserter(ordered));
  return ordered;
}

}  // namespace

Launches InBarrierOrder(const Tasks& tasks, const Kernel& kernel) {
  // A task's level is how many barriers come before it.
  struct Levels {
    int read = -1, written = -1;
  };
  absl::flat_hash_map<BufferRef, Levels> last;
  std::vector<std::pair<int, Launch>> ordered;
  int floor = 0, highest = 0;
  const bool has_barriers = std::ranges::count(kernel.homes, Home::Kind::kShared, &Home::kind) > 0;
  int posted = 0;
  for (const auto& [next, is_filler] : WithFillersLast(tasks)) {
    const Task& task = *next;
    const Touched touched = TouchedBy(task);
    int level = is_filler ? std::max(floor, posted) : floor;
    const auto follow = [&](BufferRef buffer, int before) {
      const Home* home = kernel.HomeOf(buffer);
      const bool is_own = home != nullptr && home->kind != Home::Kind::kShared;
      if (before >= 0) level = std::max(level, before + (has_barriers && !is_own));
    };
    for (const BufferRef buffer : touched.reads) follow(buffer, last[buffer].written);
    for (const BufferRef buffer : touched.writes) follow(buffer, std::max(last[buffer].read, last[buffer].written));
    if (IsFence(task)) floor = (level = std::max(level, highest)) + 1;
    if (IsPost(task)) posted = std::max(posted, level);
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
