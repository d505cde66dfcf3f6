// Where a batch lies in an array, and what a view of that array does to it.
//
// A batch has *members*. Its *stride* in an array says that the elements are [outer, members, stride] in row-major
// order, whatever the array's dimensions. A team has a *chunk* of the members, and the same stride.
#pragma once

#include <optional>

#include "emitter/hlo/graph/graph_builder.h"

namespace thunkrt::hlo {

// The stride of an array that is not divided: every team has all of it.
inline constexpr int64_t kWhole = 0;

// The dimension that holds the batch, and the batch's stride within that dimension.
struct Axis {
  int64_t dimension = 0;
  int64_t within = 1;
};

// Nothing if the batch is not inside one dimension.
std::optional<Axis> AxisOf(const Dims& dims, int64_t stride, int64_t members);
int64_t StrideOf(const Dims& dims, const Axis& axis);

// A view in which the batch has a dimension of its own.
class BatchedView {
 public:
  // `stride` is the batch's in the view's own dimensions, and has an axis there. `start` may be null.
  BatchedView(const Strided& view, const Node* start, int64_t stride, int64_t members);

  // How far the view moves in its array from one member to the next.
  int64_t step() const { return view_.strides[dimension_]; }
  // Whether each member of the view sees only the same member of the array, at the stride step().
  bool KeepsMembersApart(const Shape& array) const;

  // A chunk of the view, and its start. `start` is the team's part of the original one, or null.
  struct Part {
    Strided view;
    Node* start;
  };
  // Into the same chunk of the array. It must keep members apart, or not move from one to the next.
  Part OfChunk(GraphBuilder& graph, Node* start, int64_t chunk) const;
  // Into the whole array. `numbers` has that of each member of the chunk.
  Part OfWhole(GraphBuilder& graph, Node* start, Node* numbers, int64_t array_elements) const;

 private:
  bool IsOuter(int64_t stride) const { return stride % (step() * members_) == 0; }

  Strided view_;
  const Node* const start_;
  const int64_t members_;
  int64_t dimension_;
};

}  // namespace thunkrt::hlo
