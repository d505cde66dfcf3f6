// The kernels before and after a routine of cuSOLVER. staging.h says what they are for; staging_arguments.h precedes
// this.

namespace thunkrt::staging {

// A number's parts are `Real`. Its exponent is the larger of theirs, biased as it is stored.
template <typename T>
struct Number;
template <>
struct Number<float> {
  using Real = float;
  static constexpr int kBias = 127;
  __device__ static int Exponent(float x) { return __float_as_int(x) >> 23 & 0xff; }
  __device__ static float PowerOfTwo(int power) { return __int_as_float((power + kBias) << 23); }
};
template <>
struct Number<double> {
  using Real = double;
  static constexpr int kBias = 1023;
  __device__ static int Exponent(double x) { return __double_as_longlong(x) >> 52 & 0x7ff; }
  __device__ static double PowerOfTwo(int power) { return __longlong_as_double(int64_t{power + kBias} << 52); }
};
template <typename Part>
struct Number<Complex<Part>> : Number<Part> {
  __device__ static int Exponent(Complex<Part> x) {
    return max(Number<Part>::Exponent(x.re), Number<Part>::Exponent(x.im));
  }
};

template <typename T>
__device__ bool IsFinite(int exponent) {
  return exponent <= 2 * Number<T>::kBias;
}

// The power of two that brings a matrix into range. A large one is scaled no further than it needs, to spare its small
// elements.
template <typename T>
__device__ int Shift(int exponent) {
  constexpr int kBias = Number<T>::kBias;
  const int power = max(exponent, 1) - kBias;
  return !IsFinite<T>(exponent) ? 0 : power > kBias / 3 ? kBias / 3 - power : power < -kBias / 6 ? -power : 0;
}

// Raises `exponents`, which start at 0, to the largest in each matrix. `threads` take each, in whole warps.
template <typename T>
__global__ void FindExponents(const T* a, int64_t batch, int64_t rows, int64_t columns, int lower_only, int64_t threads,
                              int* exponents) {
  WaitForInputs();
  const int64_t matrix = GlobalThread() / threads;
  if (matrix >= batch) return;
  a += matrix * rows * columns;
  int largest = 0;
  for (int64_t i = GlobalThread() % threads; i < rows * columns; i += threads) {
    if (!lower_only || i % columns <= i / columns) largest = max(largest, Number<T>::Exponent(a[i]));
  }
  for (int distance = 16; distance > 0; distance /= 2) largest = max(largest, __shfl_xor_sync(~0u, largest, distance));
  if (threadIdx.x % 32 == 0) atomicMax(&exponents[matrix], largest);
}

// `exponents` and `statuses` may be null.
template <typename T>
__global__ void MoveMatrices(const T* from, T* to, Move move, const int* exponents, const int* statuses) {
  using Real = typename Number<T>::Real;
  constexpr bool kIsComplex = sizeof(T) > sizeof(Real);
  __shared__ T tile[kTile][kTile + 1];
  const int64_t across = (move.columns + kTile - 1) / kTile, down = (move.rows + kTile - 1) / kTile;
  const int64_t matrix = blockIdx.x / (across * down);
  const int64_t first_row = blockIdx.x / across % down * kTile, first_column = blockIdx.x % across * kTile;
  WaitForInputs();
  for (int y = threadIdx.y; y < kTile; y += kTileRows) {
    // Neighbouring threads read neighbouring elements.
    const int i = move.row_stride == 1 ? threadIdx.x : y, j = move.row_stride == 1 ? y : threadIdx.x;
    if (first_row + i >= move.rows || first_column + j >= move.columns) continue;
    tile[i][j] =
        from[matrix * move.batch_stride + (first_row + i) * move.row_stride + (first_column + j) * move.column_stride];
  }
  __syncthreads();
  const auto wants = [&](int change) { return (move.changes & change) != 0; };
  const int exponent = exponents ? exponents[matrix] : Number<T>::kBias;
  const bool failed = wants(kNanIfFailed) && (!IsFinite<T>(exponent) || statuses[matrix] != 0);
  for (int y = threadIdx.y; y < kTile; y += kTileRows) {
    const int64_t row = first_row + y, column = first_column + threadIdx.x;
    if (row >= move.rows || column >= move.columns) continue;
    T x = tile[y][threadIdx.x];
    if (wants(kScale)) x = x * Number<T>::PowerOfTwo(Shift<T>(exponent));
    if (wants(kUnscaleUpper) && row <= column) x = x * Number<T>::PowerOfTwo(-Shift<T>(exponent));
    if ((wants(kLowerOnly) && row < column) || (wants(kHermitianUpperOnly) && row > column)) x = T{};
    if (wants(kZeroIfNotFinite) && !IsFinite<T>(exponent)) x = T{};
    if constexpr (kIsComplex) {
      if (wants(kConjugate)) x.im = -x.im;
      if (wants(kHermitianUpperOnly) && row == column) x.im = 0;
      if (failed) x.re = x.im = NAN;
    } else if (failed) {
      x = NAN;
    }
    to[(matrix * move.rows + row) * move.columns + column] = x;
  }
}

// Whatever the library made of a matrix with NaN in it, the results are rows of the matrix.
__global__ void CountPivotsFromZero(const int* from, int* to, int64_t count, int rows) {
  WaitForInputs();
  if (GlobalThread() < count) to[GlobalThread()] = min(max(from[GlobalThread()], 1), rows) - 1;
}

}  // namespace thunkrt::staging
