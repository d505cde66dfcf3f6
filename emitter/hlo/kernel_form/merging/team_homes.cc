#include "emitter/hlo/kernel_form/merging/team_homes.h"

#include <algorithm>

#include "base/math.h"

namespace thunkrt::hlo::form {
namespace {

// In a block, every thread repeats the stages on arrays this small and keeps their results, which saves a barrier and a
// trip through shared memory each.
constexpr int64_t kMaxRepeatedElements = 4;
// Of that barrier and trip, in instructions.
constexpr int64_t kCostOfSharing = 60;
// An array that all threads read is served well by the cache, unless it is tiny.
constexpr int64_t kMaxCopiedElements = 8;
// The driver sets local memory aside for as many threads as the GPU can hold.
constexpr int64_t kMaxLocalBytes = 8 << 10;
// Where teams outnumber the multiprocessors, each takes only so much shared memory that this many threads fit on one.
constexpr int64_t kWantedThreads = 1024;
// Lets several reductions go without a barrier between them.
constexpr int64_t kScratchToShare = 8 << 10;

class HomeChooser {
 public:
  HomeChooser(const Task& root, const Merging& merging, Composer& out)
      : root_(root), teams_(root.origin->get<Teams>()), merging_(merging), out_(out) {
    known_.insert(root.get<Task::InTeams>()->inside.parameters.back());
    Survey(root.bodies[0]);
  }

  TeamStages ForThreads() {
    for (const Task* task : stages_) Generate(*task, 1);
    absl::flat_hash_set<BufferRef> own = result_.written;
    const auto& [operands, inside] = *root_.get<Task::InTeams>();
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i].shape().elements() != inside.parameters[i].shape().elements()) own.insert(inside.parameters[i]);
    }
    int64_t room = kMaxLocalBytes;
    for (const BufferRef buffer : SmallestFirst()) {
      const int64_t most = own.contains(buffer)    ? Teams::kMaxLocalElements
                           : buffer.is_read_only() ? 0
                                                   : kMaxCopiedElements;
      if (buffer.shape().elements() > most || buffer.shape().bytes() > room) continue;
      room -= buffer.shape().bytes();
      KeepLocal(buffer);
    }
    return std::move(result_);
  }

  TeamStages ForBlocks() {
    const absl::flat_hash_set<const Task*> serial = FindSerial();
    std::vector<KernelPtr> kernels;
    int64_t scratch = 0;
    for (const Task* task : stages_) {
      kernels.push_back(Generate(*task, serial.contains(task) ? 1 : teams_.threads));
      scratch = std::max(scratch, kernels.back()->scratch_bytes);
    }
    const int64_t crowd =
        std::min(CeilDiv(teams_.count, merging_.target.multiprocessors), kWantedThreads / teams_.threads);
    result_.scratch_limit = scratch > 0 && crowd == 1 ? std::max(scratch, kScratchToShare) : scratch;
    const int64_t budget = merging_.target.shared_bytes / crowd - result_.scratch_limit;
    Buffers in_shared;
    for (const BufferRef buffer : SmallestFirst()) {
      if (!shared_.contains(buffer)) {
        KeepLocal(buffer);
        continue;
      }
      // A store to global memory holds no thread up.
      if (!read_.contains(buffer) && std::ranges::count(root_.get<Task::InTeams>()->inside.destinations, buffer) > 0)
        continue;
      out_.KeepInShared(buffer);
      if (!pinned_.contains(buffer)) in_shared.push_back(buffer);
    }
    out_.PromoteToRegisters(in_shared, kernels);
    int64_t room = budget;
    std::erase_if(out_.kernel().homes, [&](const Home& home) {
      return home.kind == Home::Kind::kShared && (room -= SharedBytes(home.buffer)) < 0;
    });
    return std::move(result_);
  }

 private:
  void Survey(const Tasks& tasks) {
    for (const Task& task : tasks) {
      const Touched touched = TouchedBy(task);
      const auto* loop = task.get<Task::Loop>();
      if (loop && loop->count && loop->control) known_.insert(loop->control);
      for (const Buffers* buffers : {&touched.reads, &touched.writes}) {
        for (const BufferRef buffer : *buffers) {
          if (buffer.shape().elements() > 0 && known_.insert(buffer).second) result_.buffers.push_back(buffer);
          if (!HasKernel(task) && (task.bodies.empty() || buffers == &touched.reads)) pinned_.insert(buffer);
        }
      }
      if (const auto* compute = task.get<Task::Compute>()) {
        for (const auto& input : compute->fusion->groups[compute->group].inputs)
          read_.insert((*compute->buffers)[input.first->id]);
      } else {
        read_.insert(touched.reads.begin(), touched.reads.end());
      }
      result_.written.insert(touched.writes.begin(), touched.writes.end());
      if (task.get<Task::Call>()) shared_.insert(touched.writes.begin(), touched.writes.end());
      if (HasKernel(task)) stages_.push_back(&task);
      for (const Tasks& body : task.bodies) Survey(body);
    }
  }

  Buffers SmallestFirst() const {
    Buffers buffers = result_.buffers;
    std::ranges::stable_sort(buffers, {}, SharedBytes);
    return buffers;
  }

  // A stage is serial if all that it writes is local, and an array is local if only serial stages write it.
  absl::flat_hash_set<const Task*> FindSerial() {
    // A multiprocessor issues for four warps at once, and one warp alone leaves every other turn unused.
    const int64_t repeats = CeilDiv(teams_.threads, 4 * kWarpSize);
    const auto is_tiny = [&](const Task& task) {
      const auto* compute = task.get<Task::Compute>();
      if (compute == nullptr) return true;
      const Group& group = compute->fusion->groups[compute->group];
      return group.kind == Group::Kind::kLoop && group.elements <= kMaxRepeatedElements &&
             (repeats * group.elements - 2) * group.cost <= kCostOfSharing;
    };
    for (const BufferRef buffer : result_.buffers) {
      if (buffer.shape().elements() > kMaxRepeatedElements) shared_.insert(buffer);
    }
    absl::flat_hash_set<const Task*> serial(stages_.begin(), stages_.end());
    for (size_t before = 0; std::exchange(before, serial.size()) != serial.size();) {
      for (const Task* task : stages_) {
        if (!serial.contains(task)) continue;
        const Buffers writes = TouchedBy(*task).writes;
        if (is_tiny(*task) && std::ranges::none_of(writes, [&](BufferRef buffer) { return shared_.contains(buffer); }))
          continue;
        serial.erase(task);
        shared_.insert(writes.begin(), writes.end());
      }
    }
    return serial;
  }

  KernelPtr Generate(const Task& task, int64_t threads) {
    return result_.kernels[&task] = form::Generate(task, merging_.options, merging_.target, Team{1, threads, true});
  }

  void KeepLocal(BufferRef buffer) { out_.kernel().homes.push_back({buffer, Home::Kind::kLocal}); }

  const Task& root_;
  const Teams& teams_;
  const Merging& merging_;
  Composer& out_;
  TeamStages result_;
  std::vector<const Task*> stages_;
  absl::flat_hash_set<BufferRef> known_;
  // Other than by an update.
  absl::flat_hash_set<BufferRef> read_;
  // What cannot be local, and what cannot be spread over the threads' registers.
  absl::flat_hash_set<BufferRef> shared_, pinned_;
};

}  // namespace

TeamStages ChooseTeamHomes(const Task& root, const Merging& merging, Composer& out) {
  HomeChooser chooser(root, merging, out);
  return root.origin->get<Teams>().are_threads() ? chooser.ForThreads() : chooser.ForBlocks();
}

}  // namespace thunkrt::hlo::form
