constexpr int kSide = 32;
constexpr int kRows = kSide * kSide;

// A thread for each row of the matrix, which is a cell of the grid.
__global__ void assemble(int* row_starts, int* columns, double* values) {
  thunkrt::WaitForInputs();
  const int row = thunkrt::GlobalThread(), y = row / kSide, x = row % kSide;
  // Five entries for each earlier cell, less one for each edge (top, bottom, left, right) that it touches.
  int next = 5 * row - min(row, kSide) - max(row - (kRows - kSide), 0) - (y + (x > 0)) - y;
  const auto add = [&](int column, double value) {
    columns[next] = column;
    values[next++] = value;
  };
  if (y > 0) add(row - kSide, -1);
  if (x > 0) add(row - 1, -1);
  add(row, 4);
  if (x < kSide - 1) add(row + 1, -1);
  if (y < kSide - 1) add(row + kSide, -1);
  if (row == 0) row_starts[0] = 0;
  row_starts[row + 1] = next;
}

// The dense diagonal blocks, and an identity matrix for each. A block of threads for each row.
__global__ void cut_blocks(const int* row_starts, const int* columns, const double* values, double* blocks,
                           double* identities) {
  thunkrt::WaitForInputs();
  const int row = blockIdx.x, column = row - row % blockDim.x + threadIdx.x;
  double value = 0;
  for (int entry = row_starts[row]; entry < row_starts[row + 1]; ++entry) {
    if (columns[entry] == column) value = values[entry];
  }
  blocks[thunkrt::GlobalThread()] = value;
  identities[thunkrt::GlobalThread()] = row == column;
}

__global__ void go_on(const double* rz, double tolerance, double* rz_first, int* iterations, bool* unfinished) {
  thunkrt::WaitForInputs();
  if (++*iterations == 0) *rz_first = *rz;
  *unfinished = *iterations < kRows && *rz > tolerance * tolerance * *rz_first;
}

__global__ void turn(const double* z, const double* rz, const double* rz_before, double* p) {
  thunkrt::WaitForInputs();
  const int i = thunkrt::GlobalThread();
  p[i] = z[i] + *rz / *rz_before * p[i];
}

__global__ void advance(const double* p, const double* q, const double* rz, const double* pq, double* x, double* r,
                        double* rz_before) {
  thunkrt::WaitForInputs();
  const int i = thunkrt::GlobalThread();
  const double alpha = *rz / *pq;
  x[i] += alpha * p[i];
  r[i] -= alpha * q[i];
  if (i == 0) *rz_before = *rz;
}
