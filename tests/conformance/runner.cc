// Runs every case under the given folders, and reports by operation. It exits with 0 only if all of them pass.
#include <algorithm>
#include <array>
#include <cstdio>
#include <map>

#include "CLI/CLI.hpp"
#include "absl/strings/str_format.h"
#include "base/parallel.h"
#include "device/registry.h"
#include "tests/conformance/case.h"

namespace thunkrt::conformance {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kVerdicts[] = {"passed", "refused", "wrong", "error"};
using Counts = std::array<int, std::size(kVerdicts)>;

// A folder that has results but no module.hlo holds one module in several printed forms.
bool IsModule(const fs::path& file) {
  const fs::path folder = file.parent_path();
  if (fs::exists(folder / "module.hlo")) return file.filename() == "module.hlo";
  const bool is_form = file.extension() == ".hlo" || file.extension() == ".mlir" ||
                       file.filename().string().ends_with("before_optimizations.txt");
  return is_form && fs::exists(folder / "out0.npy");
}

std::vector<fs::path> FindCases(const std::vector<std::string>& folders) {
  std::vector<fs::path> cases;
  for (const std::string& folder : folders) {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      if (IsModule(entry.path())) cases.push_back(entry.path());
    }
  }
  std::ranges::sort(cases);
  return cases;
}

// Gives whether all passed.
bool Report(const std::vector<Outcome>& outcomes) {
  std::map<std::string, Counts> by_opcode;
  Counts total = {};
  for (const Outcome& outcome : outcomes) {
    ++total[static_cast<int>(outcome.verdict)];
    for (const std::string& opcode : outcome.opcodes) ++by_opcode[opcode][static_cast<int>(outcome.verdict)];
  }
  const auto print = [](std::string_view name, const auto& row) {
    absl::PrintF("%-24s %8d %8d %8d %8d\n", name, row[0], row[1], row[2], row[3]);
  };
  absl::PrintF("%-24s %8s %8s %8s %8s\n", "operation", kVerdicts[0], kVerdicts[1], kVerdicts[2], kVerdicts[3]);
  for (const auto& [opcode, counts] : by_opcode) print(opcode, counts);
  print("all cases", total);
  absl::PrintF("%d passed, %d failed\n", total[0], outcomes.size() - total[0]);
  return !outcomes.empty() && total[0] == outcomes.size();
}

int Main(int argc, char** argv) {
  std::vector<std::string> folders;
  std::string device = "auto";
  std::string mode = "both";
  bool plain = false;
  std::vector<std::string> without;
  Setup setup;
  CLI::App app("Runs HLO conformance cases.");
  app.add_option("FOLDER", folders, "Searched for cases, at any depth")->required()->check(CLI::ExistingDirectory);
  app.add_option("--device", device, "host, cuda, cuda:N or auto")->capture_default_str();
  app.add_option("--mode", mode)->check(CLI::IsMember({"graph", "stream", "both"}))->capture_default_str();
  app.add_option("--target", setup.hlo.target, "What the kernels are tuned for")->capture_default_str();
  app.add_flag("--allow-tf32", setup.hlo.allow_tf32);
  app.add_flag("--plain", plain, "Switch off all the emitter's optimisations");
  app.add_option("--without", without, "Switch off the optimisation of this name")->allow_extra_args(false);
  app.add_option("--team-rank", setup.hlo.team_rank, "Give each loop to the teams of this rank by estimated time")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--time", setup.timed_runs, "Time this many runs of each case, one case at a time")
      ->check(CLI::NonNegativeNumber);
  CLI11_PARSE(app, argc, argv);
  if (mode != "stream") setup.modes.push_back(Mode::kGraph);
  if (mode != "graph") setup.modes.push_back(Mode::kStream);
  if (plain) setup.hlo = WithoutOptimisations(setup.hlo);
  for (const std::string& name : without) {
    if (const absl::Status status = SetHloSwitch(setup.hlo, name, false); !status.ok()) {
      absl::FPrintF(stderr, "%s\n", status.message());
      return 2;
    }
  }
  const auto opened = OpenDevice(device, {.check_order = true});
  if (!opened.ok()) {
    absl::FPrintF(stderr, "%s\n", opened.status().message());
    return 2;
  }
  setup.device = *opened;

  const std::vector<fs::path> cases = FindCases(folders);
  absl::PrintF("%d cases on %s\n", cases.size(), setup.device->description().model);
  // A case that is never reached has not passed.
  std::vector<Outcome> outcomes(cases.size(), {.verdict = Verdict::kError});
  const auto run = [&](int64_t i) {
    const Outcome& outcome = outcomes[i] = RunCase(cases[i], setup);
    if (!outcome.message.empty())
      absl::PrintF("%s: %s: %s\n", kVerdicts[static_cast<int>(outcome.verdict)], cases[i].string(), outcome.message);
    std::fflush(stdout);
    return absl::OkStatus();
  };
  if (setup.timed_runs == 0) ParallelFor(std::ssize(cases), run).IgnoreError();
  for (int64_t i = 0; setup.timed_runs > 0 && i < cases.size(); ++i) run(i).IgnoreError();
  return Report(outcomes) ? 0 : 1;
}

}  // namespace
}  // namespace thunkrt::conformance

int main(int argc, char** argv) {
  try {
    return thunkrt::conformance::Main(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
