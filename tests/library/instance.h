// A case as part of a program: its buffers, its thunk, seeded data, and the check of what a run leaves.
//
// Each array is a view into an in-out buffer of its own with guard bytes round it, so a check also sees a changed
// operand and a write out of bounds.
#pragma once

#include <string>
#include <vector>

#include "tests/library/table.h"
#include "tests/support/harness.h"

namespace thunkrt::testing {

class Instance {
 public:
  // Instances with different numbers may share a program.
  explicit Instance(const Case& row, int number = 0);

  // The `buffers` entries.
  const std::string& buffers() const { return buffers_; }
  // The text of a proto::Thunk.
  const std::string& thunk() const { return thunk_; }
  // The two as a whole program.
  std::string program() const { return buffers_ + "thunks { " + thunk_ + " }\n"; }

  // A result that is not also read starts as NaN.
  Arrays Inputs(int seed = 0) const;
  // Whether `after` is what running the thunk that many times on `before` gives.
  ::testing::AssertionResult Check(const Arrays& before, const Arrays& after, int times = 1) const;

 private:
  struct View {
    std::string name;
    Shape shape;
    int64_t offset = 0;

    std::string holder() const { return name + "_holder"; }
    Shape holder_shape() const;
    HostArray From(const Arrays& arrays) const;
  };

  double Tolerance() const;

  Case row_;
  int number_;
  // The last is the result.
  std::vector<View> views_;
  std::string buffers_;
  std::string thunk_;
};

}  // namespace thunkrt::testing
