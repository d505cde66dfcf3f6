#include "emitter/hlo/graph/reach.h"

#include "absl/strings/str_cat.h"
#include "emitter/hlo/graph/graph_builder.h"

namespace thunkrt::hlo {

// Import clamps each coordinate, scales it and adds them up. So this stops before it comes to the user's arithmetic.
std::optional<std::vector<Move>> MovesOf(const Node* start) {
  using Moves = std::vector<Move>;
  if (const std::optional<absl::int128> known = IntegerOf(start))
    return *known > 0 ? Moves{{static_cast<int64_t>(*known), 1}} : Moves{};
  if (start->op == Op::kView || start->Calls("Convert")) return MovesOf(start->operands[0]);
  if (start->op != Op::kElementwise) return std::nullopt;
  const std::optional<absl::int128> last = IntegerOf(start->operands.back());
  const Node* first = start->operands[0];
  if (start->Calls("Select") && last == -1) return MovesOf(start->operands[1]);
  if (start->Calls("Minimum") && last >= 0 && first->Calls("Maximum") && IntegerOf(first->operands[1]) == 0)
    return Moves{{1, static_cast<int64_t>(*last)}};
  if (start->Calls("Multiply") && last > 0) {
    std::optional<Moves> moves = MovesOf(first);
    if (!moves) return std::nullopt;
    for (Move& move : *moves) move.step *= static_cast<int64_t>(*last);
    return moves;
  }
  if (!start->Calls("Add")) return std::nullopt;
  std::optional<Moves> moves = MovesOf(first);
  const std::optional<Moves> more = MovesOf(start->operands[1]);
  if (!moves || !more) return std::nullopt;
  moves->insert(moves->end(), more->begin(), more->end());
  return moves;
}

bool MayCollide(const Scatter& scatter) {
  for (size_t d = 0; d < scatter.places.dims.size(); ++d) {
    if (scatter.places.dims[d] > 1 && scatter.places.strides[d] == 0) return true;
  }
  return false;
}

std::optional<Strided> Compose(const Strided& outer, const Strided& inner) {
  SymbolicView symbolic(outer);
  return symbolic.ViewAt(symbolic.space.Strided(symbolic.position, inner.dims, inner.strides) + inner.offset);
}

SymbolicView::SymbolicView(const Strided& view) : position{view.offset}, dims_(view.dims) {
  for (int d = 0; d < dims_.size(); ++d) {
    if (dims_[d] == 1) continue;
    position = position + space.Named(absl::StrCat(d), dims_[d]) * view.strides[d];
    dimension_of_.push_back(d);
  }
}

std::optional<Strided> SymbolicView::ViewAt(const Index& index) const {
  Strided view{dims_, Dims(dims_.size()), index.constant};
  for (const auto& [variable, stride] : index.terms) {
    if (variable >= dimension_of_.size()) return std::nullopt;
    view.strides[dimension_of_[variable]] = stride;
  }
  return view;
}

}  // namespace thunkrt::hlo
