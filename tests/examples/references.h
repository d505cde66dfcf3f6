// The examples' answers in double precision, by other methods than theirs where there is one. Grids are row-major.
#pragma once

#include <vector>

namespace thunkrt::testing {

using Grid = std::vector<double>;

// Takes all steps at once, in Fourier space.
Grid HeatReference();
Grid SpectralReference();
// Solves centre * x - (its four neighbours) = b on a square with zero edges, by over-relaxation.
Grid SolveStencil(double centre, const Grid& b);

}  // namespace thunkrt::testing
