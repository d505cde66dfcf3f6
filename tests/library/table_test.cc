// The table against the reference, in every setting that a thunk can find itself in.

#include "tests/library/table.h"

#include "absl/strings/str_replace.h"
#include "tests/library/instance.h"

namespace thunkrt::testing {
namespace {

class TableTest : public ProgramTest {
 protected:
  void RunEach(const std::vector<Case>& cases, const LibraryOptions& libraries = {}) {
    ASSERT_FALSE(cases.empty());
    for (const Case& row : cases) {
      const Instance instance(row);
      const Arrays inputs = instance.Inputs();
      const absl::StatusOr<Arrays> results =
          Run(instance.program(), inputs, {.stream = stream(), .libraries = libraries});
      EXPECT_TRUE(results.ok() ? instance.Check(inputs, *results)
                               : ::testing::AssertionFailure() << results.status() << " in " << instance.thunk());
    }
  }

  // A While of two trips round a Conditional, whose first branch is a For of two and whose second runs the thunk once.
  void RunInLoopsAndBranches(const std::string& kind) {
    constexpr std::string_view kThunks = R"(
      buffers { name: "go" type: "pred[]" }
      buffers { name: "again" type: "pred[]" }
      thunks { fill { buffer: "go" value: "true" } }
      thunks { fill { buffer: "again" value: "true" } }
      thunks { while {
        predicate: "go"
        body { conditional {
          index: "again"
          branches { body { for { count: 2 body { THUNK } } } }
          branches { body { THUNK } }
        } }
        body { copy { from: "again" to: "go" } }
        body { fill { buffer: "again" value: "false" } }
      } })";
    for (const Case& row : WrittenCases(kind)) {
      const Instance instance(row);
      const auto executor = Must(
          Load(instance.buffers() + absl::StrReplaceAll(kThunks, {{"THUNK", instance.thunk()}}), {.stream = stream()}));
      const Arrays inputs = instance.Inputs();
      EXPECT_TRUE(instance.Check(inputs, Must(RunOnce(*executor, inputs)), /*times=*/3));
      if (recorded()) {
        EXPECT_EQ(executor->counters().graph_launches, 1) << instance.thunk();
        EXPECT_THAT(executor->host_driven(), ::testing::IsEmpty());
      }
    }
  }

  // Three thunks that share a plan and may overlap, run on one set of buffers, then on another, then on the first.
  void RunSideBySideAndRebound(const std::string& kind) {
    for (const Case& row : WrittenCases(kind)) {
      const Instance instances[] = {Instance(row, 0), Instance(row, 1), Instance(row, 2)};
      const auto executor =
          Must(Load(instances[0].program() + instances[1].program() + instances[2].program(), {.stream = stream()}));
      Arguments sets[] = {Must(Arguments::Allocate(*executor)), Must(Arguments::Allocate(*executor))};
      for (int run = 0; run < 3; ++run) {
        Arguments& arguments = sets[run % 2];
        Arrays inputs, results;
        for (const Instance& instance : instances) inputs.merge(instance.Inputs(/*seed=*/run));
        for (const auto& [name, array] : inputs) Must(arguments.Set(name, array));
        Must(executor->Run(arguments.bindings()));
        Must(executor->Wait());
        for (const auto& [name, array] : inputs) results.emplace(name, Must(arguments.Get(name)));
        for (const Instance& instance : instances) EXPECT_TRUE(instance.Check(inputs, results)) << "run " << run;
      }
    }
  }

  // One for all rows, so that the libraries' handles are made once.
  std::shared_ptr<Stream> stream() { return stream_ ? stream_ : stream_ = Must(device()->CreateStream()); }

 private:
  std::shared_ptr<Stream> stream_;
};
ON_EVERY_TARGET(TableTest);

#define TABLE_TESTS(Name, kind)                                                                        \
  TEST_P(TableTest, Name) { RunEach(WrittenCases(kind)); }                                             \
  TEST_P(TableTest, Name##Mixtures) { RunEach(RandomCases(kind)); }                                    \
  TEST_P(TableTest, Name##InLoopsAndBranches) { RunInLoopsAndBranches(kind); }                         \
  TEST_P(TableTest, Name##SideBySideAndRebound) { RunSideBySideAndRebound(kind); }                     \
  TEST_P(TableTest, Name##Tuned) { RunEach(WrittenCases(kind), {.tune = true, .tune_seconds = 0.1}); } \
  TEST_P(TableTest, Name##Deterministic) { RunEach(WrittenCases(kind), {.deterministic = true}); }

TABLE_TESTS(Gemm, "gemm")
TABLE_TESTS(Fft, "fft")
TABLE_TESTS(Convolution, "convolution")

}  // namespace
}  // namespace thunkrt::testing
