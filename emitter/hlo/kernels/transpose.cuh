// A square tile of a transpose through shared memory, for elements that can be neither read nor written several at a
// time. A block has 256 threads.

namespace hlo {

// load(row, column) is quick down a column, and store(row, column, value) along a row.
template <typename T, int kSide>
__device__ inline void TransposeTile(int rows, int columns, auto load, auto store) {
  constexpr int kAtOnce = 256 / kSide;
  __shared__ T tile[kSide][kSide + (sizeof(T) < 4 ? 4 / sizeof(T) : 1)];
  const int near = threadIdx.x % kSide, far = threadIdx.x / kSide;
  T values[kSide / kAtOnce];
#pragma unroll
  for (int i = 0; i < kSide / kAtOnce; ++i) values[i] = load(min(near, rows - 1), min(far + i * kAtOnce, columns - 1));
#pragma unroll
  for (int i = 0; i < kSide / kAtOnce; ++i) tile[near][far + i * kAtOnce] = values[i];
  __syncthreads();
#pragma unroll
  for (int row = far; row < kSide; row += kAtOnce) {
    if (row < rows && near < columns) store(row, near, tile[row][near]);
  }
}

}  // namespace hlo
