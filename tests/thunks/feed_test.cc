#include <atomic>
#include <thread>

#include "tests/support/harness.h"
#include "tests/support/programs.h"

namespace thunkrt::testing {
namespace {

using ::testing::ElementsAre;

class FeedTest : public ProgramTest {
 protected:
  // Adds 101 to each batch, and passes it on.
  static std::vector<std::string> Step() {
    return {Add("batch", 100, 2), Add("batch", 1, 2), "outfeed { queue: 'out' buffer: 'batch' }"};
  }

  std::unique_ptr<Executor> Counted(int trips) {
    std::vector<std::string> body = Step();
    body.insert(body.begin(), "infeed { queue: 'in' buffer: 'batch' }");
    return Must(Load(Declare("batch", "s32[2]") + Source() + Thunks({For(trips, "", body)})));
  }

  RunOptions Queues() { return {.feeds = {{"in", &in_}, {"out", &out_}}}; }

  FeedQueue in_{2};
  FeedQueue out_{2};
};
ON_EVERY_TARGET(FeedTest);

TEST_P(FeedTest, EachResultArrivesBeforeTheNextBatchIsGiven) {
  const auto executor = Counted(20);
  std::jthread user([&] {
    for (int i = 0; i < 20; ++i) {
      Must(in_.Push(Array<int>("s32[2]", {i, -i})));
      EXPECT_THAT(Values<int>(*Must(out_.Pop())), ElementsAre(101 + i, 101 - i));
    }
  });
  Must(RunOnce(*executor, {}, Queues()));
  // What lies between the feeds is still recorded, once.
  EXPECT_EQ(executor->counters().recordings, recorded() ? 1 : 0);
  EXPECT_EQ(executor->counters().graph_launches, recorded() ? 20 : 0);
  if (recorded()) {
    EXPECT_THAT(executor->host_driven(), ElementsAre(::testing::HasSubstr("body[0] (infeed): a feed waits"),
                                                     ::testing::HasSubstr("body[3] (outfeed)")));
  }
}

TEST_P(FeedTest, ALoopCanRunUntilTheFeedCloses) {
  const auto executor = Must(
      Load(Declare("batch", "s32[2]") + Declare("got", "pred[]") + Source() +
           Thunks({"while { condition { infeed { queue: 'in' buffer: 'batch' received: 'got' } } predicate: 'got' " +
                   List("body", Step()) + "}"})));
  for (const char* batch : {"1", "2"}) Must(in_.Push(Literal("s32[2]", batch)));
  in_.Close();
  Must(RunOnce(*executor, {}, Queues()));
  out_.Close();
  EXPECT_THAT(Values<int>(*Must(out_.Pop())), ElementsAre(102, 102));
  EXPECT_THAT(Values<int>(*Must(out_.Pop())), ElementsAre(103, 103));
  EXPECT_FALSE(Must(out_.Pop()).has_value());
}

TEST_P(FeedTest, AClosedFeedThatRunsDryIsAnError) {
  Must(in_.Push(Literal("s32[2]", "1")));
  in_.Close();
  EXPECT_TRUE(Fails(RunOnce(*Counted(2), {}, Queues()), {"(infeed)", "\"in\" is closed and has run dry"}));
}

TEST_P(FeedTest, RefusesAWrongShapeAMissingQueueAndAClosedOutfeed) {
  const auto executor = Counted(1);
  EXPECT_TRUE(Fails(RunOnce(*executor), {"no queue is given for feed \"in\""}));
  Must(in_.Push(Literal("s32[3]", "1")));
  EXPECT_TRUE(Fails(RunOnce(*executor, {}, Queues()), {"gave s32[3] but the buffer is s32[2]"}));
  Must(in_.Push(Literal("s32[2]", "1")));
  out_.Close();
  EXPECT_TRUE(Fails(RunOnce(*executor, {}, Queues()), {"(outfeed)", "closed"}));
}

TEST_P(FeedTest, ATimeoutEndsTheWaitForAnEmptyOrAFullQueue) {
  const auto executor = Counted(1);
  RunOptions options = Queues();
  options.timeout_seconds = 0.05;
  EXPECT_TRUE(absl::IsDeadlineExceeded(RunOnce(*executor, {}, options).status()));
  for (FeedQueue* queue : {&in_, &out_, &out_}) Must(queue->Push(Literal("s32[2]", "1")));
  EXPECT_TRUE(absl::IsDeadlineExceeded(RunOnce(*executor, {}, options).status()));
}

TEST(FeedQueueTest, AFullQueueHoldsTheProducerBack) {
  FeedQueue queue(1);
  Must(queue.Push(Literal("s32[]", "1")));
  int waits = 0;
  Must(queue.Push(Literal("s32[]", "2"), [&] {
    if (++waits == 3) {
      EXPECT_THAT(Values<int>(*Must(queue.Pop())), ElementsAre(1));
    }
    return absl::OkStatus();
  }));
  EXPECT_EQ(waits, 3);
  EXPECT_THAT(Values<int>(*Must(queue.Pop())), ElementsAre(2));
}

}  // namespace
}  // namespace thunkrt::testing
