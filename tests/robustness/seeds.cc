#include "tests/robustness/seeds.h"

#include <gtest/gtest.h>

#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace thunkrt::testing {
namespace {

int Flag(std::string_view prefix, int value) {
  for (const std::string& argument : ::testing::internal::GetArgvs()) {
    if (std::string_view rest = argument; absl::ConsumePrefix(&rest, prefix)) {
      EXPECT_TRUE(absl::SimpleAtoi(rest, &value));
    }
  }
  return value;
}

}  // namespace

void ForEachSeed(int default_count, const std::function<void(int)>& test) {
  const int first = Flag("--first_program=", 0);
  const int count = Flag("--random_programs=", default_count);
  for (int seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    ASSERT_NO_FATAL_FAILURE(test(seed));
    if ((seed + 1 - first) % 50 == 0) std::cout << "seeds " << first << " to " << seed << " agree\n" << std::flush;
  }
}

}  // namespace thunkrt::testing
