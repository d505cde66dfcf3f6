#include "emitter/hlo/kernel_form/merging/persistent.h"

#include <algorithm>
#include <cmath>

#include "base/math.h"
#include "emitter/hlo/kernel_form/merging/host_calls.h"

namespace thunkrt::hlo::form {
namespace {

// A look at the stop flag takes about 2 us. Estimated microseconds between two.
constexpr double kPollTime = 500;
// More turns at a stage mean that it is bound by memory, and wants more threads than a persistent grid has.
constexpr int64_t kMaxGridTurns = 8;

// Whether some stage may run so often that the kernel must look at the stop flag.
bool IsLong(const Task& task, double times = 1) {
  if (const auto* loop = task.get<Task::Loop>()) times *= loop->count ? static_cast<double>(*loop->count) : HUGE_VAL;
  return times > kMaxBlindTrips || std::ranges::any_of(task.bodies, [&](const Tasks& body) {
           return std::ranges::any_of(body, [&](const Task& inner) { return IsLong(inner, times); });
         });
}

}  // namespace

PersistentKernel::PersistentKernel(const Launch& root, const Team& team, const Merging& merging)
    : root_(root), team_(team), merging_(merging) {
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
  if (out_.kernel().polls) {
    out_.Add({Statement::Define{"since_poll", Scalar(ElementType::kF32), Constant(ElementType::kF32, 0),
                                /*is_mutable=*/true}});
  }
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

// Stages follow one another anyway, so a Task::Barrier adds nothing.
double PersistentKernel::Add(const Launches& launches) {
  double time = 0;
  for (const Launch& launch : launches) {
    if (launch.task->get<Task::Loop>()) time += AddLoop(launch);
    if (launch.task->get<Task::Branch>()) time += AddBranch(launch);
    if (!launch.chains.empty()) time += AddStage(launch);
    if (!CanCallHost(*launch.task)) continue;
    // It takes as long wherever it stands, and so adds nothing to the estimate. It may have stopped the run.
    AddHostCall(out_, *launch.task);
    if (out_.kernel().polls) out_.Add({Statement::Assign{"since_poll", Constant(ElementType::kF32, 1)}});
  }
  return time;
}

double PersistentKernel::AddStage(const Launch& launch) {
  const KernelPtr& stage = kernels_[&launch];
  const double wait = TimeOf(out_.Order(*stage));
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
    out_.Close();
  }
  const Target& target = merging_.target;
  const int64_t blocks = out_.kernel().blocks;
  const bool is_local = blocks == 1 || out_.InGlobalMemory(FootprintOf(*stage)).reads.empty();
  const double turn_time = (is_local ? target.local_stage_time : target.global_stage_time) +
                           (stage->scratch_bytes > 0 ? target.local_stage_time : 0);
  return wait + turn_time * static_cast<double>(CeilDiv(stage->blocks, blocks)) +
         target.WorkTime(stage->work, std::min(stage->blocks, blocks));
}

// Every trip starts from a barrier, so that what is pending is the same on each.
double PersistentKernel::AddLoop(const Launch& launch) {
  const auto& [count, control] = *launch.task->get<Task::Loop>();
  const double entry = TimeOf(out_.Barrier(/*whole_grid=*/true));
  if (count) {
    const std::string trip = out_.NewName("trip");
    out_.Open({Statement::For{trip, control ? control.shape().type : CounterType(*count), {}, *count, Number(1), 1}});
    if (control) out_.kernel().homes.push_back({.buffer = control, .kind = Home::Kind::kCounter, .counter = trip});
  } else {
    if (out_.kernel().HomeOf(control) == nullptr) out_.Use(Read(control));
    out_.Open({Statement::While{control}});
    out_.Order({.reads = {control}});
  }
  const Composer::Pending at_test = out_.pending();
  double trip_time = Add(launch.bodies[0]);
  trip_time += TimeOf(out_.Barrier(/*whole_grid=*/true));
  // A loop that ends before its first look at the stop flag leaves that to the loop round it.
  const double least = std::max(trip_time, merging_.target.local_stage_time);
  if (out_.kernel().polls && (!count || least * static_cast<double>(*count) >= kPollTime)) Poll(trip_time);
  out_.Close();
  out_.pending() = at_test;
  return entry + trip_time * (count ? static_cast<double>(*count) : kLikelyTrips);
}

void PersistentKernel::Poll(double trip_time) {
  const auto number = [](double value) { return Constant(ElementType::kF32, value); };
  const double share = std::clamp(trip_time, merging_.target.local_stage_time, kPollTime) / kPollTime;
  out_.Add({Statement::Assign{"since_poll", Binary(Variable("since_poll"), "+", number(share))}});
  out_.OpenIf(Binary(Variable("since_poll"), ">=", number(1)));
  out_.Add({Statement::Assign{"since_poll", number(0)}});
  out_.Add({Statement::Define{.name = "stops", .type = Scalar(ElementType::kPred), .is_mutable = true}});
  const Expr flag = Variable("stop_flag");
  out_.Add({Statement::Collective{
      "stops", verdict_ ? Call("GridStops", {}, {flag, out_.AddressOf(verdict_, Access::kWrite), Variable("barrier")})
                        : Call("BlockStops", {}, {flag})}});
  out_.LeaveIf(Variable("stops"));
  out_.Close();
}

double PersistentKernel::AddBranch(const Launch& launch) {
  const BufferRef index = launch.task->get<Task::Branch>()->index;
  const double wait = TimeOf(out_.Order({.reads = {index}}));
  if (out_.kernel().HomeOf(index) == nullptr) out_.Use(Read(index));
  const Expr arm = Variable(out_.NewName("arm"));
  out_.Add({Statement::Load{arm.name, index}});
  const auto is_taken = [&](int64_t i) {
    return index.shape().type == ElementType::kPred ? arm : Binary(arm, "==", Number(i));
  };
  const Composer::Pending before = out_.pending();
  Composer::Pending after;
  double time = 0;
  // There are at least two branches, and the last takes what is out of range.
  const int64_t branches = std::ssize(launch.bodies);
  out_.OpenIf(is_taken(0));
  for (int64_t i = 0; i < branches; ++i) {
    if (i > 0) out_.Otherwise(i + 1 < branches ? std::optional(is_taken(i)) : std::nullopt);
    out_.pending() = before;
    time += Add(launch.bodies[i]);
    after.in_block.Add(out_.pending().in_block);
    after.in_grid.Add(out_.pending().in_grid);
  }
  out_.Close();
  out_.pending() = std::move(after);
  return wait + time / static_cast<double>(branches);
}

std::shared_ptr<Kernel> PersistentKernel::Finish() {
  out_.kernel().stem = root_.task->get<Task::Loop>() ? "resident_loop" : "resident_branch";
  return out_.Finish();
}

}  // namespace thunkrt::hlo::form
