#include "device/cuda/deferred_cleanup.h"

#include <future>

#include "gtest/gtest.h"

namespace thunkrt::cuda {
namespace {

TEST(DeferredCleanupTest, AHoldKeepsBackThoseThatStallHoweverMuchPilesUp) {
  std::shared_ptr<void> hold = HoldStalls();
  std::promise<void> promise;
  const std::future<void> done = promise.get_future();
  AddCleanup([promise = std::move(promise)]() mutable { promise.set_value(); }, /*stalls=*/true, int64_t{1} << 40);
  EXPECT_EQ(done.wait_for(std::chrono::milliseconds(100)), std::future_status::timeout);
  hold = nullptr;
  EXPECT_EQ(done.wait_for(std::chrono::seconds(60)), std::future_status::ready);
}

}  // namespace
}  // namespace thunkrt::cuda
