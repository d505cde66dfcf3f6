// One pass of a Fourier transform, or two along the same lines: each block takes a few lines through
// kernels/fourier.cuh.
#include <algorithm>

#include "base/math.h"
#include "emitter/hlo/kernel_form/stages/group_builder.h"

namespace thunkrt::hlo::form {
namespace {

constexpr int64_t kMaxLinesBytes = 48 << 10;

// Where element `i` of a line lies in an array whose lines have `length` elements.
Index PositionOf(GroupBuilder& builder, const Lines& lines, const Index& line, const Index& i, int64_t length) {
  return builder.space().Strided(line, {lines.outer, lines.inner}, {length * lines.inner, 1}) + i * lines.inner;
}

// If `earlier` is the pass before in the same kernel, the function is also given the element of its result.
Expr DefineLoad(GroupBuilder& builder, const Node& step, const Index& line, const Node* earlier = nullptr) {
  const Lines& lines = step.get<FourierPass>().lines;
  const int64_t stored = step.operands[0]->elements() / (lines.outer * lines.inner);
  std::vector<Parameter> parameters = {{"i", Scalar(ElementType::kS32)}};
  if (earlier != nullptr) parameters.push_back({"x", Scalar(ElementType::kC64)});
  return builder.Lambda(earlier != nullptr ? "between" : "load", parameters, [&] {
    if (const Node* result = earlier != nullptr ? earlier->results[0] : nullptr)
      builder.Bind(result, builder.Define(result->shape.type, Convert(result->shape.type, Variable("x"))));
    const auto element = [&](const Index& at) {
      const Expr x = builder.Element(step.operands[0], PositionOf(builder, lines, line, at, stored));
      return builder.Define(ElementType::kC64, Convert(ElementType::kC64, x));
    };
    const Index i = builder.space().Named("i", lines.length);
    if (stored == lines.length) return element(i);
    const Expr is_stored = Compare(i, "<", stored);
    const Expr x =
        element(builder.DefineIndex("at", stored, Choose(is_stored, ValueOf(i), ValueOf(i * -1 + lines.length))));
    return Choose(is_stored, x, Call("Conjugate", {}, {x}));
  });
}

Expr DefineStore(GroupBuilder& builder, const Node& step, const Index& slot, const Index& line) {
  const Lines& lines = step.get<FourierPass>().lines;
  const Node* result = step.results[0];
  const int64_t stored = result->elements() / (lines.outer * lines.inner);
  return builder.Lambda("store", {{"i", Scalar(ElementType::kS32)}, {"x", Scalar(ElementType::kC64)}}, [&] {
    const Index i = builder.space().Named("i", lines.length);
    builder.LeaveIf(Binary(Compare(i, ">=", stored), "||", Compare(slot, ">=", lines.outer * lines.inner)));
    builder.Store(builder.BufferOf(result),
                  PositionOf(builder, lines, line, builder.space().Named("i", stored), stored),
                  {Convert(result->shape.type, Variable("x"))});
    return std::nullopt;
  });
}

}  // namespace

void BuildFourier(GroupBuilder& builder, const Node& step) {
  const auto& [lines, is_inverse] = step.get<FourierPass>();
  const int64_t count = lines.outer * lines.inner;
  const Node& first = **std::ranges::find(builder.group().members, Op::kFourierPass, &Node::op);
  const int64_t room = (&first == &step ? 2 : 3) * lines.length;
  const int64_t line_bytes = room * ByteSize(ElementType::kC64);
  const int64_t lanes = std::min<int64_t>(CeilPower(CeilDiv(lines.length, 4)), 256);
  // Lines that lie side by side share sectors of memory, so neighbouring threads then take neighbouring lines.
  const bool is_across = lines.inner > 1;
  const int64_t wanted = std::max<int64_t>(2, 64 / lanes);
  const int64_t per_block = std::min({wanted, FloorPower(kMaxLinesBytes / line_bytes), CeilPower(count)});
  builder.SetLaunch(CeilDiv(count, per_block), lanes * per_block);
  IndexSpace& space = builder.space();
  const Index thread = builder.thread();
  const Index lane = is_across ? space.Div(thread, per_block) : space.Mod(thread, lanes);
  const Index mine = is_across ? space.Mod(thread, per_block) : space.Div(thread, lanes);
  const Index slot =
      builder.DefineIndex("slot", RoundUp(count, per_block), ValueOf(builder.block() * per_block + mine));
  const Index line = builder.DefineIndex("line", count, ValueOf(space.Clamp(slot, count)));
  const Expr wait = builder.Lambda("wait", {}, [&] { return builder.Wait(), std::nullopt; });
  Expr call = Call("Transform", {lines.length, lanes, is_across ? per_block : 1, first.get<FourierPass>().is_inverse},
                   {ValueOf(lane), ScratchAt(builder.Scratch(per_block * line_bytes)),
                    ValueOf(mine * (is_across ? 1 : room)), wait, DefineLoad(builder, first, line)});
  if (&first != &step) {
    call.name += "Twice";
    call.constants.insert(call.constants.end(), {is_inverse, first.results[0]->elements() / count});
    call.operands.push_back(DefineLoad(builder, step, line, &first));
  }
  call.operands.push_back(DefineStore(builder, step, slot, line));
  builder.Add({Statement::Collective{.call = std::move(call)}});
}

}  // namespace thunkrt::hlo::form
