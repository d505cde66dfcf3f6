#include "emitter/hlo/emit.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "emitter/hlo/import/import.h"
#include "emitter/hlo/passes/packed_types.h"
#include "emitter/hlo/passes/passes.h"
#include "emitter/hlo/placement/placement.h"
#include "emitter/hlo/printing/thunks.h"
#include "emitter/hlo/selection/selection.h"
#include "emitter/hlo/syntax/aliases.h"
#include "emitter/hlo/teams/teams.h"
#include "format/program.pb.h"

namespace thunkrt {
namespace {

// For each result, the parameter whose memory it takes, or -1. A donor that names no result gets the first free one of
// its shape.
absl::StatusOr<std::vector<int64_t>> FindDonations(const hlo::Module& module, const hlo::Graph& graph) {
  const hlo::Computation& entry = *module.entry;
  const hlo::Type& result = entry.instructions[entry.root].type;
  THUNKRT_ASSIGN_OR_RETURN(const auto aliases, ParseAliases(Find(module.attributes, "input_output_alias"), &result,
                                                            entry, entry.parameters));
  THUNKRT_ASSIGN_OR_RETURN(const auto donors,
                           ParseAliases(Find(module.attributes, "buffer_donor"), nullptr, entry, entry.parameters));
  std::vector<int64_t> donations(graph.results.size(), -1);
  std::vector<bool> taken(graph.parameters.size());
  for (const hlo::Alias& alias : aliases) taken[donations[alias.result] = alias.operand] = true;
  std::multimap<std::string, int64_t> free;
  for (const hlo::Alias& donor : donors) {
    if (!taken[donor.operand]) free.emplace(graph.parameters[donor.operand]->shape.ToString(), donor.operand);
  }
  for (size_t i = 0; i < donations.size(); ++i) {
    const auto [first, end] = free.equal_range(graph.results[i]->shape.ToString());
    if (donations[i] < 0 && first != end) donations[i] = free.extract(first).mapped();
  }
  return donations;
}

// After the passes, an array of a packed type enters and leaves the graph as its bytes.
absl::StatusOr<BufferRef> AsInGraph(ProgramBuilder& builder, const absl::StatusOr<BufferRef>& buffer) {
  if (!buffer.ok() || !IsPacked(buffer->shape().type)) return buffer;
  return builder.View(buffer->name() + "_bytes", hlo::PackedBytes(buffer->shape()), *buffer);
}

absl::StatusOr<hlo::Boundary> Declare(ProgramBuilder& builder, const hlo::Graph& graph,
                                      const std::vector<int64_t>& donations) {
  const absl::flat_hash_set<int64_t> donated(donations.begin(), donations.end());
  hlo::Boundary boundary{.may_move = true};
  for (int64_t i = 0; i < graph.parameters.size(); ++i) {
    const auto declare = donated.contains(i) ? &ProgramBuilder::InOut : &ProgramBuilder::Input;
    THUNKRT_ASSIGN_OR_RETURN(boundary.parameters.emplace_back(),
                             AsInGraph(builder, (builder.*declare)(absl::StrCat("in", i), graph.parameters[i]->shape)));
  }
  for (size_t i = 0; i < graph.results.size(); ++i) {
    const std::string name = absl::StrCat("out", i);
    if (donations[i] < 0) {
      THUNKRT_ASSIGN_OR_RETURN(boundary.destinations.emplace_back(),
                               AsInGraph(builder, builder.Output(name, graph.results[i]->shape)));
    } else {
      const BufferRef donor = boundary.destinations.emplace_back(boundary.parameters[donations[i]]);
      THUNKRT_RETURN_IF_ERROR(builder.View(name, graph.results[i]->shape, donor).status());
    }
  }
  return boundary;
}

std::string SourceOf(const proto::Program& program) {
  std::string text;
  for (const proto::Module& module : program.modules())
    absl::StrAppend(&text, "// ", module.name(), "\n", module.source());
  return text;
}

// What one of the steps gave, as text, or else the program.
using Emitted = std::variant<std::string, proto::Program>;

// The steps, up to the one that is named `last`.
absl::StatusOr<Emitted> RunSteps(std::string_view text, std::string_view file_name, const HloOptions& options,
                                 std::string_view last) {
  THUNKRT_ASSIGN_OR_RETURN(const hlo::Target target, hlo::TargetOf(options));
  THUNKRT_ASSIGN_OR_RETURN(const hlo::Module module, hlo::ParseModule(text, file_name));
  THUNKRT_ASSIGN_OR_RETURN(hlo::GraphPtr graph, hlo::Import(module));
  const hlo::GraphPtr imported = graph;
  if (last == "import") return Describe(*graph);

  for (const hlo::Pass& pass : hlo::Passes()) {
    graph = pass.run(graph, options);
    if (last == pass.name) break;
  }
  if (last == "passes" || std::ranges::count(hlo::Passes(), last, &hlo::Pass::name) > 0) return Describe(*graph);

  THUNKRT_RETURN_IF_ERROR(CheckSupported(*graph));
  graph = FormTeams(graph, options, target);
  if (last == "teams") return Describe(*graph);

  graph = Select(*graph, options, target);
  if (last == "selection") return Describe(*graph);

  const hlo::Fusions fusions = FuseAll(*graph, options.fuse);
  if (last == "fusion") return Describe(*graph, fusions);

  ProgramBuilder builder(module.name);
  THUNKRT_ASSIGN_OR_RETURN(const std::vector<int64_t> donations, At(file_name, FindDonations(module, *imported)));
  THUNKRT_ASSIGN_OR_RETURN(const hlo::Boundary boundary, At(file_name, Declare(builder, *imported, donations)));
  THUNKRT_ASSIGN_OR_RETURN(const hlo::Tasks tasks, At(file_name, Place(*graph, fusions, boundary, options, builder)));
  if (last == "placement") return Describe(tasks);

  THUNKRT_ASSIGN_OR_RETURN(const hlo::form::Launches launches,
                           At(file_name, hlo::form::MakeLaunches(tasks, boundary, options, target, builder)));
  if (last == "kernel_form") return Describe(launches);

  THUNKRT_RETURN_IF_ERROR(At(file_name, hlo::AddThunks(launches, target, module, builder)));
  THUNKRT_ASSIGN_OR_RETURN(proto::Program program, std::move(builder).Build());
  if (last == "printing") return SourceOf(program);
  return program;
}

}  // namespace

absl::StatusOr<proto::Program> EmitHlo(std::string_view text, std::string_view file_name, const HloOptions& options) {
  THUNKRT_ASSIGN_OR_RETURN(Emitted emitted, RunSteps(text, file_name, options, ""));
  return std::get<proto::Program>(std::move(emitted));
}

std::vector<std::string_view> HloSteps() {
  std::vector<std::string_view> steps = {"import"};
  for (const hlo::Pass& pass : hlo::Passes()) steps.push_back(pass.name);
  steps.insert(steps.end(), {"passes", "teams", "selection", "fusion", "placement", "kernel_form", "printing"});
  return steps;
}

absl::StatusOr<std::string> DumpHloAfter(std::string_view step, std::string_view text, std::string_view file_name,
                                         const HloOptions& options) {
  if (std::ranges::count(HloSteps(), step) == 0) {
    return Invalid("\"", step, "\" is no step of the HLO emitter; those are ", absl::StrJoin(HloSteps(), ", "));
  }
  THUNKRT_ASSIGN_OR_RETURN(Emitted emitted, RunSteps(text, file_name, options, step));
  return std::get<std::string>(std::move(emitted));
}

}  // namespace thunkrt
