#include "thunks/feed.h"

#include "base/status.h"
#include "thunks/kinds.h"
#include "thunks/lowering.h"

namespace thunkrt {
namespace {

absl::Status CopyAndWait(Stream& stream, const void* from, void* to, int64_t bytes) {
  THUNKRT_RETURN_IF_ERROR(stream.Copy(from, to, bytes));
  return stream.Wait();
}

absl::Status Receive(const Feed& feed, HostSide& host, absl::Span<void* const> operands) {
  void* const received = operands.size() == 3 ? operands[1] : nullptr;
  THUNKRT_ASSIGN_OR_RETURN(const std::optional<HostArray> array,
                           host.queue(feed.name).Pop([&] { return host.CheckStop(); }));
  if (!array && !received)
    return absl::OutOfRangeError(absl::StrCat("feed \"", feed.name, "\" is closed and has run dry"));
  if (array) {
    if (array->shape() != feed.shape) {
      return Invalid("feed \"", feed.name, "\" gave ", array->shape(), " but the buffer is ", feed.shape);
    }
    THUNKRT_RETURN_IF_ERROR(CopyAndWait(host.stream(), array->data(), operands[0], feed.shape.bytes()));
  }
  const bool value = array.has_value();
  return received ? CopyAndWait(host.stream(), &value, received, 1) : absl::OkStatus();
}

absl::Status Send(const Feed& feed, HostSide& host, absl::Span<void* const> operands) {
  THUNKRT_ASSIGN_OR_RETURN(HostArray array, HostArray::Create(feed.shape));
  THUNKRT_RETURN_IF_ERROR(CopyAndWait(host.stream(), operands[0], array.data(), feed.shape.bytes()));
  // A loop that was stopped has left something that is no result.
  THUNKRT_RETURN_IF_ERROR(host.CheckStop());
  return At(absl::StrCat("feed \"", feed.name, "\""),
            host.queue(feed.name).Push(std::move(array), [&] { return host.CheckStop(); }));
}

class FeedThunk final : public Thunk {
 public:
  FeedThunk(std::vector<Use> uses, Feed feed) : Thunk(std::move(uses)), feed_(std::move(feed)) {}

  const Feed& feed() const { return feed_; }

  std::string Describe() const override {
    return absl::StrCat(uses()[0].buffer->name, feed_.is_infeed ? " from" : " to", " queue ", feed_.name);
  }

  absl::Status Lower(Lowering& lowering) const override {
    Command command{.action = Command::HostStep{.run = std::bind_front(feed_.is_infeed ? Receive : Send, feed_),
                                                .reason = "a feed waits for the host"}};
    for (const Use& use : uses()) command.operands.push_back(use.operand);
    command.operands.push_back(kEffectsOperand);
    lowering.Add(std::move(command));
    return absl::OkStatus();
  }

 private:
  Feed feed_;
};

ThunkOrError MakeFeed(const std::string& queue, std::vector<Use> uses, bool is_infeed) {
  if (queue.empty()) return Invalid("it names no queue");
  if (!uses[0].buffer->sized_type.empty()) {
    return Invalid(uses[0], " is ", uses[0].buffer->sized_type, ", but the arrays of a queue have one shape");
  }
  if (const Shape& shape = uses[0].shape(); shape.elements() * BitWidth(shape.type) % 8 != 0) {
    return Invalid(uses[0], " is ", shape, ", but the arrays of a queue must fill whole bytes");
  }
  Feed feed{queue, uses[0].shape(), is_infeed};
  return std::make_unique<FeedThunk>(std::move(uses), std::move(feed));
}

ThunkOrError MakeInfeed(const proto::Thunk& thunk, Scope& scope, std::vector<Thunk::Children>&&) {
  const proto::Infeed& infeed = thunk.infeed();
  const bool may_run_dry = !infeed.received().empty();
  THUNKRT_ASSIGN_OR_RETURN(const Use buffer,
                           scope.Find("buffer", infeed.buffer(), may_run_dry ? Access::kReadWrite : Access::kWrite));
  if (!may_run_dry) return MakeFeed(infeed.queue(), {buffer}, /*is_infeed=*/true);
  THUNKRT_ASSIGN_OR_RETURN(const Use received, scope.Find("received", infeed.received(), Access::kWrite));
  THUNKRT_RETURN_IF_ERROR(CheckScalar(received, {ElementType::kPred}));
  THUNKRT_RETURN_IF_ERROR(CheckDisjoint(received, buffer));
  return MakeFeed(infeed.queue(), {buffer, received}, /*is_infeed=*/true);
}

ThunkOrError MakeOutfeed(const proto::Thunk& thunk, Scope& scope, std::vector<Thunk::Children>&&) {
  THUNKRT_ASSIGN_OR_RETURN(const Use buffer, scope.Find("buffer", thunk.outfeed().buffer(), Access::kRead));
  return MakeFeed(thunk.outfeed().queue(), {buffer}, /*is_infeed=*/false);
}

const ThunkKind kInfeedKind(proto::Thunk::kInfeed, MakeInfeed);
const ThunkKind kOutfeedKind(proto::Thunk::kOutfeed, MakeOutfeed);

}  // namespace

std::optional<Feed> FeedOf(const Thunk& thunk) {
  const auto* feed = dynamic_cast<const FeedThunk*>(&thunk);
  return feed ? std::optional(feed->feed()) : std::nullopt;
}

}  // namespace thunkrt
