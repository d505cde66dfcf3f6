#include "runtime/data_flow.h"

#include <vector>

#include "base/status.h"

namespace thunkrt {
namespace {

struct SlotFacts {
  // Any thunk of the program that writes it.
  const Thunk* writer = nullptr;
  bool is_index = false;
  bool inside_its_loop = false;
  // Some thunk may have written part of it by now.
  bool may_be_written = false;
};

class FlowChecker {
 public:
  FlowChecker(const Scope& scope, const ThunkList& thunks) : slots_(scope.slot_count()) {
    ForEachWrite(thunks, [](SlotFacts& facts, const Thunk& thunk) {
      facts.writer = &thunk;
      facts.is_index |= thunk.kind() == "for";
    });
  }

  bool IsWritten(const Buffer& buffer) const { return slots_[buffer.slot].writer != nullptr; }

  absl::Status Check(const ThunkList& thunks) {
    for (const auto& thunk : thunks) RETURN_IF_ERROR(Check(*thunk));
    return absl::OkStatus();
  }

 private:
  void ForEachWrite(const ThunkList& thunks, absl::FunctionRef<void(SlotFacts&, const Thunk&)> visit) {
    const auto visit_thunk = [&](const Thunk& thunk) {
      for (const Use& use : thunk.uses()) {
        if (use.operand.writes()) visit(slots_[use.operand.slot], thunk);
      }
      return absl::OkStatus();
    };
    ForEachThunk(thunks, visit_thunk).IgnoreError();
  }

  absl::Status Check(const Thunk& thunk) {
    const bool is_while = thunk.kind() == "while";
    const bool is_for = thunk.kind() == "for";
    if (is_while) RETURN_IF_ERROR(Check(thunk.children()[0].thunks));
    for (const Use& use : thunk.uses()) RETURN_IF_ERROR(At(thunk.where(), CheckUse(use, is_for)));
    for (const Use& use : thunk.uses()) slots_[use.operand.slot].may_be_written |= use.operand.writes();
    if (!is_while && !is_for) {
      for (const Thunk::Children& children : thunk.children()) RETURN_IF_ERROR(Check(children.thunks));
      return absl::OkStatus();
    }
    // A trip may read what only earlier trips write, if it knows to skip that on the first.
    const ThunkList& body = thunk.children().back().thunks;
    ForEachWrite(body, [](SlotFacts& facts, const Thunk&) { facts.may_be_written = true; });
    bool* inside = is_for && !thunk.uses().empty() ? &slots_[thunk.uses()[0].operand.slot].inside_its_loop : nullptr;
    if (inside) *inside = true;
    RETURN_IF_ERROR(Check(body));
    if (inside) *inside = false;
    return absl::OkStatus();
  }

  absl::Status CheckUse(const Use& use, bool as_index) const {
    const SlotFacts& facts = slots_[use.operand.slot];
    if (as_index)
      return facts.inside_its_loop ? Invalid(use, " is already the index of a For around this one") : absl::OkStatus();
    if (facts.is_index && use.operand.writes()) return Invalid(use, " is the index of a For, which no thunk may write");
    if (facts.is_index && !facts.inside_its_loop)
      return Invalid(use, " is the index of a For, and has no value outside its body");
    if (use.early && facts.writer) return Invalid(use, " is marked early but is written by ", facts.writer->where());
    const bool starts_unset = use.buffer->role == Role::kTemporary || use.buffer->role == Role::kOutput;
    if (starts_unset && !use.operand.writes() && use.operand.bytes > 0 && !facts.may_be_written) {
      return Invalid(use, " is read before any thunk writes it; fill it first, or give it role INPUT or IN_OUT");
    }
    return absl::OkStatus();
  }

  std::vector<SlotFacts> slots_;
};

}  // namespace

absl::Status CheckDataFlow(const Scope& scope, const ThunkList& thunks,
                           absl::FunctionRef<std::string(int)> where_buffer) {
  FlowChecker checker(scope, thunks);
  RETURN_IF_ERROR(checker.Check(thunks));
  for (int i = 0; i < scope.buffers().size(); ++i) {
    const Buffer& buffer = scope.buffers()[i];
    if (buffer.role == Role::kOutput && buffer.shape.bytes() > 0 && !checker.IsWritten(buffer)) {
      return Invalid(where_buffer(i), ": it is an output, but no thunk writes it");
    }
  }
  return absl::OkStatus();
}

}  // namespace thunkrt
