#include "dot.cuh"

// Each kernel has a thread for each cell.
constexpr int kSize = 64;
constexpr int kMaxIterations = kSize * kSize;

__global__ void start(const double* b, double* r, double* p, double* bb) {
  thunkrt::WaitForInputs();
  const int i = thunkrt::GlobalThread();
  r[i] = p[i] = b[i];
  StorePartialSum(b[i] * b[i], bb);
}

__global__ void apply(const double* p, const double* r, double* q, double* pq, double* rr) {
  thunkrt::WaitForInputs();
  const int i = thunkrt::GlobalThread(), row = i / kSize, column = i % kSize;
  q[i] = 4 * p[i] - (row > 0 ? p[i - kSize] : 0) - (row < kSize - 1 ? p[i + kSize] : 0) - (column > 0 ? p[i - 1] : 0) -
         (column < kSize - 1 ? p[i + 1] : 0);
  StorePartialSum(p[i] * q[i], pq);
  StorePartialSum(r[i] * r[i], rr);
}

__global__ void advance(const double* p, const double* q, const double* pq, const double* rr, double* x, double* r,
                        double* rr_next) {
  thunkrt::WaitForInputs();
  const int i = thunkrt::GlobalThread();
  const double alpha = Total(rr) == 0 ? 0 : Total(rr) / Total(pq);
  x[i] += alpha * p[i];
  r[i] -= alpha * q[i];
  StorePartialSum(r[i] * r[i], rr_next);
}

// Picks the next direction, and goes on while |r| > tolerance * |b|.
__global__ void turn(const double* r, const double* rr, const double* rr_next, const double* bb, double tolerance,
                     double* p, int* iterations, bool* unfinished) {
  thunkrt::WaitForInputs();
  const int i = thunkrt::GlobalThread();
  p[i] = r[i] + Total(rr_next) / Total(rr) * p[i];
  if (i == 0) *unfinished = ++*iterations < kMaxIterations && Total(rr_next) > tolerance * tolerance * Total(bb);
}
