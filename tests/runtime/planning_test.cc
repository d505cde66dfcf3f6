// Ordering, lifetimes and the arena, on bare commands.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "runtime/arena.h"
#include "runtime/dependencies.h"
#include "runtime/lifetimes.h"

namespace thunkrt {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

constexpr int64_t kBytes = 1024;
constexpr int32_t kNoScratch = 100000;

Operand Read(int32_t slot, int64_t offset = 0, int64_t bytes = kBytes) {
  return {.slot = slot, .offset = offset, .bytes = bytes};
}
Operand Write(int32_t slot, int64_t offset = 0, int64_t bytes = kBytes) {
  return Read(slot, offset, bytes).With(Access::kWrite);
}
Command Touch(std::vector<Operand> operands) { return MakeCall(nullptr, std::move(operands)); }
Command Loop(Block body) { return {.action = Command::Repeat{2}, .blocks = {std::move(body)}}; }
Command Branch(Block body) { return {.action = Command::Switch{}, .blocks = {std::move(body)}}; }

Block Ordered(Block commands) {
  const std::vector<Place> places = {{.region = 0}, {.region = 1}};
  Order(absl::MakeSpan(commands), places, /*overlap=*/true);
  return commands;
}

TEST(OrderTest, ReadersOverlapAndAWriterWaitsForThemAll) {
  const Block block =
      Ordered({Touch({Write(0)}), Touch({Read(0)}), Touch({Read(0)}), Touch({Write(0)}), Touch({Write(1)})});
  EXPECT_THAT(block[1].after, ElementsAre(0));
  EXPECT_THAT(block[2].after, ElementsAre(0));
  EXPECT_THAT(block[3].after, UnorderedElementsAre(1, 2));
  EXPECT_THAT(block[4].after, ElementsAre());
}

TEST(OrderTest, ConflictsAreByByte) {
  const Block block = Ordered({Touch({Write(0, 0, 8)}), Touch({Write(0, 8, 8)}), Touch({Read(0, 7, 2)}),
                               Touch({Write(0, 4, 0)}), Touch({Write(0, 0, 7)})});
  EXPECT_THAT(block[1].after, ElementsAre());
  EXPECT_THAT(block[2].after, UnorderedElementsAre(0, 1));
  EXPECT_THAT(block[3].after, ElementsAre());
  EXPECT_THAT(block[4].after, ElementsAre(0));
}

TEST(OrderTest, ALoopTouchesAllThatItsBodyDoes) {
  const Block block =
      Ordered({Touch({Write(0)}), Loop({Touch({Read(0)}), Touch({Write(1)})}), Touch({Read(1), Read(0)})});
  EXPECT_THAT(block[1].after, ElementsAre(0));
  EXPECT_THAT(block[1].blocks[0][1].after, ElementsAre());
  EXPECT_THAT(block[2].after, ElementsAre(1));
}

TEST(OrderTest, BranchesSideBySideAreChainedOnlyInsideALoopOrBranch) {
  const Block pair = {Branch({Touch({Write(0)})}), Touch({Write(1, 0, 8)}), Branch({Touch({Write(1, 8, 8)})})};
  Block outside = Ordered(pair);
  ChainConditionals(absl::MakeSpan(outside));
  EXPECT_THAT(outside[2].after, ElementsAre());
  for (const Command& outer : {Loop(pair), Branch(pair)}) {
    Block inside = Ordered({outer});
    ChainConditionals(absl::MakeSpan(inside));
    EXPECT_THAT(inside[0].blocks[0][1].after, ElementsAre());
    EXPECT_THAT(inside[0].blocks[0][2].after, ElementsAre(0));
  }
}

TEST(OrderTest, ManyPiecesAndManyReadersStayOrderedWithFewEdges) {
  Block block;
  for (int i = 0; i < kBytes; ++i) block.push_back(Touch({Write(0, i, 1)}));
  block.push_back(Touch({Read(0)}));
  block = Ordered(block);
  std::vector<bool> reached(block.size());
  reached.back() = true;
  for (int i = kBytes; i >= 0; --i) {
    EXPECT_TRUE(reached[i]) << i;
    EXPECT_LE(block[i].after.size(), DependencyTracker::kLanes);
    for (const int32_t earlier : block[i].after) reached[earlier] = true;
  }
}

std::pair<int, int> LifetimeOfSlotZero(const Block& commands) {
  const Lifetime lifetime = FindLifetimes(commands, {kBytes}, kNoScratch)[0];
  return {lifetime.begin, lifetime.end};
}

TEST(LifetimeTest, OnlyAWholeUnconditionalWriteEndsWhatALoopCarries) {
  const auto in_loop = [](Command first) {
    return LifetimeOfSlotZero({Loop({Touch({}), std::move(first), Touch({Read(0)}), Touch({})})});
  };
  EXPECT_EQ(in_loop(Touch({Write(0)})), std::pair(2, 3));
  EXPECT_EQ(in_loop(Touch({Write(0, 0, 8)})), std::pair(0, 4));
  EXPECT_EQ(in_loop(Touch({Write(0), Read(0)})), std::pair(0, 4));
  EXPECT_EQ(in_loop(Branch({Touch({Write(0)})})), std::pair(0, 5));
  EXPECT_EQ(in_loop(Loop({Touch({Write(0)})})), std::pair(0, 5));
}

TEST(LifetimeTest, WhatEntersOrLeavesALoopLivesThroughIt) {
  EXPECT_EQ(LifetimeOfSlotZero({Touch({Write(0)}), Loop({Touch({Read(0)}), Touch({})}), Touch({})}), std::pair(0, 3));
  EXPECT_EQ(LifetimeOfSlotZero({Touch({}), Loop({Touch({}), Touch({Write(0)})}), Touch({Read(0)})}), std::pair(1, 4));
}

// `count` chains of ten commands, one chain after another, each command with a temporary of its own.
Block Chains(int count, int64_t bytes) {
  Block block;
  for (int32_t slot = 0; slot < 10 * count; ++slot) {
    block.push_back(Touch({Write(slot, 0, bytes)}));
    if (slot % 10 != 0) block.back().operands.push_back(Read(slot - 1, 0, bytes));
  }
  return block;
}

TEST(ArenaTest, ReusesMemoryAlongAChainButNotBetweenChains) {
  const std::vector<int64_t> sizes(160, kBytes);
  Block block = Chains(16, kBytes);
  const ArenaLayout layout = LayOutArena(block, sizes, kNoScratch, /*compact=*/false);
  EXPECT_EQ(layout.bytes, 16 * 2 * kBytes);
  std::vector<Place> places;
  places.reserve(160);
  for (const int64_t offset : layout.offsets) places.push_back({0, offset});
  Order(absl::MakeSpan(block), places, /*overlap=*/true);
  for (int i = 0; i < 160; ++i) EXPECT_EQ(block[i].after.size(), i % 10 == 0 ? 0 : 1) << i;
  EXPECT_EQ(LayOutArena(block, sizes, kNoScratch, /*compact=*/true).bytes, 2 * kBytes);
}

TEST(ArenaTest, PacksLargeSlotsTightlyAndJoinsFreeNeighbours) {
  constexpr int64_t kLarge = 1 << 30;
  EXPECT_EQ(LayOutArena(Chains(4, kLarge), std::vector<int64_t>(40, kLarge), kNoScratch, false).bytes, 2 * kLarge);
  const Block growing = {Touch({Write(0), Write(1)}), Touch({Write(2)})};
  EXPECT_EQ(LayOutArena(growing, {kLarge, kLarge, 3 * kLarge}, kNoScratch, false).bytes, 3 * kLarge);
}

}  // namespace
}  // namespace thunkrt
