// The structs that staging.cc passes to staging_kernels.cu. Both compilers read this file, so it includes nothing.
#ifndef THUNKRT_DEVICE_CUDA_LIBRARY_STAGING_ARGUMENTS_H_
#define THUNKRT_DEVICE_CUDA_LIBRARY_STAGING_ARGUMENTS_H_

namespace thunkrt::staging {

// A block of kTile by kTileRows threads moves kTile by kTile elements.
constexpr int kTile = 32;
constexpr int kTileRows = 8;

// What happens to elements as they are moved. Triangles are those of the matrix that is written.
constexpr int kConjugate = 1;
// Clears the strict upper triangle.
constexpr int kLowerOnly = 2;
// Clears the strict lower triangle, and the imaginary parts of the diagonal.
constexpr int kHermitianUpperOnly = 4;
// Multiplies by a power of two that keeps squares in range, and divides the upper triangle by it again.
constexpr int kScale = 8;
constexpr int kUnscaleUpper = 16;
constexpr int kZeroIfNotFinite = 32;
// If the routine's status is not 0, or the input was not finite.
constexpr int kNanIfFailed = 64;

// Writes a dense row-major [batch, rows, columns] from an array with these strides.
struct Move {
  long long batch, rows, columns;
  long long batch_stride, row_stride, column_stride;
  int changes;
};

}  // namespace thunkrt::staging

#endif  // THUNKRT_DEVICE_CUDA_LIBRARY_STAGING_ARGUMENTS_H_
