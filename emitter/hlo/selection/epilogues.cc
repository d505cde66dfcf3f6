#include "emitter/hlo/selection/epilogues.h"

#include <cmath>
#include <numbers>

namespace thunkrt::hlo {
namespace {

// Whether `node` repeats a whole vector of `width` along every row.
bool IsRowBroadcast(const Node& node, int64_t width) {
  if (!node.is_static_view() || node.operands[0]->elements() != width) return false;
  const Strided& view = node.get<Strided>();
  int64_t inner = 1;
  for (size_t d = view.dims.size(); d-- > 0; inner *= view.dims[d]) {
    if (view.dims[d] != 1 && (inner < width ? view.strides[d] != inner : view.strides[d] != 0)) return false;
  }
  return view.offset == 0 && width > 1;
}

// Whether `node` repeats a whole vector along every dimension but `axis`.
bool IsChannelBroadcast(const Node& node, int axis) {
  if (!node.is_static_view() || node.operands[0]->elements() != node.shape.dims[axis]) return false;
  Dims strides(node.shape.rank());
  strides[axis] = 1;
  return node.get<Strided>().strides == strides;
}

class Folder {
 public:
  explicit Folder(const Graph& graph) : uses_(graph.nodes.size()) {
    for (const auto& node : graph.nodes) {
      for (const Node* operand : node->operands) ++uses_[operand->id];
    }
    for (const Node* result : graph.results) ++uses_[result->id];
  }

  void Fold(Node& node) {
    if (node.Calls("Convert")) return FoldRounding(node);
    if (node.op != Op::kElementwise || node.operands.size() != 2 || !IsFloat(node.shape.type)) return;
    for (const int side : {0, 1}) {
      Node* x = node.operands[side];
      Node* other = node.operands[1 - side];
      const bool is_gelu = node.Calls("Multiply") && IsGeluFactor(other, x);
      Node* step = LibraryCallOf(x, is_gelu ? 5 : 1);
      if (step == nullptr || ActivationOf(*step) != Epilogue::kNone) continue;
      if (IsMinifloat(step->operands[0]->shape.type)) {
        if (!node.Calls("Multiply") || !Scale(*step, other)) continue;
      } else if (is_gelu || (node.Calls("Maximum") && IsSplatOf(other, 0))) {
        ActivationOf(*step) = is_gelu ? Epilogue::kGelu : Epilogue::kRelu;
      } else if (!node.Calls("Add") || !Add(*step, other)) {
        continue;
      }
      BecomeResult(node, *step);
      return;
    }
  }

 private:
  void BecomeResult(Node& node, const Node& step) {
    BecomeReshape(node, step.results[0]);
    uses_[step.results[0]->id] = 1;
  }

  // A Gemm of narrower operands can round its f32 sums itself.
  void FoldRounding(Node& node) {
    const ElementType type = node.shape.type;
    Node* step = LibraryCallOf(node.operands[0], 1);
    if (step == nullptr || !AsCall<GemmCall>(*step) || step->results[0]->shape.type != ElementType::kF32 ||
        !FitsTiles(type))
      return;
    const ElementType operands = step->operands[0]->shape.type;
    if (!IsMinifloat(operands) && (operands != type || step->operands.size() > 2)) return;
    step->results[0]->shape.type = type;
    BecomeResult(node, *step);
  }

  static bool Scale(Node& step, Node* factor) {
    if (step.operands.size() > 3 || factor->shape.type != ElementType::kF32 || !factor->is_static_view() ||
        factor->operands[0]->elements() != 1)
      return false;
    step.operands.push_back(factor->operands[0]);
    return true;
  }

  // The Gemm or forward Convolution that `x` is the result of, if nothing but `uses` operands reads that.
  Node* LibraryCallOf(Node* x, int uses) const {
    for (; uses_[x->id] == uses && IsReshape(*x); uses = 1) x = x->operands[0];
    if (uses_[x->id] != uses || x->op != Op::kResult) return nullptr;
    Node* step = x->operands[0];
    const auto* convolution = AsCall<ConvolutionCall>(*step);
    const bool is_forward = convolution && convolution->spec.kind == ConvolutionSpec::Kind::kForward;
    return AsCall<GemmCall>(*step) || is_forward ? step : nullptr;
  }

  // A call may be shared with a copy of the step in another graph.
  template <typename Call>
  static Call& Own(Node& step) {
    const auto own = std::make_shared<Call>(*AsCall<Call>(step));
    step.attributes = own;
    return *own;
  }

  static Epilogue& ActivationOf(Node& step) {
    return AsCall<GemmCall>(step) ? Own<GemmCall>(step).spec.activation : Own<ConvolutionCall>(step).spec.activation;
  }

  static bool Add(Node& step, Node* addend) {
    if (step.operands.size() > 2) return false;
    if (const auto* convolution = AsCall<ConvolutionCall>(step)) {
      const int axis = convolution->spec.channels_last ? addend->shape.rank() - 1 : 1;
      if (addend->shape != step.results[0]->shape || !IsChannelBroadcast(*addend, axis)) return false;
      addend = addend->operands[0];
    } else if (GemmCall& product = Own<GemmCall>(step); IsRowBroadcast(*addend, product.spec.sizes->n)) {
      product.has_bias = true;
      addend = addend->operands[0];
    } else if (!Underlying(addend)->is_computable()) {
      product.spec.beta = 1;
    } else {
      return false;
    }
    step.operands.push_back(addend);
    return true;
  }

  // If `node` is used once and is `function` of two operands, one of which passes `test`: the other.
  template <typename Test>
  const Node* Besides(const Node* node, std::string_view function, Test test) const {
    if (node == nullptr || uses_[node->id] != 1 || !node->Calls(function)) return nullptr;
    return test(node->operands[0]) ? node->operands[1] : test(node->operands[1]) ? node->operands[0] : nullptr;
  }

  // 0.5 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x))), with each constant as the type rounds it.
  bool IsGeluFactor(const Node* node, const Node* x) const {
    const auto is = [](double value) { return [value](const Node* other) { return IsSplatOf(other, value); }; };
    const auto is_x = [x](const Node* other) { return other == x; };
    node = Besides(Besides(node, "Multiply", is(0.5)), "Add", is(1));
    if (node == nullptr || uses_[node->id] != 1 || !node->Calls("Tanh")) return false;
    node = Besides(Besides(node->operands[0], "Multiply", is(std::sqrt(2 / std::numbers::pi))), "Add", is_x);
    return Besides(Besides(Besides(node, "Multiply", is(0.044715)), "Multiply", is_x), "Multiply", is_x) == x;
  }

  std::vector<int> uses_;
};

}  // namespace

std::string_view NameOf(Epilogue activation) {
  return activation == Epilogue::kRelu ? " relu" : activation == Epilogue::kGelu ? " gelu" : "";
}

void FoldEpilogues(Graph& graph) {
  Folder folder(graph);
  for (const auto& node : graph.nodes) folder.Fold(*node);
  Schedule(graph);
}

}  // namespace thunkrt::hlo
