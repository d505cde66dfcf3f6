// Products, as [batch, m, k] times [batch, k, n].
#include "absl/strings/match.h"
#include "base/math.h"
#include "emitter/hlo/import/site.h"

namespace thunkrt::hlo {
namespace {

// The algorithms that round their operands to a type. The others ask for what the operands have already, or for several
// narrow products that together stand in for an f32 one. Sums are never narrower than f32.
constexpr std::pair<std::string_view, ElementType> kRoundingAlgorithms[] = {
    {"dot_bf16_bf16_bf16", ElementType::kBF16}, {"dot_bf16_bf16_f32", ElementType::kBF16},
    {"dot_f16_f16_f16", ElementType::kF16},     {"dot_f16_f16_f32", ElementType::kF16},
    {"dot_f32_f32_f32", ElementType::kF32},     {"dot_f64_f64_f64", ElementType::kF64},
};

}  // namespace

Precision ApplyPrecision(Site& site) {
  const std::string_view algorithm = site.attributes.Text("algorithm");
  for (const auto& [name, type] : kRoundingAlgorithms) {
    for (Node*& operand : site.operands) {
      if (name == algorithm && IsFloat(operand->shape.type)) operand = site.graph.Convert(operand, type);
    }
  }
  if (algorithm == "dot_tf32_tf32_f32") return Precision::kTf32;
  const bool is_highest = absl::StrContainsIgnoreCase(site.attributes.Text("operand_precision"), "highest");
  return is_highest || !(algorithm.empty() || algorithm == "unset") ? Precision::kHighest : Precision::kDefault;
}

Imported ImportDot(Site& site) {
  GraphBuilder& graph = site.graph;
  const Precision precision = ApplyPrecision(site);
  Node* lhs = site.operands[0];
  Node* rhs = site.operands[1];
  const Dims& left = lhs->shape.dims;
  const Dims& right = rhs->shape.dims;
  const Dims lhs_batch = site.attributes.Dimensions("lhs_batch_dims", lhs->shape.rank());
  const Dims rhs_batch = site.attributes.Dimensions("rhs_batch_dims", rhs->shape.rank());
  const Dims lhs_summed = site.attributes.Dimensions("lhs_contracting_dims", lhs->shape.rank());
  const Dims rhs_summed = site.attributes.Dimensions("rhs_contracting_dims", rhs->shape.rank());
  const Dims lhs_free = Others(lhs->shape.rank(), Join({lhs_batch, lhs_summed}));
  const Dims rhs_free = Others(rhs->shape.rank(), Join({rhs_batch, rhs_summed}));
  const Dims lhs_order = Join({lhs_batch, lhs_free, lhs_summed});
  const Dims rhs_order = Join({rhs_batch, rhs_summed, rhs_free});
  REQUIRE(lhs_order.size() == left.size() && rhs_order.size() == right.size(),
          "a dimension is both batch and contracting");
  REQUIRE(Pick(left, lhs_batch) == Pick(right, rhs_batch) && Pick(left, lhs_summed) == Pick(right, rhs_summed),
          "the batch or contracting dimensions of ", lhs->shape, " and ", rhs->shape, " differ in size");
  THUNKRT_RETURN_IF_ERROR(site.Expect(Join({Pick(left, lhs_batch), Pick(left, lhs_free), Pick(right, rhs_free)})));

  const int64_t batch = Volume(Pick(left, lhs_batch));
  const int64_t k = Volume(Pick(left, lhs_summed));
  REQUIRE(SaturatingMul(site.shape().elements(), k) <= kMaxReads, "it needs more than 2^56 multiplications");
  // HLO leaves the meaning of mixed operands to each back end. This is JAX's on a CPU or GPU.
  const ElementType type = site.shape().type;
  if (lhs->shape.type != rhs->shape.type) {
    const ElementType common = IsMinifloat(type) ? ElementType::kF32 : type;
    lhs = graph.Convert(lhs, common);
    rhs = graph.Convert(rhs, common);
  }
  const Dims dims = {batch, Volume(Pick(left, lhs_free)), Volume(Pick(right, rhs_free))};
  const Node step{.op = Op::kDot,
                  .operands = {graph.Reshape(graph.Transpose(lhs, lhs_order), {batch, dims[1], k}),
                               graph.Reshape(graph.Transpose(rhs, rhs_order), {batch, k, dims[2]})},
                  .attributes = Dot{precision}};
  return Nodes{graph.Reshape(graph.Step(step, {{type, dims}})[0], site.shape().dims)};
}

}  // namespace thunkrt::hlo
