// Updates of an array in place.
#include <algorithm>

#include "base/math.h"
#include "emitter/hlo/graph/combiners.h"
#include "emitter/hlo/kernel_form/stages/group_builder.h"

namespace thunkrt::hlo::form {
namespace {

void BuildAtomic(GroupBuilder& builder, const Node& step, const PendingUpdate& update) {
  const Graph& combiner = *step.graphs[0];
  Statement::Atomic atomic{.type = step.results[0]->shape.type, .index = update.position, .value = update.values[0]};
  if (step.get<Scatter>().method != Scatter::Method::kHistogram) {
    // A narrower element is changed within its word.
    atomic.buffer = builder.AddressOf(builder.BufferOf(step.results[0]), Access::kReadWrite, 4).buffer;
  }
  atomic.is_sum = ByteSize(atomic.type) >= 4 && MonoidOf(combiner) == "Add";
  if (!atomic.is_sum) {
    atomic.value = builder.Lambda(builder.NewName("change"), {{"old", Scalar(atomic.type)}},
                                  [&] { return builder.Apply(combiner, {Variable("old"), update.values[0]})[0]; });
  }
  builder.Add({std::move(atomic)});
}

void BuildPlain(GroupBuilder& builder, const Node& step, const PendingUpdate& update) {
  Exprs values = update.values;
  if (!step.graphs.empty()) {
    Exprs arguments;
    for (const Node* target : step.results) {
      arguments.push_back(builder.Load(builder.BufferOf(target), update.position, 1, Access::kReadWrite));
    }
    arguments.insert(arguments.end(), values.begin(), values.end());
    values = builder.Apply(*step.graphs[0], arguments);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    builder.Store(builder.BufferOf(step.results[i]), update.position, {values[i]}, Access::kReadWrite);
  }
}

void BuildInOrder(GroupBuilder& builder, const Node& step) {
  const int64_t windows = step.get<Scatter>().windows;
  const int64_t size = step.operands.back()->elements() / windows;
  const int64_t alone = builder.target().is_host ? 1 : std::min<int64_t>(size, 1024);
  const int64_t threads = builder.team() ? builder.team()->threads : alone;
  builder.SetLaunch(1, threads);
  // Each window waits for memory, however small it is.
  builder.AddWork(SaturatingMul(windows, static_cast<int64_t>(builder.target().work_per_microsecond)));
  const Index window = builder.OpenLoop("window", {}, windows, 1);
  const Index element = builder.OpenLoop("element", builder.thread(), size, threads);
  StoreUpdates(builder, step, {PrepareUpdate(builder, step, window * size + element)});
  builder.Close();
  if (threads > 1) builder.Add({Statement::Barrier{}});
  builder.Close();
}

void BuildHistogram(GroupBuilder& builder, const Node& step) {
  const Node* target = step.results[0];
  // Large bins leave room for only one block on a multiprocessor.
  const bool is_alone = target->shape.bytes() > (32 << 10);
  const int64_t threads = is_alone ? 1024 : 512;
  const int64_t updates = step.operands.back()->elements();
  // Each block has enough updates to pay for clearing its bins and adding them to the target.
  const int64_t blocks = std::clamp<int64_t>(updates / std::max((is_alone ? 2 : 16) * target->elements(), 8 * threads),
                                             1, is_alone ? builder.target().multiprocessors : 1024);
  builder.SetLaunch(blocks, threads);
  const Expr bins = ScratchAt(builder.Scratch(target->shape.bytes()));
  const Expr totals = builder.AddressOf(builder.BufferOf(target), Access::kReadWrite);
  const bool adds = MonoidOf(*step.graphs[0]) == "Add";
  builder.Add(
      {Statement::Collective{.call = Call(adds ? "ClearBins" : "CopyBins", {target->elements()}, {bins, totals})}});
  const Index index =
      builder.OpenLoop("update", builder.block() * threads + builder.thread(), updates, blocks * threads, 4);
  StoreUpdates(builder, step, {PrepareUpdate(builder, step, index)});
  builder.Close();
  Expr finish = Call(adds ? "AddBins" : "MergeBins", {target->elements()}, {bins, totals});
  const Type type = Scalar(target->shape.type);
  if (!adds) {
    finish.operands.push_back(builder.Lambda("merge", {{"a", type}, {"b", type}}, [&] {
      return builder.Apply(*step.graphs[0], {Variable("a"), Variable("b")})[0];
    }));
  }
  builder.Add({Statement::Collective{.call = std::move(finish)}});
}

}  // namespace

PendingUpdate PrepareUpdate(GroupBuilder& builder, const Node& step, const Index& index) {
  const Scatter& scatter = step.get<Scatter>();
  const Node* start = step.operands.back();
  const std::optional<absl::int128> known = IntegerOf(start);
  PendingUpdate update{
      .position = builder.Position(scatter.places, index, known ? nullptr : start, step.results[0]->elements())};
  if (known) update.position.constant += static_cast<int64_t>(*known) * scatter.places.unit;
  if (scatter.may_skip) update.condition = Binary(builder.Element(start, index), ">=", Number(0));
  update.values =
      builder.Elements(absl::MakeSpan(step.operands).subspan(step.results.size(), step.results.size()), index);
  return update;
}

void StoreUpdates(GroupBuilder& builder, const Node& step, const std::vector<PendingUpdate>& updates) {
  // A thread's own memory takes no atomic operation, and needs none.
  const Scatter::Method method = builder.is_serial() ? Scatter::Method::kPlain : step.get<Scatter>().method;
  Exprs run;
  for (const PendingUpdate& update : updates) {
    if (update.condition != updates[0].condition || update.position != updates[0].position + std::ssize(run)) break;
    run.push_back(update.values[0]);
  }
  const bool is_one_store = step.graphs.empty() && step.results.size() == 1 && run.size() == updates.size();
  const Index& first = updates[0].position;
  const bool is_one_sum = method == Scatter::Method::kAtomic && !builder.team() && run.size() == 4 &&
                          updates.size() == 4 && step.results[0]->shape.type == ElementType::kF32 &&
                          MonoidOf(*step.graphs[0]) == "Add" && first.StepsBy(4) && first.constant % 4 == 0;
  for (const PendingUpdate& update : absl::MakeSpan(updates).first(is_one_store || is_one_sum ? 1 : updates.size())) {
    if (update.condition) builder.OpenIf(*update.condition);
    if (is_one_sum) {
      builder.Add(
          {Statement::Atomic{builder.AddressOf(builder.BufferOf(step.results[0]), Access::kReadWrite, 16).buffer,
                             ElementType::kF32, first, Call("PackOf", {}, run), /*is_sum=*/true}});
    } else if (is_one_store) {
      builder.Store(builder.BufferOf(step.results[0]), update.position, run, Access::kReadWrite);
    } else {
      (method == Scatter::Method::kAtomic || method == Scatter::Method::kHistogram ? BuildAtomic : BuildPlain)(
          builder, step, update);
    }
    if (update.condition) builder.Close();
  }
}

void BuildScatter(GroupBuilder& builder, const Node& step) {
  (step.get<Scatter>().method == Scatter::Method::kInOrder ? BuildInOrder : BuildHistogram)(builder, step);
}

}  // namespace thunkrt::hlo::form
