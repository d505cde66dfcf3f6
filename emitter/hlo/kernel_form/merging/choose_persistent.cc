// Decides which loops and branches become one kernel, and of how many threads, by comparing estimated times.
#include <algorithm>
#include <memory>

#include "base/status.h"
#include "emitter/hlo/kernel_form/merging/host_calls.h"
#include "emitter/hlo/kernel_form/merging/persistent.h"

namespace thunkrt::hlo::form {
namespace {

// One kernel compiles on one core, at a few thousand statements a second.
constexpr int64_t kMaxStatements = 12'000;
// Also keeps the pointers to those arrays within the limit on a kernel's parameters.
constexpr int64_t kStatementsPerHostArray = 4;
// Leaves each thread of a grid 128 registers.
constexpr int64_t kGridThreads = 512;
constexpr int64_t kMaxThreads = 1024;
// The estimates are rough, and separate kernels overlap and read ahead.
constexpr double kRequiredGain = 1.1;

struct Extent {
  int64_t statements = 0;
  // Of the largest stage.
  int64_t threads = 0;
  // As separate launches.
  double time = 0;
};

// Empty unless it is all stages, and small enough.
std::optional<Extent> Measure(const Launch& launch, const Merging& merging) {
  const Target& target = merging.target;
  Extent total;
  if (!launch.chains.empty()) {
    const Kernel& kernel = *launch.chains[0][0].alone;
    ForEachStatement(kernel.body, [&](const Statement&) { ++total.statements; });
    return Extent{total.statements, kernel.blocks * kernel.threads, target.launch_time + merging.WorkTime(kernel)};
  }
  if (launch.task->get<Task::Barrier>()) return total;
  if (CanCallHost(*launch.task)) {
    const Touched arrays = TouchedBy(*launch.task);
    return Extent{kStatementsPerHostArray * (1 + std::ssize(arrays.reads) + std::ssize(arrays.writes)), 0,
                  target.launch_time};
  }
  if (launch.bodies.empty()) return std::nullopt;
  for (const Launches& body : launch.bodies) {
    for (const Launch& inner : body) {
      const std::optional<Extent> part = Measure(inner, merging);
      if (!part || total.statements + part->statements > kMaxStatements) return std::nullopt;
      total = {total.statements + part->statements, std::max(total.threads, part->threads), total.time + part->time};
    }
  }
  if (const auto* loop = launch.task->get<Task::Loop>()) {
    total.time = loop->count ? total.time * static_cast<double>(*loop->count)
                             : (total.time + target.graph_loop_time) * Loop::kLikelyTrips;
  } else {
    total.time = total.time / static_cast<double>(launch.bodies.size()) + target.graph_branch_time;
  }
  return total;
}

// Nothing if separate launches are best.
std::optional<Team> ChooseTeam(const Launch& launch, const Merging& merging) {
  const std::optional<Extent> extent = launch.bodies.empty() ? std::nullopt : Measure(launch, merging);
  if (!extent) return std::nullopt;
  const int64_t multiprocessors = merging.target.multiprocessors;
  // Where threads have several elements anyway, fewer of them spend less on barriers and scalars.
  std::vector<Team> teams = {
      {1, extent->threads > kMaxThreads ? kGridThreads : CeilPower(std::max(extent->threads, kWarpSize))}};
  // Smaller blocks pass a barrier sooner, which counts while each thread has only an element or two.
  const int64_t grid_threads = extent->threads <= multiprocessors * kGridThreads ? kGridThreads / 2 : kGridThreads;
  if (extent->threads > kMaxThreads) teams.push_back({multiprocessors, grid_threads});
  std::optional<Team> best;
  double best_time = extent->time / kRequiredGain - merging.target.launch_time;
  for (const Team& team : teams) {
    if (const std::optional<double> time = PersistentKernel(launch, team, merging).Build({});
        time && *time < best_time) {
      best_time = *time;
      best = team;
    }
  }
  return best;
}

}  // namespace

absl::Status MakePersistent(Launches& launches, const Merging& merging, ProgramBuilder& builder) {
  for (Launch& launch : launches) {
    if (const std::optional<Team> team = ChooseTeam(launch, merging)) {
      PersistentKernel kernel(launch, *team, merging);
      BufferRef verdict;
      if (kernel.NeedsVerdict()) {
        THUNKRT_ASSIGN_OR_RETURN(verdict, builder.Temporary("stops", {ElementType::kPred}));
      }
      kernel.Build(verdict);
      launch = {launch.task, kernel.Finish()};
    }
    for (Launches& body : launch.bodies) THUNKRT_RETURN_IF_ERROR(MakePersistent(body, merging, builder));
  }
  return absl::OkStatus();
}

}  // namespace thunkrt::hlo::form
