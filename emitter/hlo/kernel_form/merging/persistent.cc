#include "emitter/hlo/kernel_form/merging/persistent.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "base/math.h"
#include "emitter/hlo/kernel_form/merging/host_calls.h"

namespace thunkrt::hlo::form {
namespace {

// More turns at a stage mean that it is bound by memory, and wants more threads than a persistent grid has.
constexpr int64_t kMaxGridTurns = 8;

}  // namespace

PersistentKernel::PersistentKernel(const Launch& root, const Team& team, const Merging& merging)
    : LoopComposer(merging), root_(root), team_(team) {
  Survey(root);
  out_.SetLaunch(std::min(team.blocks, most_blocks_), team.threads);
  out_.kernel().is_cooperative = out_.kernel().blocks > 1;
  out_.kernel().polls = IsLong(*root.task);
}

void PersistentKernel::Survey(const Launch& launch) {
  if (!launch.chains.empty()) {
    const KernelPtr& kernel = kernels_[stages_.emplace_back(&launch)] = merging_.Generate(launch.chains[0][0], team_);
    most_blocks_ = std::max(most_blocks_, kernel->blocks);
  } else if (!launch.bodies.empty()) {
    std::ranges::copy(TouchedBy(*launch.task).reads, std::back_inserter(controls_));
  } else if (CanCallHost(*launch.task)) {
    std::ranges::copy(TouchedBy(*launch.task).writes, std::back_inserter(from_host_));
  }
  for (const Launches& body : launch.bodies) {
    for (const Launch& inner : body) Survey(inner);
  }
}

std::optional<double> PersistentKernel::Build(BufferRef verdict) {
  if (team_.blocks > 1 && most_blocks_ > kMaxGridTurns * team_.blocks) return std::nullopt;
  verdict_ = verdict;
  ChooseHomes();
  out_.Wait();
  BeginPolling();
  Mark("start", *root_.task);
  Buffers kept;
  for (const BufferRef result : root_.task->results) {
    out_.Use(ReadWrite(result));
    if (out_.kernel().HomeOf(result) == nullptr) continue;
    out_.Order({.writes = {result}});
    out_.Transfer(kept.emplace_back(result), /*is_inward=*/true);
  }
  const double time = root_.task->get<Task::Loop>() ? AddLoop(root_) : AddBranch(root_);
  if (!kept.empty()) {
    // No block may still have to read what the first one is about to overwrite.
    out_.Barrier(/*whole_grid=*/true);
    if (out_.kernel().is_cooperative) out_.OpenIf(Compare(out_.block(), "==", 0));
    for (const BufferRef result : kept) out_.Transfer(result, /*is_inward=*/false);
    if (out_.kernel().is_cooperative) out_.Close();
  }
  return out_.kernel().shared_bytes() <= merging_.target.shared_bytes ? std::optional(time) : std::nullopt;
}

// On chip go the smallest buffers that fit, among those that only stages which run in every block write. A stage that
// writes any other buffer does not run in every block, which may rule out more.
void PersistentKernel::ChooseHomes() {
  int64_t scratch = 0;
  Buffers written;
  for (const Launch* stage : stages_) {
    scratch = std::max(scratch, kernels_[stage]->scratch_bytes);
    for (const BufferArg& use : kernels_[stage]->buffers) {
      if (use.access != Access::kRead && std::ranges::count(written, use.buffer) == 0) written.push_back(use.buffer);
    }
  }
  absl::flat_hash_set<BufferRef> changing(written.begin(), written.end());
  changing.insert(root_.task->results.begin(), root_.task->results.end());
  changing.insert(from_host_.begin(), from_host_.end());
  out_.WritesOnly(std::move(changing));
  std::ranges::stable_sort(written, {}, SharedBytes);
  int64_t room = merging_.target.shared_bytes - scratch;
  for (const BufferRef buffer : written) {
    room -= SharedBytes(buffer);
    if (room >= 0) out_.KeepInShared(buffer);
  }
  std::vector<Home>& homes = out_.kernel().homes;
  for (size_t before = 0; before != homes.size();) {
    before = homes.size();
    for (const Launch* stage : stages_) {
      if (RunsInBlock(*stage)) continue;
      const Footprint footprint = FootprintOf(*kernels_[stage]);
      std::erase_if(homes, [&](const Home& home) { return footprint.writes.contains(home.buffer); });
    }
  }

  std::vector<KernelPtr> in_block;
  for (const Launch* stage : stages_) {
    if (RunsInBlock(*stage)) {
      in_block.push_back(kernels_[stage]);
      continue;
    }
    for (const BufferArg& use : kernels_[stage]->buffers) std::erase(written, use.buffer);
  }
  for (const BufferRef control : controls_) std::erase(written, control);
  out_.PromoteToRegisters(written, in_block);
}

bool PersistentKernel::RunsInBlock(const Launch& stage) const {
  if (!out_.kernel().is_cooperative) return true;
  const Kernel& kernel = *kernels_.at(&stage);
  return kernel.blocks == 1 && stage.chains[0][0].is_repeatable() &&
         out_.InGlobalMemory(FootprintOf(kernel)).writes.empty();
}

double PersistentKernel::AddStage(const Launch& launch) {
  const KernelPtr& stage = kernels_[&launch];
  const double wait = TimeOf(out_.Order(*stage));
  Mark(stage->stem, *launch.task);
  double saved = 0;
  if (RunsInBlock(launch)) {
    out_.RunInBlock(stage);
  } else {
    // The device may have given fewer blocks than were asked for.
    out_.Open({Statement::For{"turn", ElementType::kS32, out_.block(), stage->blocks, Call("GridBlocks", {}, {}), 1}});
    const Index turn = out_.space().Named("turn", stage->blocks);
    if (stage->scratch_bytes > 0 && stage->blocks > 1) {
      out_.OpenIf(Binary(ValueOf(turn), "!=", ValueOf(out_.block())));
      out_.Add({Statement::Barrier{}});
      out_.Close();
    }
    out_.Run(stage, turn);
    saved = KeepWeights(*stage);
    out_.Close();
  }
  const Target& target = merging_.target;
  const int64_t blocks = out_.kernel().blocks;
  const bool is_local = blocks == 1 || out_.InGlobalMemory(FootprintOf(*stage)).reads.empty();
  const double turn_time = (is_local ? target.local_stage_time : target.global_stage_time) +
                           (stage->scratch_bytes > 0 ? target.local_stage_time : 0);
  return wait + turn_time * static_cast<double>(CeilDiv(stage->blocks, blocks)) +
         target.WorkTime(stage->work, std::min(stage->blocks, blocks)) - saved;
}

double PersistentKernel::KeepWeights(const Kernel& stage) {
  const Dims& kept = out_.kernel().kept_weights;
  const int64_t words = std::reduce(kept.begin(), kept.end(), stage.held_weights) * stage.threads;
  if (stage.held_weights == 0 || stage.blocks > out_.kernel().blocks || words > kMaxHeldInBlock ||
      !root_.task->get<Task::Loop>())
    return 0;
  out_.KeepWeightsOfLast();
  const Target& target = merging_.target;
  return static_cast<double>(4 * stage.held_weights * stage.threads) / target.bytes_per_microsecond /
         target.cache_speedup;
}

// A call of the host takes as long wherever it stands, and so adds nothing to the estimate.
double PersistentKernel::AddCall(const Task& task) {
  Mark("callback", task);
  AddHostCall(out_, task);
  PollSoon();
  return 0;
}

Expr PersistentKernel::AsksToStop() {
  const Expr flag = Variable("stop_flag");
  return verdict_ ? Call("GridStops", {}, {flag, out_.AddressOf(verdict_, Access::kWrite), Variable("barrier")})
                  : Call("BlockStops", {}, {flag});
}

std::shared_ptr<Kernel> PersistentKernel::Finish() {
  out_.kernel().remarks.push_back(absl::StrCat(out_.kernel().is_cooperative ? "the whole grid" : "one block",
                                               " does each stage in turn; ", DescribeHomes(out_.kernel())));
  out_.kernel().stem = root_.task->get<Task::Loop>() ? "resident_loop" : "resident_branch";
  out_.kernel().is_persistent = true;
  return out_.Finish();
}

}  // namespace thunkrt::hlo::form
