#include "device/host/library/host_libraries.h"

#include "device/host/library/operations.h"

namespace thunkrt {
namespace {

class HostLibraries final : public Libraries {
 public:
  using Libraries::Libraries;

 private:
  absl::Status AddGemm(const GemmProblem& problem, const GemmOperands& operands, const LibraryOptions&,
                       CommandSink& sink) override {
    host::AddGemm(problem, operands, sink);
    return absl::OkStatus();
  }
  absl::Status AddFft(const FftProblem& problem, const FftOperands& operands, const LibraryOptions&,
                      CommandSink& sink) override {
    return host::AddFft(problem, operands, sink);
  }
  absl::Status AddConvolution(const ConvolutionProblem& problem, const ConvolutionOperands& operands,
                              const LibraryOptions&, CommandSink& sink) override {
    host::AddConvolution(problem, operands, sink);
    return absl::OkStatus();
  }
};

}  // namespace

std::unique_ptr<Libraries> MakeHostLibraries(Stream& stream) { return std::make_unique<HostLibraries>(stream); }

}  // namespace thunkrt
