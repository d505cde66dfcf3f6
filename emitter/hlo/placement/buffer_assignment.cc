#include "emitter/hlo/placement/buffer_assignment.h"

#include <algorithm>
#include <climits>

#include "base/status.h"

namespace thunkrt::hlo {
namespace {

// Smaller arrays keep their own memory, since sharing it orders the stages that use it.
constexpr int64_t kMinReusedBytes = 2048;
// A launch that names a result's memory must be changed whenever that moves.
constexpr int64_t kMinLentBytes = 16 << 20;

// The operand that result `i` had best share memory with, or null. For a conditional, that is one which some branch
// passes on or updates.
Node* SourceOf(const Node& step, size_t i) {
  if (i < UpdatedBy(step).size()) return Underlying(step.operands[i]);
  if (step.op != Op::kConditional) return nullptr;
  for (const auto& branch : step.graphs) {
    Node* value = Underlying(branch->results[i]);
    while (value != nullptr && value->op == Op::kResult) {
      const Node& inner = *value->operands[0];
      value = SourceOf(inner, value->id - inner.results[0]->id);
    }
    if (value != nullptr && value->op == Op::kParameter) {
      return Underlying(step.operands[1 + (std::ranges::find(branch->parameters, value) - branch->parameters.begin())]);
    }
  }
  return nullptr;
}

// An unrolled loop names its state in hundreds of launches, and each would have to be changed whenever that moves. For
// small state, one copy at the end costs less.
bool KeepsStateInArena(const Node& step, const Node& state) {
  constexpr int64_t kManyTrips = 16;
  constexpr int64_t kMaxBytes = 4 << 20;
  return step.op == Op::kLoop && step.get<Loop>().count > kManyTrips && state.shape.bytes() <= kMaxBytes;
}

}  // namespace

BufferAssignment::BufferAssignment(const Output& output, const Graph& graph, const Fusion& fusion,
                                   const Boundary& boundary, bool in_place, bool in_team)
    : builder_(output.builder),
      constants_(output.constants),
      tasks_(output.tasks),
      graph_(graph),
      fusion_(fusion),
      boundary_(boundary),
      in_place_(in_place),
      in_team_(in_team),
      buffers_(output.buffers),
      wanted_(graph.nodes.size()),
      last_read_(FindLastReads(graph, fusion)) {
  buffers_.resize(graph.nodes.size());
  for (size_t i = graph.results.size(); i-- > 0;) {
    wanted_[Underlying(graph.results[i])->id] = boundary.destinations[i];
    occupants_[boundary.destinations[i]] = nullptr;
  }
  for (size_t i = 0; i < graph.parameters.size(); ++i) Put(graph.parameters[i], boundary.parameters[i]);
  // What will be updated in place had best start where it is to end.
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend() && in_place; ++node) {
    for (size_t i = 0; i < (*node)->results.size(); ++i) {
      if (boundary.may_move && KeepsStateInArena(**node, *(*node)->results[i])) wanted_[(*node)->results[i]->id] = {};
      const Node* source = SourceOf(**node, i);
      if (source != nullptr && last_read_[source->id] == fusion[node->get()].group)
        wanted_[source->id] = wanted_[(*node)->results[i]->id];
    }
  }
  for (const auto& node : graph.nodes) {
    if (!wanted_[node->id]) continue;
    int& first = first_wanted_.try_emplace(wanted_[node->id], INT_MAX).first->second;
    first = std::min(first, fusion[node.get()].group);
  }
}

void BufferAssignment::Put(const Node* value, BufferRef buffer) {
  buffers_[value->id] = buffer;
  if (const auto found = occupants_.find(buffer); found != occupants_.end()) found->second = value;
}

// Constants and fills have no memory until something needs it.
absl::Status BufferAssignment::Load(const Node* value) {
  BufferRef& buffer = buffers_[value->id];
  if (buffer) return absl::OkStatus();
  if (value->op == Op::kConstant) {
    BufferRef& shared = constants_[value->get<Literal>()];
    if (!shared) {
      THUNKRT_ASSIGN_OR_RETURN(shared, builder_.Constant(Identifier(value->name), *value->get<Literal>()));
    }
    buffer = shared;
    return absl::OkStatus();
  }
  THUNKRT_ASSIGN_OR_RETURN(buffer, builder_.Temporary(Identifier(value->name), value->shape));
  if (value->elements() > 0) tasks_.push_back({.action = Task::Fill{value, buffer}, .origin = origin_});
  return absl::OkStatus();
}

absl::Status BufferAssignment::Copy(Node* value, BufferRef to) {
  if (value->elements() == 0) return absl::OkStatus();
  if (!IsFill(value)) THUNKRT_RETURN_IF_ERROR(Load(value));
  tasks_.push_back(IsFill(value) ? Task{.action = Task::Fill{value, to}, .origin = origin_}
                                 : Task{.action = Task::Copy{Of(value), to}, .origin = origin_});
  return absl::OkStatus();
}

bool BufferAssignment::IsDead(const Node* value, int group) const {
  return last_read_[value->id] < group && fusion_[value].group < group;
}

// Whether the group may overwrite `value`, which one of its members names as a whole operand.
bool BufferAssignment::CanTake(const Node* value, int group) const {
  const auto occupant = occupants_.find(buffers_[value->id]);
  const auto mentions = mentions_.find(value);
  const Node& first = *fusion_.groups[group].members[0];
  const bool is_index = first.op == Op::kConditional && Underlying(first.operands[0]) == value;
  return in_place_ && occupant != occupants_.end() && occupant->second == value && last_read_[value->id] == group &&
         mentions != mentions_.end() && mentions->second == 1 && !fusion_.groups[group].inputs.contains(value) &&
         !is_index;
}

// The memory of one of the program's results, if a large value is dead before anything is put there.
BufferRef BufferAssignment::IdleResult(const Node* value, int group) const {
  if (!boundary_.may_move || !in_place_ || value->shape.bytes() < kMinLentBytes) return {};
  for (const BufferRef buffer : boundary_.destinations) {
    const auto wanted = first_wanted_.find(buffer);
    const Node* occupant = occupants_.at(buffer);
    if (wanted != first_wanted_.end() && last_read_[value->id] < wanted->second && group < wanted->second &&
        buffer.shape().type == value->shape.type && buffer.shape().elements() == value->elements() &&
        (occupant == nullptr || IsDead(occupant, group)))
      return buffer;
  }
  return {};
}

// `may_replace` lets it overwrite what its own group reads last.
absl::Status BufferAssignment::Assign(const Node* value, int group, bool may_replace) {
  BufferRef buffer = wanted_[value->id];
  if (const Node* occupant = buffer ? occupants_.at(buffer) : nullptr) {
    const auto input = fusion_.groups[group].inputs.find(occupant);
    const bool is_replaced = may_replace && last_read_[occupant->id] == group &&
                             (input != fusion_.groups[group].inputs.end()
                                  ? input->second && !mentions_.contains(occupant)
                                  : CanTake(occupant, group) && fusion_.groups[group].kind == Group::Kind::kCall);
    if (!in_place_ || !(IsDead(occupant, group) || is_replaced)) buffer = {};
  }
  const auto is_free = [&](BufferRef other) {
    return other.shape().type == value->shape.type && other.shape().elements() == value->elements() &&
           IsDead(occupants_.at(other), group);
  };
  if (const auto found = buffer ? reusable_.end() : std::ranges::find_if(reusable_, is_free); found != reusable_.end())
    buffer = *found;
  if (!buffer) buffer = IdleResult(value, group);
  if (!buffer) {
    THUNKRT_ASSIGN_OR_RETURN(buffer, builder_.Temporary(Identifier(value->name), value->shape));
    occupants_[buffer] = nullptr;
    if (in_team_ && value->shape.bytes() >= kMinReusedBytes) reusable_.push_back(buffer);
  }
  Put(value, buffer);
  return absl::OkStatus();
}

absl::Status BufferAssignment::AssignStep(const Node& step, int group) {
  for (size_t i = 0; i < step.results.size(); ++i) {
    const Node* result = step.results[i];
    Node* source = SourceOf(step, i);
    if (source != nullptr && CanTake(source, group)) {
      Put(result, buffers_[source->id]);
    } else if (fusion_[result].stored) {
      THUNKRT_RETURN_IF_ERROR(Assign(result, group, step.op == Op::kConditional || step.op == Op::kRowReduce));
      if (i < UpdatedBy(step).size()) THUNKRT_RETURN_IF_ERROR(Copy(source, buffers_[result->id]));
    }
  }
  return absl::OkStatus();
}

absl::Status BufferAssignment::Prepare(int group) {
  const Group& g = fusion_.groups[group];
  origin_ = g.members.back();
  mentions_.clear();
  std::vector<const Node*> needed;
  for (const auto& input : g.inputs) needed.push_back(input.first);
  for (const Node* member : g.members) {
    const absl::Span<Node* const> operands = WholeOperands(*member);
    for (size_t i = 0; i < operands.size(); ++i) {
      ++mentions_[Underlying(operands[i])];
      if (i >= UpdatedBy(*member).size()) needed.push_back(Underlying(operands[i]));
    }
  }
  // A hash table's order would make the program differ from run to run.
  std::ranges::sort(needed, {}, &Node::id);
  for (const Node* value : needed) THUNKRT_RETURN_IF_ERROR(Load(value));
  for (const Node* member : g.members) {
    if (member->is_step()) THUNKRT_RETURN_IF_ERROR(AssignStep(*member, group));
    if (!member->is_step() && fusion_[member].stored)
      THUNKRT_RETURN_IF_ERROR(Assign(member, group, /*may_replace=*/true));
  }
  return absl::OkStatus();
}

absl::Status BufferAssignment::Finish() {
  std::vector<size_t> moves;
  absl::flat_hash_set<BufferRef> overwritten;
  for (size_t i = 0; i < graph_.results.size(); ++i) {
    if (Of(graph_.results[i]) == boundary_.destinations[i]) continue;
    moves.push_back(i);
    overwritten.insert(boundary_.destinations[i]);
  }
  // A result that lies in another's destination, as when two swap, is set aside first.
  absl::flat_hash_map<const Node*, BufferRef> set_aside;
  for (const size_t i : moves) {
    Node* value = Underlying(graph_.results[i]);
    if (!overwritten.contains(Of(value)) || set_aside.contains(value)) continue;
    origin_ = value;
    THUNKRT_ASSIGN_OR_RETURN(set_aside[value], builder_.Temporary("aside", value->shape));
    THUNKRT_RETURN_IF_ERROR(Copy(value, set_aside[value]));
  }
  for (const size_t i : moves) {
    Node* value = Underlying(graph_.results[i]);
    origin_ = value;
    if (const auto aside = set_aside.find(value); aside != set_aside.end()) {
      tasks_.push_back({.action = Task::Copy{aside->second, boundary_.destinations[i]}, .origin = origin_});
    } else {
      THUNKRT_RETURN_IF_ERROR(Copy(value, boundary_.destinations[i]));
    }
  }
  return absl::OkStatus();
}

}  // namespace thunkrt::hlo
