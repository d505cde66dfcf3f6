// The custom call "thunkrt.grouped_dot", which is a GroupedGemm thunk. Its backend_config may have "transpose_rhs".
#include "base/status.h"
#include "emitter/hlo/graph/thunk_call.h"
#include "emitter/hlo/import/site.h"

namespace thunkrt::hlo {
namespace {

struct GroupedGemmCall final : ThunkCall {
  std::string Describe() const override { return "grouped_gemm"; }

  absl::Status AddTo(ProgramBuilder& builder, const Arrays& given) const override {
    THUNKRT_ASSIGN_OR_RETURN(const Arrays arrays, given.Exact(builder));
    return builder.GroupedGemm(
        {.kind = given.step.results[0]->shape.rank() == 3 ? GroupedGemmSpec::Kind::kSums : GroupedGemmSpec::Kind::kRows,
         .lhs = arrays.operands[0],
         .rhs = arrays.operands[1],
         .group_sizes = arrays.operands[2],
         .out = arrays.results[0],
         .transpose_rhs = transpose_rhs});
  }

  bool transpose_rhs = false;
};

}  // namespace

Imported ImportGroupedDot(Site& site) {
  const std::vector<Shape> results = site.instruction.type.Flatten();
  REQUIRE(site.operands.size() == 3 && results.size() == 1,
          "thunkrt.grouped_dot takes lhs, rhs and the group sizes, and gives one array");
  const std::string words =
      site.attributes.Text("backend_config").starts_with('"') ? site.attributes.String("backend_config") : "";
  REQUIRE(words.empty() || words == "transpose_rhs", "thunkrt.grouped_dot does not take \"", words,
          "\" in its backend_config");
  const auto call = std::make_shared<GroupedGemmCall>();
  call->transpose_rhs = !words.empty();
  return AddThunkCall(site.graph, call, site.operands, results);
}

}  // namespace thunkrt::hlo
