#include "tests/conformance/case.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/file.h"
#include "base/status.h"
#include "emitter/hlo/emit.h"
#include "emitter/hlo/syntax/module.h"
#include "format/compare.h"
#include "format/npy.h"
#include "format/program.pb.h"
#include "runtime/arguments.h"

namespace thunkrt::conformance {
namespace {

namespace fs = std::filesystem;

constexpr double kTimeoutSeconds = 60;

absl::StatusOr<Tolerance> ReadTolerance(const fs::path& folder) {
  Tolerance tolerance;
  std::ifstream file(folder / "tolerance.txt");
  if (file && !(file >> tolerance.rtol >> tolerance.atol)) return Invalid("tolerance.txt does not hold two numbers");
  return tolerance;
}

// A result may be a view of the parameter that was donated to it.
absl::StatusOr<HostArray> Fetch(const Program& program, const Arguments& arguments, const Buffer& buffer) {
  const Buffer* whole = *std::ranges::find(program.parameters(), buffer.slot, &Buffer::slot);
  THUNKRT_ASSIGN_OR_RETURN(const HostArray stored, arguments.Get(whole->name));
  HostArray array(buffer.shape);
  std::ranges::copy(stored.bytes(), array.as<char>().begin());
  return array;
}

absl::Status SetArguments(const fs::path& folder, const Program& program, Arguments& arguments) {
  for (const Buffer* buffer : program.parameters()) {
    HostArray array(buffer->shape);
    std::ranges::fill(array.as<uint8_t>(), 0xCD);
    if (buffer->role != Role::kOutput) {
      THUNKRT_ASSIGN_OR_RETURN(array, ReadNpy(folder / (buffer->name + ".npy")));
    }
    THUNKRT_RETURN_IF_ERROR(arguments.Set(buffer->name, array));
  }
  return absl::OkStatus();
}

// Empty if all is as expected.
absl::StatusOr<std::string> FindWrong(const fs::path& folder, const Program& program, const Arguments& arguments) {
  THUNKRT_ASSIGN_OR_RETURN(const Tolerance tolerance, ReadTolerance(folder));
  int results = 0;
  for (const Buffer& buffer : program.scope().buffers()) {
    const bool is_result = buffer.name == absl::StrCat("out", results) && buffer.role != Role::kTemporary;
    if (!is_result && (buffer.role != Role::kInput || buffer.is_view)) continue;
    results += is_result;
    THUNKRT_ASSIGN_OR_RETURN(const HostArray got, Fetch(program, arguments, buffer));
    THUNKRT_ASSIGN_OR_RETURN(const HostArray want, ReadNpy(folder / (buffer.name + ".npy")));
    if (!is_result && got != want) return buffer.name + " was changed";
    if (const auto difference = is_result ? FindDifference(got, want, tolerance) : std::nullopt) {
      return absl::StrCat(buffer.name, ": ", *difference);
    }
  }
  return fs::exists(folder / absl::StrCat("out", results, ".npy")) ? absl::StrCat("there is no out", results) : "";
}

absl::Status RunOnce(Executor& executor, const Arguments& arguments, const RunOptions& options = {}) {
  THUNKRT_RETURN_IF_ERROR(executor.Run(arguments.bindings(), options));
  return executor.Wait();
}

absl::StatusOr<std::string> Time(Executor& executor, const Arguments& arguments, int runs) {
  const Counters before = executor.counters();
  std::vector<double> times;
  for (int i = 0; i < runs; ++i) {
    const auto start = std::chrono::steady_clock::now();
    THUNKRT_RETURN_IF_ERROR(RunOnce(executor, arguments));
    times.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  const Counters& after = executor.counters();
  if (after.graph_launches - before.graph_launches != runs || after.direct_commands != before.direct_commands ||
      after.host_round_trips != before.host_round_trips) {
    return absl::InternalError("a run is not one graph launch");
  }
  std::ranges::sort(times);
  return absl::StrFormat("one graph launch, median %.1f us, arena %d bytes", times[runs / 2], executor.arena_bytes());
}

absl::Status Execute(const fs::path& folder, proto::Program emitted, const Setup& setup, Outcome& outcome) {
  const auto syncs_grid = [](const proto::Module& module) {
    return absl::StrContains(module.source(), "SyncGrid(") || absl::StrContains(module.source(), "Collect");
  };
  std::unique_lock turn(setup.host_grid, std::defer_lock);
  if (setup.device->description().id() == "host" && std::ranges::any_of(emitted.modules(), syncs_grid)) turn.lock();
  THUNKRT_ASSIGN_OR_RETURN(const ProgramFile file, AdoptProgram(std::move(emitted)));
  THUNKRT_ASSIGN_OR_RETURN(const auto program, Program::Create(file));
  THUNKRT_ASSIGN_OR_RETURN(const auto executable, Executable::Load(program, setup.device));
  for (const Mode mode : setup.modes) {
    THUNKRT_ASSIGN_OR_RETURN(const auto executor, Executor::Create(executable, {.mode = mode}));
    THUNKRT_ASSIGN_OR_RETURN(Arguments arguments, Arguments::Allocate(*executor));
    THUNKRT_RETURN_IF_ERROR(SetArguments(folder, *program, arguments));
    THUNKRT_RETURN_IF_ERROR(RunOnce(*executor, arguments, {.timeout_seconds = kTimeoutSeconds}));
    THUNKRT_ASSIGN_OR_RETURN(const std::string wrong, FindWrong(folder, *program, arguments));
    if (setup.timed_runs > 0 && mode == Mode::kGraph) {
      THUNKRT_ASSIGN_OR_RETURN(outcome.message, Time(*executor, arguments, setup.timed_runs));
    }
    if (wrong.empty()) continue;
    outcome.verdict = Verdict::kWrong;
    outcome.message = absl::StrCat(mode == Mode::kGraph ? "graph" : "stream", " mode: ", wrong, " ", outcome.message);
    break;
  }
  return absl::OkStatus();
}

absl::Status Judge(const fs::path& file, const Setup& setup, Outcome& outcome) {
  THUNKRT_ASSIGN_OR_RETURN(const std::string text, ReadFile(file));
  if (const absl::StatusOr<hlo::Module> module = hlo::ParseModule(text, ""); module.ok()) {
    for (const hlo::Computation& computation : module->computations) {
      for (const hlo::Instruction& instruction : computation.instructions) outcome.opcodes.emplace(instruction.opcode);
    }
  }
  absl::StatusOr<proto::Program> emitted = EmitHlo(text, file.filename().string(), setup.hlo);
  if (file.extension() == ".mlir") {
    if (absl::StrContains(emitted.status().message(), "StableHLO")) return absl::OkStatus();
    return Invalid("it is not refused as StableHLO: ", emitted.status().ToString());
  }
  if (absl::IsUnimplemented(emitted.status())) outcome.verdict = Verdict::kRefused;
  return emitted.ok() ? Execute(file.parent_path(), *std::move(emitted), setup, outcome) : emitted.status();
}

}  // namespace

Outcome RunCase(const fs::path& file, const Setup& setup) {
  Outcome outcome;
  absl::Status status;
  try {
    status = Judge(file, setup, outcome);
  } catch (const std::exception& error) {
    status = absl::InternalError(error.what());
  }
  if (!status.ok()) {
    if (outcome.verdict != Verdict::kRefused) outcome.verdict = Verdict::kError;
    outcome.message = status.message();
  }
  return outcome;
}

}  // namespace thunkrt::conformance
