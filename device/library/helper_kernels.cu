// What the vendors' libraries leave undone. helpers.h says what each kernel is for; helper_arguments.h precedes this.

namespace thunkrt::helper {

// The type to compute in. Integers are unsigned, so that they wrap round.
template <typename T>
struct MathOf {
  using type = T;
};
template <>
struct MathOf<f16> {
  using type = float;
};
template <>
struct MathOf<bf16> {
  using type = float;
};
template <>
struct MathOf<int> {
  using type = unsigned;
};
template <typename T>
using Math = typename MathOf<T>::type;

template <typename T>
__device__ T Activate(T x, int activation) {
  if (activation == kRelu) return x < 0 ? T{0} : x;
  if (activation != kGelu) return x;
  // (1 + tanh(y)) / 2 = 1 / (1 + exp(-2y)), which does not cancel for negative x.
  return x / (1 + exp(T(-1.5957691216057308) * x * (1 + T(0.044715) * x * x)));
}
__device__ inline unsigned Activate(unsigned x, int activation) {
  return activation == kRelu && static_cast<int>(x) < 0 ? 0 : x;
}
template <typename T>
__device__ Complex<T> Activate(Complex<T> x, int) {
  return x;
}

// Leaves the quotient in `index`. A 32-bit division is several times as fast, and nearly always enough.
__device__ inline int64_t TakeRemainder(int64_t& index, int64_t size) {
  const int64_t whole = index;
  index = (whole | size) >> 32 ? whole / size : static_cast<unsigned>(whole) / static_cast<unsigned>(size);
  return whole - index * size;
}

// `sum`, `c`, `bias` and the scales may be null, and `c` may be `out`.
template <typename T>
__global__ void FinishGemm(const Math<T>* sum, const T* c, const T* bias, const float* lhs_scale,
                           const float* rhs_scale, T* out, FinishShape shape, Math<T> alpha, Math<T> beta,
                           int activation) {
  WaitForInputs();
  int64_t batch = GlobalThread();
  const int64_t column = TakeRemainder(batch, shape.columns);
  const int64_t row = TakeRemainder(batch, shape.rows);
  if (batch >= shape.batch) return;
  const auto at = [&](Strides strides) { return batch * strides.batch + row * strides.row + column; };
  Math<T> x{};
  if (sum) x = alpha * sum[at(shape.sum)];
  if (sum && lhs_scale) x = x * *lhs_scale;
  if (sum && rhs_scale) x = x * *rhs_scale;
  if (c) x = x + beta * Math<T>(c[at(shape.c)]);
  if (bias) x = x + Math<T>(bias[column]);
  out[at(shape.out)] = T(Activate(x, activation));
}

template <typename T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T at[kCount];
};

// `data` is [outer, channels, inner]. `bias` may be null.
template <typename T, int kCount>
__global__ void AddBiasAndActivate(Pack<T, kCount>* data, const T* bias, int64_t packs, int64_t channels, int64_t inner,
                                   int activation) {
  WaitForInputs();
  if (GlobalThread() >= packs) return;
  Pack<T, kCount> pack = data[GlobalThread()];
  int64_t index = GlobalThread() * kCount;
  int64_t position = TakeRemainder(index, inner);
  int64_t channel = TakeRemainder(index, channels);
  for (T& element : pack.at) {
    const Math<T> x = element;
    element = T(Activate(bias ? x + Math<T>(bias[channel]) : x, activation));
    if (++position < inner) continue;
    position = 0;
    if (++channel == channels) channel = 0;
  }
  data[GlobalThread()] = pack;
}

template <typename From, typename T>
__global__ void CopyWindow(const From* from, T* to, int64_t elements, Window window) {
  WaitForInputs();
  if (GlobalThread() >= elements) return;
  int64_t index = GlobalThread();
  int64_t offset = 0;
  bool inside = true;
#pragma unroll
  for (int d = kWindowRank - 1; d >= 0; --d) {
    const int64_t position = TakeRemainder(index, window.dims[d]) + window.start[d];
    inside &= position >= 0 && position < window.from_dims[d];
    if (inside) offset += position * window.from_strides[d];
  }
  to[GlobalThread()] = inside ? T(from[offset]) : T{};
}

// All of a thread's loads come before its stores, so that enough are in flight to fill the memory bus.
template <int kCount, typename T, typename Load>
__device__ void StoreEach(T* to, int64_t elements, Load load) {
  T values[kCount];
#pragma unroll
  for (int j = 0; j < kCount; ++j) {
    if (const int64_t i = GlobalThread() + j * GridThreads(); i < elements) values[j] = load(i, j);
  }
#pragma unroll
  for (int j = 0; j < kCount; ++j) {
    if (const int64_t i = GlobalThread() + j * GridThreads(); i < elements) to[i] = values[j];
  }
}

template <typename T, int kCount>
__global__ void Scale(Complex<T>* data, int64_t elements, double factor) {
  WaitForInputs();
  StoreEach<kCount>(data, elements, [&](int64_t i, int) { return data[i] * T(factor); });
}

// NumPy drops the imaginary parts of the first and Nyquist bins after it has transformed the other dimensions. That is
// the same as making those two planes Hermitian beforehand.
template <typename T, int kCount>
__global__ void PrepareSpectrum(const Complex<T>* from, Complex<T>* to, SpectrumShape shape, double factor) {
  // The divisions come before the wait, where they overlap with the kernel before.
  int64_t mirrors[kCount];
#pragma unroll
  for (int j = 0; j < kCount; ++j) {
    int64_t i = GlobalThread() + j * GridThreads();
    const int64_t bin = TakeRemainder(i, shape.bins);
    mirrors[j] = -1;
    if (bin != 0 && bin != shape.nyquist) continue;
    const int64_t row = TakeRemainder(i, shape.rows);
    const int64_t plane = TakeRemainder(i, shape.planes);
    const int64_t mirror_plane = i * shape.planes + (plane ? shape.planes - plane : 0);
    mirrors[j] = (mirror_plane * shape.rows + (row ? shape.rows - row : 0)) * shape.bins + bin;
  }
  const T whole = factor, half = factor / 2;
  WaitForInputs();
  StoreEach<kCount>(to, shape.elements, [&](int64_t i, int j) {
    const Complex<T> value = from[i], other = from[mirrors[j] < 0 ? i : mirrors[j]];
    return mirrors[j] < 0 ? value * whole : value * half + conj(other) * half;
  });
}

// In [-1, 1), and unrelated for different arguments.
__device__ inline float Noise(uint64_t x) {
  x = (x + 1) * 0x9e3779b97f4a7c15ull;
  x = (x ^ x >> 31) * 0xbf58476d1ce4e5b9ull;
  return static_cast<int>((x ^ x >> 29) >> 32) * 0x1p-31f;
}

template <typename T>
__global__ void FillNoise(T* data, int64_t elements, uint64_t seed, float range) {
  WaitForInputs();
  if (GlobalThread() < elements) data[GlobalThread()] = T(Noise(GlobalThread() + (seed << 48)) * range);
}

// The signs keep errors from cancelling, and a common offset from growing.
template <typename T>
__global__ void Fingerprint(const T* data, int64_t elements, double* sums, int64_t count) {
  WaitForInputs();
  if (GlobalThread() >= count) return;
  double sum = 0;
  for (int64_t i = GlobalThread(); i < elements; i += count) {
    const double x = data[i];
    sum += Noise(~i) < 0 ? -x : x;
  }
  sums[GlobalThread()] = sum;
}

}  // namespace thunkrt::helper
