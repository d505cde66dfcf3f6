// The kernel of a sweep: the functions that thunks/kernels/sweep.cuh calls, and the call.
#include <algorithm>

#include "base/math.h"
#include "emitter/hlo/kernel_form/stages/group_builder.h"

namespace thunkrt::hlo::form {
namespace {

// Up to this many members of the batch run side by side when their blocks differ in work. Their lines then still fit
// in the cache.
constexpr int64_t kMaxInterleavedMembers = 48;

class SweepBuilder {
 public:
  SweepBuilder(GroupBuilder& builder, const Node& step)
      : builder_(builder), space_(builder.space()), step_(step), s_(step.get<Sweep>()) {}

  void Build() {
    const SweepPlan& plan = s_.plan;
    PlaceBlocks();
    builder_.kernel().blocks_at_once = plan.blocks_at_once;
    builder_.AddWork(SaturatingMul(s_.batch * s_.rows, s_.columns * (s_.allow_tf32 ? 64 : 256)));
    Exprs operands = {ScratchAt(builder_.Scratch(plan.shared_bytes)),
                      ValueOf(row_tile_ * plan.rows()),
                      Number(s_.rows),
                      Number(s_.columns),
                      ValueOf(part_),
                      Number(s_.parts),
                      Constant(ElementType::kF32, s_.live_score)};
    for (int64_t i = 0; i < 4; ++i) operands.push_back(i < 2 * s_.products ? DefineLines(i) : Nothing());
    for (size_t i = 0; i < 2; ++i) operands.push_back(i < s_.sums.size() ? DefineMatrix(s_.sums[i]) : Nothing());
    operands.insert(operands.end(), {DefineRecord(Sweep::Argument::kOfRow), DefineRecord(Sweep::Argument::kOfColumn),
                                     DefineContents(), DefineTerms()});
    for (size_t i = 0; i < 2; ++i) operands.push_back(i < s_.sums.size() ? DefineStore(i) : Nothing());
    operands.push_back(s_.softmax == Sweep::Softmax::kNone ? Nothing() : DefineStoreSoftmax());
    builder_.Add(
        {Statement::Collective{.call = Call("Sweep",
                                            {plan.warpgroups, plan.columns, plan.stages, plan.overlaps, s_.rows <= 8,
                                             plan.shared_bytes, s_.allow_tf32, static_cast<int>(s_.softmax)},
                                            std::move(operands))}});
  }

 private:
  static Expr Nothing() { return Call("None", {}, {}); }
  static Parameter Integer(std::string name) { return {std::move(name), Scalar(ElementType::kS32)}; }
  static Parameter Float(std::string name) { return {std::move(name), Scalar(ElementType::kF32)}; }
  Index row() { return space_.Named("row", s_.rows); }
  Index column() { return space_.Named("column", s_.columns); }
  const Node* contents() const { return step_.operands.back(); }

  // Under a causal mask the last queries and the first keys have the most to do, so their blocks start first.
  void PlaceBlocks() {
    const int64_t tiles = CeilDiv(s_.rows, s_.plan.rows());
    builder_.SetLaunch(s_.batch * tiles * s_.parts, s_.plan.threads());
    int64_t together = SplatOf(contents()) ? 1 : std::min(s_.batch, kMaxInterleavedMembers);
    while (s_.batch % together != 0) --together;
    const std::vector<Index> at =
        space_.Coordinates(builder_.block(), {s_.batch / together, tiles, together, s_.parts});
    const bool owns_keys = std::ranges::count(s_.arguments, Sweep::Argument::kOfColumn) >
                           std::ranges::count(s_.arguments, Sweep::Argument::kOfRow);
    member_ = builder_.DefineIndex("member", s_.batch, ValueOf(at[0] * together + at[2]));
    row_tile_ = builder_.DefineIndex("row_tile", tiles, ValueOf(owns_keys ? at[1] : at[1] * -1 + (tiles - 1)));
    part_ = builder_.DefineIndex("part", s_.parts, ValueOf(at[3]));
  }

  Expr DefineLines(int64_t number) {
    const auto& [starts, width] = s_.lines[number];
    const bool is_own = number < 2 * s_.products && number % 2 == 0;
    const BufferRef buffer = builder_.BufferOf(Underlying(step_.operands[number]));
    const int64_t chunk = 16 / ByteSize(buffer.shape().type);
    const bool is_aligned = std::ranges::all_of(Join({starts.strides, {starts.offset, width}}),
                                                [&](int64_t elements) { return elements % chunk == 0; });
    const Expr offset = builder_.Lambda(builder_.NewName("line"), {Integer(is_own ? "row" : "column")}, [&] {
      const Index line = is_own ? member_ * s_.rows + row() : member_ * s_.columns + column();
      return ValueOf(builder_.Position(starts, line, nullptr, 0));
    });
    return Call("LinesOf", {width, is_aligned},
                {builder_.AddressOf(buffer, Access::kRead, is_aligned ? 16 : 0), offset});
  }

  Expr DefineMatrix(const Sweep::Sum& sum) {
    if (sum.kind != Sweep::Sum::Kind::kMatrix)
      return Call(sum.kind == Sweep::Sum::Kind::kEach ? "Each" : "Total", {}, {});
    return sum.matrix < 2 * s_.products ? Call("SameAs", {sum.matrix / 2}, {}) : DefineLines(sum.matrix);
  }

  // The operands that are arguments of that kind.
  Nodes OperandsFor(Sweep::Argument kind) const {
    Nodes found;
    auto operand = step_.operands.begin() + std::ssize(s_.lines);
    for (const Sweep::Argument argument : s_.arguments) {
      if (argument == kind) found.push_back(*operand);
      if (argument >= Sweep::Argument::kOfRow) ++operand;
    }
    return found;
  }

  Type RecordOf(Sweep::Argument kind) const {
    Type type{.is_record = true};
    for (const Node* operand : OperandsFor(kind)) type.fields.push_back(operand->shape.type);
    return type;
  }

  Expr DefineRecord(Sweep::Argument kind) {
    const bool is_row = kind == Sweep::Argument::kOfRow;
    return builder_.Lambda(is_row ? "of_row" : "of_column", {Integer(is_row ? "row" : "column")}, [&] {
      const Index line = is_row ? member_ * s_.rows + row() : member_ * s_.columns + column();
      return Record(RecordOf(kind), builder_.Elements(OperandsFor(kind), line));
    });
  }

  Expr DefineContents() {
    const Dims& cells = contents()->shape.dims;
    return builder_.Lambda("contents", {Integer("tile")}, [&] {
      const Index first_column = space_.Named("tile", CeilDiv(s_.columns, s_.plan.columns)) * s_.plan.columns;
      Expr bits = Number(0);
      for (int64_t down = 0; down < s_.plan.warpgroups; ++down) {
        for (int64_t across = 0; across < s_.plan.columns; across += Sweep::kCellSide) {
          const Index y = space_.Clamp(row_tile_ * s_.plan.warpgroups + down, cells[1]);
          const Index x = space_.Clamp(space_.Div(first_column + across, Sweep::kCellSide), cells[2]);
          bits = Call("Or", {}, {bits, builder_.Element(contents(), (member_ * cells[1] + y) * cells[2] + x)});
        }
      }
      return bits;
    });
  }

  Expr DefineTerms() {
    using enum Sweep::Argument;
    const std::vector<Parameter> parameters = {
        {"is_clear", Scalar(ElementType::kPred)}, Integer("row"), Integer("column"), {"by_row", RecordOf(kOfRow)},
        {"by_column", RecordOf(kOfColumn)},       Float("first"), Float("second")};
    return builder_.Lambda("terms", parameters, [&] {
      const Exprs pairs = builder_.Elements(OperandsFor(kOfPair), (member_ * s_.rows + row()) * s_.columns + column());
      Exprs arguments;
      int64_t of_row = 0, of_column = 0, of_pair = 0;
      for (const Sweep::Argument argument : s_.arguments) {
        arguments.push_back(argument == kOfRow      ? Field(Variable("by_row"), of_row++)
                            : argument == kOfColumn ? Field(Variable("by_column"), of_column++)
                            : argument == kOfPair   ? pairs[of_pair++]
                            : argument == kIsClear  ? Variable("is_clear")
                                                    : Variable(argument == kFirstProduct ? "first" : "second"));
      }
      return Record({{ElementType::kF32, ElementType::kF32}, true}, builder_.Apply(*step_.graphs[0], arguments));
    });
  }

  Index ResultRow() { return (part_ * s_.batch + member_) * s_.rows + row(); }

  Expr DefineStore(size_t number) {
    const Sweep::Sum& sum = s_.sums[number];
    const Node* result = step_.results[number];
    const int64_t width = result->elements() / (s_.parts * s_.batch * s_.rows);
    const int64_t count = sum.kind == Sweep::Sum::Kind::kMatrix ? 2 : 1;
    return builder_.Lambda(builder_.NewName("store"), {Integer("row"), Integer("place"), Float("a"), Float("b")}, [&] {
      Exprs values = {Convert(result->shape.type, Variable("a")), Convert(result->shape.type, Variable("b"))};
      values.resize(count);
      const Index element = ResultRow() * width + space_.Named("place", width / count) * count;
      builder_.Store(builder_.BufferOf(result), builder_.Position(sum.places, element, nullptr, 0), values);
      return std::nullopt;
    });
  }

  Expr DefineStoreSoftmax() {
    return builder_.Lambda("store_softmax", {Integer("row"), Float("largest"), Float("total")}, [&] {
      builder_.Store(builder_.BufferOf(step_.results.end()[-2]), ResultRow(), {Variable("largest")});
      builder_.Store(builder_.BufferOf(step_.results.back()), ResultRow(), {Variable("total")});
      return std::nullopt;
    });
  }

  GroupBuilder& builder_;
  IndexSpace& space_;
  const Node& step_;
  const Sweep& s_;
  Index member_, row_tile_, part_;
};

}  // namespace

void BuildSweep(GroupBuilder& builder, const Node& step) { SweepBuilder(builder, step).Build(); }

}  // namespace thunkrt::hlo::form
