// Finds the mask in a score, so that a sweep can skip the tiles that it hides and not test those that it leaves alone.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "emitter/hlo/sweeps/softmax.h"

namespace thunkrt::hlo {

struct Hiding {
  // Nothing if no mask is seen to make `score` very low.
  static std::optional<Hiding> Of(TileFunction& function, Node* score);

  // s32[batch, cells along axis 1, cells along axis 2], with Sweep::kHasHidden and kHasVisible. Null if making that
  // would cost about as much as it saves. `dims` are the anchor's.
  Node* Cells(const TileFunction& function, const Dims& dims, GraphBuilder& graph) const;

  // A scalar that depends on no product.
  Node* is_hidden = nullptr;
  // No hidden score is higher.
  double score = 0;
  // Scalars that have these values wherever nothing is hidden.
  std::vector<std::pair<Node*, bool>> conditions;
};

// Adds kHasVisible to the cells of each row in which the exponential of a hidden score is not 0.
Node* KeepWeightyRows(Node* cells, const Hiding& hiding, const Exponential& exponential, const TileFunction& function,
                      int axis, const Dims& dims, GraphBuilder& graph);

// Whether `terms` are 0 wherever `zero` is.
bool VanishWith(const Nodes& terms, const Node* zero);

}  // namespace thunkrt::hlo
