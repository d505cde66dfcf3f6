// The kernel of a Group::Kind::kLoop. Unless it reduces or multiplies, threads take a few neighbouring elements each.
#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/math.h"
#include "emitter/hlo/kernel_form/stages/group_builder.h"

namespace thunkrt::hlo::form {
namespace {

// Below this many elements, more threads beat wider loads.
constexpr int64_t kWideFrom = int64_t{1} << 17;
constexpr int64_t kTileSide = 32;

// The stored values and the updates.
Nodes OutputsOf(const GroupBuilder& builder) {
  Nodes outputs;
  for (Node* member : builder.group().members) {
    for (Node* value : member->is_step() && member->op != Op::kUpdate ? member->results : Nodes{member}) {
      if (value->op == Op::kUpdate || builder.fusion()[value].stored) outputs.push_back(value);
    }
  }
  return outputs;
}

// If `value` reads an array whose neighbours in memory are that many elements apart in `value`: that many. Otherwise 0.
int64_t TransposedColumns(const GroupBuilder& builder, const Node* value, absl::flat_hash_set<const Node*>& seen) {
  if (value->elements() != builder.group().elements || !builder.Computes(value) || !seen.insert(value).second) return 0;
  if (value->op == Op::kElementwise || IsReshape(*value)) {
    for (const Node* operand : value->operands) {
      if (const int64_t columns = TransposedColumns(builder, operand, seen)) return columns;
    }
  } else if (value->op == Op::kView && value->operands[0]->elements() >= value->elements()) {
    const Strided& view = value->get<Strided>();
    int64_t columns = 1;
    for (size_t d = view.dims.size(); d-- > 0; columns *= view.dims[d]) {
      if (view.dims[d] > 1 && std::abs(view.strides[d]) == 1) return columns >= kTileSide ? columns : 0;
    }
  }
  return 0;
}

// Sees the elements as rows of `columns`. A warp takes eight rows, so that it reads whole sectors down a column and
// writes whole sectors along a row, and a block takes whole lines both ways.
void BuildTiles(GroupBuilder& builder, const Nodes& outputs, int64_t columns) {
  const int64_t rows = builder.group().elements / columns;
  int width = ChooseWidth(builder, outputs);
  while (columns % width != 0) width /= 2;
  const int64_t packs = columns / width;
  const int64_t lanes = kTileSide / std::min(width, 4);
  const int64_t across = CeilDiv(packs, lanes);
  IndexSpace& space = builder.space();
  builder.SetLaunch(CeilDiv(rows, kTileSide) * across, kTileSide * lanes);
  const Index thread = builder.thread();
  const Index row = builder.DefineIndex("row", RoundUp(rows, kTileSide),
                                        ValueOf(space.Div(builder.block(), across) * kTileSide + space.Mod(thread, 8) +
                                                space.Div(thread, 8 * lanes) * 8));
  const Index pack =
      builder.DefineIndex("pack", across * lanes,
                          ValueOf(space.Mod(builder.block(), across) * lanes + space.Mod(space.Div(thread, 8), lanes)));
  builder.LeaveIf(Binary(Compare(row, ">=", rows), "||", Compare(pack, ">=", packs)));
  builder.SetWidth(width);
  const Index first = builder.space().Named("row", rows) * columns + builder.space().Named("pack", packs) * width;
  StoreOutputs(builder, outputs, builder.group().elements, first, width);
}

// For one stored value that is read from one transposed array, where threads cannot take several neighbours each.
bool TryTransposeInSharedMemory(GroupBuilder& builder, const Nodes& outputs, int64_t columns) {
  constexpr int64_t kSide = 64;
  const Group& group = builder.group();
  const Node* output = outputs[0];
  const auto is_large = [&](const auto& input) { return 16 * input.first->elements() >= group.elements; };
  if (outputs.size() > 1 || output->is_step() || ByteSize(output->shape.type) > 4 ||
      group.cost > kMaxUnrolledCost / 16 || std::ranges::count_if(group.inputs, is_large) != 1 ||
      columns * ByteSize(output->shape.type) % 8 == 0)
    return false;
  const int64_t rows = group.elements / columns;
  IndexSpace& space = builder.space();
  builder.SetLaunch(CeilDiv(rows, kSide) * CeilDiv(columns, kSide), 256);
  const std::vector<Index> tile = space.Coordinates(builder.block(), {CeilDiv(rows, kSide), CeilDiv(columns, kSide)});
  const Type integer = Scalar(ElementType::kS32), type = Scalar(output->shape.type);
  const auto place = [&] {
    const Index row = builder.DefineIndex("row", rows, ValueOf(tile[0] * kSide + space.Named("y", kSide)));
    return row * columns + builder.DefineIndex("column", columns, ValueOf(tile[1] * kSide + space.Named("x", kSide)));
  };
  const auto left = [&](const Index& first, int64_t size) {
    return ValueOf(space.Clamp(first * -kSide + size, kSide + 1));
  };
  Expr call = Call("TransposeTile", {kSide}, {left(tile[0], rows), left(tile[1], columns)});
  call.type = type;
  call.operands.push_back(
      builder.Lambda("load", {{"y", integer}, {"x", integer}}, [&] { return builder.Element(output, place()); }));
  call.operands.push_back(builder.Lambda("store", {{"y", integer}, {"x", integer}, {"value", type}}, [&] {
    builder.Store(builder.BufferOf(output), place(), {Variable("value")});
    return std::nullopt;
  }));
  builder.Add({Statement::Collective{.call = std::move(call)}});
  return true;
}

// 0 unless tiles pay.
int64_t ChooseTileColumns(const GroupBuilder& builder, const Nodes& outputs) {
  const int64_t elements = builder.group().elements;
  if (!builder.options().tile_transposes || builder.target().is_host || builder.team() || elements < kWideFrom)
    return 0;
  absl::flat_hash_set<const Node*> seen;
  for (const Node* output : outputs) {
    const int64_t columns = TransposedColumns(builder, output, seen);
    if (columns > 0 && elements / columns >= kTileSide) return columns;
  }
  return 0;
}

// A thread's neighbouring elements make a warp's loads strided, which only wide loads make up for. Windows that lie at
// odd places have none of those, and do better with a thread for each element.
int WidthOfFlat(const GroupBuilder& builder, const Nodes& outputs) {
  constexpr int kManyLoads = 8;
  const int width = ChooseWidth(builder, outputs);
  if (width == 1 || builder.team() || builder.group().cost < 3 * kManyLoads) return width;
  GroupBuilder trial = builder.Fresh();
  trial.SetWidth(width);
  const int64_t elements = builder.group().elements;
  StoreOutputs(trial, outputs, elements, trial.space().Named("item", elements / width) * width, width);
  return trial.loads() >= kManyLoads * width ? 1 : width;
}

void BuildFlat(GroupBuilder& builder, const Nodes& outputs) {
  const int64_t elements = builder.group().elements;
  const int width = WidthOfFlat(builder, outputs);
  const int64_t whole = elements / width;
  const int64_t rest = elements % width;
  const Index item = builder.OneThreadEach(whole + rest);
  if (rest != 0) {
    builder.OpenIf(Compare(item, ">=", whole));
    StoreOutputs(builder, outputs, elements, builder.DefineIndex("extra", rest, ValueOf(item + -whole)) + whole * width,
                 1);
    builder.Add({Statement::Leave{}});
    builder.Close();
  }
  builder.SetWidth(width);
  StoreOutputs(builder, outputs, elements, builder.space().Named("item", whole) * width, width);
}

}  // namespace

int64_t SizeOf(const Node* output) {
  return output->op == Op::kUpdate ? output->operands.back()->elements() : output->elements();
}

// As many as fill 16 bytes of the widest large array, but no more than it takes to give all of a team something to do.
int ChooseWidth(const GroupBuilder& builder, const Nodes& outputs) {
  const Group& group = builder.group();
  const std::optional<Team>& team = builder.team();
  if (builder.target().is_host) return 1;
  const auto recomputes = [&](const Node* member) { return builder.fusion()[member].recomputes; };
  if (!team && group.elements < kWideFrom) return std::ranges::any_of(group.members, recomputes) ? kStencilWidth : 1;
  int64_t bytes = 2;
  const auto consider = [&](const Node* value) {
    if (value->elements() * 16 >= group.elements) bytes = std::max(bytes, ByteSize(value->shape.type));
  };
  for (const auto& input : group.inputs) consider(input.first);
  for (const Node* output : outputs) consider(output->op == Op::kUpdate ? output->results[0] : output);
  const int64_t most = std::min(16 / bytes, FloorPower(kMaxUnrolledCost / std::max<int64_t>(group.cost, 1)));
  return static_cast<int>(team ? std::min(most, CeilPower(CeilDiv(group.elements, team->blocks * team->threads)))
                               : most);
}

void StoreOutputs(GroupBuilder& builder, const Nodes& outputs, int64_t domain, const Index& first, int width) {
  struct Pending {
    const Node* output;
    std::optional<Expr> condition;
    Index index;
    Exprs elements;
    std::vector<PendingUpdate> updates;
  };
  const int loads_before = builder.loads();
  for (Node* output : outputs) {
    for (int i = 0; i < width && SizeOf(output) == domain; ++i) builder.LoadAhead({output}, first + i);
  }
  builder.FinishLoadingAhead(loads_before);
  std::vector<Pending> all;
  for (const Node* output : outputs) {
    const int64_t repeats = domain / SizeOf(output);
    for (int i = 0; i < width; ++i) {
      const Index phase = builder.space().Mod(first + i, repeats);
      if (builder.space().Min(phase) > 0) continue;
      const Index index = builder.space().Div(first + i, repeats);
      if (i == 0 || repeats > 1)
        all.push_back({output, phase.terms.empty() ? std::nullopt : std::optional(Compare(phase, "==", 0)), index});
      if (output->op == Op::kUpdate) {
        all.back().updates.push_back(PrepareUpdate(builder, *output, index));
      } else {
        all.back().elements.push_back(builder.Element(output, index));
      }
    }
  }
  for (const Pending& pending : all) {
    if (pending.condition) builder.OpenIf(*pending.condition);
    if (pending.updates.empty()) {
      builder.Store(builder.BufferOf(pending.output), pending.index, pending.elements);
    } else {
      StoreUpdates(builder, *pending.output, pending.updates);
    }
    if (pending.condition) builder.Close();
  }
}

void BuildLoop(GroupBuilder& builder) {
  const Nodes outputs = OutputsOf(builder);
  if (builder.is_serial()) return BuildSerial(builder, outputs);
  if (builder.group().reduction) return BuildRows(builder, outputs);
  if (builder.group().product) return BuildProduct(builder, outputs);
  if (const int64_t columns = ChooseTileColumns(builder, outputs); columns == 0) {
    BuildFlat(builder, outputs);
  } else if (!TryTransposeInSharedMemory(builder, outputs, columns)) {
    BuildTiles(builder, outputs, columns);
  }
}

}  // namespace thunkrt::hlo::form
