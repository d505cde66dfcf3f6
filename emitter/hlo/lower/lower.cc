#include "emitter/hlo/lower/lower.h"

#include <algorithm>

#include "base/status.h"

namespace thunkrt::hlo {
namespace {

std::vector<BufferRef> MemoryOf(absl::Span<Node* const> values, const Placement& placement) {
  std::vector<BufferRef> buffers;
  for (Node* value : values) buffers.push_back(placement.Of(value));
  return buffers;
}

// With exactly the values' shapes.
absl::StatusOr<std::vector<BufferRef>> ArraysOf(absl::Span<Node* const> values, Placement& placement) {
  std::vector<BufferRef> buffers;
  for (Node* value : values) {
    ASSIGN_OR_RETURN(buffers.emplace_back(), placement.As(placement.Of(value), value->shape));
  }
  return buffers;
}

// From `skip` elements on, in whatever dimensions.
absl::StatusOr<BufferRef> ElementsOf(Node* value, Placement& placement, int64_t skip = 0) {
  const BufferRef buffer = placement.Of(value);
  if (skip == 0) return buffer;
  return placement.As(buffer, {value->shape.type, {value->elements() - skip}}, skip);
}

ConvolutionSpec WithBuffers(ConvolutionSpec spec, std::vector<BufferRef> operands, BufferRef result) {
  using Kind = ConvolutionSpec::Kind;
  operands.insert(operands.begin() + (spec.kind == Kind::kBackwardData     ? 0
                                      : spec.kind == Kind::kBackwardFilter ? 1
                                                                           : 2),
                  result);
  operands.resize(4);
  spec.input = operands[0];
  spec.filter = operands[1];
  spec.output = operands[2];
  spec.bias = operands[3];
  return spec;
}

}  // namespace

void Lowerer::Label(const Node& node) { builder_.Label(node.name, absl::StrCat(file_name_, ":", node.line)); }

absl::Status Lowerer::Lower(const Graph& graph, const Boundary& boundary) {
  const Plan plan = MakePlan(graph, options_.fuse);
  Placement placement(builder_, constants_, graph, plan, boundary, options_.update_in_place);
  for (int g = 0; g < plan.groups.size(); ++g) {
    const Node& last = *plan.groups[g].members.back();
    Label(last);
    RETURN_IF_ERROR(placement.Prepare(g));
    if (plan.groups[g].kind == Group::Kind::kCall && last.op != Op::kSerial) {
      RETURN_IF_ERROR(LowerCall(last, placement));
    } else {
      RETURN_IF_ERROR(modules_.Launch(Generate({plan, g, placement.buffers(), options_.target == "host"})));
    }
  }
  builder_.Label("");
  return placement.Finish();
}

absl::Status Lowerer::LowerCall(const Node& step, Placement& placement) {
  if (step.op == Op::kGemm) return LowerGemm(step, placement);
  if (step.op == Op::kLoop) return LowerLoop(step, placement);
  if (step.op == Op::kConditional) return LowerConditional(step, placement);
  ASSIGN_OR_RETURN(const std::vector<BufferRef> operands, ArraysOf(step.operands, placement));
  ASSIGN_OR_RETURN(const std::vector<BufferRef> results, ArraysOf(step.results, placement));
  switch (step.op) {
    case Op::kConvolution:
      return builder_.Convolution(WithBuffers(*step.get<std::shared_ptr<ConvolutionSpec>>(), operands, results[0]));
    case Op::kFft:
      return builder_.Fft({operands[0], results[0], step.get<FftSpec>().kind, step.get<FftSpec>().rank});
    case Op::kInfeed:
      return builder_.Infeed(step.get<std::string>(), results[0]);
    case Op::kOutfeed:
      return builder_.Outfeed(step.get<std::string>(), operands[0]);
    default:
      return LowerCustomCall(step, operands, results);
  }
}

absl::Status Lowerer::LowerGemm(const Node& step, Placement& placement) {
  const Product& product = *step.get<std::shared_ptr<Product>>();
  GemmSpec spec = product.spec;
  ASSIGN_OR_RETURN(spec.lhs, ElementsOf(step.operands[0], placement, product.lhs_offset));
  ASSIGN_OR_RETURN(spec.rhs, ElementsOf(step.operands[1], placement, product.rhs_offset));
  ASSIGN_OR_RETURN(spec.out, ElementsOf(step.results[0], placement));
  if (step.operands.size() > 2) {
    ASSIGN_OR_RETURN((product.has_bias ? spec.bias : spec.c), ElementsOf(step.operands[2], placement));
  }
  return builder_.Gemm(spec);
}

absl::Status Lowerer::LowerLoop(const Node& step, const Placement& placement) {
  const Graph& body = *step.graphs[0];
  Boundary boundary{MemoryOf(step.operands, placement), MemoryOf(step.results, placement)};
  std::ranges::copy(boundary.destinations, boundary.parameters.begin());
  const auto lower_body = [&] { return Lower(body, boundary); };
  const std::optional<int64_t> count = step.get<Loop>().count;
  if (!count) return builder_.While([] { return absl::OkStatus(); }, placement.Of(step.results[0]), lower_body);

  const auto reads_trip = [&](const auto& node) {
    return std::ranges::count(node->operands, body.parameters.back()) > 0;
  };
  boundary.parameters.emplace_back();
  if (std::ranges::none_of(body.nodes, reads_trip) && std::ranges::count(body.results, body.parameters.back()) == 0) {
    return builder_.For(*count, lower_body);
  }
  return builder_.For(*count, [&](BufferRef trip) {
    boundary.parameters.back() = trip;
    return lower_body();
  });
}

absl::Status Lowerer::LowerConditional(const Node& step, Placement& placement) {
  ASSIGN_OR_RETURN(const BufferRef index, placement.As(placement.Of(step.operands[0]), step.operands[0]->shape));
  const Boundary boundary{MemoryOf(absl::MakeSpan(step.operands).subspan(1), placement),
                          MemoryOf(step.results, placement)};
  return builder_.Conditional(index, static_cast<int>(step.graphs.size()),
                              [&](int branch) { return Lower(*step.graphs[branch], boundary); });
}

// The function gets the operands and then the results. A result that aliases an operand starts as a copy of it.
absl::Status Lowerer::LowerCustomCall(const Node& step, const std::vector<BufferRef>& operands,
                                      const std::vector<BufferRef>& results) {
  const ForeignCall& call = *step.get<std::shared_ptr<ForeignCall>>();
  CustomCallSpec spec = call.spec;
  for (const BufferRef operand : operands) spec.args.push_back(Read(operand));
  for (size_t i = 0; i < results.size(); ++i) {
    if (call.aliases[i] >= 0) RETURN_IF_ERROR(builder_.Copy(operands[call.aliases[i]], results[i]));
    spec.args.push_back(call.aliases[i] >= 0 ? ReadWrite(results[i]) : Write(results[i]));
  }
  return builder_.CustomCall(spec);
}

}  // namespace thunkrt::hlo
