#include "emitter/hlo/kernel_form/merging/launches.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "emitter/hlo/kernel_form/merging/merging.h"

namespace thunkrt::hlo::form {
namespace {

// A launch for each task.
absl::StatusOr<Launches> Separately(const Tasks& tasks, Merging& merging, ProgramBuilder& builder) {
  Launches launches;
  for (const Task& task : tasks) {
    const Touched touched = TouchedBy(task);
    for (const BufferRef buffer : touched.reads) ++merging.mentions[buffer];
    for (const BufferRef buffer : touched.writes) ++merging.mentions[buffer];
    Launch& launch = launches.emplace_back(Launch{&task});
    if (task.get<Task::InTeams>()) {
      THUNKRT_ASSIGN_OR_RETURN(launch.kernel, ComposeTeams(task, merging, builder));
      continue;
    }
    if (CanBeStage(task)) {
      launch.chains = {{{&task, Generate(task, merging.options, merging.target)}}};
    } else if (HasKernel(task)) {
      launch.kernel = Generate(task, merging.options, merging.target);
    }
    for (const Tasks& body : task.bodies) {
      THUNKRT_ASSIGN_OR_RETURN(launch.bodies.emplace_back(), Separately(body, merging, builder));
    }
  }
  return launches;
}

absl::Status Compose(Launches& launches, const Merging& merging) {
  for (Launch& launch : launches) {
    for (Launches& body : launch.bodies) THUNKRT_RETURN_IF_ERROR(Compose(body, merging));
    const std::vector<Chain> chains = std::exchange(launch.chains, {});
    const bool is_alone = chains.size() == 1 && chains[0].size() == 1;
    if (is_alone && chains[0][0].is_move()) continue;
    if (!chains.empty()) {
      launch.kernel = is_alone ? chains[0][0].alone : ComposeChains(chains, merging);
      if (!launch.kernel) return absl::InternalError("merged kernels need too much shared memory");
    }
    if (!launch.releases_at_once || !(launch.kernel && (!chains.empty() || launch.task->get<Task::Compute>())) ||
        launch.kernel->is_cooperative)
      continue;
    const auto releasing = std::make_shared<Kernel>(*launch.kernel);
    releasing->body.insert(releasing->body.begin(), {Statement::Release{}});
    launch.kernel = releasing;
  }
  return absl::OkStatus();
}

void Append(const Launches& launches, const std::string& indent, std::string& out) {
  for (const Launch& launch : launches) {
    const std::string text = launch.kernel ? Describe(*launch.kernel) : Describe(*launch.task);
    for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty()))
      absl::StrAppend(&out, indent, line, "\n");
    for (const Launches& body : launch.bodies) {
      absl::StrAppend(&out, indent, "  body\n");
      Append(body, indent + "    ", out);
    }
  }
}

}  // namespace

bool Stage::is_repeatable() const {
  const auto may_race = [](const Node* member) {
    return member->op == Op::kUpdate && member->get<Scatter>().windows > 1;
  };
  const auto* compute = task->get<Task::Compute>();
  return compute == nullptr || std::ranges::none_of(compute->fusion->groups[compute->group].members, may_race);
}

void Footprint::Add(const Footprint& other) {
  reads.insert(other.reads.begin(), other.reads.end());
  writes.insert(other.writes.begin(), other.writes.end());
}

bool Footprint::ConflictsWith(const Footprint& other) const {
  return std::ranges::any_of(reads, [&](BufferRef buffer) { return other.writes.contains(buffer); }) ||
         std::ranges::any_of(
             writes, [&](BufferRef buffer) { return other.writes.contains(buffer) || other.reads.contains(buffer); });
}

Footprint FootprintOf(const Kernel& kernel) {
  Footprint footprint;
  for (const BufferArg& use : kernel.buffers) {
    if (use.access != BufferArg::Access::kWrite) footprint.reads.insert(use.buffer);
    if (use.access != BufferArg::Access::kRead) footprint.writes.insert(use.buffer);
  }
  return footprint;
}

absl::StatusOr<Launches> MakeLaunches(const Tasks& tasks, const Boundary& boundary, const HloOptions& options,
                                      const Target& target, ProgramBuilder& builder) {
  Merging merging{options, target};
  for (const BufferRef buffer : boundary.parameters) ++merging.mentions[buffer];
  for (const BufferRef buffer : boundary.destinations) ++merging.mentions[buffer];
  THUNKRT_ASSIGN_OR_RETURN(Launches launches, Separately(tasks, merging, builder));
  // On the host a launch costs less than a barrier.
  if (!target.is_host) {
    if (options.resident_loops) THUNKRT_RETURN_IF_ERROR(MakePersistent(launches, merging, builder));
    if (options.merge_producers) MergeProducers(launches, merging);
    if (options.merge_siblings) MergeSiblings(launches, merging);
    if (options.read_early) ReleaseEarly(launches);
  }
  THUNKRT_RETURN_IF_ERROR(Compose(launches, merging));
  return launches;
}

std::string Describe(const Launches& launches) {
  std::string text;
  Append(launches, "", text);
  return text;
}

}  // namespace thunkrt::hlo::form
