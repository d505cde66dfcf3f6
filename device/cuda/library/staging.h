// Moves a Solver's matrices into scratch for cuSOLVER, which is column-major and works in place, and its results back.
//
// The library thus never sees a caller's address, so its captured work stays valid from run to run. On the way, a
// matrix can be scaled so that its squares stay in range, which cuSOLVER does not see to, and one that is not finite
// can be kept from an iteration that would never converge.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "device/command.h"
#include "device/cuda/library/staging_arguments.h"
#include "format/element_type.h"

namespace thunkrt {
class Device;
}

namespace thunkrt::cuda {

// Each method adds its commands to the sink. No array may be empty. `changes` are those of staging_arguments.h.
class Staging {
 public:
  Staging(Device& device, ElementType type, int64_t batch, CommandSink& sink);

  // Loads every kernel that matrices of this type may need.
  static absl::Status Preload(Device& device, ElementType type);

  // An int for each matrix, in which the routine reports. It is 0 until then.
  Operand statuses() const { return statuses_; }

  // Finds the magnitude of each matrix of `a`, or of its lower triangle, for the changes that depend on it.
  absl::Status Measure(const Operand& a, int64_t rows, int64_t columns, bool lower_only = false);

  // Scratch for `count` elements of each matrix.
  Operand Scratch(int64_t count) const { return sink_.Scratch(batch_ * count * ByteSize(type_)); }
  // The first `columns` of each matrix of `from`, column-major, in new scratch. Its rows have `pitch` elements.
  absl::StatusOr<Operand> Load(const Operand& from, int64_t rows, int64_t columns, int64_t pitch, int changes = 0);
  // The first `columns` of each column-major matrix of `from`.
  absl::Status Store(const Operand& from, const Operand& to, int64_t rows, int64_t columns, int changes = 0);
  // Matrices that keep their layout.
  absl::Status Copy(const Operand& from, const Operand& to, int64_t rows, int64_t columns, int changes = 0);
  // Eigenvalues or singular values, which are real. They are unscaled, or made NaN.
  absl::Status StoreValues(const Operand& from, const Operand& to, int64_t count);
  // From LAPACK's, which count from 1.
  absl::Status StorePivots(const Operand& from, const Operand& to, int64_t rows);

 private:
  absl::Status Move(ElementType type, const Operand& from, const Operand& to, staging::Move move);

  Device& device_;
  const ElementType type_;
  const int64_t batch_;
  CommandSink& sink_;
  const Operand statuses_;
  // Absent until Measure().
  Operand exponents_;
};

}  // namespace thunkrt::cuda
