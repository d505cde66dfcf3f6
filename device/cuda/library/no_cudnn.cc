// Takes the place of convolution.cc in a build that found no cuDNN headers.

#include "device/cuda/library/backends.h"

namespace thunkrt::cuda {

absl::StatusOr<Search> SearchConvolution(Backend&, const ConvolutionProblem&, const ConvolutionOperands&,
                                         const LibraryOptions&) {
  return absl::UnimplementedError(
      "this build found no cuDNN headers, so it runs convolutions only on the host device; install cuDNN 9 and build "
      "again");
}

}  // namespace thunkrt::cuda
