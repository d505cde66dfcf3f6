// The kernel of a streamed product: the functions that kernels/streamed.cuh calls, and the call.
#include <algorithm>

#include "base/math.h"
#include "emitter/hlo/kernel_form/stages/group_builder.h"

namespace thunkrt::hlo::form {
namespace {

// How much of a matrix is brought into the cache while the kernels before still run.
constexpr int64_t kPrefetchedBytes = 8 << 20;
// Of what a lane holds, which leaves some for addresses.
constexpr int64_t kMaxRegistersOfSixteenWarps = 100;
// In a loop, each trip would end by waiting for its loads.
constexpr int64_t kMaxUnrolledSteps = 32;

class StreamedProductBuilder {
 public:
  StreamedProductBuilder(GroupBuilder& builder, const Node& step)
      : builder_(builder),
        space_(builder.space()),
        step_(step),
        p_(step.get<StreamedProduct>()),
        type_(step.operands[0]->shape.type),
        steps_(CeilDiv(p_.k, p_.parts * p_.warps * 4 * p_.depth)) {}

  void Build() {
    const Dims grid = {p_.parts, CeilDiv(p_.n, p_.columns()), CeilDiv(p_.m, p_.rows)};
    builder_.SetLaunch(Volume(grid), p_.warps * kWarpSize);
    const int64_t registers = p_.held * (p_.group + p_.rows / 8) * p_.depth / 2 + p_.rows * p_.group / 4;
    builder_.kernel().blocks_at_once = (registers > kMaxRegistersOfSixteenWarps ? 12 : 16) / p_.warps;
    const int64_t cost = std::max<int64_t>(builder_.fusion()[step_.operands[1]].cost, 1);
    builder_.AddWork(SaturatingMul(grid[2] * p_.n, p_.k * (4 + cost)));
    block_ = space_.Coordinates(builder_.block(), grid);
    thread_ = space_.Coordinates(builder_.thread(), {p_.warps, 8, 4});

    const bool is_early = builder_.options().read_early && builder_.IsReadOnly(step_.operands[1]);
    builder_.kernel().reads_weights_early = is_early;
    if (!is_early) builder_.Wait();
    const int64_t step_bytes = Volume(grid) * p_.warps * kWarpSize * p_.group * p_.depth * 2;
    const int64_t ahead = IsDense() ? std::min(kPrefetchedBytes / step_bytes, steps_) : 0;
    Exprs operands = {ScratchAt(builder_.Scratch(4 * p_.warps * p_.rows * p_.columns())), DefineLoadMatrix(),
                      DefinePrefetch(ahead > 0)};
    operands.push_back(builder_.Lambda("wait", {}, [&] {
      if (is_early) builder_.Wait();
      return std::nullopt;
    }));
    operands.insert(operands.end(), {DefineLoadRows(), DefineStoreTotal()});
    builder_.Add({Statement::Collective{.call = Call("StreamProduct",
                                                     {p_.rows / 8, p_.group, p_.depth, p_.is_along_k, p_.warps, steps_,
                                                      p_.held, ahead, steps_ * cost <= kMaxUnrolledSteps ? steps_ : 1},
                                                     std::move(operands))}});
  }

 private:
  static Parameter Counter(std::string name) { return {std::move(name), Scalar(ElementType::kS32)}; }

  // A lane's first term in a step, which may be past the end. Neighbours stay together when it is clamped.
  Index FirstTerm() const {
    return (((block_[0] * steps_ + space_.Named("step", steps_)) * p_.warps + thread_[0]) * 4 + thread_[2]) * p_.depth;
  }
  Index Clamped(const Index& first, int64_t run, int64_t i, int64_t size) {
    return size % run == 0 ? space_.Clamp(space_.Div(first, run), size / run) * run + i : space_.Clamp(first + i, size);
  }
  Index PlaceInMatrix(int64_t k, int64_t column) {
    return Clamped(FirstTerm(), p_.depth, k, p_.k) * p_.n +
           Clamped((block_[1] * 8 + thread_[1]) * p_.group, p_.group, column, p_.n);
  }
  Expr ZeroPastTheEnd(Expr element, int64_t k) {
    if (space_.Max(FirstTerm() + k) < p_.k) return element;
    return Choose(Compare(FirstTerm() + (p_.k % p_.depth == 0 ? 0 : k), "<", p_.k), std::move(element),
                  Constant(type_, 0));
  }

  Expr DefineLoadMatrix() {
    builder_.SetWidth(static_cast<int>(p_.is_along_k ? p_.depth : p_.group));
    return builder_.Lambda("load_matrix", {Counter("step")}, [&] {
      Exprs elements;
      for (int64_t i = 0; i < p_.group * p_.depth; ++i) {
        const int64_t k = p_.is_along_k ? i % p_.depth : i / p_.group;
        const Index place = PlaceInMatrix(k, p_.is_along_k ? i / p_.depth : i % p_.group);
        elements.push_back(ZeroPastTheEnd(builder_.Element(step_.operands[1], place), k));
      }
      return Call("PackOf", {}, std::move(elements));
    });
  }

  // The matrix is in memory just as it is, and the blocks' tiles cover it exactly.
  bool IsDense() const {
    return !p_.is_along_k && !builder_.Computes(Underlying(step_.operands[1])) && p_.n % p_.columns() == 0 &&
           space_.Max(FirstTerm()) + p_.depth == p_.k;
  }

  // The blocks of a part read the same rows at about the same time, each a narrow strip. Memory is faster if they ask
  // for those rows in long runs, whoever then uses them.
  Expr DefinePrefetch(bool is_used) {
    return builder_.Lambda("prefetch", {Counter("step")}, [&] {
      if (!is_used) return std::nullopt;
      const int64_t terms = 4 * p_.depth, run = terms * p_.columns();
      const Index first = (block_[0] * steps_ + space_.Named("step", steps_)) * (p_.warps * terms * p_.n) +
                          (block_[1] * p_.warps + thread_[0]) * run;
      const Expr array = builder_.AddressOf(builder_.BufferOf(Underlying(step_.operands[1])), Access::kRead, 16);
      builder_.Add({Statement::Collective{.call = Call("Prefetch", {run}, {array, ValueOf(first)})}});
      return std::nullopt;
    });
  }

  Expr DefineLoadRows() {
    builder_.SetWidth(static_cast<int>(p_.depth));
    return builder_.Lambda("load_rows", {Counter("step"), Counter("eighth")}, [&] {
      const Index row = space_.Clamp(block_[2] * p_.rows + space_.Named("eighth", p_.rows / 8) * 8 + thread_[1], p_.m);
      Exprs elements;
      for (int64_t k = 0; k < p_.depth; ++k) {
        const Index place = row * p_.k + Clamped(FirstTerm(), p_.depth, k, p_.k);
        elements.push_back(ZeroPastTheEnd(builder_.Element(step_.operands[0], place), k));
      }
      return Call("PackOf", {}, std::move(elements));
    });
  }

  Expr DefineStoreTotal() {
    return builder_.Lambda("store", {Counter("y"), Counter("x"), {"total", Scalar(ElementType::kF32)}}, [&] {
      const Index row = block_[2] * p_.rows + space_.Named("y", p_.rows);
      const Index column = block_[1] * p_.columns() + space_.Named("x", p_.columns());
      builder_.OpenIf(Binary(Compare(row, "<", p_.m), "&&", Compare(column, "<", p_.n)));
      builder_.Store(builder_.BufferOf(step_.results[0]), (block_[0] * p_.m + row) * p_.n + column,
                     {Variable("total")});
      builder_.Close();
      return std::nullopt;
    });
  }

  GroupBuilder& builder_;
  IndexSpace& space_;
  const Node& step_;
  const StreamedProduct& p_;
  const ElementType type_;
  // Of each warp.
  const int64_t steps_;
  // The part, the tile of columns and that of rows; and the warp, the group of columns and that of terms.
  std::vector<Index> block_, thread_;
};

}  // namespace

void BuildStreamedProduct(GroupBuilder& builder, const Node& step) { StreamedProductBuilder(builder, step).Build(); }

}  // namespace thunkrt::hlo::form
