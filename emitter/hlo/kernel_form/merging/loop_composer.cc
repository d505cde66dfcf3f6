#include "emitter/hlo/kernel_form/merging/loop_composer.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"

namespace thunkrt::hlo::form {
namespace {

// A look at the stop flag takes about 2 us. Estimated microseconds between two.
constexpr double kPollTime = 500;

}  // namespace

bool IsLong(const Task& task, double times) {
  if (const auto* loop = task.get<Task::Loop>()) times *= loop->count ? static_cast<double>(*loop->count) : HUGE_VAL;
  return times > kMaxBlindTrips || std::ranges::any_of(task.bodies, [&](const Tasks& body) {
           return std::ranges::any_of(body, [&](const Task& inner) { return IsLong(inner, times); });
         });
}

std::string DescribeHomes(const Kernel& kernel) {
  int64_t in_registers = std::ssize(kernel.kept_weights), in_shared = 0;
  for (const Home& home : kernel.homes) {
    in_shared += home.kind == Home::Kind::kShared;
    in_registers += home.kind == Home::Kind::kRegisters || home.kind == Home::Kind::kLocal;
  }
  return absl::StrCat("arrays kept on chip: ", in_registers, " in registers or local memory, ", in_shared,
                      " in shared memory (", kernel.shared_bytes(), " bytes)");
}

void LoopComposer::Mark(std::string name, const Task& task) {
  out_.Add({Statement::Mark{out_.kernel().parts.size()}});
  out_.kernel().parts.emplace_back(std::move(name), task.origin);
}

void LoopComposer::BeginPolling() {
  if (!out_.kernel().polls) return;
  out_.Add({Statement::Define{"since_poll", Scalar(ElementType::kF32), Constant(ElementType::kF32, 0),
                              /*is_mutable=*/true}});
}

void LoopComposer::PollSoon() {
  if (out_.kernel().polls) out_.Add({Statement::Assign{"since_poll", Constant(ElementType::kF32, 1)}});
}

// Stages follow one another anyway, so a Task::Barrier adds nothing.
double LoopComposer::Add(const Launches& launches) {
  double time = 0;
  for (const Launch& launch : launches) {
    if (launch.task->get<Task::Loop>()) time += AddLoop(launch);
    if (launch.task->get<Task::Branch>()) time += AddBranch(launch);
    if (!launch.chains.empty()) time += AddStage(launch);
    if (launch.task->get<Task::Call>()) time += AddCall(*launch.task);
  }
  return time;
}

// Every trip starts from a barrier, so that what is pending is the same on each.
double LoopComposer::AddLoop(const Launch& launch) {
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
  const double polled_before = std::exchange(polled_time_, 0);
  double trip_time = Add(launch.bodies[0]);
  trip_time += TimeOf(out_.Barrier(/*whole_grid=*/true));
  // A loop that ends before its first look at the stop flag leaves that to the loop round it.
  const double own_time = std::max(trip_time - polled_time_, merging_.target.local_stage_time);
  const double trips = Loop{count}.likely_trips();
  const bool polls = out_.kernel().polls && (!count || own_time * trips >= kPollTime);
  if (polls) Poll(own_time);
  out_.Close();
  out_.pending() = at_test;
  polled_time_ = polled_before + (polls ? trip_time : polled_time_) * trips;
  return entry + trip_time * trips;
}

void LoopComposer::Poll(double trip_time) {
  const auto number = [](double value) { return Constant(ElementType::kF32, value); };
  const double share = std::min(trip_time / kPollTime, 1.0);
  out_.Add({Statement::Assign{"since_poll", Binary(Variable("since_poll"), "+", number(share))}});
  out_.OpenIf(Binary(Variable("since_poll"), ">=", number(1)));
  out_.Add({Statement::Assign{"since_poll", number(0)}});
  out_.Add({Statement::Define{.name = "stops", .type = Scalar(ElementType::kPred), .is_mutable = true}});
  out_.Add({Statement::Collective{"stops", AsksToStop()}});
  out_.LeaveIf(Variable("stops"));
  out_.Close();
}

double LoopComposer::AddBranch(const Launch& launch) {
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
  const double polled_before = std::exchange(polled_time_, 0);
  // There are at least two branches, and the last takes what is out of range.
  const int64_t branches = std::ssize(launch.bodies);
  out_.OpenIf(is_taken(0));
  for (int64_t i = 0; i < branches; ++i) {
    if (i > 0) out_.Otherwise(i + 1 < branches ? std::optional(is_taken(i)) : std::nullopt);
    out_.pending() = before;
    time += Add(launch.bodies[i]);
    after.in_block.Add(out_.pending().in_block);
    after.in_grid.Add(out_.pending().in_grid);
    after.scratch_bytes = std::max(after.scratch_bytes, out_.pending().scratch_bytes);
  }
  out_.Close();
  out_.pending() = std::move(after);
  polled_time_ = polled_before + polled_time_ / static_cast<double>(branches);
  return wait + time / static_cast<double>(branches);
}

}  // namespace thunkrt::hlo::form
