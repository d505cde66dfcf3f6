#include "emitter/hlo/kernel_form/merging/composer.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/math.h"
#include "emitter/hlo/kernel_form/merging/ownership.h"

namespace thunkrt::hlo::form {
namespace {

// A stage that touches registers is written out for each of its turns.
constexpr int64_t kMaxUnrolledTurns = 4;
// Homes may take a quarter of the registers that a block can have, and of those that a thread can.
constexpr int64_t kRegistersOfBlock = 1 << 14;
constexpr int64_t kRegistersOfThread = 64;

}  // namespace

void Composer::PromoteToRegisters(const Buffers& buffers, const std::vector<KernelPtr>& stages) {
  absl::flat_hash_map<BufferRef, int64_t> widths;
  for (const KernelPtr& stage : stages) {
    for (const auto& [buffer, width] : OwnedWidths(*stage)) {
      const auto [known, is_new] = widths.try_emplace(buffer, width);
      if (known->second != width || stage->blocks > kMaxUnrolledTurns) known->second = 0;
    }
  }
  const int64_t threads = kernel().threads;
  for (Home& home : kernel().homes) {
    const int64_t width = std::ranges::count(buffers, home.buffer) > 0 ? widths[home.buffer] : 0;
    if (width == 0 || home.kind != Home::Kind::kShared) continue;
    const int64_t turns = CeilDiv(home.buffer.shape().elements(), width * threads);
    const int64_t words = width * turns * CeilDiv(ByteSize(home.buffer.shape().type), 4);
    if (registers_ + words > std::min(kRegistersOfThread, kRegistersOfBlock / threads)) continue;
    registers_ += words;
    home = {home.buffer, Home::Kind::kRegisters, width, turns};
  }
}

bool Composer::IsInRegisters(BufferRef buffer) const {
  const Home* home = kernel().HomeOf(buffer);
  return home != nullptr && home->kind == Home::Kind::kRegisters;
}

Footprint Composer::InGlobalMemory(Footprint footprint) const {
  const auto has_home = [&](BufferRef buffer) { return kernel().HomeOf(buffer) != nullptr; };
  absl::erase_if(footprint.reads, has_home);
  absl::erase_if(footprint.writes, has_home);
  return footprint;
}

bool Composer::Barrier(bool whole_grid) {
  whole_grid &= kernel().is_cooperative;
  if (!whole_grid && pending_.in_block.reads.empty() && pending_.in_block.writes.empty() && pending_.scratch_bytes == 0)
    return false;
  Add({Statement::Barrier{whole_grid}});
  pending_.in_block = {};
  pending_.scratch_bytes = pending_.threads = 0;
  if (whole_grid) pending_.in_grid = {};
  return whole_grid;
}

bool Composer::Order(Footprint footprint, bool uses_scratch) {
  if (threads_are_apart_) return false;
  const Footprint global = InGlobalMemory(footprint);
  // No other thread sees a thread's registers or its counters.
  const auto is_own = [&](BufferRef buffer) {
    const Home* home = kernel().HomeOf(buffer);
    return home != nullptr && home->kind != Home::Kind::kShared;
  };
  absl::erase_if(footprint.reads, is_own);
  absl::erase_if(footprint.writes, is_own);
  if (written_) absl::erase_if(footprint.reads, [&](BufferRef buffer) { return !written_->contains(buffer); });
  // Scratch counts as a buffer: the one that is none.
  if (uses_scratch) footprint.writes.emplace();
  const bool whole_grid = kernel().is_cooperative && global.ConflictsWith(pending_.in_grid);
  if (whole_grid || footprint.ConflictsWith(pending_.in_block)) Barrier(whole_grid);
  pending_.in_block.Add(footprint);
  pending_.in_grid.Add(global);
  return whole_grid;
}

void Composer::Run(const KernelPtr& stage, const Index& block, absl::FunctionRef<void()> at_wait) {
  for (const BufferArg& use : stage->buffers) {
    if (kernel().HomeOf(use.buffer) == nullptr) Use(use);
  }
  Open({Statement::Stage{stage, block}});
  at_wait();
  Close();
  Kernel& whole = kernel();
  whole.scratch_bytes = std::max(whole.scratch_bytes, stage->scratch_bytes);
  whole.work = SaturatingAdd(whole.work, stage->work);
  if (std::ranges::count(stems_, stage->stem) == 0) stems_.push_back(stage->stem);
  whole.stem = absl::StrJoin(absl::MakeSpan(stems_).last(std::min<size_t>(stems_.size(), 2)), "_and_");
}

void Composer::KeepWeightsOfLast() {
  auto& stage = std::get<Statement::Stage>(Last().action);
  stage.keeps = kernel().kept_weights.size();
  kernel().kept_weights.push_back(stage.kernel->held_weights);
}

void Composer::RunInBlock(const KernelPtr& stage) {
  if (stage->blocks == 1) return Run(stage, {});
  // Registers can be chosen only by constants.
  const bool unrolls =
      std::ranges::any_of(stage->buffers, [&](const BufferArg& use) { return IsInRegisters(use.buffer); });
  Run(stage, OpenLoop("turn", {}, stage->blocks, 1, unrolls ? static_cast<int>(stage->blocks) : 0));
  if (stage->scratch_bytes > 0) Add({Statement::Barrier{}});
  Close();
}

void Composer::RunBeside(const KernelPtr& stage, int64_t scratch_limit, absl::FunctionRef<void()> after_barrier) {
  if (pending_.scratch_bytes + stage->scratch_bytes > scratch_limit) Barrier(/*whole_grid=*/false);
  Order(FootprintOf(*stage));
  after_barrier();
  RunInBlock(stage);
  Statement& added = stage->blocks == 1 ? Last() : Last().blocks[0][0];
  auto& placed = std::get<Statement::Stage>(added.action);
  placed.first_scratch = std::exchange(pending_.scratch_bytes, pending_.scratch_bytes + stage->scratch_bytes);
  kernel().scratch_bytes = std::max(kernel().scratch_bytes, pending_.scratch_bytes);
  if (stage->blocks > 1 || stage->busy_threads == 0) return;
  if (std::ranges::none_of(stage->buffers, [&](const BufferArg& use) { return IsInRegisters(use.buffer); }))
    placed.first_thread = pending_.threads % kernel().threads;
  pending_.threads += RoundUp(stage->busy_threads, kWarpSize);
}

void Composer::Transfer(BufferRef buffer, bool is_inward) {
  Use(is_inward ? Read(buffer) : Write(buffer));
  Add({Statement::Transfer{buffer, is_inward}});
}

}  // namespace thunkrt::hlo::form
