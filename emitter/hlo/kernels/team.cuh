// A team of threads that works on one small matrix, and what the routines of linear algebra have in common.
//
// A routine takes its team, then a function load(row, column) for each operand and store(row, column, x) for each
// result. Those of a vector have one index.

namespace hlo {

// Calls `f` with each number from `first` to `end` - 1, where `end` is at most kMost. Unrolled, each is a constant, and
// arrays that they index can be registers.
template <int kMost, bool kUnrolled, typename F>
__device__ inline void ForRange(int first, int end, F f) {
  if constexpr (kUnrolled) {
#pragma unroll
    for (int i = 0; i < kMost; ++i) {
      if (i >= first && i < end) f(i);
    }
  } else {
    for (int i = first; i < end; ++i) f(i);
  }
}

// Rows have an odd length, so that the elements of a column lie in different banks of shared memory.
template <typename T, int kRows, int kColumns>
struct Matrix {
  __device__ T& operator()(int row, int column) { return at[row][column]; }
  T at[kRows][kColumns | 1];
};

// Either one thread, which unrolls its loops and keeps matrices in registers, or neighbouring lanes of a warp, which
// have kBytes of shared memory. All teams of a warp must come to each Sync() and reduction together.
template <int kLanes, int kBytes>
struct Team {
  static constexpr int kSize = kLanes;

  __device__ explicit Team(int part, char* scratch = nullptr, int offset = 0) : part(part), memory(scratch + offset) {}

  // Where the team keeps its data: in `own`, or in shared memory.
  template <typename Data>
  __device__ Data& Place(Data& own) const {
    static_assert(kLanes == 1 || sizeof(Data) <= kBytes, "selection has set aside too little shared memory");
    return kLanes == 1 ? own : *reinterpret_cast<Data*>(memory);
  }

  __device__ static int Lane() { return threadIdx.x % kLanes; }
  __device__ static void Sync() {
    if constexpr (kLanes > 1) __syncwarp();
  }
  // Over the whole warp, so that its teams stay together.
  __device__ static bool AnyInWarp(bool vote) {
    if constexpr (kLanes > 1) return __any_sync(~0u, vote);
    return vote;
  }
  template <typename Item, typename Combine>
  __device__ static Item Reduce(Item item, Combine combine) {
    return ReduceInWarp<kLanes>(item, combine);
  }
  template <typename T>
  __device__ static T Sum(T x) {
    return Reduce(x, Commuting([](T a, T b) { return a + b; }));
  }

  // Of the numbers from `first` to kEnd - 1, every lane takes all in Repeat(), and its own share in Share().
  template <int kEnd, typename F>
  __device__ static void Repeat(int first, F f) {
    ForRange<kEnd, kLanes == 1>(first, kEnd, f);
  }
  template <int kEnd, typename F>
  __device__ static void Share(int first, F f) {
    if constexpr (kLanes == 1) {
      Repeat<kEnd>(first, f);
    } else if constexpr (kEnd <= kLanes) {
      if (first + Lane() < kEnd) f(first + Lane());
    } else {
      for (int i = first + Lane(); i < kEnd; i += kLanes) f(i);
    }
  }

  // put(i, get(i)) for every kStep-th number. The compiler cannot tell that a store leaves the next load alone, and
  // would wait for each load in turn, so several are made first.
  template <int kEnd, int kStep = 1, typename Get, typename Put>
  __device__ static void Assign(int first, Get get, Put put) {
    if constexpr (kLanes == 1) {
      Repeat<kEnd>(first, [&](int i) { put(i, get(i)); });
    } else {
      constexpr int kAhead = kEnd <= kStep ? 1 : kEnd <= 2 * kStep ? 2 : 4;
#pragma unroll 1
      for (; first < kEnd; first += kAhead * kStep) {
        decltype(get(0)) values[kAhead];
#pragma unroll
        for (int j = 0; j < kAhead; ++j) {
          if (first + j * kStep < kEnd) values[j] = get(first + j * kStep);
        }
#pragma unroll
        for (int j = 0; j < kAhead; ++j) {
          if (first + j * kStep < kEnd) put(first + j * kStep, values[j]);
        }
      }
    }
  }

  // put(row, column, get(row, column)) for a whole matrix, shared among the lanes.
  template <int kRows, int kColumns, typename Get, typename Put>
  __device__ static void Copy(Get get, Put put) {
    Assign<kRows * kColumns, kLanes>(
        Lane(), [&](unsigned i) { return get(i / kColumns, i % kColumns); },
        [&](unsigned i, auto x) { put(i / kColumns, i % kColumns, x); });
  }
  template <typename T, int kRows, int kColumns, typename Get>
  __device__ static void Fill(Matrix<T, kRows, kColumns>& a, Get get) {
    Copy<kRows, kColumns>(get, [&](int row, int column, T x) { a(row, column) = x; });
    Sync();
  }
  template <typename T, int kRows, int kColumns, typename Put>
  __device__ static void Drain(Matrix<T, kRows, kColumns>& a, Put put) {
    Copy<kRows, kColumns>([&](int row, int column) { return a(row, column); }, put);
  }

  // Where several teams share a matrix's work, the number of this one.
  const int part;
  char* const memory;
};

// Arithmetic that reads the same on real and complex numbers.

template <typename T>
using RealOf = decltype(Real(T{}));

template <typename T>
__device__ inline T NotANumber() {
  if constexpr (kIsComplex<T>) {
    return {NAN, NAN};
  } else {
    return NAN;
  }
}

template <typename T>
__device__ inline bool IsZero(T x) {
  return Real(x) == 0 && Imag(x) == 0;
}
template <typename T>
__device__ inline RealOf<T> LargestPart(T x) {
  if constexpr (kIsComplex<T>) return fmax(fabs(Real(x)), fabs(Imag(x)));
  return fabs(Real(x));
}
template <typename T>
__device__ inline RealOf<T> SquaredAbs(T x) {
  if constexpr (kIsComplex<T>) return fma(Real(x), Real(x), Imag(x) * Imag(x));
  return Real(x) * Real(x);
}

// c + a * b, in fused multiply-adds, which the compiler is told not to make by itself.
template <typename T>
__device__ inline T AddProduct(T c, T a, T b) {
  if constexpr (kIsComplex<T>) {
    return {fma(a.re, b.re, fma(-a.im, b.im, c.re)), fma(a.re, b.im, fma(a.im, b.re, c.im))};
  } else {
    return fma(a, b, c);
  }
}

// Multiplying by `down` brings a number to about 1 without rounding, so that squares stay in range. `up` undoes it.
template <typename R>
struct Scaling {
  __device__ explicit Scaling(R magnitude) {
    using Layout = FloatTraits<R>;
    using Bits = typename Layout::Signed;
    constexpr int kTwiceBias = (1 << Layout::kExponentBits) - 2;
    const int exponent = Clamp(int(Bitcast<Bits>(fabs(magnitude)) >> Layout::kMantissaBits) - 1, kTwiceBias - 2) + 1;
    up = Bitcast<R>(Bits(exponent) << Layout::kMantissaBits);
    down = Bitcast<R>(Bits(kTwiceBias - exponent) << Layout::kMantissaBits);
  }
  R down, up;
};

}  // namespace hlo
