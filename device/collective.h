// A collective as one rank sees it, and the library that carries it out: NCCL, or threads on the host device.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/poll.h"
#include "device/command.h"
#include "device/memory.h"
#include "format/element_type.h"

namespace thunkrt {

// How the error starts when ranks wait for one another in different collectives.
inline constexpr std::string_view kRanksDisagree = "the ranks disagree";

// How the one starts that a rank gets from another.
inline constexpr std::string_view kFailedElsewhere = "the run was stopped: rank ";

// The same on all ranks. The enums are in the order of proto::Collective's.
struct CollectiveProblem {
  enum class Kind : uint8_t { kAllReduce, kAllGather, kReduceScatter, kAllToAll, kBroadcast, kPermute };
  enum class Reduction : uint8_t { kSum, kProduct, kMin, kMax };
  struct Place {
    int group = 0;
    int position = 0;
  };

  Kind kind = Kind::kAllReduce;
  Reduction reduction = Reduction::kSum;
  // Of a reduction: a byte, a float, or an integer of 32 or 64 bits.
  ElementType type = ElementType::kU8;
  int64_t operand_bytes = 0;
  int64_t out_bytes = 0;
  // Of one size, with each rank in exactly one.
  std::vector<std::vector<int>> groups;
  // For a broadcast or a permutation: for each position in a group, the one that it receives from, or -1.
  std::vector<int> sources;

  Place PlaceOf(int rank) const;
  bool reduces() const { return kind == Kind::kAllReduce || kind == Kind::kReduceScatter; }
  uint64_t Hash() const;
};

// One collective of a program, between memory that does not move.
struct CollectiveSite {
  CollectiveProblem problem;
  const void* operand = nullptr;
  void* out = nullptr;
  // For errors.
  std::string description;
  // The same on all ranks, and different for each site.
  uint64_t number = 0;
};

// One rank's link to the others. Poll() and Abort() may be called from any thread, and the rest from one at a time.
// A call that takes a StopCheck is made by all ranks, and waits for them until that gives an error.
class CollectiveLibrary {
 public:
  virtual ~CollectiveLibrary() = default;

  // At the start, and again after Abort(). Ranks of one process that connect together give one `generation`.
  virtual absl::Status Connect(int64_t generation, StopCheck check_stop) = 0;
  // Gives every rank's bytes, in order. All give as many.
  virtual absl::StatusOr<std::string> Exchange(std::string_view mine, StopCheck check_stop) = 0;
  // The operation takes no operands, and serves until Abort(). With `record`, Unimplemented says why it cannot be.
  virtual absl::StatusOr<std::shared_ptr<Operation>> Plan(const CollectiveSite& site, bool record,
                                                          StopCheck check_stop) = 0;
  // For the operands of sites.
  virtual absl::StatusOr<Memory> Allocate(int64_t bytes) = 0;
  // Until the result is dropped, no clean-up in the background stalls the threads of this process.
  virtual std::shared_ptr<void> HoldStalls() { return nullptr; }

  // A failure that the library has noticed by itself.
  virtual absl::Status Poll() = 0;
  // Makes this rank's collectives end, now and later, with no error and unspecified results. It does not wait.
  virtual void Abort() = 0;
};

}  // namespace thunkrt
