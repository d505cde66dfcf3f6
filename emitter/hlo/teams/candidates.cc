#include "emitter/hlo/teams/candidates.h"

#include <algorithm>
#include <bit>
#include <set>

#include "base/math.h"
#include "emitter/hlo/teams/estimate.h"
#include "emitter/hlo/teams/merged_exchanges.h"

namespace thunkrt::hlo {
namespace {

// Leaves each thread 128 registers.
constexpr int64_t kMaxBlockThreads = 512;
// Threads that never wait for one another do best in small blocks.
constexpr int64_t kMaxFreeThreads = 128;
// One kernel compiles on one core, at a few thousand statements a second.
constexpr int64_t kMaxSerialStatements = 12'000;
// Of an array whose totals single threads exchange.
constexpr int64_t kMaxThreadTotals = 16;
// Of one exchange between blocks, in all.
constexpr int64_t kMaxExchangedElements = int64_t{1} << 22;
constexpr int64_t kMaxTeams = int64_t{1} << 30;

bool IsPost(const Node& node) { return node.op == Op::kPost; }

// Whether it leaves at most half of the work for every team to repeat.
bool DividesWork(const Partition& partition, const Graph& body) {
  double divided = 0, all = 0;
  FindNode(body, [&](const Node& node) {
    const auto work = static_cast<double>(WorkOf(node));
    all += work;
    divided += partition.rules.contains(&node) ? work : 0;
    return false;
  });
  return 2 * divided >= all;
}

// For at most that many teams: the least chunk, and one that divides the batch and so needs no padding.
void AddChunks(int64_t members, int64_t teams, std::set<int64_t>& chunks) {
  const int64_t least = CeilDiv(members, teams);
  int64_t divisor = least;
  while (divisor < least + least / 2 && members % divisor != 0) ++divisor;
  if (members % divisor == 0) chunks.insert(divisor);
  if (members % divisor != 0 || divisor > least + least / 8) chunks.insert(least < 16 ? least : RoundUp(least, 4));
}

class Search {
 public:
  Search(const WantedLoop& loop, const Target& target) : loop_(loop), target_(target) {}

  void TryOneBlock() { AddBlocks(Make({}, {}, {})); }

  void Try(const Partition& partition) {
    const int64_t members = partition.members;
    if (members > kMaxTeams) return;
    const Independences independences = ProveIndependence(loop_, partition);
    const auto make = [&](int64_t chunk, int64_t multiple, bool are_threads) {
      return Make(partition, {members, chunk, RoundUp(CeilDiv(members, chunk), multiple), are_threads}, independences);
    };
    const int64_t multiprocessors = target_.multiprocessors;
    const auto block_for = [&](int64_t threads, int64_t most) {
      return std::clamp<int64_t>(std::bit_ceil<uint64_t>(CeilDiv(threads, multiprocessors)), kWarpSize, most);
    };
    Candidate single = make(1, 1, /*are_threads=*/true);
    const bool exchange = HasExchange(*single.team.graph);
    std::set<int64_t> chunks;
    AddChunks(members, multiprocessors, chunks);
    if (exchange) {
      // All teams must be running at once, and a block's threads all take part.
      const int64_t chunk = CeilDiv(members, multiprocessors * kMaxBlockThreads);
      const int64_t block = block_for(CeilDiv(members, chunk), kMaxBlockThreads);
      AddThreads(chunk == 1 && members % block == 0 ? std::move(single) : make(chunk, block, true), block);
      for (int64_t teams = multiprocessors / 2; teams >= 16; teams /= 2) AddChunks(members, teams, chunks);
    } else {
      AddThreads(std::move(single), block_for(members, kMaxFreeThreads));
      for (int64_t chunk = 1; chunk <= 16 && chunk < *chunks.rbegin(); chunk *= 4) chunks.insert(chunk);
    }
    for (const int64_t chunk : chunks) {
      if (chunk < members) AddBlocks(make(chunk, 1, /*are_threads=*/false));
    }
  }

  std::vector<Candidate> found;

 private:
  Candidate Make(const Partition& partition, const Chunks& chunks, const Independences& independences) const {
    TeamGraph team = Split(loop_, partition, chunks, independences);
    team.graph = MergeExchanges(team.graph, chunks.teams);
    return {chunks, {.count = chunks.teams}, std::move(team)};
  }

  void AddThreads(Candidate candidate, int64_t block) {
    const Graph& graph = *candidate.team.graph;
    const auto is_too_much = [&](const Node& node) {
      return IsPost(node) && (node.get<Exchange>().kind != Exchange::Kind::kAllReduce ||
                              node.operands[0]->elements() > kMaxThreadTotals);
    };
    if (FindNode(graph, is_too_much) || SerialStatements(graph) > kMaxSerialStatements) return;
    candidate.teams.block_threads = block;
    candidate.time = TimeOfTeams(graph, candidate.teams, target_);
    found.push_back(std::move(candidate));
  }

  void AddBlocks(Candidate candidate) {
    const Graph& graph = *candidate.team.graph;
    const int64_t teams = candidate.teams.count;
    const auto is_too_much = [&](const Node& node) {
      return IsPost(node) &&
             (teams > target_.multiprocessors || node.operands[0]->elements() > kMaxExchangedElements / teams);
    };
    if (FindNode(graph, is_too_much)) return;
    candidate.time = HUGE_VAL;
    for (int64_t threads = kWarpSize; threads <= kMaxBlockThreads; threads *= 2) {
      const Teams sized{teams, threads, threads};
      if (const double time = TimeOfTeams(graph, sized, target_); time < candidate.time)
        candidate.teams = sized, candidate.time = time;
    }
    if (candidate.time < HUGE_VAL) found.push_back(std::move(candidate));
  }

  const WantedLoop& loop_;
  const Target& target_;
};

}  // namespace

std::vector<Candidate> FindCandidates(const WantedLoop& loop, const Target& target) {
  Search search(loop, target);
  search.TryOneBlock();
  for (const Partition& partition : FindPartitions(loop.step)) {
    if (DividesWork(partition, *loop.step.graphs[0])) search.Try(partition);
  }
  std::ranges::stable_sort(search.found, {}, &Candidate::time);
  return std::move(search.found);
}

}  // namespace thunkrt::hlo
