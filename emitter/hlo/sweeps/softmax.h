// Sees in a sink's terms the weights of a softmax, whose shift and scale can be applied after the sum.
#pragma once

#include <optional>

#include "emitter/hlo/sweeps/tile_function.h"

namespace thunkrt::hlo {

// exp(score - shifts[0] - shifts[1] - ...), where the shifts are the same along a row.
struct Exponential {
  // `exp` calls Exp. Rows are along `axis`.
  Exponential(const TileFunction& function, Node* exp, int axis);

  // The same with `scores`, which is f32[batch, rows, 1], in place of the score.
  Node* At(Node* scores, const TileFunction& function, int axis, GraphBuilder& graph) const;

  Node* score;
  Nodes shifts;
};

// An exponential times factors, some of which are the same along a row.
struct Weight {
  // Nothing unless `term` is one, with that score.
  static std::optional<Weight> Of(TileFunction& function, Node* term, Node* score, int axis);

  // The sink's result, from f32[batch, rows, width] sums over exp(score - largest) times the pair factors.
  Node* Finish(Node* sums, Node* largest, bool is_shifted_by_largest, const TileFunction& function, int axis,
               GraphBuilder& graph) const;

  std::optional<Exponential> exponential;
  Nodes row_factors, row_divisors;
  // In the order of their ids.
  Nodes pair_factors;
};

// Whether `scalar` is the element of its own row of the result of `sink`, which reduces.
bool IsResultOf(const TileFunction& function, const Node* scalar, const Sink& sink);

}  // namespace thunkrt::hlo
