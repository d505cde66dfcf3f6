#include "emitter/hlo/kernel_form/stages/stages.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/math.h"
#include "emitter/hlo/kernel_form/stages/group_builder.h"

namespace thunkrt::hlo::form {
namespace {

const Group& GroupOf(const Task::Compute& compute) { return compute.fusion->groups[compute.group]; }

// From the last few different instructions, without their numbers.
std::string StemOf(const Group& group) {
  std::vector<std::string> words;
  for (auto member = group.members.rbegin(); member != group.members.rend() && words.size() < 3; ++member) {
    const std::string word = Identifier((*member)->name.substr(0, (*member)->name.find('.')));
    if (std::ranges::count(words, word) == 0) words.insert(words.begin(), word);
  }
  return absl::StrJoin(words, "_");
}

// The steps that have a kernel of their own.
constexpr struct {
  Op op;
  void (*build)(GroupBuilder&, const Node& step);
} kSteps[] = {{Op::kFourierPass, BuildFourier},
              {Op::kLineScan, BuildScan},
              {Op::kRadixPass, BuildRadixPass},
              {Op::kSortPass, BuildSort},
              {Op::kStreamedProduct, BuildStreamedProduct},
              {Op::kSweep, BuildSweep},
              {Op::kTeamCall, BuildTeams},
              {Op::kUpdate, BuildScatter}};

std::shared_ptr<Kernel> GenerateGroup(GroupBuilder&& builder) {
  const Group& group = builder.group();
  // These have work to do before they wait.
  const Op last = group.members.back()->op;
  if (group.product == nullptr && last != Op::kFourierPass && last != Op::kStreamedProduct) builder.Wait();
  if (builder.team() && builder.team()->has_slices) builder.ExpectSlices();
  if (group.kind == Group::Kind::kLoop) BuildLoop(builder);
  for (const auto& [op, build] : kSteps) {
    if (group.kind != Group::Kind::kLoop && op == last) build(builder, *group.members.back());
  }
  if (builder.kernel().stem.empty()) builder.kernel().stem = StemOf(group);
  builder.AddWork(SaturatingMul(group.elements, group.cost));
  return builder.Finish();
}

// Roughly the launch that the runtime gives a copy or fill.
Team TeamToMove(BufferRef buffer) {
  constexpr int64_t kThreads = 256;
  const int64_t elements = buffer.shape().elements();
  return {.blocks = elements / kThreads + 1, .threads = elements <= kWarpSize ? kWarpSize : kThreads};
}

std::shared_ptr<Kernel> GenerateMove(const Task& task, const std::optional<Team>& given) {
  const auto* copy = task.get<Task::Copy>();
  const BufferRef to = copy ? copy->to : task.get<Task::Fill>()->to;
  const Team team = given.value_or(TeamToMove(to));
  const int64_t elements = to.shape().elements();
  int64_t width = std::min(16 / ByteSize(to.shape().type), CeilPower(CeilDiv(elements, team.blocks * team.threads)));
  while (elements % width != 0 || (team.is_serial() && width > 1)) width /= 2;
  Builder builder;
  builder.Wait();
  const Index first = OneThreadEach(builder, elements / width, team.threads) * width;
  const Expr source = copy ? builder.Load(copy->from, first, static_cast<int>(width))
                           : Constant(std::make_shared<HostArray>(*SplatOf(task.get<Task::Fill>()->value)));
  Exprs values;
  for (int64_t i = 0; i < width; ++i) values.push_back(copy && width > 1 ? Lane(source, i) : source);
  builder.Store(to, first, values);
  builder.kernel().stem = copy ? "copy" : "fill";
  builder.kernel().work = 2 * elements;
  return builder.Finish();
}

}  // namespace

bool HasKernel(const Task& task) {
  return task.get<Task::Compute>() || task.get<Task::Copy>() || task.get<Task::Fill>();
}

bool CanBeStage(const Task& task) {
  const auto* compute = task.get<Task::Compute>();
  if (compute == nullptr) return HasKernel(task);
  const Op last = GroupOf(*compute).members.back()->op;
  return GroupOf(*compute).kind == Group::Kind::kLoop || last == Op::kLineScan || last == Op::kTeamCall;
}

std::shared_ptr<Kernel> Generate(const Task& task, const HloOptions& options, const Target& target,
                                 const std::optional<Team>& team) {
  const auto* compute = task.get<Task::Compute>();
  return compute ? GenerateGroup(GroupBuilder(*compute, options, target, team)) : GenerateMove(task, team);
}

Index OneThreadEach(Builder& builder, int64_t count, int64_t threads) {
  if (threads == 1) {
    const int unroll = static_cast<int>(count <= Teams::kMaxLocalElements ? count : 8);
    return count == 1 ? Index{} : builder.OpenLoop("item", {}, count, 1, unroll);
  }
  builder.SetLaunch(CeilDiv(count, threads), threads);
  builder.kernel().busy_threads = count;
  const Index item =
      builder.DefineIndex("item", RoundUp(count, threads), ValueOf(builder.block() * threads + builder.thread()));
  if (count % threads != 0) builder.LeaveIf(Compare(item, ">=", count));
  return builder.space().Named("item", count);
}

}  // namespace thunkrt::hlo::form
