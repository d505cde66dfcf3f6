// Which seeds a test of random programs tries: --random_programs=2000 and --first_program=500 change them.
#pragma once

#include <functional>

namespace thunkrt::testing {

// Stops at the first seed that fails. It reports progress, so that a hang can be placed.
void ForEachSeed(int default_count, const std::function<void(int)>& test);

}  // namespace thunkrt::testing
