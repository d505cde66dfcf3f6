#include "launch/launch_dimensions.h"

#include "tests/support/status.h"

namespace thunkrt::testing {
namespace {

const DeviceLimits kDevice{.multiprocessors = 132};
const KernelLimits kLight{.occupancy = [](int64_t threads, int64_t) { return std::min<int64_t>(32, 2048 / threads); }};

absl::StatusOr<LaunchDimensions> Choose(const LaunchRequest& request, const KernelLimits& kernel = kLight) {
  return ChooseLaunch(request, kDevice, kernel);
}

TEST(DerivedLaunch, CoversTheElementsWithWholeWarpsAndNoSpareBlock) {
  for (const int64_t elements : {1, 31, 32, 33, 255, 256, 257, 1000, 65536, 1000003}) {
    const LaunchDimensions launch = Must(Choose({.elements = elements}));
    EXPECT_EQ(launch.block[0] % 32, 0) << elements;
    EXPECT_LT(launch.block[0], elements + 32) << elements;
    EXPECT_GE(launch.grid[0] * launch.block[0], elements);
    EXPECT_LT((launch.grid[0] - 1) * launch.block[0], elements);
  }
}

TEST(DerivedLaunch, NoElementsLaunchNothing) { EXPECT_TRUE(Must(Choose({.elements = 0})).empty()); }

TEST(DerivedLaunch, DividesByElementsPerThread) {
  EXPECT_EQ(Must(Choose({.elements = 4097, .elements_per_thread = 4})).ToString(), "grid 5 block 256");
}

TEST(DerivedLaunch, CountsPast32Bits) {
  EXPECT_EQ(Must(Choose({.elements = 4294967299})).ToString(), "grid 16777217 block 256");
  EXPECT_TRUE(Fails(Choose({.elements = INT64_MAX}), {"2147483647", "raise elements_per_thread"}));
}

TEST(DerivedLaunch, TakesTheBlockThatKeepsMostThreadsResident) {
  const KernelLimits heavy{.max_threads_per_block = 384,
                           .occupancy = [](int64_t threads, int64_t) { return 384 / threads; }};
  EXPECT_EQ(Must(Choose({.elements = 1 << 20}, heavy)).block[0], 128);
  const KernelLimits one_block{.occupancy = [](int64_t, int64_t) { return 1; }};
  EXPECT_EQ(Must(Choose({.elements = 1 << 20}, one_block)).block[0], 1024);
}

TEST(DerivedLaunch, ResidentIsWhatFitsOrWhatIsNeeded) {
  EXPECT_EQ(Must(Choose({.cooperative = true, .resident = true})).ToString(), "grid 1056 block 256 cooperative");
  EXPECT_EQ(Must(Choose({.block = Dim3{512, 1, 1}, .elements = 2000, .resident = true})).grid[0], 4);
}

TEST(DerivedLaunch, RoundsUpToWholeClusters) {
  EXPECT_EQ(Must(Choose({.cluster = {4, 1, 1}, .elements = 1280})).ToString(), "grid 8 block 256 cluster 4");
}

TEST(ExplicitLaunch, IsKept) {
  EXPECT_EQ(Must(Choose({.grid = Dim3{4, 3, 2}, .block = Dim3{8, 8, 1}, .shared_bytes = 100000})).ToString(),
            "grid 4x3x2 block 8x8 shared 100000");
}

TEST(ExplicitLaunch, PastALimitNamesAxisValueAndLimit) {
  EXPECT_TRUE(Fails(Choose({.grid = Dim3{1, 65536, 1}, .block = kOne}), {"grid y is 65536", "65535"}));
  EXPECT_TRUE(Fails(Choose({.grid = kOne, .block = Dim3{1, 1, 65}}), {"block z is 65", "64"}));
  EXPECT_TRUE(Fails(Choose({.grid = kOne, .block = Dim3{64, 32, 1}}), {"2048 threads", "1024"}));
  EXPECT_TRUE(Fails(Choose({.grid = kOne, .block = Dim3{512, 1, 1}}, {.max_threads_per_block = 256}),
                    {"launch bounds", "256"}));
  EXPECT_TRUE(Fails(Choose({.grid = kOne, .block = kOne, .shared_bytes = 232448}, {.static_shared_bytes = 4}),
                    {"4 static", "232448"}));
  EXPECT_TRUE(Fails(Choose({.grid = Dim3{6, 1, 1}, .block = kOne, .cluster = {4, 1, 1}}), {"cluster x is 4", "6"}));
  EXPECT_TRUE(Fails(Choose({.grid = Dim3{16, 1, 1}, .block = kOne, .cluster = {16, 1, 1}}), {"16 blocks", "8"}));
  EXPECT_TRUE(Fails(Choose({.grid = Dim3{265, 1, 1}, .block = Dim3{1024, 1, 1}, .cooperative = true}), {"265", "264"}));
}

TEST(LaunchRequest, RefusesContradictions) {
  EXPECT_TRUE(Fails(Choose({}), {"needs a grid and a block"}));
  EXPECT_TRUE(Fails(Choose({.grid = kOne, .block = kOne, .elements = 4}), {"one or the other"}));
  EXPECT_TRUE(Fails(Choose({.grid = kOne, .block = Dim3{0, 1, 1}}), {"block x is 0"}));
  EXPECT_TRUE(Fails(Choose({.block = Dim3{16, 16, 1}, .elements = 4}), {"one-dimensional", "16x16"}));
  EXPECT_TRUE(Fails(Choose({.elements = -1}), {"negative"}));
  EXPECT_TRUE(Fails(Choose({.elements = 1, .elements_per_thread = 0}), {"at least 1"}));
}

}  // namespace
}  // namespace thunkrt::testing
