// The kernel of a Group::Kind::kLoop: threads take a few neighbouring elements each, or share rows that they reduce.
#include <algorithm>
#include <bit>
#include <map>

#include "base/math.h"
#include "emitter/hlo/codegen/writer.h"

namespace thunkrt::hlo {
namespace {

// Below this many elements, more threads beat wider loads.
constexpr int64_t kWideFrom = int64_t{1} << 17;
// The cost up to which one thread's code is written out several times.
constexpr int64_t kMaxUnrolledCost = 1024;
// About as many as a large GPU keeps resident.
constexpr int64_t kEnoughThreads = int64_t{1} << 18;
constexpr int64_t kMaxSharedBytes = 32 << 10;

int64_t FloorPower(int64_t x) { return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(x, 1))); }
int64_t CeilPower(int64_t x) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(x)); }

int64_t SizeOf(const Node* output) {
  return output->op == Op::kUpdate ? output->operands.back()->elements() : output->elements();
}

// The stored values and the updates.
Nodes OutputsOf(const Writer& writer) {
  Nodes outputs;
  for (Node* member : writer.group().members) {
    for (Node* value : member->op == Op::kReduce ? member->results : Nodes{member}) {
      if (value->op == Op::kUpdate || writer.plan()[value].stored) outputs.push_back(value);
    }
  }
  return outputs;
}

// As many as fill 16 bytes of the widest large array.
int ChooseWidth(const Writer& writer, const Nodes& outputs) {
  const Group& group = writer.group();
  if (writer.for_host() || group.elements < kWideFrom) return 1;
  int64_t bytes = 2;
  const auto consider = [&](const Node* value) {
    if (value->elements() * 16 >= group.elements) bytes = std::max(bytes, ByteSize(value->shape.type));
  };
  for (const auto& input : group.inputs) consider(input.first);
  for (const Node* output : outputs) consider(output->op == Op::kUpdate ? output->results[0] : output);
  return static_cast<int>(std::min(16 / bytes, FloorPower(kMaxUnrolledCost / std::max<int64_t>(group.cost, 1))));
}

// Writes `width` elements from `first` on, of `domain`. An output with fewer is written by the first element that has
// it. Everything is read before anything is written, so an output may take an input's place.
void WriteOutputs(Writer& writer, const Nodes& outputs, int64_t domain, const Index& first, int width) {
  struct Pending {
    const Node* output;
    std::string condition;
    Index index;
    Names elements;
    std::vector<PendingUpdate> updates;
  };
  std::vector<Pending> all;
  for (const Node* output : outputs) {
    const int64_t repeats = domain / SizeOf(output);
    for (int i = 0; i < width; ++i) {
      const Index phase = writer.space().Mod(first + i, repeats);
      if (writer.space().Min(phase) > 0) continue;
      const Index index = writer.space().Div(first + i, repeats);
      if (i == 0 || repeats > 1)
        all.push_back({output, phase.terms.empty() ? "" : writer.Print(phase) + " == 0", index});
      if (output->op == Op::kUpdate) {
        all.back().updates.push_back(PrepareUpdate(writer, *output, index));
      } else {
        all.back().elements.push_back(writer.Element(output, index));
      }
    }
  }
  for (const Pending& pending : all) {
    if (!pending.condition.empty()) writer.Open("if (", pending.condition, ")");
    if (pending.updates.empty()) {
      writer.Store(pending.output, pending.index, pending.elements);
    } else {
      WriteUpdates(writer, *pending.output, pending.updates);
    }
    if (!pending.condition.empty()) writer.Close();
  }
}

void WriteFlat(Writer& writer, const Nodes& outputs) {
  const int64_t elements = writer.group().elements;
  const int width = ChooseWidth(writer, outputs);
  const int64_t whole = elements / width;
  const int64_t rest = elements % width;
  writer.OneThreadEach(whole + rest);
  if (rest != 0) {
    writer.Open("if (thread >= ", whole, ")");
    WriteOutputs(writer, outputs, elements,
                 writer.DeclareIndex("extra", rest, absl::StrCat("thread - ", whole)) + whole * width, 1);
    writer.Line("return;");
    writer.Close();
  }
  writer.SetWidth(width);
  WriteOutputs(writer, outputs, elements, writer.space().Named("thread", whole) * width, width);
}

struct RowLayout {
  // Threads that share a row.
  int64_t lanes = 1;
  int64_t rows_per_block = 1;
  int width = 1;
};

RowLayout ChooseLayout(const Writer& writer, const Nodes& outputs) {
  const Reduction& r = *writer.group().reduction;
  RowLayout layout;
  if (writer.for_host() || r.in_order || r.columns <= 8) {
    layout.lanes = 1;
  } else if (r.across_rows) {
    layout.lanes = std::min({FloorPower(kEnoughThreads / r.rows), FloorPower(r.columns / 4), int64_t{128}});
  } else {
    layout.width = ChooseWidth(writer, outputs);
    while (r.columns % layout.width != 0) layout.width /= 2;
    const int64_t each = std::clamp<int64_t>(writer.group().elements / kEnoughThreads, std::max(layout.width, 2), 16);
    layout.lanes = std::min<int64_t>(CeilPower(CeilDiv(r.columns, FloorPower(each))), 1024);
  }
  // Across rows, eight neighbours fill a sector of memory, and 32 a line.
  const int64_t least = !r.across_rows ? 1 : r.rows >= 8192 && layout.lanes <= 32 ? 32 : 8;
  int64_t item_bytes = 0;
  for (const Node* member : writer.group().members)
    item_bytes += member->op == Op::kReduce ? 8 * std::ssize(member->results) : 0;
  for (;; layout.lanes /= 2) {
    layout.rows_per_block = std::max(least, std::min(256 / layout.lanes, CeilPower(r.rows)));
    layout.rows_per_block = std::max(layout.rows_per_block, kWarpSize / layout.lanes);
    const int64_t slots = layout.lanes * layout.rows_per_block / (r.across_rows ? 1 : kWarpSize);
    if (layout.lanes == 1 || 2 * item_bytes * slots <= kMaxSharedBytes) return layout;
  }
}

class RowWriter {
 public:
  RowWriter(Writer& writer, const Nodes& outputs)
      : writer_(writer), outputs_(outputs), r_(*writer.group().reduction), layout_(ChooseLayout(writer, outputs)) {}

  void Write() {
    PlaceThreads();
    std::map<int, Nodes, std::greater<>> stages;
    for (Node* member : writer_.group().members) {
      if (member->op == Op::kReduce) stages[writer_.plan()[member].stage].push_back(member);
    }
    for (const auto& [stage, reductions] : stages) Reduce(reductions);

    Nodes per_row, per_element;
    for (Node* output : outputs_) (r_.rows % SizeOf(output) == 0 ? per_row : per_element).push_back(output);
    if (r_.rows % layout_.rows_per_block != 0) writer_.Line("if (slot >= ", r_.rows, ") return;");
    if (!per_element.empty()) {
      ForEachPack(
          [&](const Index& first) { WriteOutputs(writer_, per_element, r_.rows * r_.columns, first, layout_.width); });
    }
    if (per_row.empty()) return;
    if (layout_.lanes > 1) writer_.Line("if (lane != 0) return;");
    writer_.SetWidth(1);
    WriteOutputs(writer_, per_row, r_.rows, row_, 1);
  }

 private:
  // Threads past the last row repeat it, so that all reach every barrier.
  void PlaceThreads() {
    const int64_t blocks = CeilDiv(r_.rows, layout_.rows_per_block);
    const int64_t fastest = r_.across_rows ? layout_.rows_per_block : layout_.lanes;
    const std::string near = absl::StrCat("threadIdx.x % ", fastest);
    const std::string far = absl::StrCat("threadIdx.x / ", fastest);
    const std::string_view type = IntegerType(r_.rows);
    writer_.SetLaunch(blocks, layout_.lanes * layout_.rows_per_block);
    writer_.SetWidth(layout_.width);
    lane_ = writer_.DeclareIndex("lane", layout_.lanes, r_.across_rows ? far : near);
    writer_.Line("const ", type, " slot = ", type, "(blockIdx.x) * ", layout_.rows_per_block, " + ",
                 r_.across_rows ? near : far, ";");
    const bool is_ragged = r_.rows % layout_.rows_per_block != 0;
    row_ = writer_.DeclareIndex("row", r_.rows,
                                is_ragged ? absl::StrCat("Confine<", type, ">(slot, ", r_.rows - 1, ")") : "slot");
  }

  // Where a thread has only a few packs, there is no loop. What one pass read or computed is then still at hand in the
  // next, so that a softmax reads its row once.
  void ForEachPack(absl::FunctionRef<void(const Index&)> visit) {
    const int64_t packs = r_.columns / layout_.width;
    const int64_t trips = packs / layout_.lanes;
    const int64_t cost = writer_.group().cost * layout_.width;
    const Index start = row_ * r_.columns;
    if (packs % layout_.lanes == 0 && trips <= 4 && trips * cost <= kMaxUnrolledCost &&
        (layout_.lanes > 1 || trips == 1)) {
      for (int64_t trip = 0; trip < trips; ++trip) visit(start + (lane_ + trip * layout_.lanes) * layout_.width);
      return;
    }
    const int unroll = static_cast<int>(std::clamp<int64_t>(128 / std::max<int64_t>(cost, 1), 1, 8));
    if (packs % layout_.lanes == 0) {
      visit(start + (writer_.OpenLoop("trip", "0", trips, "1", unroll) * layout_.lanes + lane_) * layout_.width);
    } else {
      visit(start + writer_.OpenLoop("pack", "lane", packs, absl::StrCat(layout_.lanes), unroll) * layout_.width);
    }
    writer_.Close();
  }

  // None of `steps` needs another's result, so they share a pass over the row.
  void Reduce(const Nodes& steps) {
    std::vector<ItemFunction> items;
    Names totals;
    for (const Node* step : steps) {
      const ItemFunction& item = items.emplace_back(writer_.DeclareItem(*step));
      const Names initial = writer_.Elements(absl::MakeSpan(step->operands).last(step->results.size()), {});
      writer_.Line(item.type, " ", totals.emplace_back(writer_.NewName("total")), " = ", item.Make(initial), ";");
    }
    ForEachPack([&](const Index& first) {
      for (size_t s = 0; s < steps.size(); ++s) {
        for (int i = 0; i < layout_.width; ++i) {
          const Names next =
              writer_.Elements(absl::MakeSpan(steps[s]->operands).first(steps[s]->results.size()), first + i);
          writer_.Line(totals[s], " = ", items[s].function, "(", totals[s], ", ", items[s].Make(next), ");");
        }
      }
    });
    for (size_t s = 0; s < steps.size(); ++s) {
      if (layout_.lanes > 1) {
        writer_.Include("reduce.cuh");
        writer_.Line(totals[s], " = ", r_.across_rows ? "ReduceAcross<" : "ReduceAlong<", layout_.lanes, ", ",
                     layout_.rows_per_block, ">(", totals[s], ", ", items[s].function, ");");
      }
      for (size_t i = 0; i < steps[s]->results.size(); ++i) writer_.Bind(steps[s]->results[i], Field(totals[s], i));
    }
  }

  Writer& writer_;
  const Nodes& outputs_;
  const Reduction& r_;
  const RowLayout layout_;
  Index lane_, row_;
};

}  // namespace

void WriteLoop(Writer& writer) {
  const Nodes outputs = OutputsOf(writer);
  if (writer.group().reduction) return RowWriter(writer, outputs).Write();
  WriteFlat(writer, outputs);
}

}  // namespace thunkrt::hlo
