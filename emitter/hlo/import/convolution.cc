// Convolutions, with their dimensions in one order.
#include <algorithm>

#include "absl/strings/str_split.h"
#include "base/math.h"
#include "emitter/hlo/import/site.h"

namespace thunkrt::hlo {
namespace {

// Where each of `first`, `second`, '0', '1', ... is in `labels`. Nothing unless it holds exactly those.
std::optional<Dims> Positions(std::string_view labels, char first, char second, int rank) {
  if (labels.size() != rank) return std::nullopt;
  Dims positions;
  for (int d = 0; d < rank; ++d) {
    const size_t found = labels.find(d == 0 ? first : d == 1 ? second : static_cast<char>('0' + d - 2));
    if (found == std::string_view::npos) return std::nullopt;
    positions.push_back(static_cast<int64_t>(found));
  }
  return positions;
}

}  // namespace

Imported ImportConvolution(Site& site) {
  GraphBuilder& graph = site.graph;
  const Precision precision = ApplyPrecision(site);
  const int rank = site.shape().rank();
  const std::vector<std::string_view> labels =
      absl::StrSplit(site.attributes.Text("dim_labels"), absl::ByAnyChar("_->"), absl::SkipEmpty());
  REQUIRE(labels.size() == 3, "it needs dim_labels such as b01f_01io->b01f");
  const std::optional<Dims> lhs = Positions(labels[0], 'b', 'f', rank);
  const std::optional<Dims> rhs = Positions(labels[1], 'o', 'i', rank);
  const std::optional<Dims> out = Positions(labels[2], 'b', 'f', rank);
  REQUIRE(rank >= 2 && rank <= 12 && lhs && rhs && out && site.operands[0]->shape.rank() == rank &&
              site.operands[1]->shape.rank() == rank,
          "dim_labels must name each dimension of ", site.operands[0]->shape, ", ", site.operands[1]->shape, " and ",
          site.shape());
  const ElementType type =
      ProductType(site.operands[0]->shape.type, ProductType(site.operands[1]->shape.type, site.shape().type));
  Node* image = graph.Transpose(graph.Convert(site.operands[0], type), *lhs);
  Node* weights = graph.Transpose(graph.Convert(site.operands[1], type), *rhs);
  const Convolution p{.window = site.attributes.Window(rank - 2),
                      .feature_groups = site.attributes.Integer("feature_group_count", 1),
                      .batch_groups = site.attributes.Integer("batch_group_count", 1),
                      .batch_is_last = (*lhs)[0] == rank - 1,
                      .feature_is_last = (*lhs)[1] == rank - 1,
                      .precision = precision};
  const Dims input = image->shape.dims;
  const Dims filter = weights->shape.dims;
  REQUIRE(std::min(p.feature_groups, p.batch_groups) == 1 && input[1] == SaturatingMul(filter[1], p.feature_groups) &&
              input[0] % p.batch_groups == 0 && filter[0] % (p.feature_groups * p.batch_groups) == 0,
          "the features and groups of ", site.operands[0]->shape, " and ", site.operands[1]->shape, " do not agree");
  Dims dims = {input[0] / p.batch_groups, filter[0]};
  for (int d = 2; d < rank; ++d) {
    const WindowDimension& w = p.window[d - 2];
    REQUIRE(w.size == filter[d], "the window's size is not that of ", site.operands[1]->shape);
    dims.push_back(w.size == 0 ? site.shape().dims[(*out)[d]] : w.Places(input[d]));
    if (w.reversed != 0) weights = graph.Reverse(weights, {d});
  }
  Dims stated(rank);
  for (int d = 0; d < rank; ++d) stated[(*out)[d]] = dims[d];
  THUNKRT_RETURN_IF_ERROR(site.Expect(stated));
  Window whole(2);
  whole.insert(whole.end(), p.window.begin(), p.window.end());
  THUNKRT_RETURN_IF_ERROR(CheckWindow(image->shape, whole));
  REQUIRE(SaturatingMul(site.shape().elements(), weights->elements() / std::max<int64_t>(filter[0], 1)) <= kMaxReads,
          "it needs more than 2^56 multiplications");
  Node* result = graph.Step({.op = Op::kConvolution, .operands = {image, weights}, .attributes = p}, {{type, dims}})[0];
  return Nodes{graph.Convert(graph.Broadcast(result, stated, *out), site.shape().type)};
}

}  // namespace thunkrt::hlo
