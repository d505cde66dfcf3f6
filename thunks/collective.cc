#include "thunks/collective.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "absl/strings/ascii.h"
#include "base/math.h"
#include "base/status.h"
#include "device/communicator.h"
#include "device/mailbox.h"
#include "thunks/argument.h"
#include "thunks/collective_source.h"
#include "thunks/kinds.h"
#include "thunks/lowering.h"

namespace thunkrt {
namespace {

constexpr int64_t kMostStagingThreads = 1 << 17;

std::vector<std::vector<int>> OneGroup(int ranks) {
  std::vector<std::vector<int>> groups(1, std::vector<int>(ranks));
  std::iota(groups[0].begin(), groups[0].end(), 0);
  return groups;
}

constexpr std::string_view kCollectiveKernelNames[] = {"thunkrt_stage_collective", "thunkrt_vote",
                                                       "thunkrt_count_votes"};

// Adds a collective between the two launches that stage it. All three write the effects slot, so every rank issues its
// collectives in the program's order.
void AddStaged(Lowering& lowering, Command enter, const std::shared_ptr<PlannedCollective>& planned, Command leave) {
  Command call{.action = Command::Call{planned, planned->unrecordable()}};
  for (Command* command : {&enter, &call, &leave}) {
    command->operands.push_back(kEffectsOperand);
    lowering.Add(std::move(*command));
  }
}

std::string AddressBytes(const void* address) { return BytesOf(address); }

class CollectiveThunk final : public Thunk {
 public:
  // The last use is `out`.
  CollectiveThunk(std::vector<Use> uses, proto::Collective message)
      : Thunk(std::move(uses)), message_(std::move(message)) {}

  std::string Describe() const override {
    const bool reduces = kind_is(proto::Collective::ALL_REDUCE) || kind_is(proto::Collective::REDUCE_SCATTER);
    return absl::AsciiStrToLower(absl::StrCat(proto::Collective::Kind_Name(message_.kind()), reduces ? " " : "",
                                              reduces ? proto::Collective::Reduction_Name(message_.reduction()) : "")) +
           DescribeUses(uses());
  }

  absl::Status Lower(Lowering& lowering) const override {
    if (lowering.only_plans) return PrepareKernels(lowering);
    Communicator& communicator = *lowering.communicator;
    const Use& out = uses().back();
    THUNKRT_ASSIGN_OR_RETURN(const CollectiveProblem problem, Resolve(communicator.rank_count()));
    if (uses().size() == 1) {
      const int64_t value = kind_is(proto::Collective::RANK) ? problem.PlaceOf(communicator.rank()).position
                                                             : std::ssize(problem.groups[0]);
      lowering.Add(MakeFill(out.operand, BytesOf(value).substr(0, out.operand.bytes)));
      return absl::OkStatus();
    }
    if (out.operand.bytes == 0) return absl::OkStatus();
    THUNKRT_ASSIGN_OR_RETURN(
        const auto planned,
        communicator.Plan(problem, absl::StrCat(where(), " of ", uses()[0].shape()), lowering.is_recorded));
    const auto stage = [&](const LaunchArgument& from, const LaunchArgument& to, int64_t bytes, bool enters) {
      return lowering.stream.device().LaunchBuiltin(
          embedded::kCollectiveKernels, "thunkrt_stage_collective", std::min(CeilDiv(bytes, 16), kMostStagingThreads),
          {from, to, BytesOf(bytes), AddressBytes(communicator.marks()), BytesOf(enters)}, kCollectiveKernelNames);
    };
    const bool receives =
        problem.sources.empty() || problem.sources[problem.PlaceOf(communicator.rank()).position] >= 0;
    THUNKRT_ASSIGN_OR_RETURN(Command enter,
                             stage(uses()[0].operand, AddressBytes(planned->operand()), problem.operand_bytes, true));
    THUNKRT_ASSIGN_OR_RETURN(
        Command leave, stage(AddressBytes(receives ? planned->out() : nullptr), out.operand, problem.out_bytes, false));
    AddStaged(lowering, std::move(enter), planned, std::move(leave));
    return absl::OkStatus();
  }

  // With so many ranks.
  absl::StatusOr<CollectiveProblem> Resolve(int ranks) const {
    CollectiveProblem problem{.groups = message_.groups().empty() ? OneGroup(ranks) : std::vector<std::vector<int>>()};
    for (const auto& group : message_.groups()) problem.groups.emplace_back(group.ranks().begin(), group.ranks().end());
    const int members = static_cast<int>(problem.groups[0].size());
    if (const int64_t named = members * std::ssize(problem.groups); named != ranks)
      return Invalid("its groups have ", named, " ranks, but the communicator has ", ranks);
    if (uses().size() == 1) return problem;
    const Shape &operand = uses()[0].shape(), &out = uses()[1].shape();
    problem.kind = static_cast<CollectiveProblem::Kind>(message_.kind());
    problem.reduction = static_cast<CollectiveProblem::Reduction>(message_.reduction());
    problem.type = operand.type == ElementType::kC64    ? ElementType::kF32
                   : operand.type == ElementType::kC128 ? ElementType::kF64
                                                        : operand.type;
    problem.operand_bytes = operand.bytes();
    problem.out_bytes = out.bytes();
    const bool gathers = kind_is(proto::Collective::ALL_GATHER), scatters = kind_is(proto::Collective::REDUCE_SCATTER);
    if (operand.elements() * (gathers ? members : 1) != out.elements() * (scatters ? members : 1)) {
      return Invalid(uses()[0], " is ", operand, " and ", uses()[1], " is ", out, ", but ",
                     gathers ? absl::StrCat("out must have ", members, " times the elements, a part for each rank")
                     : scatters
                         ? absl::StrCat("operand must have ", members, " times the elements, a part for each rank")
                         : "they must have as many elements");
    }
    if (kind_is(proto::Collective::ALL_TO_ALL) && operand.elements() % members != 0)
      return Invalid(uses()[0], " is ", operand, ", which does not split into ", members, " parts");
    THUNKRT_ASSIGN_OR_RETURN(problem.sources, FindSources(members));
    return problem;
  }

 private:
  bool kind_is(proto::Collective::Kind kind) const { return message_.kind() == kind; }

  absl::Status PrepareKernels(Lowering& lowering) const {
    const Operand& out = uses().back().operand;
    if (uses().size() == 1) lowering.Add(MakeFill(out, std::string(out.bytes, '\0')));
    return lowering.stream.device()
        .Builtin(embedded::kCollectiveKernels, "thunkrt_vote", kCollectiveKernelNames)
        .status();
  }

  absl::StatusOr<std::vector<int>> FindSources(int members) const {
    const auto check = [&](std::string_view field, int position) {
      if (position >= 0 && position < members) return absl::OkStatus();
      return Invalid(field, " is ", position, " but must be from 0 to ", members - 1);
    };
    if (kind_is(proto::Collective::BROADCAST)) {
      THUNKRT_RETURN_IF_ERROR(check("root", message_.root()));
      return std::vector<int>(members, message_.root());
    }
    if (!kind_is(proto::Collective::PERMUTE)) return std::vector<int>();
    std::vector<int> sources(members, -1);
    for (int position = 0; message_.has_shift() && position < members; ++position) {
      int64_t source = int64_t{position} - message_.shift();
      if (message_.wrap()) source = (source % members + members) % members;
      if (source >= 0 && source < members) sources[position] = static_cast<int>(source);
    }
    for (const proto::Collective::Pair& pair : message_.pairs()) {
      THUNKRT_RETURN_IF_ERROR(check("a pair's from", pair.from()));
      THUNKRT_RETURN_IF_ERROR(check("a pair's to", pair.to()));
      if (std::exchange(sources[pair.to()], pair.from()) >= 0) return Invalid("two pairs go to ", pair.to());
    }
    return sources;
  }

  const proto::Collective message_;
};

class RendezvousThunk final : public Thunk {
 public:
  RendezvousThunk(std::string where, std::vector<Operand> results)
      : Thunk("rendezvous", std::move(where), {}), results_(std::move(results)) {}

  std::string Describe() const override { return "waits for all ranks"; }
  absl::Span<const CallbackSite> callbacks() const override { return {&site_, 1}; }

  absl::Status Lower(Lowering& lowering) const override {
    if (lowering.only_plans || lowering.communicator->rank_count() == 1) return absl::OkStatus();
    Communicator& communicator = *lowering.communicator;
    const int ranks = communicator.rank_count();
    const CollectiveProblem votes{
        .kind = CollectiveProblem::Kind::kAllGather, .operand_bytes = 1, .out_bytes = ranks, .groups = OneGroup(ranks)};
    THUNKRT_ASSIGN_OR_RETURN(const auto planned,
                             communicator.Plan(votes, "the end of the program", lowering.is_recorded));
    THUNKRT_ASSIGN_OR_RETURN(const StructArgument fail,
                             lowering.mailbox->Connect(communicator.failed_vote(), where(), kRunOperand));
    const auto launch = [&](const std::string& name,
                            absl::Span<const LaunchArgument> arguments) -> absl::StatusOr<Command> {
      THUNKRT_ASSIGN_OR_RETURN(
          auto kernel, lowering.stream.device().Builtin(embedded::kCollectiveKernels, name, kCollectiveKernelNames));
      return MakeLaunch(std::move(kernel), LaunchDimensions(), arguments, /*waits=*/true);
    };
    const std::string marks = AddressBytes(communicator.marks());
    THUNKRT_ASSIGN_OR_RETURN(Command vote,
                             launch("thunkrt_vote", {kRunOperand, marks, AddressBytes(planned->operand())}));
    vote.operands.insert(vote.operands.end(), results_.begin(), results_.end());
    THUNKRT_ASSIGN_OR_RETURN(
        Command count, launch("thunkrt_count_votes", {fail, marks, AddressBytes(planned->out()), BytesOf(ranks)}));
    AddStaged(lowering, std::move(vote), planned, std::move(count));
    return absl::OkStatus();
  }

 private:
  const std::vector<Operand> results_;
  // It stands for the communicator's.
  const CallbackSite site_;
};

// Gives how many ranks they name.
absl::StatusOr<int> CheckGroups(const proto::Collective& collective) {
  std::set<int> ranks;
  for (const proto::Collective::Group& group : collective.groups()) {
    if (group.ranks().empty() || group.ranks_size() != collective.groups(0).ranks_size())
      return Invalid("its groups must be of one size, and not empty");
    for (const int rank : group.ranks()) {
      if (!ranks.insert(rank).second) return Invalid("rank ", rank, " is in its groups twice");
    }
  }
  const int count = static_cast<int>(ranks.size());
  if (count > 0 && (*ranks.begin() != 0 || *ranks.rbegin() != count - 1))
    return Invalid("its groups must have each rank from 0 to ", count - 1);
  return count;
}

absl::Status CheckCollectiveFields(const proto::Collective& collective, ElementType type) {
  using enum ElementType;
  using Message = proto::Collective;
  const bool reduces = collective.kind() == Message::ALL_REDUCE || collective.kind() == Message::REDUCE_SCATTER;
  const bool permutes = collective.kind() == Message::PERMUTE;
  if (!reduces && collective.reduction() != Message::SUM)
    return Invalid("only ALL_REDUCE and REDUCE_SCATTER take a reduction");
  if (collective.kind() != Message::BROADCAST && collective.root() != 0) return Invalid("only BROADCAST takes a root");
  if (!permutes && (collective.has_shift() || !collective.pairs().empty()))
    return Invalid("only PERMUTE takes pairs or a shift");
  if (collective.has_shift() && !collective.pairs().empty()) return Invalid("it has both pairs and a shift");
  if (collective.wrap() && !collective.has_shift()) return Invalid("wrap needs a shift");
  if (IsPacked(type)) return Invalid("it does not take ", Name(type), "; give it a u8 view");
  constexpr ElementType kReducible[] = {kS8, kU8, kS32, kU32, kS64, kU64, kF16, kBF16, kF32, kF64};
  const bool orders = collective.reduction() == Message::MIN || collective.reduction() == Message::MAX;
  if (!reduces || std::ranges::count(kReducible, type) > 0 || (type == kPred && orders) ||
      (IsComplex(type) && collective.reduction() == Message::SUM))
    return absl::OkStatus();
  return Invalid("there is no ", Message::Reduction_Name(collective.reduction()), " of ", Name(type));
}

ThunkOrError MakeCollective(const proto::Thunk& thunk, Scope& scope, std::vector<Thunk::Children>&&) {
  const proto::Collective& collective = thunk.collective();
  std::vector<Use> uses;
  const bool is_number =
      collective.kind() == proto::Collective::RANK || collective.kind() == proto::Collective::RANK_COUNT;
  if (!is_number) {
    THUNKRT_ASSIGN_OR_RETURN(uses.emplace_back(), scope.Find("operand", collective.operand(), Access::kRead));
  }
  THUNKRT_ASSIGN_OR_RETURN(uses.emplace_back(), scope.Find("out", collective.out(), Access::kWrite));
  const Shape& out = uses.back().shape();
  if (is_number && (!collective.operand().empty() || !IsInteger(out.type) || out.elements() != 1 || out.bytes() < 4))
    return Invalid("it takes no operand, and ", uses.back(), " must be one integer of 32 or 64 bits");
  if (uses[0].shape().type != out.type) return Invalid(uses[0], " is ", uses[0].shape(), " but ", uses[1], " is ", out);
  THUNKRT_RETURN_IF_ERROR(CheckCollectiveFields(collective, out.type));
  THUNKRT_ASSIGN_OR_RETURN(const int ranks, CheckGroups(collective));
  auto made = std::make_unique<CollectiveThunk>(std::move(uses), collective);
  if (ranks > 0) THUNKRT_RETURN_IF_ERROR(made->Resolve(ranks).status());
  return made;
}

const ThunkKind kCollectiveKind(proto::Thunk::kCollective, MakeCollective);

}  // namespace

std::unique_ptr<Thunk> MakeRendezvous(std::string where, std::vector<Operand> results) {
  return std::make_unique<RendezvousThunk>(std::move(where), std::move(results));
}

}  // namespace thunkrt
