// absl::Status in tests.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <stdexcept>
#include <string_view>

#include "absl/status/statusor.h"

namespace thunkrt::testing {

// The value; an error ends the test as a failure.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

// EXPECT_TRUE(Fails(result, {"part", "of the message"}))
inline ::testing::AssertionResult Fails(const absl::Status& status, std::initializer_list<std::string_view> parts) {
  if (status.ok()) return ::testing::AssertionFailure() << "it succeeded";
  for (const std::string_view part : parts) {
    if (status.message().find(part) == std::string_view::npos) {
      return ::testing::AssertionFailure() << "no \"" << part << "\" in: " << status.message();
    }
  }
  return ::testing::AssertionSuccess();
}
template <typename T>
::testing::AssertionResult Fails(const absl::StatusOr<T>& result, std::initializer_list<std::string_view> parts) {
  return Fails(result.status(), parts);
}

}  // namespace thunkrt::testing
