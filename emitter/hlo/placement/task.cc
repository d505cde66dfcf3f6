#include "emitter/hlo/placement/task.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace thunkrt::hlo {
namespace {

Touched TouchedByGroup(const Task::Compute& compute) {
  const Group& group = compute.fusion->groups[compute.group];
  std::vector<const Node*> read;
  Touched touched;
  for (const auto& input : group.inputs) read.push_back(input.first);
  for (Node* member : group.members) {
    for (Node* operand : WholeOperands(*member).subspan(UpdatedBy(*member).size())) read.push_back(Underlying(operand));
    for (const Node* value : member->is_step() ? member->results : Nodes{member}) {
      if (!(*compute.fusion)[value].stored) continue;
      touched.writes.push_back((*compute.buffers)[value->id]);
      if (member->op == Op::kUpdate) read.push_back(value);
    }
  }
  std::ranges::sort(read, {}, &Node::id);
  for (const Node* value : read) touched.reads.push_back((*compute.buffers)[value->id]);
  return touched;
}

std::string List(const Buffers& buffers) {
  return absl::StrJoin(buffers, ", ", [](std::string* out, BufferRef buffer) { out->append(buffer.name()); });
}

void Append(const Tasks& tasks, const std::string& indent, std::string& out) {
  for (const Task& task : tasks) {
    absl::StrAppend(&out, indent, Describe(task), "\n");
    for (const Tasks& body : task.bodies) {
      absl::StrAppend(&out, indent, "  body\n");
      Append(body, indent + "    ", out);
    }
  }
}

}  // namespace

Touched TouchedBy(const Task& task) {
  if (const auto* compute = task.get<Task::Compute>()) return TouchedByGroup(*compute);
  if (const auto* copy = task.get<Task::Copy>()) return {{copy->from}, {copy->to}};
  if (const auto* fill = task.get<Task::Fill>()) return {{}, {fill->to}};
  if (const auto* call = task.get<Task::Call>()) return {call->operands, call->results};
  if (const auto* barrier = task.get<Task::Barrier>()) return {barrier->buffers};
  if (const auto* teams = task.get<Task::InTeams>()) return {teams->operands, task.results};
  const BufferRef control = task.get<Task::Loop>() ? task.get<Task::Loop>()->control : task.get<Task::Branch>()->index;
  return {control ? Buffers{control} : Buffers{}, task.results};
}

std::string Describe(const Task& task) {
  constexpr std::string_view kNames[] = {"compute", "copy", "fill", "", "barrier", "while", "branch", "teams"};
  std::string name(kNames[task.action.index()]);
  if (task.get<Task::Call>()) {
    const Node& step = *task.origin;
    name = step.op == Op::kThunk ? step.get<std::shared_ptr<const ThunkCall>>()->Describe() : step.traits().name;
  }
  if (const auto* loop = task.get<Task::Loop>(); loop && loop->count) name = absl::StrCat("for ", *loop->count);
  const Touched touched = TouchedBy(task);
  return absl::StrCat(name, " (", List(touched.reads), ")", touched.writes.empty() ? "" : " -> ", List(touched.writes));
}

std::string Describe(const Tasks& tasks) {
  std::string text;
  Append(tasks, "", text);
  return text;
}

std::string Identifier(std::string_view name) {
  std::string identifier;
  for (const char c : name.substr(0, 40)) {
    if (absl::ascii_isalpha(c) || (!identifier.empty() && absl::ascii_isdigit(c))) {
      identifier += c;
    } else if (!identifier.empty() && !identifier.ends_with('_')) {
      identifier += '_';
    }
  }
  if (identifier.ends_with('_')) identifier.pop_back();
  return identifier.empty() ? "value" : identifier;
}

}  // namespace thunkrt::hlo
