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

// load(i), which gives a record.
Expr DefineLoad(GroupBuilder& builder, const Nodes& arrays, const Type& type) {
  const int64_t elements = arrays[0]->elements();
  return builder.Lambda("load", {{"i", Scalar(CounterType(elements))}},
                        [&] { return Record(type, builder.Elements(arrays, builder.space().Named("i", elements))); });
}

// store(i, record), into the step's results.
Expr DefineStore(GroupBuilder& builder, const Node& step, const Type& type) {
  const int64_t elements = step.operands[0]->elements();
  return builder.Lambda("store", {{"i", Scalar(CounterType(elements))}, {"total", type}}, [&] {
    for (int64_t field = 0; field < step.results.size(); ++field)
      builder.Store(builder.BufferOf(step.results[field]), builder.space().Named("i", elements),
                    {Field(Variable("total"), field)});
    return std::nullopt;
  });
}

// Those two for the step's first operands and its results, with the item's own function between them.
Exprs DefineFunctions(GroupBuilder& builder, const Node& step, const ItemFunction& item) {
  return {DefineLoad(builder, step.arrays(), item.type), item.function, DefineStore(builder, step, item.type)};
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

void BuildRadixPass(GroupBuilder& builder, const Node& step) {
  constexpr int64_t kThreads = 256;
  const RadixPass& pass = step.get<RadixPass>();
  const Nodes arrays(step.operands.begin(), step.operands.end() - (pass.only_counts ? 0 : 1));
  const int64_t tiles = pass.rows * CeilDiv(pass.columns, kThreads * pass.each);
  builder.SetLaunch(tiles, kThreads);
  builder.AddWork(SaturatingMul(builder.group().elements, kDependentWork));
  builder.kernel().scalars.emplace_back("shift", pass.shift);
  Type type{.is_record = true};
  Exprs fields;
  for (const Node* array : arrays) {
    fields.push_back(Field(Variable("item"), std::ssize(fields)));
    type.fields.push_back(array->shape.type);
  }
  const Expr key = builder.Lambda("key", {{"item", type}}, [&] { return builder.Apply(*step.graphs[0], fields)[0]; });
  Expr call = Call(pass.only_counts ? "CountDigits" : "MoveByDigits", {pass.columns, pass.each},
                   {Variable("shift"), DefineLoad(builder, arrays, type), key});
  call.type = type;
  if (pass.only_counts) {
    call.operands.push_back(builder.AddressOf(builder.BufferOf(step.results[0]), Access::kWrite));
  } else {
    call.operands.push_back(DefineStore(builder, step, type));
    call.operands.push_back(builder.Lambda("end_of", {{"i", Scalar(CounterType(tiles * kThreads))}}, [&] {
      return builder.Element(step.operands.back(), builder.space().Named("i", tiles * kThreads));
    }));
  }
  builder.Add({Statement::Collective{.call = std::move(call)}});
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
