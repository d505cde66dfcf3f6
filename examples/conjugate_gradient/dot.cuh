// Sums over a grid of 16 blocks of 256 threads. One kernel stores partial sums and a later one adds them, always in the
// same order, so results repeat bit for bit.
constexpr int kBlocks = 16;
constexpr int kWarps = 256 / 32;

// All threads of the block call this.
__device__ inline void StorePartialSum(double term, double* partial) {
  __shared__ double of_warp[kWarps];
  for (int distance = 16; distance > 0; distance /= 2) term += __shfl_down_sync(~0u, term, distance);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = term;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int warp = 1; warp < kWarps; ++warp) term += of_warp[warp];
    partial[blockIdx.x] = term;
  }
  __syncthreads();
}

__device__ inline double Total(const double* partial) {
  double sum = 0;
  for (int block = 0; block < kBlocks; ++block) sum += partial[block];
  return sum;
}
