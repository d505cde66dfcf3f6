// Updates of an array in place.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/math.h"
#include "emitter/hlo/codegen/writer.h"
#include "emitter/hlo/graph/graph_builder.h"

namespace thunkrt::hlo {
namespace {

constexpr BufferArg::Access kReadWrite = BufferArg::Access::kReadWrite;

void WriteAtomic(Writer& writer, const Node& step, const PendingUpdate& update) {
  const Node* target = step.results[0];
  const Graph& combiner = *step.graphs[0];
  const std::string_view type = CType(target->shape.type);
  const bool is_histogram = step.get<Scatter>().method == Scatter::Method::kHistogram;
  const std::string address = absl::StrCat("&", is_histogram ? "bins" : writer.Pointer(target, kReadWrite, 4), "[",
                                           writer.Print(update.position), "]");
  writer.Include("atomics.cuh");
  if (ByteSize(target->shape.type) >= 4 && MonoidOf(combiner) == "Add") {
    return writer.Line("AtomicAdd(", address, ", ", update.values[0], ");");
  }
  writer.Open("AtomicChange(", address, ", [&](", type, " old) -> ", type);
  writer.Line("return ", writer.Apply(combiner, {"old", update.values[0]})[0], ";");
  writer.Close(");");
}

void WritePlain(Writer& writer, const Node& step, const PendingUpdate& update) {
  Names values = update.values;
  if (!step.graphs.empty()) {
    Names arguments;
    for (const Node* target : step.results) {
      arguments.push_back(
          writer.Declare(CType(target->shape.type),
                         absl::StrCat(writer.Pointer(target, kReadWrite), "[", writer.Print(update.position), "]")));
    }
    arguments.insert(arguments.end(), values.begin(), values.end());
    values = writer.Apply(*step.graphs[0], arguments);
  }
  for (size_t i = 0; i < values.size(); ++i) writer.Store(step.results[i], update.position, {values[i]}, kReadWrite);
}

void WriteInOrder(Writer& writer, const Node& step) {
  const int64_t windows = step.get<Scatter>().windows;
  const int64_t size = step.operands.back()->elements() / windows;
  const int64_t block = writer.for_host() ? 1 : std::min<int64_t>(size, 1024);
  writer.SetLaunch(1, block);
  const Index window = writer.OpenLoop("window", "0", windows, "1");
  const Index element = writer.OpenLoop("element", "threadIdx.x", size, absl::StrCat(block));
  WriteUpdates(writer, step, {PrepareUpdate(writer, step, window * size + element)});
  writer.Close();
  if (block > 1) writer.Line("__syncthreads();");
  writer.Close();
}

void WriteHistogram(Writer& writer, const Node& step) {
  constexpr int64_t kBlock = 512;
  const Node* target = step.results[0];
  const int64_t updates = step.operands.back()->elements();
  // Each block has enough updates to pay for clearing its bins and adding them to the target.
  const int64_t blocks = std::clamp<int64_t>(updates / std::max(16 * target->elements(), 8 * kBlock), 1, 1024);
  writer.SetLaunch(blocks, kBlock);
  writer.Line("__shared__ ", CType(target->shape.type), " bins[", target->elements(), "];");
  writer.Line("ClearBins(bins);");
  const Index index = writer.OpenLoop("update", "thunkrt::GlobalThread()", updates, absl::StrCat(blocks * kBlock), 4);
  WriteUpdates(writer, step, {PrepareUpdate(writer, step, index)});
  writer.Close();
  writer.Line("AddBins(bins, ", writer.Pointer(target, kReadWrite), ");");
}

}  // namespace

PendingUpdate PrepareUpdate(Writer& writer, const Node& step, const Index& index) {
  const Scatter& scatter = step.get<Scatter>();
  const Node* start = step.operands.back();
  const std::optional<absl::int128> known = IntegerOf(start);
  PendingUpdate update{
      .position = writer.Position(scatter.places, index, known ? nullptr : start, step.results[0]->elements())};
  if (known) update.position.constant += static_cast<int64_t>(*known) * scatter.places.unit;
  if (scatter.may_skip) update.condition = writer.Element(start, index) + " >= 0";
  update.values =
      writer.Elements(absl::MakeSpan(step.operands).subspan(step.results.size(), step.results.size()), index);
  return update;
}

void WriteUpdates(Writer& writer, const Node& step, const std::vector<PendingUpdate>& updates) {
  const Scatter::Method method = step.get<Scatter>().method;
  Names run;
  for (const PendingUpdate& update : updates) {
    if (update.condition != updates[0].condition || update.position != updates[0].position + std::ssize(run)) break;
    run.push_back(update.values[0]);
  }
  const bool is_one_store = step.graphs.empty() && step.results.size() == 1 && run.size() == updates.size();
  for (const PendingUpdate& update : absl::MakeSpan(updates).first(is_one_store ? 1 : updates.size())) {
    if (!update.condition.empty()) writer.Open("if (", update.condition, ")");
    if (is_one_store) {
      writer.Store(step.results[0], update.position, run, kReadWrite);
    } else {
      (method == Scatter::Method::kAtomic || method == Scatter::Method::kHistogram ? WriteAtomic : WritePlain)(
          writer, step, update);
    }
    if (!update.condition.empty()) writer.Close();
  }
}

void WriteScatter(Writer& writer, const Node& step) {
  (step.get<Scatter>().method == Scatter::Method::kInOrder ? WriteInOrder : WriteHistogram)(writer, step);
}

}  // namespace thunkrt::hlo
