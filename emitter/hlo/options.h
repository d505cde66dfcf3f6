// What the caller decides about turning HLO into a program.
#pragma once

#include <string>

namespace thunkrt {

struct HloOptions {
  // What to tune the kernels for: "sm_90" (or another "sm_NN"), or "host". The program runs on either kind of device.
  std::string target = "sm_90";
  // Lets products and convolutions of default precision use TF32.
  bool allow_tf32 = false;

  // What the emitter does for speed. Results are the same up to rounding.
  bool fuse = true;
  bool fold_epilogues = true;
  bool generate_products = true;
  bool update_in_place = true;
  bool count_loops = true;
};

inline HloOptions WithoutOptimisations(HloOptions options) {
  options.fuse = options.fold_epilogues = options.generate_products = false;
  options.update_in_place = options.count_loops = false;
  return options;
}

}  // namespace thunkrt
