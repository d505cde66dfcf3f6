// What to do about windows of a scatter that may overlap.
#include <algorithm>

#include "emitter/hlo/selection/selector.h"

namespace thunkrt::hlo {
namespace {

// Windows that would overwrite one another take turns, as on XLA's CPU back end, while that costs little.
constexpr int64_t kMaxOrderedWindows = 32;
constexpr int64_t kMaxOrderedElements = 8192;

Scatter::Method ChooseMethod(const Selector& selector, const Nodes& targets, int64_t updates, int64_t windows,
                             const Graph* combiner) {
  const Shape& target = targets[0]->shape;
  const std::string_view monoid = combiner != nullptr ? MonoidOf(*combiner) : "";
  const bool is_few = windows <= kMaxOrderedWindows && updates <= kMaxOrderedElements;
  if ((is_few && monoid.empty()) || targets.size() > 1) return Scatter::Method::kInOrder;
  if (ByteSize(target.type) > 8 && monoid != "Add") return Scatter::Method::kInOrder;
  if (combiner == nullptr) return Scatter::Method::kPlain;
  const bool is_crowded = selector.teams == nullptr && target.bytes() <= selector.target.shared_bytes - 1024 &&
                          updates >= std::max<int64_t>(64 * target.elements(), 1 << 15);
  const bool has_bins = monoid == "Add" ? ByteSize(target.type) >= 4 : IsIdempotent(monoid);
  return is_crowded && has_bins && !selector.target.is_host ? Scatter::Method::kHistogram : Scatter::Method::kAtomic;
}

}  // namespace

Nodes SelectUpdate(Selector& selector, const Node& step) {
  Node decided = step;
  Scatter& scatter = std::get<Scatter>(decided.attributes);
  if (selector.teams != nullptr && selector.teams->are_threads()) {
    // One thread applies the windows in order anyway.
    scatter.method = Scatter::Method::kPlain;
  } else if (scatter.method == Scatter::Method::kUndecided) {
    scatter.method = ChooseMethod(selector, step.arrays(), step.operands.back()->elements(), scatter.windows,
                                  step.graphs.empty() ? nullptr : step.graphs[0].get());
  }
  return selector.graph.Keep(std::move(decided));
}

}  // namespace thunkrt::hlo
