// Fill: sets every element of a buffer to one value.
#include "base/status.h"
#include "format/literal.h"
#include "thunks/kinds.h"
#include "thunks/lowering.h"

namespace thunkrt {
namespace {

class FillThunk final : public Thunk {
 public:
  FillThunk(const Use& buffer, std::string text, std::string_view pattern)
      : Thunk({buffer}), text_(std::move(text)), pattern_(pattern) {}

  std::string Describe() const override { return absl::StrCat(uses()[0].buffer->name, " = ", text_); }

  absl::Status Lower(Lowering& lowering) const override {
    if (uses()[0].operand.bytes > 0) lowering.Add(MakeFill(uses()[0].operand, pattern_));
    return absl::OkStatus();
  }

 private:
  std::string text_;
  std::string pattern_;
};

ThunkOrError MakeFillThunk(const proto::Thunk& thunk, Scope& scope, std::vector<Thunk::Children>&&) {
  THUNKRT_ASSIGN_OR_RETURN(const Use buffer, scope.Find("buffer", thunk.fill().buffer(), Access::kWrite));
  THUNKRT_ASSIGN_OR_RETURN(const HostArray value,
                           At("value", ParseLiteral(thunk.fill().value(), Shape{buffer.shape().type})));
  // A literal's one value is repeated through all of a packed scalar's byte.
  return std::make_unique<FillThunk>(buffer, thunk.fill().value(), value.bytes());
}

const ThunkKind kFillKind(proto::Thunk::kFill, MakeFillThunk);

}  // namespace
}  // namespace thunkrt
