constexpr int kSize = 256;

// A block for each row. The hot square touches a corner, so heat crosses the edges.
__global__ void start(float* u) {
  thunkrt::WaitForInputs();
  u[blockIdx.x * kSize + threadIdx.x] = blockIdx.x < 64 && threadIdx.x < 64 ? 100 : 0;
}

// Likewise. The plate is small, so a thread for each cell is quicker than wide loads by fewer threads.
__global__ void step(const float* u, float* next, float rate) {
  thunkrt::WaitForInputs();
  const unsigned row = blockIdx.x, column = threadIdx.x;
  const auto at = [&](unsigned r, unsigned c) { return u[r % kSize * kSize + c % kSize]; };
  const float around = at(row - 1, column) + at(row + 1, column) + at(row, column - 1) + at(row, column + 1);
  next[row * kSize + column] = at(row, column) + rate * (around - 4 * at(row, column));
}
