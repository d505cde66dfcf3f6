// Pieces of program text that many tests share.
#pragma once

#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "tests/support/kernels_source.h"

namespace thunkrt::testing {

inline std::string Declare(std::string_view name, std::string_view type, std::string_view role = "TEMPORARY") {
  return absl::StrCat("buffers { name: '", name, "' type: '", type, "' role: ", role, " }\n");
}

inline std::string View(std::string_view name, std::string_view type, std::string_view of, int64_t offset) {
  return absl::StrCat("buffers { name: '", name, "' type: '", type, "' view { of: '", of, "' offset: ", offset,
                      " } }\n");
}

// Module "k": `source`, or the kernels of kernels.cu.
inline std::string Source(std::string_view source = embedded::kTestKernels) {
  return absl::StrCat("modules { name: 'k' source: '", absl::CEscape(source), "' }\n");
}

// The inside of a Kernel thunk of module "k". `args` is such as "{read: 'x'}, {s32: 4}".
inline std::string Launch(std::string_view name, std::string_view args, std::string_view launch = "grid: 1 block: 1") {
  return absl::StrCat("kernel { module: 'k' name: '", name, "' launch { ", launch, " } args: [", args, "] }");
}

// The same for a kernel that waits, as those of kernels.cu do.
inline std::string Waiting(std::string_view name, std::string_view args, std::string_view launch = "grid: 1 block: 1") {
  std::string text = Launch(name, args, launch);
  return text.insert(text.size() - 1, "waits: true ");
}

// Adds `amount` to the first `n` elements of an s32 buffer.
inline std::string Add(std::string_view buffer, int amount, int n = 1) {
  return Waiting("add", absl::StrCat("{read_write: '", buffer, "'}, {s32: ", n, "}, {s32: ", amount, "}"),
                 absl::StrCat("elements: ", n));
}

inline std::string Fill(std::string_view buffer, std::string_view value) {
  return absl::StrCat("fill { buffer: '", buffer, "' value: '", value, "' }");
}

inline std::string Copy(std::string_view from, std::string_view to) {
  return absl::StrCat("copy { from: '", from, "' to: '", to, "' }");
}

// Each of `thunks` as an entry of `field`.
inline std::string List(std::string_view field, const std::vector<std::string>& thunks) {
  std::string text;
  for (const std::string& thunk : thunks) absl::StrAppend(&text, field, " { ", thunk, " }\n");
  return text;
}

inline std::string Thunks(const std::vector<std::string>& thunks) { return List("thunks", thunks); }

inline std::string For(int64_t count, std::string_view index, const std::vector<std::string>& body) {
  return absl::StrCat("for { count: ", count, " index: '", index, "' ", List("body", body), "}");
}

// A While that makes as many trips as the s32 buffer `left` says.
inline std::string CountedWhile(std::string_view left, std::string_view predicate,
                                const std::vector<std::string>& body) {
  return absl::StrCat(
      "while { ",
      List("condition",
           {Waiting("count_down", absl::StrCat("{read_write: '", left, "'}, {write: '", predicate, "'}"))}),
      "predicate: '", predicate, "' ", List("body", body), "}");
}

inline std::string Conditional(std::string_view index, const std::vector<std::vector<std::string>>& branches) {
  std::string text = absl::StrCat("conditional { index: '", index, "' ");
  for (const auto& branch : branches) absl::StrAppend(&text, "branches { ", List("body", branch), "} ");
  return text + "}";
}

}  // namespace thunkrt::testing
