// An array in one line, for people.
#pragma once

#include <string>

#include "format/host_array.h"

namespace thunkrt::cli {

// A small array in full, as a literal. A large one by its first elements, its range and mean, and any NaNs.
std::string Summarize(const HostArray& array);

}  // namespace thunkrt::cli
