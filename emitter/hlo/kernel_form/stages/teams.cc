// Small linear algebra: a team of threads takes each matrix through a routine that kernels/team.cuh describes.
#include <algorithm>

#include "base/math.h"
#include "emitter/hlo/kernel_form/stages/group_builder.h"

namespace thunkrt::hlo::form {
namespace {

// The parameters of a function that takes an element of one member of `array`, and that element's position.
std::pair<std::vector<Parameter>, Index> ElementOf(GroupBuilder& builder, const Node& array, const Index& member) {
  std::vector<Parameter> parameters;
  Index position = member;
  for (int d = 1; d < array.shape.rank(); ++d) {
    const std::string name = d == array.shape.rank() - 1 ? "column" : "row";
    parameters.push_back({name, Scalar(ElementType::kS32)});
    position = position * array.shape.dims[d] + builder.space().Named(name, array.shape.dims[d]);
  }
  return {std::move(parameters), position};
}

// A team's number, and the arguments that tell it where its memory is.
struct Seat {
  Index number;
  Exprs memory;
  // It only keeps its warp whole, and repeats the last team's work without storing it.
  std::optional<Expr> is_spare;
};

Seat SeatInWarp(GroupBuilder& builder, const TeamCall& call, int64_t teams) {
  // By itself, a small launch is spread over more multiprocessors in smaller blocks.
  constexpr int64_t kMaxWarpsAlone = 4;
  const int64_t teams_per_warp = kWarpSize / call.lanes;
  const int64_t all_warps = CeilDiv(teams, teams_per_warp);
  const int64_t wanted = builder.team()
                             ? builder.team()->threads / kWarpSize
                             : std::min(CeilDiv(all_warps, builder.target().multiprocessors), kMaxWarpsAlone);
  const int64_t warps = std::min({wanted, all_warps, TeamCall::kMaxBlockBytes / (teams_per_warp * call.shared_bytes)});
  builder.SetLaunch(CeilDiv(all_warps, warps), builder.team() ? builder.team()->threads : warps * kWarpSize);
  if (builder.kernel().threads > warps * kWarpSize) builder.LeaveIf(Compare(builder.thread(), ">=", warps * kWarpSize));
  builder.kernel().busy_threads = warps * kWarpSize;
  const int64_t per_block = warps * teams_per_warp;
  const Index own =
      builder.DefineIndex("own_team", per_block, ValueOf(builder.space().Div(builder.thread(), call.lanes)));
  const Index slot = builder.DefineIndex("slot", RoundUp(teams, per_block), ValueOf(builder.block() * per_block + own));
  Seat seat{builder.DefineIndex("team", teams, ValueOf(builder.space().Clamp(slot, teams))),
            {ScratchAt(builder.Scratch(per_block * call.shared_bytes)), ValueOf(own * call.shared_bytes)}};
  if (teams % per_block != 0) seat.is_spare = Compare(slot, ">=", teams);
  return seat;
}

}  // namespace

void BuildTeams(GroupBuilder& builder, const Node& step) {
  const TeamCall& call = step.get<TeamCall>();
  const int64_t teams = step.results[0]->shape.dims[0] * call.parts;
  Seat seat = call.lanes == 1 ? Seat{builder.OneThreadEach(teams)} : SeatInWarp(builder, call, teams);
  const Index member = builder.space().Div(seat.number, call.parts);
  seat.memory.insert(seat.memory.begin(), ValueOf(builder.space().Mod(seat.number, call.parts)));
  Expr routine =
      Call(call.function.name, call.function.constants, {Call("Team", {call.lanes, call.shared_bytes}, seat.memory)});
  routine.type = Scalar(step.operands[0]->shape.type);
  for (const Node* operand : step.operands) {
    const auto element = ElementOf(builder, *operand, member);
    routine.operands.push_back(builder.Lambda(builder.NewName("load"), element.first,
                                              [&] { return builder.Element(operand, element.second); }));
  }
  for (const Node* result : step.results) {
    auto element = ElementOf(builder, *result, member);
    element.first.push_back({"x", Scalar(result->shape.type)});
    routine.operands.push_back(builder.Lambda(builder.NewName("store"), element.first, [&] {
      if (seat.is_spare) builder.LeaveIf(*seat.is_spare);
      builder.Store(builder.BufferOf(result), element.second, {Variable("x")});
      return std::nullopt;
    }));
  }
  builder.kernel().stem = call.function.name;
  // However few of a block's threads have a team, it takes the routine's time.
  const auto block_work = static_cast<int64_t>(call.microseconds * builder.target().work_per_microsecond);
  builder.AddWork(SaturatingMul(builder.kernel().blocks, block_work));
  builder.Add({Statement::Collective{.call = std::move(routine)}});
}

}  // namespace thunkrt::hlo::form
