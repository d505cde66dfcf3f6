// The small blocks that Cholesky factors and triangular solves are cut into. Matrices are dense and row-major.

namespace hlo {

// Solves a x = b for one column of one matrix, reading only a's lower triangle.
template <int kOrder, int64_t kColumns, bool kUnitDiagonal, typename T>
__device__ inline void SolveLower(int64_t thread, const T* a, const T* b, T* x) {
  a += thread / kColumns * kOrder * kOrder;
  const int64_t first = thread / kColumns * kOrder * kColumns + thread % kColumns;
  T solved[kOrder];
  for (int i = 0; i < kOrder; ++i) {
    T rest = b[first + i * kColumns];
    for (int j = 0; j < i; ++j) rest = rest - a[i * kOrder + j] * solved[j];
    x[first + i * kColumns] = solved[i] = kUnitDiagonal ? rest : Divide(rest, a[i * kOrder + i]);
  }
}

// The lower factor of one matrix, from its lower triangle. From a pivot that is not positive on, it is NaN.
template <int kOrder, typename T>
__device__ inline void Cholesky(int64_t thread, const T* a, T* factor) {
  a += thread * kOrder * kOrder;
  factor += thread * kOrder * kOrder;
  for (int i = 0; i < kOrder; ++i) {
    T row[kOrder];
    for (int j = 0; j <= i; ++j) {
      T rest = a[i * kOrder + j];
      for (int k = 0; k < j; ++k) rest = rest - row[k] * Conjugate(factor[j * kOrder + k]);
      factor[i * kOrder + j] = row[j] =
          j < i ? Divide(rest, factor[j * kOrder + j]) : Convert<T>(Real(rest) > 0 ? Sqrt(Real(rest)) : NAN);
    }
    for (int j = i + 1; j < kOrder; ++j) factor[i * kOrder + j] = T{};
  }
}

}  // namespace hlo
