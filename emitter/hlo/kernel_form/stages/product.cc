// The kernel of a group with a product: each block takes a tile, and its threads then finish a few elements each.
// Whatever no thunk writes, such as weights and a bias, is loaded before the wait.
#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/math.h"
#include "emitter/hlo/kernel_form/stages/group_builder.h"

namespace thunkrt::hlo::form {
namespace {

constexpr int64_t kMaxWarps = 16;
constexpr int64_t kMaxGroup = 4;
// Of the second operand: a quarter of the registers that one thread can have.
constexpr int64_t kMaxHeldInThread = 64;
constexpr int64_t kMaxScratchBytes = 32 << 10;

struct Tiling : TileShape {
  int64_t threads = 0;

  int64_t Tiles(const SkinnyProduct& p) const { return CeilDiv(p.m, rows) * CeilDiv(p.n, columns()); }
  int64_t Blocks(const SkinnyProduct& p) const { return p.parts * Tiles(p); }
};

// The smallest tile, and the squarest, that gives no more blocks than run at once.
Tiling ChooseTiling(const SkinnyProduct& p, const GroupBuilder& builder) {
  const std::optional<Team>& team = builder.team();
  const int64_t most_threads = team ? team->threads : kMaxWarps * kWarpSize;
  Tiling t{{.m = p.m, .n = p.n, .k = p.k, .tensor_cores = p.allow_tf32 && p.m > 4 && most_threads >= 128}};
  t.rows = t.tensor_cores ? 16 : 1;
  // Without tensor cores, the sums of 16 rows need more registers than the threads of a large block have.
  const bool has_registers = !team || most_threads <= kMaxWarps / 2 * kWarpSize;
  const int64_t plain_rows = has_registers ? 16 : 8;
  const int64_t most_rows = std::min({CeilPower(p.m), most_threads / 8, t.tensor_cores ? 32 : plain_rows});
  while (t.Blocks(p) > (team ? team->blocks : builder.target().multiprocessors)) {
    const bool can_widen = t.group < kMaxGroup && t.columns() < p.n;
    if (t.rows >= most_rows && !can_widen) break;
    (t.rows < most_rows && (t.rows < t.columns() || !can_widen) ? t.rows : t.group) *= 2;
  }
  const int64_t steps = CeilDiv(p.k, 16);
  t.warps = std::min({CeilPower(steps), kMaxWarps, most_threads / kWarpSize, kMaxScratchBytes / (4 * t.elements())});
  if (!t.tensor_cores && t.rows > 8) t.warps = std::min(t.warps, kMaxWarps / 2);
  const int64_t each = CeilDiv(steps, t.warps);
  t.threads = team ? team->threads : std::max(t.warps * kWarpSize, 8 * t.rows);
  t.held = CeilDiv(each, CeilDiv(each, std::min(kMaxHeldInThread, kMaxHeldInBlock / t.threads) / (4 * t.group)));
  return t;
}

class ProductBuilder {
 public:
  ProductBuilder(GroupBuilder& builder, const Nodes& outputs)
      : builder_(builder),
        outputs_(outputs),
        step_(*builder.group().product),
        p_(step_.get<SkinnyProduct>()),
        t_(ChooseTiling(p_, builder)),
        gates_(static_cast<int>(step_.results[0]->elements() / builder.group().elements)),
        each_(std::max(static_cast<int>(CeilDiv(t_.elements(), t_.threads)), gates_)) {}

  void Build() {
    builder_.SetLaunch(t_.Blocks(p_), t_.threads);
    builder_.AddWork(t_.Blocks(p_) * p_.k * (2 * (t_.rows + t_.columns()) + (t_.tensor_cores ? 0 : t_.elements() / 2)));
    const Index tile = builder_.space().Mod(builder_.block(), t_.Tiles(p_));
    part_ = builder_.space().Div(builder_.block(), t_.Tiles(p_));
    builder_.Add({Statement::Tile{t_, tile}});
    const std::vector<Index> positions = PlaceThreads(tile);
    const bool is_early = builder_.options().read_early && builder_.IsReadOnly(step_.operands[1]);
    if (is_early) {
      builder_.kernel().reads_weights_early = true;
      if (16 * t_.warps * t_.held >= p_.k) builder_.kernel().held_weights = 4 * t_.group * t_.held;
      HoldRhs();
    }
    if (builder_.options().read_early) Preload(positions, /*only_read_only=*/true);
    builder_.Wait();
    if (!is_early) HoldRhs();
    Preload(positions, /*only_read_only=*/false);
    const int64_t scratch = builder_.Scratch(4 * t_.warps * t_.elements());
    // Each part has its own code, since it may lie in another piece of a concatenation.
    for (int64_t part = 0; part < p_.parts; ++part) {
      if (p_.parts > 1) builder_.OpenIf(Compare(part_, "==", part));
      builder_.Add({Statement::TileMultiply{DefineLoadLhs(Index{part}).name, "load_rhs", scratch}});
      if (p_.parts > 1) builder_.Close();
    }
    const Index first = builder_.thread() * each_;
    const Expr is_outside = Binary(Compare(row_, ">=", p_.m), "||", Compare(column_, ">=", p_.n));
    builder_.LeaveIf(Binary(Compare(first, ">=", t_.elements()), "||", is_outside));
    builder_.Add({Statement::TileTotal{"total", each_, scratch, first}});
    Finish(positions);
  }

 private:
  bool StoresPacks() const { return !p_.is_transposed && p_.n % each_ == 0 && gates_ == 1; }

  int64_t gate_columns() const { return p_.n / gates_; }

  // Where that gate has the group's element `position`.
  Index InResult(const Index& position, int gate) {
    if (gates_ == 1) return position;
    IndexSpace& space = builder_.space();
    return space.Strided(space.Rejoined(position), {p_.m, gate_columns()}, {p_.n, 1}) + gate * gate_columns();
  }

  // In tiles, the gates' columns take turns.
  Index ColumnOf(const Index& in_tiles) {
    return builder_.space().Mod(in_tiles, gates_) * gate_columns() + builder_.space().Div(in_tiles, gates_);
  }

  // Gives the group's elements that the thread finishes. Past the edge they are others, so that it may read ahead.
  std::vector<Index> PlaceThreads(const Index& tile) {
    IndexSpace& space = builder_.space();
    const int64_t across = CeilDiv(p_.n, t_.columns());
    const int64_t packs = t_.elements() / each_;
    const Index first = builder_.DefineIndex("pack", packs, ValueOf(space.Mod(builder_.thread(), packs))) * each_;
    row_ = space.Div(tile, across) * t_.rows + space.Div(first, t_.columns());
    column_ = space.Mod(tile, across) * t_.columns() + space.Mod(first, t_.columns());
    std::vector<Index> positions;
    for (int i = 0; i < each_ / gates_; ++i) {
      const Index y = space.Clamp(row_, p_.m);
      const Index x = StoresPacks() ? space.Clamp(space.Div(column_, each_), p_.n / each_) * each_ + i
                                    : space.Clamp(space.Div(column_, gates_) + i, gate_columns());
      positions.push_back(part_ * (p_.m * p_.n) + (p_.is_transposed ? x * p_.m + y : y * gate_columns() + x));
    }
    return positions;
  }

  // Computes what the outputs need besides the product, so that its loads are not left until the very end.
  void Preload(const std::vector<Index>& positions, bool only_read_only) {
    builder_.SetWidth(StoresPacks() ? each_ : 1);
    std::vector<std::pair<const Node*, Index>> pending;
    for (const Node* output : outputs_) {
      if (SizeOf(output) != builder_.group().elements) continue;
      for (const Index& position : positions)
        pending.emplace_back(output->op == Op::kUpdate ? output->operands.back() : output, position);
    }
    absl::flat_hash_set<std::pair<const Node*, Index>> seen;
    for (size_t next = 0; next < pending.size(); ++next) {
      const auto [value, position] = pending[next];
      if (!seen.emplace(value, position).second) continue;
      if (only_read_only ? builder_.IsReadOnly(value)
                         : builder_.AllSources(value, [&](const Node* x) { return x != step_.results[0]; })) {
        builder_.Element(value, position);
      } else if (builder_.Computes(value) && gates_ > 1 && GateColumns(*value) > 0) {
        pending.emplace_back(value->operands[0], builder_.Position(value->get<Strided>(), position, nullptr, 0));
      } else if (builder_.Computes(value) && (value->op == Op::kElementwise || IsReshape(*value))) {
        for (const Node* operand : value->operands) pending.emplace_back(operand, position);
      }
    }
  }

  // An operand's element, or 0 where `k` is past the end.
  Expr Factor(int side, const Index& part, const Index& k, const Index& other) {
    const Index inside = builder_.space().Clamp(k, p_.k);
    const Index along = part * p_.k + inside;
    const Expr given =
        builder_.Element(step_.operands[side], side == 0 ? other * (p_.parts * p_.k) + along : along * p_.n + other);
    const Expr element = Convert(ElementType::kF32, given);
    return inside == k ? element : Choose(Compare(k, "<", p_.k), element, Constant(ElementType::kF32, 0));
  }

  Index FirstOfQuad() { return builder_.space().Named("quad", CeilDiv(p_.k, 4)) * 4; }

  void HoldRhs() {
    builder_.SetWidth(p_.is_along_k ? 4 : static_cast<int>(t_.group));
    const Type integer = Scalar(ElementType::kS32);
    builder_.Lambda("load_rhs", {{"quad", integer}, {"group", integer}}, [&] {
      const Index first = builder_.space().Named("group", CeilDiv(p_.n, t_.group)) * t_.group;
      Exprs elements;
      for (int i = 0; i < 4 * t_.group; ++i)
        elements.push_back(Factor(1, part_, FirstOfQuad() + i / t_.group,
                                  ColumnOf(builder_.space().Clamp(first + i % t_.group, p_.n))));
      return Floats(elements);
    });
    builder_.Add({Statement::TileHold{"load_rhs"}});
  }

  Expr DefineLoadLhs(const Index& part) {
    builder_.SetWidth(4);
    const Type integer = Scalar(ElementType::kS32);
    return builder_.Lambda("load_lhs", {{"row", integer}, {"quad", integer}}, [&] {
      Exprs elements;
      for (int i = 0; i < 4; ++i)
        elements.push_back(Factor(0, part, FirstOfQuad() + i, builder_.space().Named("row", p_.m)));
      return Floats(elements);
    });
  }

  void Finish(const std::vector<Index>& positions) {
    builder_.SetWidth(StoresPacks() ? each_ : 1);
    for (int i = 0; i < each_; ++i) {
      builder_.Once(step_.results[0], InResult(positions[i / gates_], i % gates_),
                    [&] { return Lane(Variable("total"), i); });
    }
    if (StoresPacks()) return StoreOutputs(builder_, outputs_, builder_.group().elements, positions[0], each_);
    for (int i = 0; i < each_ / gates_; ++i) {
      if (i > 0) builder_.LeaveIf(Compare(column_ + i * gates_, ">=", p_.n));
      StoreOutputs(builder_, outputs_, builder_.group().elements, positions[i], 1);
    }
  }

  GroupBuilder& builder_;
  const Nodes& outputs_;
  const Node& step_;
  const SkinnyProduct& p_;
  const Tiling t_;
  const int gates_;
  // How many neighbouring elements of the tile a thread finishes.
  const int each_;
  // Of the sum, and the first element of the result that the thread finishes.
  Index part_, row_, column_;
};

}  // namespace

void BuildProduct(GroupBuilder& builder, const Nodes& outputs) { ProductBuilder(builder, outputs).Build(); }

}  // namespace thunkrt::hlo::form
