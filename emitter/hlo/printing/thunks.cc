#include "emitter/hlo/printing/thunks.h"

#include "base/status.h"
#include "emitter/hlo/printing/modules.h"
#include "format/element.h"
#include "format/program.pb.h"

namespace thunkrt::hlo {
namespace {

class ThunkWriter {
 public:
  ThunkWriter(ProgramBuilder& builder, const Target& target, const Module& module)
      : builder_(builder), module_(module), modules_(builder, target) {}

  absl::Status Add(const form::Launches& launches) {
    for (const form::Launch& launch : launches) {
      const Node* origin = launch.task->origin;
      builder_.Label(origin ? origin->name : "", origin ? module_.Origin(origin->line) : "");
      THUNKRT_RETURN_IF_ERROR(
          launch.kernel ? modules_.Launch(*launch.kernel, module_)
                        : std::visit([&](const auto& action) { return Add(action, launch); }, launch.task->action));
    }
    return absl::OkStatus();
  }

 private:
  static absl::Status Add(const Task::Compute&, const form::Launch&) {
    return absl::InternalError("a group has no kernel");
  }

  static absl::Status Add(const Task::InTeams&, const form::Launch&) {
    return absl::InternalError("teams have no kernel");
  }

  absl::Status Add(const Task::Copy& copy, const form::Launch&) { return builder_.Copy(copy.from, copy.to); }

  absl::Status Add(const Task::Fill& fill, const form::Launch&) {
    return builder_.Fill(fill.to, FormatElement(*SplatOf(fill.value), 0));
  }

  absl::Status Add(const Task::Call& call, const form::Launch& launch) {
    const Node& step = *launch.task->origin;
    return step.get<std::shared_ptr<const ThunkCall>>()->AddTo(builder_, {step, call.operands, call.results});
  }

  absl::Status Add(const Task::Barrier& barrier, const form::Launch&) {
    if (barrier.buffers.size() < 2) return absl::OkStatus();
    proto::Thunk thunk;
    for (const BufferRef buffer : barrier.buffers) thunk.mutable_barrier()->add_buffers(buffer.name());
    return builder_.Add(std::move(thunk));
  }

  absl::Status Add(const Task::Loop& loop, const form::Launch& launch) {
    const auto body = [&] { return Add(launch.bodies[0]); };
    return loop.count ? builder_.For(*loop.count, loop.control, body)
                      : builder_.While([] { return absl::OkStatus(); }, loop.control, body);
  }

  absl::Status Add(const Task::Branch& branch, const form::Launch& launch) {
    THUNKRT_ASSIGN_OR_RETURN(const BufferRef index, ViewAs(builder_, branch.index, {branch.index.shape().type}));
    return builder_.Conditional(index, static_cast<int>(launch.bodies.size()),
                                [&](int arm) { return Add(launch.bodies[arm]); });
  }

  ProgramBuilder& builder_;
  const Module& module_;
  KernelModules modules_;
};

}  // namespace

absl::Status AddThunks(const form::Launches& launches, const Target& target, const Module& module,
                       ProgramBuilder& builder) {
  return ThunkWriter(builder, target, module).Add(launches);
}

}  // namespace thunkrt::hlo
