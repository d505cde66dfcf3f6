// Small modules that each optimisation for speed applies to, at sizes that divide by nothing.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace thunkrt::testing {

// A module whose parameters are the loop's first state, and whose results are its last. `test` and `body` see the state
// as s0, s1, ...; `test` ends in the predicate, and `body` defines n0, n1, .... With `trips`, there is no `test`, and
// `body` also sees the trip number i. In all of them $ stands for `dims`.
struct LoopText {
  std::vector<std::string_view> types;
  std::string_view dims;
  int trips = 0;
  std::string_view test;
  std::string_view body;
  // Other computations.
  std::string_view before;
  // Otherwise the number of trips is the last result.
  bool hides_trips = false;
};
std::string LoopModule(const LoopText& loop);

// Each element takes in its neighbours round a ring, and the trip number.
std::string Stencil(std::string_view dims, int trips);
// The same with slices of the padded array, and with a sum over all of it.
std::string PaddedStencil(int rows, int columns);
// A recurrent cell with two gates, whose product takes each trip's input beside the state.
std::string RecurrentCell(int rows, int width, int trips);
// Shrinks an array until the sum of its squares is small.
std::string Solver(std::string_view dims);

// A vmapped while: each of `members` grows its row of `size` until the largest element is large, and notes that
// element of each trip in a history. `extra` is more of the body, and must define n2 from s2, which is s32[members].
std::string UnevenTrips(int members, int size, std::string_view extra = "n2 = s32[$M] copy(s2)");
// Gradient descent on rows of data, of which all share the weights.
std::string Descent(int rows, int features);

struct Sample {
  std::string name;
  std::string text;
  // The switch that makes the difference, and the thunks with it and without.
  std::string optimisation;
  std::string with, without;
};
std::vector<Sample> Samples();

}  // namespace thunkrt::testing
