// Lets neighbouring small kernels share a launch: a producer with its consumer, and independent siblings.
#include <algorithm>

#include "emitter/hlo/kernel_form/builder.h"
#include "emitter/hlo/kernel_form/merging/merging.h"

namespace thunkrt::hlo::form {
namespace {

// These bound the code of one kernel, and how far a pass looks.
constexpr size_t kMaxChain = 6;
constexpr size_t kMaxSiblings = 16;
constexpr size_t kMaxDistance = 8;
constexpr size_t kMaxRun = 512;
// Merged kernels are less often equal, and in a longer list the time to compile them counts most.
constexpr size_t kMaxMergedLaunches = 4096;
// A chain holds up its siblings' successors for as long as it runs.
constexpr double kMaxSiblingTime = 4;

Footprint FootprintOf(const Launch& launch) {
  Footprint footprint;
  for (const Chain& chain : launch.chains) {
    for (const Stage& stage : chain) footprint.Add(FootprintOf(*stage.alone));
  }
  return footprint;
}

// One that does not fill the device for long. A large copy or fill is left to the runtime, which has it compiled.
const Chain* SmallChainOf(const Launch& launch, const Merging& merging) {
  if (launch.chains.size() != 1) return nullptr;
  const Stage& last = launch.chains[0].back();
  const int64_t most = last.is_move() ? 1 : 2 * merging.target.multiprocessors;
  return last.alone->blocks <= most ? launch.chains.data() : nullptr;
}

// Whether every block of `last` may run `producers` for itself, into memory of its own.
bool CanRepeat(absl::Span<const Stage> producers, const Stage& last, const Merging& merging) {
  const Target& target = merging.target;
  // What all blocks repeat must take well under the launch that it saves.
  const double limit = target.launch_time / 2;
  Footprint before;
  double time = 0;
  for (const Stage& stage : producers) {
    const Footprint own = FootprintOf(*stage.alone);
    before.reads.insert(own.reads.begin(), own.reads.end());
    const auto is_new = [&](BufferRef buffer) {
      return !before.reads.contains(buffer) && before.writes.insert(buffer).second;
    };
    if (!stage.is_repeatable() || !std::ranges::all_of(own.writes, is_new)) return false;
    if (time + target.WorkTime(stage.alone->work, 1) > limit) return false;
    const KernelPtr kernel = merging.Generate(stage, {1, CeilPower(last.alone->threads)});
    time += target.local_stage_time * static_cast<double>(kernel->blocks) + target.WorkTime(kernel->work, 1);
  }
  Footprint after = FootprintOf(*last.alone);
  after.reads.clear();
  return time <= limit && !after.ConflictsWith(before);
}

// Among the last few launches, the one that `launch` waits for longest, unless another of them needs it first.
Launch* FindProducer(Launches& earlier, const Launch& launch) {
  size_t first = earlier.size();
  while (first > 0 && earlier.size() - first < kMaxDistance && !earlier[first - 1].chains.empty()) --first;
  const absl::Span<Launch> window = absl::MakeSpan(earlier).subspan(first);
  const Footprint footprint = FootprintOf(launch);
  std::vector<Footprint> footprints;
  std::vector<int> depths(window.size());
  std::optional<size_t> deepest;
  bool is_needed = false;
  for (size_t i = 0; i < window.size(); ++i) {
    const Footprint& own = footprints.emplace_back(FootprintOf(window[i]));
    for (size_t j = 0; j < i; ++j) {
      if (!own.ConflictsWith(footprints[j])) continue;
      depths[i] = std::max(depths[i], depths[j] + 1);
      is_needed |= j == deepest;
    }
    if (own.ConflictsWith(footprint) && (!deepest || depths[i] >= depths[*deepest])) deepest = i, is_needed = false;
  }
  return deepest && !is_needed ? &window[*deepest] : nullptr;
}

bool IsWorthChaining(const Chain& producers, const Chain& chain, const Merging& merging) {
  const Stage& last = chain.back();
  if (producers.size() + chain.size() > kMaxChain || (last.is_move() && producers.back().is_move())) return false;
  if (last.alone->blocks == 1) return producers.back().alone->blocks == 1;
  Chain repeated = producers;
  repeated.insert(repeated.end(), chain.begin(), chain.end() - 1);
  return CanRepeat(repeated, last, merging);
}

// Takes a producer of `launch` out of `earlier` and into its chain, if that pays.
bool AbsorbProducer(Launches& earlier, Launch& launch, const Merging& merging) {
  const Chain* chain = SmallChainOf(launch, merging);
  Launch* producer = chain != nullptr ? FindProducer(earlier, launch) : nullptr;
  const Chain* producers = producer != nullptr ? SmallChainOf(*producer, merging) : nullptr;
  if (producers == nullptr || !IsWorthChaining(*producers, *chain, merging)) return false;
  std::vector<Chain> merged = {*producers};
  merged[0].insert(merged[0].end(), chain->begin(), chain->end());
  if (!ComposeChains(merged, merging)) return false;
  launch.chains = std::move(merged);
  earlier.erase(earlier.begin() + (producer - earlier.data()));
  return true;
}

bool CanHaveSiblings(const Launch& launch, const Merging& merging) {
  const Chain* chain = SmallChainOf(launch, merging);
  return chain != nullptr && merging.WorkTime(*chain->back().alone) <= kMaxSiblingTime;
}

// The launches at each depth of dependence, which are independent of one another.
std::vector<Launches> SortByDepth(absl::Span<Launch> run) {
  std::vector<Launches> levels;
  std::vector<Footprint> footprints;
  for (Launch& launch : run) {
    const Footprint footprint = FootprintOf(launch);
    size_t depth = levels.size();
    while (depth > 0 && !footprint.ConflictsWith(footprints[depth - 1])) --depth;
    levels.resize(std::max(levels.size(), depth + 1));
    footprints.resize(levels.size());
    footprints[depth].Add(footprint);
    levels[depth].push_back(std::move(launch));
  }
  return levels;
}

void AppendMerged(absl::Span<Launch> siblings, const Merging& merging, Launches& out) {
  Launch merged{siblings[0].task};
  for (const Launch& launch : siblings) merged.chains.push_back(launch.chains[0]);
  const auto is_move = [](const Chain& chain) { return chain.size() == 1 && chain[0].is_move(); };
  if (siblings.size() == 1 || std::ranges::all_of(merged.chains, is_move) || !ComposeChains(merged.chains, merging)) {
    std::ranges::move(siblings, std::back_inserter(out));
  } else {
    out.push_back(std::move(merged));
  }
}

}  // namespace

void MergeProducers(Launches& launches, const Merging& merging) {
  Launches merged;
  for (Launch& launch : launches) {
    for (Launches& body : launch.bodies) MergeProducers(body, merging);
    while (launches.size() <= kMaxMergedLaunches && AbsorbProducer(merged, launch, merging)) {
    }
    merged.push_back(std::move(launch));
  }
  launches = std::move(merged);
}

// A kernel starts once the one before has passed its wait, which leaves it little time to read ahead. Releasing the
// next kernel at once gives it more, but idle blocks slow a chain in which nothing reads ahead.
void ReleaseEarly(Launches& launches) {
  const auto reads_early = [](const Launch& launch) {
    const auto reads = [](const Chain& chain) { return chain.back().alone->reads_weights_early; };
    return std::ranges::any_of(launch.chains, reads) ||
           (launch.kernel && launch.kernel->reads_weights_early && !launch.kernel->is_persistent);
  };
  for (size_t i = 0; i < launches.size(); ++i) {
    for (Launches& body : launches[i].bodies) ReleaseEarly(body);
    for (size_t ahead = 1; ahead <= kMaxDistance; ++ahead)
      launches[i].releases_at_once |= reads_early(launches[(i + ahead) % launches.size()]);
  }
}

void MergeSiblings(Launches& launches, const Merging& merging) {
  Launches merged;
  for (size_t first = 0, end = 0; first < launches.size(); first = end) {
    const size_t last = launches.size() <= kMaxMergedLaunches ? std::min(launches.size(), first + kMaxRun) : first;
    while (end < last && CanHaveSiblings(launches[end], merging)) ++end;
    if (end == first) {
      for (Launches& body : launches[end].bodies) MergeSiblings(body, merging);
      merged.push_back(std::move(launches[end++]));
      continue;
    }
    for (Launches& level : SortByDepth(absl::MakeSpan(launches).subspan(first, end - first))) {
      for (size_t i = 0; i < level.size(); i += kMaxSiblings)
        AppendMerged(absl::MakeSpan(level).subspan(i, kMaxSiblings), merging, merged);
    }
  }
  launches = std::move(merged);
}

}  // namespace thunkrt::hlo::form
