// An executor's specializations: one for a program with fixed sizes, or else one for each combination that it has met.
#pragma once

#include <cstdint>
#include <list>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "device/mailbox.h"
#include "runtime/counters.h"
#include "runtime/run_order.h"
#include "runtime/specialization.h"

namespace thunkrt {

class SpecializationCache {
 public:
  // `order` outlives it, and has the stream that they are made on.
  SpecializationCache(const Executable& executable, ExecutorOptions options, RunOrder& order);

  // Once. Makes those for the largest sizes and Program::corners(), which between them load the kernels that the others
  // need. `stream` lends its libraries to a program with fixed sizes.
  absl::Status Start(Stream& stream);

  // Valid until the next call. It allocates nothing for sizes that are kept. New ones may wait for earlier runs, until
  // `check_stop` gives an error.
  absl::StatusOr<Specialization*> Find(const Sizes& sizes, Counters& counters, StopCheck check_stop);
  bool Has(const Sizes& sizes) const;
  // It is never dropped.
  Specialization& largest() const { return *largest_; }
  // Null if the only one has an arena of its own.
  SharedArena* arena() const { return options_.arena.get(); }
  int64_t arena_bytes() const { return arena_bytes_; }
  // They all share it. Null unless the program calls the host.
  Mailbox* mailbox() const { return mailbox_.get(); }
  // At any of the sizes that Start() covered.
  const std::vector<std::string>& host_driven() const { return host_driven_; }
  // The command of any specialization whose origin is at this address, or null.
  const Command* FindOrigin(uintptr_t origin) const;

 private:
  struct Entry {
    Sizes sizes;
    std::unique_ptr<Specialization> specialized;
    int64_t commands = 0;
  };

  absl::StatusOr<std::unique_ptr<Specialization>> Make(const Executable& executable, Stream& stream,
                                                       StopCheck check_stop);
  absl::StatusOr<std::unique_ptr<Specialization>> MakeWith(const Executable& executable, Stream& stream,
                                                           const ExecutorOptions& options, StopCheck check_stop);
  absl::StatusOr<Specialization*> Add(const Sizes& sizes, StopCheck check_stop);
  bool HasTooMany() const;

  const Executable& executable_;
  ExecutorOptions options_;
  RunOrder& order_;
  const bool sizes_vary_;
  bool owns_arena_ = false;
  int64_t arena_bytes_ = 0;
  std::vector<std::string> host_driven_;
  std::unique_ptr<Mailbox> mailbox_;
  std::unique_ptr<Specialization> largest_;
  // The others, the latest used first.
  std::list<Entry> entries_;
  absl::flat_hash_map<Sizes, std::list<Entry>::iterator> by_sizes_;
  int64_t commands_ = 0;
};

}  // namespace thunkrt
