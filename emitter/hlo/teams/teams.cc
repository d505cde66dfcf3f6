#include "emitter/hlo/teams/teams.h"

#include <algorithm>

#include "absl/container/node_hash_map.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "emitter/hlo/graph/rewrite.h"
#include "emitter/hlo/selection/selection.h"
#include "emitter/hlo/teams/candidates.h"
#include "emitter/hlo/teams/estimate.h"

namespace thunkrt::hlo {
namespace {

// For the sake of compile time, and of the limit on a kernel's parameters.
constexpr int64_t kMaxTeamNodes = 8000;
constexpr size_t kMaxTeamArrays = 200;
// The estimates are rough.
constexpr double kRequiredTeamGain = 1.15;
// With this gain it is not worth asking what teams would do for the inner loops alone.
constexpr double kClearGain = 8;
constexpr size_t kMaxTries = 4;

// Before selection, which may rule out more.
bool CanBeInTeam(const Node& node) {
  constexpr Op kOthers[] = {Op::kConvolution, Op::kFft, Op::kSort, Op::kTopK, Op::kThunk};
  return std::ranges::count(kOthers, node.op) == 0;
}

std::vector<std::string> Remarks(const Candidate& chosen, const std::vector<Candidate>& all, const Node& loop,
                                 double plain_time) {
  const auto& [chunks, teams, team, time] = chosen;
  const std::string size = teams.are_threads() ? "one thread" : absl::StrCat("a block of ", teams.threads, " threads");
  std::vector<std::string> remarks = {teams.count == 1
                                          ? absl::StrCat("one team, ", size, ", runs the loop")
                                          : absl::StrCat(teams.count, " teams, each ", size, ", run the loop on ",
                                                         chunks.chunk, " each of ", chunks.members, " members")};
  std::vector<std::string_view> places;
  FindNode(*team.graph, [&](const Node& node) {
    if (node.op == Op::kPost && std::ranges::count(places, node.name) == 0) places.push_back(node.name);
    return false;
  });
  if (teams.count > 1)
    remarks.push_back(places.empty() ? "each team finishes on its own"
                                     : "the teams exchange arrays for " + absl::StrJoin(places, ", "));
  const auto per_trip = [&](double total) {
    return absl::StrFormat("%.2f us", total / loop.get<Loop>().likely_trips());
  };
  std::string estimates =
      absl::StrCat("a trip is estimated at ", per_trip(time), ", against ", per_trip(plain_time), " without teams");
  if (!teams.are_threads()) {
    const auto threads = std::ranges::find_if(all, [](const Candidate& other) { return other.teams.are_threads(); });
    absl::StrAppend(&estimates,
                    threads != all.end()
                        ? " and " + per_trip(threads->time) + " with a thread for each member"
                        : "; single threads find no batch, would exchange too much, or would need too much code");
  }
  remarks.push_back(estimates);
  return remarks;
}

class TeamFormer {
 public:
  TeamFormer(const HloOptions& options, const Target& target) : options_(options), target_(target) {}

  GraphPtr Form(const GraphPtr& graph) {
    const auto replace = [&](GraphBuilder& to, Node step) {
      if (step.op == Op::kLoop && !step.results.empty()) {
        const Node& original = *step.results[0]->operands[0];
        const Choice& choice = Choose(*graph, original);
        if (choice.best) return AddTeams(to, *choice.best, original, step);
        if (!choice.has_inner_teams) return to.Keep(std::move(step));
      }
      for (GraphPtr& inner : step.graphs) {
        if (step.traits().has(OpTraits::kControl)) inner = Form(inner);
      }
      return to.Keep(std::move(step));
    };
    if (!FindNode(*graph, [](const Node& node) { return node.op == Op::kLoop; })) return graph;
    GraphBuilder builder;
    return builder.Finish(builder.Inline(*graph, ParametersLike(*graph, builder), replace));
  }

 private:
  struct Choice {
    double time = 0;
    // Teams for the whole loop, or else perhaps for some within it.
    std::optional<Candidate> best;
    bool has_inner_teams = false;
  };

  double PlainTime(const Node& loop) const {
    return TimeWithoutTeams(loop, target_, false, [&](const Graph&, const Node& inner) { return PlainTime(inner); });
  }

  std::optional<Candidate> BestCandidate(const Graph& graph, const Node& loop, double plain_time) const {
    int64_t nodes = 0;
    if (FindNode(*loop.graphs[0], [&](const Node& node) { return ++nodes > kMaxTeamNodes || !CanBeInTeam(node); }))
      return std::nullopt;
    std::vector<Candidate> candidates = FindCandidates({loop, NeededResults(graph, loop)}, target_);
    if (options_.team_rank && !candidates.empty()) {
      std::ranges::rotate(candidates, candidates.begin() + *options_.team_rank % std::ssize(candidates));
      for (Candidate& candidate : candidates) candidate.time = 0;
    }
    for (Candidate& candidate : absl::MakeSpan(candidates).subspan(0, kMaxTries)) {
      const Graph& team = *candidate.team.graph;
      if (team.parameters.size() + team.results.size() > kMaxTeamArrays || team.results.empty()) continue;
      const GraphPtr selected = Select(team, options_, target_, &candidate.teams);
      if (!FindNode(*selected, [](const Node& node) { return node.op == Op::kThunk; })) {
        candidate.teams.remarks = Remarks(candidate, candidates, loop, plain_time);
        return std::move(candidate);
      }
    }
    return std::nullopt;
  }

  const Choice& Choose(const Graph& graph, const Node& loop) {
    if (const auto known = choices_.find(&loop); known != choices_.end()) return known->second;
    Choice choice{PlainTime(loop)};
    std::optional<Candidate> best = BestCandidate(graph, loop, choice.time);
    if (!best || choice.time < kClearGain * best->time) {
      bool has_teams = false;
      const double time =
          TimeWithoutTeams(loop, target_, /*is_launched=*/true, [&](const Graph& body, const Node& inner) {
            const Choice& chosen = Choose(body, inner);
            has_teams |= chosen.best || chosen.has_inner_teams;
            return chosen.time;
          });
      if (has_teams && (kRequiredTeamGain * time < choice.time || options_.team_rank)) choice = {time, {}, true};
    }
    if (best && best->time * (choice.has_inner_teams ? 1 : kRequiredTeamGain) <= choice.time)
      choice = {best->time, best};
    return choices_[&loop] = std::move(choice);
  }

  // `step` is `original` with operands of the new graph.
  static Nodes AddTeams(GraphBuilder& graph, const Candidate& candidate, const Node& original, const Node& step) {
    const auto& [chunks, teams, team, time] = candidate;
    Node added{.op = Op::kTeams, .attributes = teams, .graphs = {team.graph}};
    for (const auto& [value, stride] : team.operands) {
      const int64_t position = std::ranges::find(original.operands, value) - original.operands.begin();
      added.operands.push_back(chunks.Deal(graph, step.operands[position], stride));
    }
    std::vector<Shape> shapes;
    for (const Node* part : team.graph->results) shapes.push_back({part->shape.type, {teams.count * part->elements()}});
    const Nodes slices = graph.Step(std::move(added), shapes);
    Nodes results;
    for (const Node* result : step.results) results.push_back(graph.Zeros(result->shape));
    for (size_t i = 0; i < slices.size(); ++i) {
      const auto [position, stride] = team.results[i];
      results[position] = chunks.Join(graph, slices[i], step.results[position]->shape, stride);
    }
    return results;
  }

  const HloOptions& options_;
  const Target& target_;
  absl::node_hash_map<const Node*, Choice> choices_;
};

}  // namespace

GraphPtr FormTeams(const GraphPtr& graph, const HloOptions& options, const Target& target) {
  const bool is_on = options.team_loops && options.resident_loops && !target.is_host;
  return is_on ? TeamFormer(options, target).Form(graph) : graph;
}

}  // namespace thunkrt::hlo
