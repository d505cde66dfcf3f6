// A graph as text.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "emitter/hlo/graph/graph.h"
#include "emitter/hlo/graph/thunk_call.h"
#include "format/element.h"

namespace thunkrt::hlo {
namespace {

std::string List(const Dims& dims) { return absl::StrCat("[", absl::StrJoin(dims, ","), "]"); }
std::string_view Flag(bool is_set, std::string_view text) { return is_set ? text : ""; }

std::string Names(const Nodes& nodes, bool with_shapes = false) {
  return absl::StrJoin(nodes, ", ", [&](std::string* out, const Node* node) {
    absl::StrAppend(out, NameOf(node), with_shapes ? ": " + node->shape.ToString() : "");
  });
}

// Each starts with a space, unless it is empty.
std::string Text(std::monostate) { return ""; }
std::string Text(int64_t dimension) { return absl::StrCat(" dimension=", dimension); }
std::string Text(const Literal& x) { return x->shape().elements() == 1 ? " " + FormatElement(*x, 0) : " {...}"; }
std::string Text(const Function& x) { return x.constants.empty() ? "" : " " + List(x.constants); }
std::string Text(const Strided& x) {
  return absl::StrCat(" strides=", List(x.strides), x.offset != 0 ? absl::StrCat(" offset=", x.offset) : "",
                      x.unit != 1 ? absl::StrCat(" unit=", x.unit) : "");
}
std::string Text(const Padding& x) { return absl::StrCat(" low=", List(x.low), " interior=", List(x.interior)); }
std::string Text(const Rotation& x) { return absl::StrCat(Text(x.dimension), " shift=", x.shift); }
std::string Text(const Dot& x) {
  return x.precision == Precision::kHighest ? " highest" : x.precision == Precision::kTf32 ? " tf32" : "";
}
std::string Text(const Window& window) {
  std::string text;
  for (const WindowDimension& w : window) {
    absl::StrAppend(&text, " {size=", w.size, " stride=", w.stride, " pad=", w.low, "_", w.high,
                    " dilate=", w.base_dilation, "_", w.dilation, "}");
  }
  return text;
}
std::string Text(const Convolution& x) {
  return absl::StrCat(Text(x.window), " groups=", x.feature_groups, "_", x.batch_groups, Text(Dot{x.precision}));
}
std::string Text(const Fft& x) {
  constexpr std::string_view kKinds[] = {"forward", "inverse", "real", "inverse_real"};
  return absl::StrCat(" ", kKinds[static_cast<int>(x.kind)], " lengths=", List(x.lengths));
}
std::string Text(const Decomposition& x) { return absl::StrCat(" ", x.name(), Flag(x.adjoint, " adjoint")); }
std::string Text(const TriangularSolveSpec& x) {
  constexpr std::string_view kTransposes[] = {"", " transpose", " adjoint"};
  return absl::StrCat(Flag(x.right_side, " right_side"), Flag(x.upper, " upper"),
                      kTransposes[static_cast<int>(x.transpose_a)], Flag(x.unit_diagonal, " unit_diagonal"));
}
std::string Text(const Reduce& x) {
  return absl::StrCat(" dimensions=", List(x.dimensions), Flag(x.in_order, " in_order"));
}
std::string Text(const PrefixScan& x) { return absl::StrCat(Text(x.dimension), Flag(x.backwards, " backwards")); }
std::string Text(const TopK& x) { return x.largest ? " largest" : " smallest"; }
std::string Text(const absl::Status& x) { return absl::StrCat(" ", x.message()); }
std::string Text(const Scatter& x) {
  constexpr std::string_view kMethods[] = {"may_collide", "plain", "atomic", "histogram", "in_order"};
  return absl::StrCat(Text(x.places), " windows=", x.windows, " ", kMethods[static_cast<int>(x.method)],
                      Flag(x.may_skip, " may_skip"));
}
std::string Text(const Loop& x) { return x.count ? absl::StrCat(" count=", *x.count) : ""; }
std::string Text(const Teams& x) { return absl::StrCat(" count=", x.count, " threads=", x.threads); }
std::string Text(const Exchange& x) {
  constexpr std::string_view kKinds[] = {" all_gather", " all_to_all", " all_reduce", " halo"};
  return std::string(kKinds[static_cast<int>(x.kind)]);
}
std::string Text(const std::shared_ptr<const ThunkCall>& x) { return " " + x->Describe(); }
std::string Text(const Rows& x) {
  return absl::StrCat(" rows=", x.rows, " columns=", x.columns, Flag(x.across_rows, " across_rows"),
                      Flag(x.in_order, " in_order"));
}
std::string Text(const Lines& x) { return " lines=" + List({x.outer, x.length, x.inner}); }
std::string Text(const SkinnyProduct& x) {
  return absl::StrCat(" m=", x.m, " n=", x.n, " k=", x.k, " parts=", x.parts, Flag(x.allow_tf32, " tf32"),
                      Flag(x.is_transposed, " transposed"));
}
std::string Text(const FourierPass& x) { return absl::StrCat(Text(x.lines), Flag(x.is_inverse, " inverse")); }
std::string Text(const SortPass& x) {
  return absl::StrCat(" rows=", x.rows, " columns=", x.columns, " tile=", x.tile, " run=", x.run, " keep=", x.keep);
}
std::string Text(const RadixPass& x) {
  return absl::StrCat(" rows=", x.rows, " columns=", x.columns, " shift=", x.shift, Flag(x.only_counts, " counts"));
}
std::string Text(const StreamedProduct& x) {
  return absl::StrCat(" m=", x.m, " n=", x.n, " k=", x.k, " parts=", x.parts, Flag(x.is_along_k, " along_k"));
}
std::string Text(const Sweep& x) {
  return absl::StrCat(" batch=", x.batch, " rows=", x.rows, " columns=", x.columns, " parts=", x.parts,
                      " products=", x.products, " sums=", x.sums.size(),
                      Flag(x.softmax != Sweep::Softmax::kNone, " softmax"), Flag(x.allow_tf32, " tf32"));
}
std::string Text(const TeamCall& x) {
  return absl::StrCat(" ", x.function.name, Text(x.function), " lanes=", x.lanes, " parts=", x.parts);
}

void Append(const Graph& graph, const std::string& indent, std::string& out) {
  absl::StrAppend(&out, indent, "graph(", Names(graph.parameters, /*with_shapes=*/true), ")\n");
  for (const auto& node : graph.nodes) {
    if (node->op == Op::kParameter || node->op == Op::kResult) continue;
    const std::string given = Names(node->is_step() ? node->results : Nodes{node.get()}, /*with_shapes=*/true);
    absl::StrAppend(&out, indent, "  ", given, Flag(!given.empty(), " = "),
                    node->op == Op::kElementwise ? node->get<Function>().name : node->traits().name,
                    node->operands.empty() ? "" : "(" + Names(node->operands) + ")",
                    std::visit([](const auto& attributes) { return Text(attributes); }, node->attributes), "\n");
    for (const GraphPtr& inner : node->graphs) Append(*inner, indent + "    ", out);
  }
  absl::StrAppend(&out, indent, "  return ", Names(graph.results), "\n");
}

}  // namespace

std::string NameOf(const Node* node) { return absl::StrCat("%", node->id); }

std::string Describe(const Graph& graph) {
  std::string text;
  Append(graph, "", text);
  return text;
}

}  // namespace thunkrt::hlo
