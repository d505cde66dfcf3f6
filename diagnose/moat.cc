#include "diagnose/moat.h"

#include <algorithm>

#include "base/math.h"
#include "base/status.h"

namespace thunkrt::diagnose {

absl::StatusOr<char*> Moat::Use(int64_t bytes) {
  if (bytes + kMargin > end()) {
    RETURN_IF_ERROR(FindMark().status());
    memory_ = {};
    ASSIGN_OR_RETURN(memory_, stream_.Allocate(RoundUp(bytes, kMargin / 8) + 2 * kMargin));
    RETURN_IF_ERROR(Wipe(-kMargin, 0));
    RETURN_IF_ERROR(Wipe(bytes, end()));
  } else {
    RETURN_IF_ERROR(bytes < used_ ? Wipe(bytes, used_) : Search(used_, bytes));
  }
  used_ = bytes;
  return start();
}

absl::StatusOr<std::optional<int64_t>> Moat::FindMark() {
  if (memory_.bytes() == 0) return mark_;
  RETURN_IF_ERROR(Search(-kMargin, 0));
  RETURN_IF_ERROR(Search(used_, end()));
  return mark_;
}

absl::StatusOr<bool> Moat::IsMarked(int64_t place) {
  if (place < 0 || (place >= used_ && place < end())) RETURN_IF_ERROR(Search(place, place + 1));
  return mark_ == place;
}

absl::Status Moat::Wipe(int64_t from, int64_t to) {
  RETURN_IF_ERROR(stream_.CopyRepeating(clean_, start() + from, to - from));
  return stream_.Wait();
}

absl::Status Moat::Search(int64_t from, int64_t to) {
  for (std::string chunk; from < to && !mark_; from += kChunk) {
    chunk.resize(std::min(kChunk, to - from));
    RETURN_IF_ERROR(stream_.Copy(start() + from, chunk.data(), std::ssize(chunk)));
    RETURN_IF_ERROR(stream_.Wait());
    if (!clean_.starts_with(chunk)) mark_ = from + static_cast<int64_t>(chunk.find_first_not_of(clean_[0]));
  }
  return absl::OkStatus();
}

}  // namespace thunkrt::diagnose
