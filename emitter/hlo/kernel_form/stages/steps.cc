// Kernels that are mostly a call into kernels/: scans, and passes of a sort.
#include <algorithm>

#include "base/math.h"
#include "emitter/hlo/kernel_form/stages/group_builder.h"

namespace thunkrt::hlo::form {
namespace {

// As in kernels/sort.cuh.
constexpr int64_t kItemsPerThread = 4;

// The work of a comparison, with its wait for memory, for each element.
constexpr int64_t kDependentWork = 256;

// The functions load(i), the item's own, and store(i, item), for the step's first operands and its results.
Exprs DefineFunctions(GroupBuilder& builder, const Node& step, const ItemFunction& item) {
  const int64_t elements = step.operands[0]->elements();
  const Index i = builder.space().Named("i", elements);
  const Parameter position{"i", Scalar(CounterType(elements))};
  const Expr load =
      builder.Lambda("load", {position}, [&] { return Record(item.type, builder.Elements(step.arrays(), i)); });
  const Expr store = builder.Lambda("store", {position, {"total", item.type}}, [&] {
    for (int64_t field = 0; field < step.results.size(); ++field)
      builder.Store(builder.BufferOf(step.results[field]), i, {Field(Variable("total"), field)});
    return std::nullopt;
  });
  return {load, item.function, store};
}

}  // namespace

void BuildScan(GroupBuilder& builder, const Node& step) {
  const Lines& lines = step.get<Lines>();
  const int64_t lanes =
      lines.inner == 1 && lines.length > 8 && !builder.target().is_host && !builder.is_serial() ? kWarpSize : 1;
  const Index line = builder.space().Div(builder.OneThreadEach(lines.outer * lines.inner * lanes), lanes);
  const ItemFunction item = builder.DefineItem(step);
  Exprs operands = DefineFunctions(builder, step, item);
  const Index first = builder.space().Strided(line, {lines.outer, lines.inner}, {lines.length * lines.inner, 1});
  operands.insert(operands.begin(), {ValueOf(first), Record(item.type, builder.Elements(step.seconds(), line))});
  builder.Add({Statement::Collective{.call = lanes == 1 ? Call("ScanByThread", {lines.length, lines.inner}, operands)
                                                        : Call("ScanByWarp", {lines.length}, operands)}});
}

void BuildSort(GroupBuilder& builder, const Node& step) {
  const SortPass& pass = step.get<SortPass>();
  const ItemFunction item = builder.DefineItem(step);
  Expr call = Call("", {}, DefineFunctions(builder, step, item));
  call.type = item.type;
  call.operands.insert(call.operands.begin(), {Number(pass.rows), Number(pass.columns), Number(pass.keep)});
  if (pass.run != 0) {
    builder.kernel().scalars.emplace_back("run", pass.run);
    builder.SetLaunch(pass.rows * CeilDiv(pass.keep, pass.tile), pass.tile / kItemsPerThread);
    call.name = "MergeRuns";
    call.constants = {pass.tile};
    call.operands.insert(call.operands.begin(), Variable("run"));
  } else {
    // A block takes one piece of a long row, or several short rows.
    const int64_t piece = std::clamp(CeilPower(pass.columns), kItemsPerThread, pass.tile);
    const int64_t pieces = pass.rows * CeilDiv(pass.columns, piece);
    const int64_t tile = std::min(pass.tile, std::max(piece, std::min<int64_t>(CeilPower(pieces) * piece, 512)));
    builder.SetLaunch(CeilDiv(pieces, tile / piece), tile / kItemsPerThread);
    call.name = "SortPieces";
    call.constants = {tile, piece};
  }
  builder.AddWork(SaturatingMul(builder.group().elements, kDependentWork));
  builder.Add({Statement::Collective{.call = std::move(call)}});
}

}  // namespace thunkrt::hlo::form
