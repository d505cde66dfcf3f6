// The part of a profile that looks inside kernels, which time their own stages when they are compiled for it.
#pragma once

#include "absl/functional/function_ref.h"
#include "diagnose/outline.h"
#include "diagnose/profile.h"
#include "diagnose/variant.h"

namespace thunkrt::diagnose {

// Divides the time of each kernel in `report` that lists stages. If there is one, `run` is asked to run the program
// once.
absl::Status AddStageTimes(Executor& executor, const Outline& outline, absl::FunctionRef<absl::Status(Variant&)> run,
                           ProfileReport& report);

}  // namespace thunkrt::diagnose
