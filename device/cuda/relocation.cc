#include "device/cuda/relocation.h"

#include <algorithm>
#include <cstring>

namespace thunkrt::cuda {
namespace {

// A library may choose its kernels by an address's low bits.
constexpr int64_t kRelocationStep = kMaxAlignment;
constexpr size_t kUnknown = SIZE_MAX;

uint64_t WordAt(const std::string& bytes, size_t offset) {
  uint64_t word = 0;
  std::memcpy(&word, &bytes[offset], sizeof word);
  return word;
}

uint64_t Distance(const void* from, const void* to) {
  return reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from);
}

}  // namespace

void Relocation::Learn(const Capture& before, const Addresses& old_addresses, const Capture& now,
                       const Addresses& addresses) {
  if (addresses_.empty()) {
    addresses_ = old_addresses;
    images_ = before.Images();
    leaders_.assign(addresses.size(), kUnknown);
  }
  std::vector<Capture::Image> images = now.Images();
  if (!Compare(images, addresses)) {
    leaders_.assign(addresses.size(), kUnknown);
    words_.clear();
  }
  addresses_ = addresses;
  images_ = std::move(images);
}

bool Relocation::Compare(const std::vector<Capture::Image>& images, const Addresses& addresses) {
  const auto moved = [&](size_t operand) { return Distance(addresses_[operand], addresses[operand]); };
  // What was learnt of a group holds only while it stays together.
  const std::vector<size_t> leaders = leaders_;
  for (size_t operand = 0; operand < addresses.size(); ++operand) {
    if (moved(operand) != 0) std::ranges::replace(leaders_, leaders[operand], kUnknown);
  }
  std::erase_if(words_, [&](const Word& word) { return leaders_[word.operand] == kUnknown; });
  const auto first_moved_by = [&](uint64_t distance) {
    size_t operand = 0;
    while (operand < addresses.size() && moved(operand) != distance) ++operand;
    return operand;
  };
  for (size_t node = 0; node < images.size(); ++node) {
    const std::string &was = images_[node].bytes, &is = images[node].bytes;
    if (!images[node].is_whole || !images_[node].is_whole || was.size() != is.size()) return false;
    for (size_t offset = 0; offset < is.size(); offset += sizeof(uint64_t)) {
      const uint64_t change = WordAt(is, offset) - WordAt(was, offset);
      if (change == 0) continue;
      const size_t leader = first_moved_by(change);
      if (leader == addresses.size()) return false;
      words_.push_back({node, offset, leader});
    }
  }
  for (size_t operand = 0; operand < addresses.size(); ++operand) {
    if (moved(operand) == 0) continue;
    if (moved(operand) % kRelocationStep != 0) return false;
    leaders_[operand] = first_moved_by(moved(operand));
  }
  for (size_t operand = 0; operand < addresses.size(); ++operand) {
    const size_t leader = leaders_[operand];
    const auto is_own = [&](const Word& word) {
      return word.operand == leader &&
             (std::ranges::count(leaders_, leader) == 1 ||
              WordAt(images[word.node].bytes, word.offset) == Distance(nullptr, addresses[operand]));
    };
    // An address that is in no parameter has gone somewhere out of sight.
    if (leader != kUnknown && std::ranges::none_of(words_, is_own)) return false;
  }
  return true;
}

bool Relocation::Covers(const Addresses& addresses) const {
  const auto moved = [&](size_t operand) { return Distance(addresses_[operand], addresses[operand]); };
  for (size_t operand = 0; operand < addresses_.size(); ++operand) {
    const size_t leader = leaders_[operand];
    if (moved(operand) != (leader == kUnknown ? 0 : moved(leader)) || moved(operand) % kRelocationStep != 0)
      return false;
  }
  return !words_.empty();
}

absl::Status Relocation::Apply(const Capture& capture, const Addresses& addresses, CUgraphExec exec,
                               absl::Span<const CUgraphNode> nodes) const {
  for (size_t node = 0; node < nodes.size(); ++node) {
    if (std::ranges::count(words_, node, &Word::node) == 0) continue;
    Capture::Image image = images_[node];
    for (const Word& word : words_) {
      if (word.node != node) continue;
      const uint64_t value =
          WordAt(image.bytes, word.offset) + Distance(addresses_[word.operand], addresses[word.operand]);
      std::memcpy(&image.bytes[word.offset], &value, sizeof value);
    }
    THUNKRT_RETURN_IF_ERROR(capture.Update(exec, nodes[node], node, std::move(image)));
  }
  return absl::OkStatus();
}

}  // namespace thunkrt::cuda
