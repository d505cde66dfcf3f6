// The kernel of a Task::InTeams: every team fetches its slices, runs the loop by itself and writes its results back.
//
// Teams that never exchange anything may start and end in any order. Otherwise the launch is cooperative, and the
// driver starts it only when all of it fits, so no team waits for one that is not running.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/math.h"
#include "base/status.h"
#include "emitter/hlo/graph/combiners.h"
#include "emitter/hlo/kernel_form/merging/loop_composer.h"
#include "emitter/hlo/kernel_form/merging/team_homes.h"
#include "emitter/hlo/kernel_form/merging/team_order.h"

namespace thunkrt::hlo::form {
namespace {

constexpr std::string_view kTeamNumber = "team_number";
// Of the L2 cache.
constexpr int64_t kWordsOfLine = 16;

class TeamKernel final : LoopComposer {
 public:
  TeamKernel(const Task& root, const Merging& merging)
      : LoopComposer(merging), root_(root), teams_(root.origin->get<Teams>()) {}

  absl::StatusOr<KernelPtr> Build(ProgramBuilder& builder) {
    Kernel& kernel = out_.kernel();
    const Boundary& inside = root_.get<Task::InTeams>()->inside;
    out_.SetLaunch(teams_.blocks(), teams_.block_threads);
    if (teams_.are_threads()) out_.KeepThreadsApart();
    stages_ = ChooseTeamHomes(root_, merging_, out_);
    out_.WritesOnly(stages_.written);
    out_.Wait();
    const Index team = NumberTeams();
    kernel.homes.push_back(
        {.buffer = inside.parameters.back(), .kind = Home::Kind::kCounter, .counter = std::string(kTeamNumber)});
    THUNKRT_RETURN_IF_ERROR(FindMemory(team, builder));
    kernel.polls = IsLong(root_);
    THUNKRT_RETURN_IF_ERROR(OpenMailbox(builder));
    kernel.needs_all_blocks = !sites_.empty() && kernel.blocks > 1;
    kernel.polls |= !sites_.empty();
    BeginPolling();
    Mark("fetch", root_);

    for (const BufferRef buffer : stages_.buffers) {
      if (kernel.HomeOf(buffer) != nullptr && !stages_.written.contains(buffer))
        out_.Transfer(buffer, /*is_inward=*/true);
    }
    if (!teams_.are_threads()) out_.Add({Statement::Barrier{}});
    Add(InBarrierOrder(root_.bodies[0], kernel));
    out_.Barrier(/*whole_grid=*/false);
    Mark("write_back", root_);
    for (const BufferRef result : inside.destinations) {
      if (kernel.HomeOf(result) != nullptr) out_.Transfer(result, /*is_inward=*/false);
    }
    kernel.stem = "resident_teams";
    kernel.is_persistent = kernel.has_teams = true;
    AddRemarks();
    kernel.work = SaturatingMul(kernel.work, teams_.count);
    return out_.Finish();
  }

 private:
  // The place in the mailbox of one post and its collect, and the variable that counts their rounds.
  struct Site {
    int64_t offset;
    std::string round;
  };

  Index NumberTeams() {
    const Index number = teams_.are_threads() ? out_.block() * teams_.block_threads + out_.thread() : out_.block();
    out_.Add({Statement::Define{std::string(kTeamNumber), Scalar(ElementType::kS32), ValueOf(number)}});
    const Index team =
        out_.space().Named(std::string(kTeamNumber), teams_.blocks() * teams_.block_threads / teams_.threads);
    if (out_.space().Max(team) >= teams_.count) out_.LeaveIf(Compare(team, ">=", teams_.count));
    return team;
  }

  // In global memory, for operands, results, and whatever has no home.
  absl::Status FindMemory(const Index& team, ProgramBuilder& builder) {
    const auto& [operands, inside] = *root_.get<Task::InTeams>();
    const auto slice = [&](BufferRef buffer, const BufferArg& whole) {
      const int64_t elements = buffer.shape().elements();
      out_.Use(whole);
      if (whole.buffer.shape().elements() == elements) return out_.Slice({buffer, whole.buffer});
      out_.Slice(teams_.are_threads() ? Statement::Slice{buffer, whole.buffer, team, teams_.count}
                                      : Statement::Slice{buffer, whole.buffer, team * elements});
    };
    for (size_t i = 0; i < operands.size(); ++i) slice(inside.parameters[i], Read(operands[i]));
    for (size_t i = 0; i < root_.results.size(); ++i) slice(inside.destinations[i], Write(root_.results[i]));
    for (const BufferRef buffer : stages_.buffers) {
      if (out_.kernel().HomeOf(buffer) != nullptr || !stages_.written.contains(buffer)) continue;
      if (std::ranges::count(inside.destinations, buffer) > 0) continue;
      const Shape shape{buffer.shape().type, {teams_.count, buffer.shape().elements()}};
      THUNKRT_ASSIGN_OR_RETURN(const BufferRef whole, builder.Temporary(buffer.name() + "_slices", shape));
      slice(buffer, Write(whole));
    }
    return absl::OkStatus();
  }

  // It starts with a line for the word of RelayedStop(), and kernels/exchange.cuh has the layout of the rest.
  absl::Status OpenMailbox(ProgramBuilder& builder) {
    int64_t words = kWordsOfLine;
    FindNode(*root_.origin->graphs[0], [&](const Node& node) {
      if (node.op != Op::kPost || sites_.contains(&node)) return false;
      const Site& site = sites_[&node] = {words, out_.NewName("round")};
      out_.Add({Statement::Define{site.round, Scalar(ElementType::kU32), Number(0), /*is_mutable=*/true}});
      const Shape& own = node.operands[0]->shape;
      words += RoundUp(2 * teams_.blocks() * own.elements() * CeilDiv(ByteSize(own.type), 4), kWordsOfLine);
      return false;
    });
    const bool is_one_block = teams_.count == 1 && !teams_.are_threads();
    if (sites_.empty() && (is_one_block || !out_.kernel().polls)) return absl::OkStatus();
    THUNKRT_ASSIGN_OR_RETURN(out_.kernel().cleared, builder.Temporary("mailbox", {ElementType::kU64, {words}}));
    out_.Use(ReadWrite(out_.kernel().cleared));
    return absl::OkStatus();
  }

  double AddStage(const Launch& launch) override {
    const KernelPtr& stage = stages_.kernels.at(launch.task);
    out_.RunBeside(stage, stages_.scratch_limit, [&] { Mark(stage->stem, *launch.task); });
    const Target& target = merging_.target;
    const int64_t crowd = teams_.are_threads() ? std::max<int64_t>(teams_.count / target.multiprocessors, 128) : 1;
    return (stage->threads > 1 ? target.local_stage_time : 0) + target.WorkTime(SaturatingMul(stage->work, crowd), 1);
  }

  double AddCall(const Task& task) override {
    const Node& step = *task.origin;
    const bool posts = step.op == Op::kPost;
    const Node& post = posts ? step : *step.operands[0]->operands[0];
    const Site& site = sites_.at(&post);
    const BufferRef array = posts ? task.get<Task::Call>()->operands[0] : task.get<Task::Call>()->results[0];
    out_.Order(posts ? Footprint{.reads = {array}} : Footprint{.writes = {array}});
    Mark(std::string(step.traits().name), task);
    if (posts) out_.Add({Statement::Assign{site.round, Binary(Variable(site.round), "+", Number(1))}});

    const Exchange::Kind kind = step.get<Exchange>().kind;
    const Expr words = Binary(Mailbox(), "+", Number(site.offset));
    const Home* home = out_.kernel().HomeOf(array);
    const Expr elements = home != nullptr && home->kind == Home::Kind::kCounter
                              ? Call("OneElement", {}, {out_.Load(array, {})})
                              : out_.AddressOf(array, posts ? Access::kRead : Access::kWrite);
    Expr call = Call(posts ? "Post" : "Collect", {teams_.blocks(), teams_.block_threads, post.operands[0]->elements()},
                     {elements, words, Variable(site.round)});
    call.type = Scalar(array.shape().type);
    if (kind == Exchange::Kind::kAllReduce) {
      call.name += "Totals";
      AddCombiner(step, array.shape(), call.operands);
    } else if (kind == Exchange::Kind::kHalo && !posts) {
      call.name += "Halo";
    } else {
      call.constants.push_back(kind == Exchange::Kind::kAllToAll);
    }
    if (posts) {
      out_.Add({Statement::Collective{.call = std::move(call)}});
      return 0;
    }
    call.operands.insert(call.operands.end(), {Variable("stop_flag"), Mailbox()});
    const std::string stops = out_.NewName("stopped");
    out_.Add({Statement::Define{.name = stops, .type = Scalar(ElementType::kPred), .is_mutable = true}});
    out_.Add({Statement::Collective{stops, std::move(call)}});
    out_.LeaveIf(Variable(stops));
    // It ends in a barrier.
    out_.pending() = {};
    return merging_.target.exchange_time;
  }

  // The monoid of an exchange, and scratch for each warp's totals.
  void AddCombiner(const Node& step, const Shape& shape, Exprs& operands) {
    const Type type = Scalar(shape.type);
    operands.push_back(out_.Lambda(out_.NewName("monoid"), {{"a", type}, {"b", type}}, [&] {
      return Call(std::string(MonoidOf(*step.graphs[0])), {}, {Variable("a"), Variable("b")});
    }));
    operands.push_back(ScratchAt(0));
    int64_t& scratch = out_.kernel().scratch_bytes;
    scratch = std::max(scratch, RoundUp(shape.bytes() + 1, 16) * teams_.block_threads / kWarpSize);
  }

  void AddRemarks() {
    Kernel& kernel = out_.kernel();
    kernel.remarks = teams_.remarks;
    std::vector<std::string> left;
    for (const BufferRef buffer : stages_.buffers) {
      if (kernel.HomeOf(buffer) == nullptr) left.push_back(buffer.shape().ToString());
    }
    kernel.remarks.push_back(
        absl::StrCat(DescribeHomes(kernel), "; in global memory: ", left.empty() ? "none" : absl::StrJoin(left, ", ")));
  }

  Expr Mailbox() { return out_.AddressOf(out_.kernel().cleared, Access::kReadWrite); }

  Expr AsksToStop() override {
    const Expr flag = Variable("stop_flag");
    if (!out_.kernel().cleared) return Call("BlockStops", {}, {flag});
    return Call(teams_.are_threads() ? "RelayedStop" : "BlockStops", {}, {flag, Mailbox()});
  }

  const Task& root_;
  const Teams& teams_;
  TeamStages stages_;
  absl::flat_hash_map<const Node*, Site> sites_;
};

}  // namespace

absl::StatusOr<KernelPtr> ComposeTeams(const Task& task, const Merging& merging, ProgramBuilder& builder) {
  return TeamKernel(task, merging).Build(builder);
}

}  // namespace thunkrt::hlo::form
