#include "thunks/sequential.h"

#include "thunks/lowering.h"

namespace thunkrt {
namespace {

class SequentialThunk final : public Thunk {
 public:
  explicit SequentialThunk(std::vector<Children> body) : Thunk({}, std::move(body)) {}

  std::string Describe() const override { return ""; }
  absl::Status Lower(Lowering& lowering) const override { return lowering.Lower(children()[0].thunks); }
};

}  // namespace

ThunkOrError MakeSequential(const proto::Thunk&, Scope&, std::vector<Thunk::Children>&& children) {
  return std::make_unique<SequentialThunk>(std::move(children));
}

}  // namespace thunkrt
