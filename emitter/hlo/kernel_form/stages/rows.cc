// The kernel of a group that reduces: threads share each row, and then write what follows from its totals.
#include <algorithm>
#include <map>
#include <numeric>

#include "base/math.h"
#include "emitter/hlo/graph/combiners.h"
#include "emitter/hlo/kernel_form/stages/group_builder.h"

namespace thunkrt::hlo::form {
namespace {

// About as many as a large GPU keeps resident.
constexpr int64_t kEnoughThreads = int64_t{1} << 18;
constexpr int64_t kMaxSharedBytes = 32 << 10;
constexpr int64_t kShortRow = 8;
// From here on a second element takes a thread longer than sharing the row with twice as many.
constexpr int64_t kHeavyCost = 64;

struct RowLayout {
  // Threads that share a row.
  int64_t lanes = 1;
  int64_t rows_per_block = 1;
  int width = 1;
};

// At least the size of a struct of the step's results.
int64_t ItemBytes(const Node& step) {
  int64_t widest = 0;
  for (const Node* result : step.results) widest = std::max(widest, ByteSize(result->shape.type));
  return widest * std::ssize(step.results);
}

// How many items of scratch one reduction needs.
int64_t SlotsOf(const RowLayout& layout, const Rows& r) {
  if (layout.lanes <= (r.across_rows ? 1 : kWarpSize)) return 0;
  return layout.lanes * layout.rows_per_block / (r.across_rows ? 1 : kWarpSize);
}

absl::Span<Node* const> ReducedBy(const Node& step) { return absl::MakeSpan(step.operands).first(step.results.size()); }

// A short row gets one thread, unless there is much to compute for each element and threads are to spare. It then gets
// one for each element, and is still combined in order, so that its total does not depend on what is fused with it.
bool IsSerial(const GroupBuilder& builder, const Rows& r) {
  const bool is_heavy = builder.group().cost > kHeavyCost && builder.group().elements < kEnoughThreads;
  return builder.target().is_host || r.in_order || (r.columns <= kShortRow && (r.across_rows || !is_heavy));
}

int WidthOfRows(const GroupBuilder& builder, const Nodes& outputs) {
  int width = builder.group().reduction->is_interleaved ? 1 : ChooseWidth(builder, outputs);
  while (builder.group().reduction->columns % width != 0) width /= 2;
  return width;
}

// Spreads the rows evenly over the team's blocks, as far as threads still read whole sectors.
RowLayout ChooseTeamLayout(const GroupBuilder& builder, const Nodes& outputs, const Team& team) {
  const Rows& r = *builder.group().reduction;
  const int64_t share = team.threads / CeilPower(CeilDiv(r.rows, team.blocks));
  RowLayout layout;
  if (IsSerial(builder, r)) {
    layout.lanes = 1;
  } else if (r.columns <= kShortRow) {
    layout.lanes = share > 1 ? CeilPower(r.columns) : 1;
  } else if (r.across_rows) {
    layout.lanes = std::max<int64_t>(std::min({share, team.threads / 8, FloorPower(r.columns / 2)}), 1);
  } else {
    layout.width = WidthOfRows(builder, outputs);
    const int64_t packs = r.columns / layout.width;
    // In shared memory, rows that start in different banks can have a thread each.
    const int64_t least = team.has_slices ? std::gcd<int64_t>(packs, kWarpSize / layout.width) : 8;
    // One warp needs no barrier, which is worth a few more loads each.
    layout.lanes = std::min({std::max(share, least), CeilPower(packs), packs <= 128 ? kWarpSize : team.threads});
  }
  layout.rows_per_block = team.threads / layout.lanes;
  return layout;
}

RowLayout ChooseLayout(const GroupBuilder& builder, const Nodes& outputs) {
  if (builder.team()) return ChooseTeamLayout(builder, outputs, *builder.team());
  const Rows& r = *builder.group().reduction;
  RowLayout layout;
  if (IsSerial(builder, r)) {
    layout.lanes = 1;
  } else if (r.columns <= kShortRow) {
    layout.lanes = CeilPower(r.columns);
  } else if (r.across_rows) {
    layout.lanes = std::min({FloorPower(kEnoughThreads / r.rows), FloorPower(r.columns / 4), int64_t{128}});
  } else {
    layout.width = WidthOfRows(builder, outputs);
    const int64_t each = std::clamp<int64_t>(builder.group().elements / kEnoughThreads,
                                             std::max(layout.width, builder.group().cost > kHeavyCost ? 1 : 2), 16);
    layout.lanes = std::min<int64_t>(CeilPower(CeilDiv(r.columns, FloorPower(each))), 1024);
  }
  // Across rows, eight neighbours fill a sector of memory, and 32 a line.
  const int64_t least = !r.across_rows ? 1 : r.rows >= 8192 && layout.lanes <= 32 ? 32 : 8;
  int64_t item_bytes = 0;
  for (const Node* member : builder.group().members)
    item_bytes += member->op == Op::kRowReduce ? ItemBytes(*member) : 0;
  for (;; layout.lanes /= 2) {
    layout.rows_per_block = std::max(least, std::min(256 / layout.lanes, CeilPower(r.rows)));
    layout.rows_per_block = std::max(layout.rows_per_block, kWarpSize / layout.lanes);
    if (item_bytes * SlotsOf(layout, r) <= kMaxSharedBytes) return layout;
  }
}

class RowsBuilder {
 public:
  RowsBuilder(GroupBuilder& builder, const Nodes& outputs)
      : builder_(builder), outputs_(outputs), r_(*builder.group().reduction), layout_(ChooseLayout(builder, outputs)) {}

  void Build() {
    PlaceThreads();
    std::map<int, Nodes, std::greater<>> stages;
    for (Node* member : builder_.group().members) {
      if (member->op == Op::kRowReduce) stages[builder_.fusion()[member].stage].push_back(member);
    }
    for (const auto& [stage, reductions] : stages) ReduceTogether(reductions);

    Nodes per_row, per_element;
    for (Node* output : outputs_) (r_.rows % SizeOf(output) == 0 ? per_row : per_element).push_back(output);
    if (r_.rows % layout_.rows_per_block != 0) builder_.LeaveIf(Compare(slot_, ">=", r_.rows));
    if (!per_element.empty()) {
      ForEachPack(
          [&](const Index& first) { StoreOutputs(builder_, per_element, r_.rows * r_.columns, first, layout_.width); });
    }
    if (per_row.empty()) return;
    if (layout_.lanes > 1) builder_.LeaveIf(Compare(lane_, "!=", 0));
    builder_.SetWidth(1);
    StoreOutputs(builder_, per_row, r_.rows, row_, 1);
  }

 private:
  // Threads past the last row repeat it, so that all reach every barrier, or else all of a warp every shuffle.
  void PlaceThreads() {
    const int64_t blocks = CeilDiv(r_.rows, layout_.rows_per_block);
    const int64_t fastest = r_.across_rows ? layout_.rows_per_block : layout_.lanes;
    builder_.SetLaunch(blocks, layout_.lanes * layout_.rows_per_block);
    builder_.SetWidth(layout_.width);
    if (SlotsOf(layout_, r_) == 0) builder_.kernel().busy_threads = r_.rows * layout_.lanes;
    const Index near = builder_.space().Mod(builder_.thread(), fastest);
    const Index far = builder_.space().Div(builder_.thread(), fastest);
    lane_ = builder_.DefineIndex("lane", layout_.lanes, ValueOf(r_.across_rows ? far : near));
    slot_ = builder_.DefineIndex("slot", blocks * layout_.rows_per_block,
                                 ValueOf(builder_.block() * layout_.rows_per_block + (r_.across_rows ? near : far)));
    if (r_.rows % layout_.rows_per_block != 0 && SlotsOf(layout_, r_) == 0)
      builder_.LeaveIf(Compare(slot_, ">=", RoundUp(r_.rows, kWarpSize / layout_.lanes)));
    row_ = builder_.DefineIndex("row", r_.rows, ValueOf(builder_.space().Clamp(slot_, r_.rows)));
  }

  // Where a thread has only a few packs, there is no loop. What one pass read or computed is then still at hand in the
  // next, so that a softmax reads its row once.
  void ForEachPack(absl::FunctionRef<void(const Index&)> visit) {
    const int64_t packs = r_.columns / layout_.width;
    const int64_t trips = packs / layout_.lanes;
    const int64_t cost = builder_.group().cost * layout_.width;
    const Index start = row_ * r_.columns;
    if (packs % layout_.lanes == 0 && trips <= 4 && trips * cost <= kMaxUnrolledCost &&
        (layout_.lanes > 1 || trips == 1 || (builder_.team() && builder_.team()->has_slices))) {
      for (int64_t trip = 0; trip < trips; ++trip) visit(start + (lane_ + trip * layout_.lanes) * layout_.width);
      return;
    }
    // Across rows a thread's loads are narrow, so it needs more of them in flight.
    const int64_t budget = r_.across_rows && !builder_.team() ? 512 : 128;
    const int unroll = static_cast<int>(std::clamp<int64_t>(budget / std::max<int64_t>(cost, 1), 1, 8));
    if (packs % layout_.lanes == 0) {
      visit(start + (builder_.OpenLoop("trip", {}, trips, 1, unroll) * layout_.lanes + lane_) * layout_.width);
    } else {
      visit(start + builder_.OpenLoop("pack", lane_, packs, layout_.lanes, unroll) * layout_.width);
    }
    builder_.Close();
  }

  // None of `steps` needs another's result, so they share a pass over the row.
  void ReduceTogether(const Nodes& steps) {
    std::vector<ItemFunction> items;
    std::vector<std::string> totals;
    for (const Node* step : steps) {
      const ItemFunction& item = items.emplace_back(builder_.DefineItem(*step));
      const Exprs initial = builder_.Elements(absl::MakeSpan(step->operands).last(step->results.size()), {});
      totals.push_back(builder_.NewName("total"));
      builder_.Add({Statement::Define{totals.back(), item.type, Record(item.type, initial), /*is_mutable=*/true}});
    }
    ForEachPack([&](const Index& first) {
      for (const Node* step : steps) {
        for (int i = 0; i < layout_.width; ++i) builder_.LoadAhead(ReducedBy(*step), first + i);
      }
      for (size_t s = 0; s < steps.size(); ++s) {
        for (int i = 0; i < layout_.width; ++i) {
          if (const std::optional<Expr> sum =
                  builder_.AddProduct(*steps[s], first + i, Field(Variable(totals[s]), 0))) {
            builder_.Add({Statement::Assign{totals[s], Record(items[s].type, {*sum})}});
            continue;
          }
          const Exprs next = builder_.Elements(ReducedBy(*steps[s]), first + i);
          builder_.Add({Statement::Assign{
              totals[s], Call(items[s].function.name, {}, {Variable(totals[s]), Record(items[s].type, next)})}});
        }
      }
    });
    for (size_t s = 0; s < steps.size(); ++s) {
      if (layout_.lanes > 1 && r_.columns <= layout_.lanes && r_.columns <= kShortRow) {
        builder_.Add({Statement::Collective{
            totals[s], Call("ReduceInOrder", {layout_.lanes, r_.columns}, {Variable(totals[s]), items[s].function})}});
      } else if (layout_.lanes > 1) {
        const int64_t bytes = SlotsOf(layout_, r_) * ItemBytes(*steps[s]);
        const bool commutes = !MonoidOf(*steps[s]->graphs[0]).empty();
        Exprs operands = {Variable(totals[s]),
                          commutes ? Call("Commuting", {}, {items[s].function}) : items[s].function};
        if (bytes > 0) operands.push_back(ScratchAt(builder_.Scratch(bytes)));
        builder_.Add({Statement::Collective{totals[s], Call(r_.across_rows ? "ReduceAcross" : "ReduceAlong",
                                                            {layout_.lanes, layout_.rows_per_block}, operands)}});
      }
      for (size_t i = 0; i < steps[s]->results.size(); ++i)
        builder_.Bind(steps[s]->results[i], Field(Variable(totals[s]), static_cast<int64_t>(i)));
    }
  }

  GroupBuilder& builder_;
  const Nodes& outputs_;
  const Rows& r_;
  const RowLayout layout_;
  Index lane_, slot_, row_;
};

}  // namespace

void BuildRows(GroupBuilder& builder, const Nodes& outputs) { RowsBuilder(builder, outputs).Build(); }

}  // namespace thunkrt::hlo::form
