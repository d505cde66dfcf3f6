// Sweeps are added to a copy of the graph, in which each sink's result then becomes a view of what replaces it. The
// region is left unused, and is dropped at the end.
#include "emitter/hlo/sweeps/sweeps.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <map>

#include "base/math.h"
#include "emitter/hlo/graph/combiners.h"
#include "emitter/hlo/graph/rewrite.h"
#include "emitter/hlo/sweeps/sweep_step.h"

namespace thunkrt::hlo {
namespace {

// The one user of each node that has only one. A result of the graph has none.
using OnlyUsers = absl::flat_hash_map<const Node*, Node*>;

OnlyUsers FindOnlyUsers(const Graph& graph, const Nodes& results) {
  OnlyUsers users;
  for (const auto& node : graph.nodes) {
    for (const Node* operand : node->operands) {
      if (const auto [entry, is_new] = users.emplace(operand, node.get()); !is_new) entry->second = nullptr;
    }
  }
  for (const Node* result : results) users[result] = nullptr;
  return users;
}

bool DependsOn(Nodes pending, const Node* value) {
  absl::flat_hash_set<const Node*> seen;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (node == value) return true;
    if (seen.insert(node).second) pending.insert(pending.end(), node->operands.begin(), node->operands.end());
  }
  return false;
}

// A sink with its terms as a scalar.
struct Job : Sink {
  TileFunction* function = nullptr;
  Node* term = nullptr;

  bool Matches(const Job& other) const { return function == other.function && axis == other.axis; }
  int64_t width() const { return result.map.dims()[2]; }
};

class RegionSweeper {
 public:
  RegionSweeper(const Region& region, const OnlyUsers& users, GraphBuilder& graph, const Target& target)
      : region_(region), users_(users), graph_(graph), target_(target) {}

  // Whether to go on. It must come before any region is changed.
  bool Examine() {
    for (const Sink& sink : region_.sinks) {
      TileFunction& function = functions_.try_emplace(sink.anchor->id, region_).first->second;
      const Job& job = jobs_.emplace_back(Job{sink, &function, function.Of(sink.terms)});
      if (job.term == nullptr || !FitsTiles(job.term->shape.type) || !Plan({&job})) return false;
    }
    // With more to store, the separate operations are no worse.
    return std::ranges::count(jobs_, Sink::Kind::kEach, &Job::kind) <= 1 && HasSoftmax();
  }

  void Replace() {
    for (auto job = jobs_.begin(); job != jobs_.end(); ++job) {
      if (job->kind == Sink::Kind::kMaximum) SweepSoftmax(*job);
    }
    for (auto job = jobs_.begin(); job != jobs_.end(); ++job) {
      if (done_.contains(&*job)) continue;
      const auto partner = std::find_if(std::next(job), jobs_.end(), [&](const Job& x) { return CanShare(*job, x); });
      SweepSums(partner == jobs_.end() ? std::vector<const Job*>{&*job} : std::vector<const Job*>{&*job, &*partner});
    }
  }

 private:
  // What a sweep gave for a softmax, as f32[batch, rows, width].
  struct Softmax {
    const Job& maximum;
    // Those whose shift is the largest score as it stands.
    absl::flat_hash_set<const Job*> shifted_by_largest;
    Node *largest = nullptr, *total = nullptr;
    // Of the one product that it took along, if any. Its sums are divided by the total if `is_normalized`.
    const Job* product = nullptr;
    Nodes factors;
    Node* sums = nullptr;
    bool is_normalized = false;
  };

  // Other products of thin matrices, such as a small network's layers, are left to the library.
  bool HasSoftmax() const {
    bool found = false;
    for (const Job& job : jobs_) {
      if (job.kind != Sink::Kind::kProduct) continue;
      ForEachScalar({job.term}, [&](Node* scalar) {
        if (!scalar->Calls("Exp")) return;
        for (const int axis : {1, 2}) found |= !Exponential(*job.function, scalar, axis).shifts.empty();
        for (const Job& total : jobs_) found |= total.kind == Sink::Kind::kTotal && Unconverted(total.term) == scalar;
      });
    }
    return found;
  }

  SweepRequest Request(const Job& job) const { return {job.anchor->shape.dims, job.axis, region_.allow_tf32}; }

  static SweepRequest::Sum SumOf(const Job& job) {
    using Kind = Sweep::Sum::Kind;
    const Dims dims = job.result.map.dims();
    if (job.kind == Sink::Kind::kEach) return {Kind::kEach, {}, job.result.array->shape, job.result.map};
    return {job.kind == Sink::Kind::kProduct ? Kind::kMatrix : Kind::kTotal,
            job.matrix,
            {ElementType::kF32, dims},
            IndexMap::Dense(dims)};
  }

  std::optional<SweepStep> Plan(const std::vector<const Job*>& jobs) const {
    SweepRequest request = Request(*jobs[0]);
    for (const Job* job : jobs) request.terms.push_back(job->term), request.sums.push_back(SumOf(*job));
    return SweepStep::Plan(*jobs[0]->function, std::move(request), target_);
  }

  bool CanShare(const Job& a, const Job& b) const {
    if (done_.contains(&b) || !a.Matches(b) || a.kind == Sink::Kind::kEach || b.kind == Sink::Kind::kEach ||
        RoundUp(a.width(), 64) + RoundUp(b.width(), 64) > kMaxSweepWidth)
      return false;
    const std::optional<SweepStep> step = Plan({&a, &b});
    return step && !DependsOn(step->Arrays(), a.result.array) && !DependsOn(step->Arrays(), b.result.array);
  }

  // Follows a product's result through the transposes and the rounding that alone use it, so that the sweep can store
  // it in that form. The array is null if a line's elements are never neighbours.
  Mapped FinalFormOf(const Job& job) const {
    Mapped form;
    for (Mapped at = job.result;;) {
      if (at.map.axes[2] == IndexMap::Axis{{job.width(), 1}}) form = at;
      const auto found = users_.find(at.array);
      Node* user = found == users_.end() ? nullptr : found->second;
      if (user == nullptr || user->operands[0] != at.array) return form;
      if (user->Calls("Convert") && at.array->shape.type == ElementType::kF32 && FitsTiles(user->shape.type)) {
        at.array = user;
        continue;
      }
      const auto inverse = user->is_static_view() ? Inverse(user->get<Strided>(), at.array->elements()) : std::nullopt;
      const std::optional<IndexMap> map = inverse ? at.map.Through(*inverse) : std::nullopt;
      if (!map) return form;
      at = {user, *map};
    }
  }

  // Lets the sum be stored as the graph wants it. Gives the value that is then its result, if any.
  Node* AskForFinalForm(const Job& job, SweepRequest::Sum& sum) const {
    const Mapped form = FinalFormOf(job);
    sum.shape.type = (form.array ? form : job.result).array->shape.type;
    if (form.array) sum.shape.dims = form.array->shape.dims, sum.places = form.map;
    return form.array;
  }

  // `value` is [batch, rows, width].
  void Finish(const Job& job, Node* value) {
    done_.insert(&job);
    Node& result = *job.result.array;
    value = graph_.View(graph_.Convert(value, result.shape.type), *Inverse(job.result.map.AsView(), result.elements()));
    const std::string_view monoid = job.kind == Sink::Kind::kTotal ? "Add" : "Maximum";
    if (job.initial && !IsSplatOf(job.initial, monoid == "Add" ? 0 : -HUGE_VAL))
      value = graph_.Call(monoid, {value, job.initial});
    BecomeReshape(result, value);
  }

  // One part of f32[parts, batch, rows, width].
  Node* Part(Node* by_parts, int64_t part) {
    const Dims& dims = by_parts->shape.dims;
    return graph_.Reshape(graph_.Slice(by_parts, 0, part, 1), {dims.begin() + 1, dims.end()});
  }

  Node* Combine(std::string_view function, int64_t parts, absl::FunctionRef<Node*(int64_t)> part) {
    Node* total = part(0);
    for (int64_t i = 1; i < parts; ++i) total = graph_.Call(function, {total, part(i)});
    return total;
  }

  void SweepSums(const std::vector<const Job*>& jobs) {
    SweepStep step = *Plan(jobs);
    graph_.SetOrigin(jobs[0]->result.array->name, jobs[0]->result.array->line);
    Nodes forms(jobs.size());
    for (size_t i = 0; i < jobs.size() && step.parts() == 1; ++i) {
      if (jobs[i]->kind == Sink::Kind::kProduct) forms[i] = AskForFinalForm(*jobs[i], step.request.sums[i]);
    }
    const Nodes results = step.Add(graph_);
    for (size_t i = 0; i < jobs.size(); ++i) {
      Finish(*jobs[i], step.parts() == 1
                           ? step.request.sums[i].places.Of(graph_, results[i])
                           : Combine("Add", step.parts(), [&](int64_t part) { return Part(results[i], part); }));
      if (forms[i]) BecomeReshape(*forms[i], results[i]);
    }
  }

  std::optional<Weight> WeightOf(const Job& job, const Job& maximum) const {
    if (done_.contains(&job) || !job.Matches(maximum) || job.kind == Sink::Kind::kEach) return std::nullopt;
    return job.kind == Sink::Kind::kMaximum ? std::nullopt
                                            : Weight::Of(*job.function, job.term, maximum.term, job.axis);
  }

  // Whether the product's weights are exp(score - largest) / total, and its pair factors.
  bool IsNormalized(const Softmax& softmax, const Weight& weight) const {
    const auto is_total = [&](const Job& job) {
      const std::optional<Weight> of_total = WeightOf(job, softmax.maximum);
      return job.kind == Sink::Kind::kTotal && of_total && Unconverted(job.term)->Calls("Exp") &&
             softmax.shifted_by_largest.contains(&job) && IsSplatOf(job.initial, 0) &&
             IsResultOf(*job.function, weight.row_divisors[0], job);
    };
    return softmax.shifted_by_largest.contains(softmax.product) && weight.row_factors.empty() &&
           weight.row_divisors.size() == 1 && std::ranges::any_of(jobs_, is_total);
  }

  // The sweep for a maximum, which takes the first product that it can along.
  SweepStep PlanSoftmax(Softmax& softmax) const {
    const Job& maximum = softmax.maximum;
    GraphBuilder& scalars = maximum.function->scalars;
    SweepRequest alone = Request(maximum);
    alone.softmax = Sweep::Softmax::kPlain;
    alone.terms = {maximum.term, scalars.Number(ElementType::kF32, 1)};
    for (const Job& job : jobs_) {
      const std::optional<Weight> weight = job.kind == Sink::Kind::kProduct ? WeightOf(job, maximum) : std::nullopt;
      if (!weight) continue;
      SweepRequest request = alone;
      for (Node* factor : weight->pair_factors)
        request.terms[1] = scalars.Call("Multiply", {request.terms[1], scalars.Convert(factor, ElementType::kF32)});
      request.sums = {SumOf(job)};
      std::optional<SweepStep> step = SweepStep::Plan(*job.function, std::move(request), target_);
      if (!step || DependsOn(step->Arrays(), maximum.result.array)) continue;
      softmax.product = &job;
      softmax.factors = weight->pair_factors;
      softmax.is_normalized = step->parts() == 1 && IsNormalized(softmax, *weight);
      return *std::move(step);
    }
    return *SweepStep::Plan(*maximum.function, std::move(alone), target_);
  }

  void CombineParts(const Nodes& results, int64_t parts, Softmax& softmax) {
    Node *largest = results.end()[-2], *totals = results.back();
    softmax.largest = Combine("Maximum", parts, [&](int64_t i) { return Part(largest, i); });
    Node* lowest = graph_.Number(ElementType::kF32, LowestFinite(ElementType::kF32));
    const auto add_up = [&](Node* sums) {
      return Combine("Add", parts, [&](int64_t i) {
        if (parts == 1) return Part(sums, i);
        Node* below = graph_.Call("Subtract", {Part(largest, i), graph_.Call("Maximum", {softmax.largest, lowest})});
        Node* weight = graph_.Elementwise({"Exp", 8}, ElementType::kF32, {below});
        return graph_.Call("Multiply", {Part(sums, i), graph_.Broadcast(weight, Part(sums, i)->shape.dims, {0, 1, 2})});
      });
    };
    softmax.total = add_up(totals);
    if (softmax.product && parts > 1) softmax.sums = add_up(results[0]);
  }

  // The sums over exp(score - largest) times a total's pair factors, if the sweep has all that they need. Where one
  // factor is a product with the sweep's own matrix, as in the gradient, its other line can come after the sum.
  Node* TotalFrom(const Softmax& softmax, const Job& job, const Nodes& factors) {
    if (factors.empty()) return softmax.total;
    for (size_t i = 0; i < factors.size() && softmax.product; ++i) {
      const TileFunction::Input* input = job.function->InputOf(factors[i]);
      Nodes others = factors;
      others.erase(others.begin() + static_cast<int64_t>(i));
      if (!input || !input->is_product() || others != softmax.factors ||
          input->LinesAlong(OtherAxis(job.axis)) != softmax.product->matrix.Deepest())
        continue;
      Node* own = graph_.Convert(input->LinesAlong(job.axis).Value(graph_), ElementType::kF32);
      Node* total =
          graph_.Step({.op = Op::kReduce,
                       .operands = {graph_.Call("Multiply", {own, softmax.sums}), graph_.Number(ElementType::kF32, 0)},
                       .attributes = Reduce{{2}},
                       .graphs = {MakeMonoid("Add", ElementType::kF32)}},
                      {{ElementType::kF32, {own->shape.dims[0], own->shape.dims[1]}}})[0];
      total = graph_.Reshape(total, softmax.total->shape.dims);
      return softmax.is_normalized ? graph_.Call("Multiply", {total, softmax.total}) : total;
    }
    return nullptr;
  }

  // A total that is made from the product's sums needs them no coarser than the product's operands.
  bool RoundsWhatIsReused(const Softmax& softmax) const {
    const Mapped form = FinalFormOf(*softmax.product);
    const ElementType type = (form.array ? form : softmax.product->result).array->shape.type;
    const auto reuses = [&](const Job& job) {
      const std::optional<Weight> weight = WeightOf(job, softmax.maximum);
      return job.kind == Sink::Kind::kTotal && weight && !weight->pair_factors.empty();
    };
    return type != ElementType::kF32 && type != softmax.product->matrix.array->shape.type &&
           std::ranges::any_of(jobs_, reuses);
  }

  void SweepSoftmax(const Job& maximum) {
    Softmax softmax{maximum};
    for (const Job& job : jobs_) {
      const std::optional<Weight> weight = WeightOf(job, maximum);
      if (weight && weight->exponential->shifts.size() == 1 && IsSplatOf(maximum.initial, -HUGE_VAL) &&
          IsResultOf(*job.function, weight->exponential->shifts[0], maximum))
        softmax.shifted_by_largest.insert(&job);
    }
    SweepStep step = PlanSoftmax(softmax);
    const Node& origin = *(softmax.product ? softmax.product : &maximum)->result.array;
    graph_.SetOrigin(origin.name, origin.line);
    if (softmax.is_normalized) step.request.softmax = Sweep::Softmax::kNormalized;
    const bool takes_form = softmax.is_normalized && !RoundsWhatIsReused(softmax);
    Node* form = takes_form ? AskForFinalForm(*softmax.product, step.request.sums[0]) : nullptr;
    const Nodes results = step.Add(graph_);
    CombineParts(results, step.parts(), softmax);
    if (softmax.product && step.parts() == 1) {
      Node* sums = step.request.sums[0].places.Of(graph_, results[0]);
      softmax.sums = graph_.Convert(sums, ElementType::kF32);
      if (softmax.is_normalized) Finish(*softmax.product, sums);
      if (form) BecomeReshape(*form, results[0]);
    }
    Finish(maximum, softmax.largest);
    for (const Job& job : jobs_) {
      const std::optional<Weight> weight = WeightOf(job, maximum);
      if (!weight || (job.kind == Sink::Kind::kProduct && &job != softmax.product)) continue;
      Node* sums = &job == softmax.product ? softmax.sums : TotalFrom(softmax, job, weight->pair_factors);
      if (sums == nullptr || DependsOn({sums}, job.result.array)) continue;
      const bool is_shifted = softmax.shifted_by_largest.contains(&job);
      if (sums == softmax.total && !is_shifted) {
        // The sweep makes NaN of an infinite score, which under a finite shift gives an infinite total.
        Node* is_infinite = graph_.Compare("Equal", softmax.largest, graph_.Number(ElementType::kF32, HUGE_VAL));
        sums = graph_.Select(is_infinite, softmax.largest, sums);
      }
      Finish(job, weight->Finish(sums, softmax.largest, is_shifted, *job.function, job.axis, graph_));
    }
  }

  const Region& region_;
  const OnlyUsers& users_;
  GraphBuilder& graph_;
  const Target& target_;
  // By anchor.
  std::map<int, TileFunction> functions_;
  std::list<Job> jobs_;
  absl::flat_hash_set<const Job*> done_;
};

}  // namespace

GraphPtr FormSweeps(const Graph& graph, const HloOptions& options, const Target& target) {
  if (std::ranges::none_of(graph.nodes, [](const auto& node) { return node->Calls("Exp"); }) ||
      FindRegions(graph, graph.results, options.allow_tf32).empty())
    return nullptr;
  GraphBuilder builder;
  const Nodes results = builder.Inline(graph, ParametersLike(graph, builder));
  const OnlyUsers users = FindOnlyUsers(builder.graph(), results);
  const std::vector<Region> regions = FindRegions(builder.graph(), results, options.allow_tf32);
  std::list<RegionSweeper> sweepers;
  for (const Region& region : regions) {
    if (!sweepers.emplace_back(region, users, builder, target).Examine()) sweepers.pop_back();
  }
  for (RegionSweeper& sweeper : sweepers) sweeper.Replace();
  return sweepers.empty() ? nullptr : builder.Finish(results);
}

}  // namespace thunkrt::hlo
