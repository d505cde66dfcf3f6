// Gives a captured library call new addresses without calling the library again, which takes some 80 us.
//
// Two captures of the call at different addresses show which words of its nodes' parameters hold an operand's address.
// That is trusted only if the captures differ in nothing else, and only for operands that moved between them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "device/command.h"
#include "device/cuda/capture.h"

namespace thunkrt::cuda {

class Relocation {
 public:
  // The nodes have been changed from `before` to `now`, which are of the same shape.
  void Learn(const Capture& before, const Addresses& old_addresses, const Capture& now, const Addresses& addresses);

  // Whether Apply() may be called.
  bool Covers(const Addresses& addresses) const;
  // `capture` is the last one learnt from, and `nodes` its copies.
  absl::Status Apply(const Capture& capture, const Addresses& addresses, CUgraphExec exec,
                     absl::Span<const CUgraphNode> nodes) const;

 private:
  struct Word {
    size_t node, offset, operand;
  };

  bool Compare(const std::vector<Capture::Image>& images, const Addresses& addresses);

  // Of the last capture. Empty if nothing is known.
  Addresses addresses_;
  std::vector<Capture::Image> images_;
  // By operand, once it has been seen to move: the first of those that moved as far, to which their words are credited.
  std::vector<size_t> leaders_;
  std::vector<Word> words_;
};

}  // namespace thunkrt::cuda
