// Ranks that fail or disagree. tests/python/test_distributed.py has the results of each kind.
#include <thread>

#include "device/host/host_collectives.h"
#include "device/registry.h"
#include "tests/support/harness.h"

namespace thunkrt::testing {
namespace {

// Sums x over the ranks for as long as `trips` lasts, and then asserts `fine`.
constexpr std::string_view kSumming = R"(
  buffers { name: "x" type: "u32[]" role: IN_OUT }
  buffers { name: "trips" type: "s64[]" role: INPUT }
  buffers { name: "fine" type: "pred[]" role: INPUT }
  thunks { for { count_from: "trips" count: 1000000000000 body { collective { operand: "x" out: "x" } } } }
  thunks { assert { predicate: "fine" message: "it is not fine" } })";

class CollectiveTest : public ProgramTest {
 protected:
  // Three on the host device, and otherwise one on each GPU.
  void Connect(double timeout_seconds = 60) {
    devices_.assign(on_gpu() ? 0 : 3, device());
    for (const DeviceDescription& gpu : on_gpu() ? ListDevices().devices : std::vector<DeviceDescription>()) {
      if (gpu.platform != "host") devices_.push_back(Must(SharedDevice(gpu.id())));
    }
    ranks_ = Must(CreateCommunicators(devices_, {timeout_seconds}));
  }

  std::vector<absl::Status> OnEach(absl::FunctionRef<absl::Status(int)> work) const {
    std::vector<absl::Status> results(ranks_.size());
    ForEachRank(count(), [&](int rank) { return results[rank] = work(rank); }).IgnoreError();
    return results;
  }

  std::vector<absl::Status> LoadEach(absl::FunctionRef<std::string(int)> text) {
    executors_.resize(ranks_.size());
    return OnEach([&](int rank) -> absl::Status {
      THUNKRT_ASSIGN_OR_RETURN(const auto program, Program::FromText(text(rank) + " version: 1"));
      THUNKRT_ASSIGN_OR_RETURN(const auto executable, Executable::Load(program, devices_[rank]));
      THUNKRT_ASSIGN_OR_RETURN(executors_[rank],
                               Executor::Create(executable, {.mode = GetParam().mode, .communicator = ranks_[rank]}));
      return absl::OkStatus();
    });
  }

  void LoadSumming() {
    for (const absl::Status& status : LoadEach([](int) { return std::string(kSumming); })) Must(status);
  }

  absl::StatusOr<Arrays> Sum(int rank, int64_t trips, bool fine = true, const RunOptions& options = {}) const {
    return RunOnce(*executors_[rank],
                   {{"x", Literal("u32[]", "1")},
                    {"trips", Array<int64_t>("s64[]", {trips})},
                    {"fine", Literal("pred[]", fine ? "true" : "false")}},
                   options);
  }

  void ExpectANewRunToWork() const {
    const std::vector<absl::Status> results = OnEach([&](int rank) -> absl::Status {
      THUNKRT_ASSIGN_OR_RETURN(const Arrays sums, Sum(rank, 2));
      EXPECT_THAT(Values<uint32_t>(sums.at("x")), ::testing::ElementsAre(count() * count()));
      return absl::OkStatus();
    });
    EXPECT_THAT(results, ::testing::Each(absl::OkStatus()));
  }

  int count() const { return static_cast<int>(ranks_.size()); }

  std::vector<std::shared_ptr<Device>> devices_;
  std::vector<std::shared_ptr<Communicator>> ranks_;
  std::vector<std::unique_ptr<Executor>> executors_;
};
ON_EVERY_TARGET(CollectiveTest);

TEST_P(CollectiveTest, ARankThatStopsEndsTheRunOnAllAndANewRunWorks) {
  Connect();
  LoadSumming();
  for (const std::string how : {"timeout", "cancel", "assert", "refusal"}) {
    const std::vector<absl::Status> results = OnEach([&](int rank) {
      const int64_t trips = how == "assert" ? 3 : 1'000'000'000'000;
      if (rank > 0) return Sum(rank, trips).status();
      if (how == "refusal") return executors_[0]->Run({});
      const std::jthread canceller([&](const std::stop_token& done) {
        for (; how == "cancel" && !done.stop_requested(); executors_[0]->Cancel())
          std::this_thread::sleep_for(std::chrono::milliseconds(50));
      });
      return Sum(0, trips, how != "assert", {.timeout_seconds = how == "timeout" ? 0.05 : 60}).status();
    });
    ASSERT_FALSE(results[0].ok()) << how;
    for (int rank = 1; rank < count(); ++rank)
      EXPECT_TRUE(Fails(results[rank], {"rank 0 failed", std::string(results[0].message())})) << how;
    ExpectANewRunToWork();
  }
}

TEST_P(CollectiveTest, ARankThatStaysAwayIsATimeoutAndItsLateRunFails) {
  Connect(/*timeout_seconds=*/on_gpu() ? 20 : 3);
  if (count() == 1) GTEST_SKIP() << "there is one GPU";
  LoadSumming();
  ExpectANewRunToWork();
  const auto without_first = OnEach([&](int rank) { return rank == 0 ? absl::OkStatus() : Sum(rank, 1).status(); });
  for (int rank = 1; rank < count(); ++rank)
    EXPECT_TRUE(Fails(without_first[rank], {"for the others in a collective"}));
  EXPECT_TRUE(Fails(Sum(0, 1), {"failed"}));
  ExpectANewRunToWork();
}

TEST_P(CollectiveTest, RanksInOtherProcessesFailTheLoadsThatOneWithdrewFrom) {
  if (on_gpu()) GTEST_SKIP() << "host devices stand for the processes";
  Connect();
  auto libraries = host::MakeCollectives(devices_);
  for (int rank = 0; rank < count(); ++rank)
    ranks_[rank] = Must(Communicator::Create(device(), rank, count(), std::move(libraries[rank]), nullptr, {}));
  const auto executable =
      Must(Executable::Load(Must(Program::FromText(absl::StrCat(kSumming, " version: 1"))), device()));
  executors_.resize(count());
  const auto results = OnEach([&](int rank) -> absl::Status {
    for (int load = 0; load < 2; ++load) {
      if (rank == 1) {
        ranks_[rank]->Withdraw(absl::AbortedError("no file"));
      } else {
        EXPECT_TRUE(Fails(Executor::Create(executable, {.communicator = ranks_[rank]}), {"failed on another rank"}));
      }
    }
    THUNKRT_ASSIGN_OR_RETURN(executors_[rank], Executor::Create(executable, {.communicator = ranks_[rank]}));
    return absl::OkStatus();
  });
  ASSERT_THAT(results, ::testing::Each(absl::OkStatus()));
  ExpectANewRunToWork();
}

TEST_P(CollectiveTest, RanksThatDisagreeAreToldSo) {
  Connect();
  if (count() == 1) GTEST_SKIP() << "there is one GPU";
  const auto differs = [](int rank) {
    return absl::StrCat(kSumming, "thunks { fill { buffer: 'x' value: '", rank / 2, "' } }");
  };
  if (count() > 2) {
    for (const absl::Status& status : LoadEach(differs))
      EXPECT_TRUE(Fails(status, {"ranks 0 and 2 were given different programs"}));
  }
  LoadSumming();
  if (on_gpu()) return;
  for (const absl::Status& status : OnEach([&](int rank) { return Sum(rank, rank == 1 ? 1 : 2).status(); }))
    EXPECT_TRUE(
        Fails(status, {"the ranks disagree", "thunks[0].body[0] (collective) of u32[]", "the end of the program"}));
  ExpectANewRunToWork();
}

TEST_P(CollectiveTest, SaysWhatIsWrong) {
  const auto with = [](std::string_view fields) {
    return absl::StrCat(
        "buffers { name: 'x' type: 's16[4]' role: INPUT } buffers { name: 'y' type: 's16[4]' role: OUTPUT }",
        "thunks { collective { operand: 'x' out: 'y' ", fields, " } }");
  };
  const std::pair<const char*, const char*> mistakes[] = {
      {"", "there is no SUM of s16"},
      {"kind: BROADCAST", "needs a communicator"},
      {"kind: ALL_GATHER groups { ranks: [0, 1] }", "out must have 2 times the elements"},
      {"kind: ALL_TO_ALL groups { ranks: [0, 1, 2] }", "does not split into 3 parts"},
      {"kind: BROADCAST root: 2 groups { ranks: [0, 1] }", "root is 2 but must be from 0 to 1"},
      {"kind: BROADCAST groups { ranks: [0, 2] }", "each rank from 0 to 1"},
      {"kind: BROADCAST groups { ranks: [0, 1] } groups { ranks: 2 }", "of one size"},
      {"kind: PERMUTE groups { ranks: [0, 1] } pairs { to: 1 } pairs { from: 1 to: 1 }", "two pairs go to 1"},
      {"kind: BROADCAST shift: 1", "only PERMUTE"},
      {"kind: RANK", "takes no operand"}};
  for (const auto& [fields, cause] : mistakes) EXPECT_TRUE(Fails(Load(with(fields)), {cause}));
  Connect();
  for (const absl::Status& status : LoadEach([&](int) { return with("kind: BROADCAST root: 99"); }))
    EXPECT_TRUE(Fails(status, {"root is 99"}));
}

}  // namespace
}  // namespace thunkrt::testing
