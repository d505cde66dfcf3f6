#include <algorithm>
#include <numeric>

#include "tests/emitter/large_module.h"

namespace thunkrt::testing {
namespace {

using Integers = std::vector<int32_t>;

std::vector<Integers> Expected(const Integers& x) {
  Integers rows(kRows), columns(kColumns), sums(x.size()), counts(100), squares, order(9001), sorted;
  for (size_t i = 0; i < x.size(); ++i) {
    rows[i / kColumns] += x[i];
    columns[i % kColumns] += x[i];
    if (x[i] >= 0 && x[i] < 100) ++counts[x[i]];
    squares.push_back(x[i] * x[i]);
  }
  std::partial_sum(x.begin(), x.end(), sums.begin());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int i) { return x[i]; });
  for (const int i : order) sorted.push_back(x[i]);
  const auto first = [](const Integers& all) { return Integers(all.begin(), all.begin() + 3); };
  return {{sums.back() + 1}, rows, columns, sums, counts, sorted, order, first(sorted), first(order), squares};
}

class LargeTest : public ProgramTest {};
ON_EVERY_TARGET(LargeTest);

TEST_P(LargeTest, ParallelKernelsAgreeWithPlainLoops) {
  Integers x(kRows * kColumns);
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<int>(i * i % 1000003 % 120) - 10;
  const std::vector<Integers> want = Expected(x);
  for (const char* target : {"sm_90", "host"}) {
    const auto executor = Must(Load(Must(Emit(LargeModule(), {.target = target}))));
    const Arrays got = Must(RunOnce(*executor, {{"in0", Array("s32[29,4999]", x)}}));
    for (size_t i = 0; i < want.size(); ++i) {
      EXPECT_TRUE(Values<int32_t>(got.at(absl::StrCat("out", i))) == want[i]) << target << " out" << i;
    }
  }
}

TEST_P(LargeTest, IndicesPast32Bits) {
  if (!on_gpu()) GTEST_SKIP() << "it takes 4 GiB";
  const auto executor = Must(Load(Must(Emit(Hlo(R"(i = s64[4294967299] iota(), iota_dimension=0 n = s64[] constant(251)
      ns = s64[4294967299] broadcast(n), dimensions={} r = s64[4294967299] remainder(i, ns) b = u8[4294967299] convert(r)
      y = u8[3] slice(b), slice={[4294967296:4294967299]} c = u8[1] constant({7}) at = s64[] parameter(0)
      u = u8[4294967299] dynamic-update-slice(b, c, at) z = u8[3] slice(u), slice={[4294967296:4294967299]}
      t = (u8[3], u8[3]) tuple(y, z))")))));
  const Arrays got = Must(RunOnce(*executor, {{"in0", Literal("s64[]", "4294967297")}}));
  EXPECT_EQ(got.at("out0"), Literal("u8[3]", "[123,124,125]"));
  EXPECT_EQ(got.at("out1"), Literal("u8[3]", "[123,7,125]"));
}

}  // namespace
}  // namespace thunkrt::testing
