// An allocation and the duty to free it.
#pragma once

#include <cstdint>
#include <utility>

#include "absl/functional/any_invocable.h"

namespace thunkrt {

class Memory {
 public:
  Memory() = default;
  Memory(void* data, int64_t bytes, absl::AnyInvocable<void()> release)
      : data_(data), bytes_(bytes), release_(std::move(release)) {}
  Memory(Memory&& other) noexcept { swap(other); }
  Memory& operator=(Memory&& other) noexcept {
    Memory(std::move(other)).swap(*this);
    return *this;
  }
  ~Memory() {
    if (release_) release_();
  }

  void* data() const { return data_; }
  int64_t bytes() const { return bytes_; }

 private:
  void swap(Memory& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    release_.swap(other.release_);
  }

  void* data_ = nullptr;
  int64_t bytes_ = 0;
  absl::AnyInvocable<void()> release_;
};

}  // namespace thunkrt
