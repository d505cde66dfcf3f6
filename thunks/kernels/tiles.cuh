// Products of tiles in shared memory, for f16, bf16 and f32.
//
// A *warpgroup* of four warps holds 64 rows of sums, 16 in each warp. Of every eight columns, a lane has two neighbours
// in its first row and the same two in its second: elements 4j to 4j + 3 of its array. On sm_90 products of 16-bit
// floats run in the background (wgmma). Otherwise each warp uses its tensor cores, if the GPU has any.

namespace thunkrt::tiles {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define THUNKRT_WGMMA 1
#else
#define THUNKRT_WGMMA 0
#endif
#if __CUDA_ARCH__ >= 800
#define THUNKRT_MMA 1
#else
#define THUNKRT_MMA 0
#endif

template <typename T>
constexpr bool kIsHalf = false;
template <>
constexpr bool kIsHalf<f16> = true;
template <typename T>
constexpr bool kRunsInBackground = THUNKRT_WGMMA && sizeof(T) == 2;
// How many columns of sums a product that wide has.
template <typename T, int kWidth>
constexpr int kPadded = kRunsInBackground<T> ? (kWidth + 63) / 64 * 64 : (kWidth + 7) / 8 * 8;

// Where element i of this thread's sums lies. Rows count through the block's warpgroups.
__device__ inline int RowOf(int i) { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + i / 2 % 2 * 8; }
__device__ inline int ColumnOf(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

#ifdef __CUDA_ARCH__
__device__ inline unsigned SharedAddress(const void* x) { return __cvta_generic_to_shared(x); }
#else
__device__ inline unsigned SharedAddress(const void* x) { return reinterpret_cast<uintptr_t>(x); }
#endif

// Tiles start at a multiple of 1,024 bytes.
__device__ inline char* AlignForTiles(char* shared) { return shared + (-SharedAddress(shared) & 1023); }

// Rows are cut into panels of 128 bytes, and the 16-byte chunks of each are swizzled so that a column meets every bank.
template <typename T, int kRows, int kColumns>
struct Tile {
  using Element = T;
  static constexpr int kChunk = 16 / sizeof(T);
  static constexpr int kPanel = 8 * kChunk;
  static constexpr int kPanels = (kColumns + kPanel - 1) / kPanel;
  static constexpr int kPanelBytes = kRows * 128;
  static constexpr int kBytes = kPanels * kPanelBytes;

  __device__ T& At(unsigned row, unsigned column) const {
    const unsigned chunk = (column % kPanel / kChunk) ^ (row % 8);
    return reinterpret_cast<T*>(base + column / kPanel * kPanelBytes + row * 128 + chunk * 16)[column % kChunk];
  }

  // The block starts to copy `rows` x `columns` elements in, with 0 in the rest. line(row) gives a row's first element,
  // and is asked for row 0 in any case. With kAligned, lines are whole aligned chunks.
  template <int kThreads, bool kAligned, typename Line>
  __device__ void Fetch(int rows, int columns, Line line) const {
#pragma unroll(kAligned ? kRows : 1)
    for (int first = 0; first < kRows; first += kThreads / 8) {
      const int row = first + threadIdx.x / 8;
      const T* from = line(row < rows ? row : 0);
#pragma unroll
      for (int panel = 0; panel < kPanels; ++panel) {
        const int column = panel * kPanel + threadIdx.x % 8 * kChunk;
        T* to = &At(threadIdx.x / 8, threadIdx.x % 8 * kChunk) + (first * 128 + panel * kPanelBytes) / sizeof(T);
        const int count = row < rows ? columns - column : 0;
#if THUNKRT_MMA
        if constexpr (kAligned) {
          asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(SharedAddress(to)),
                       "l"(from + (column < columns ? column : 0)), "r"(count > 0 ? 16 : 0));
          continue;
        }
#endif
        for (int i = 0; i < kChunk; ++i) to[i] = i < count ? from[column + i] : T{};
      }
    }
  }

  char* base;
};

// Closes a batch of fetches, which may be empty.
__device__ inline void EndFetches() {
#if THUNKRT_MMA
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// A barrier, after which all but the last kPending batches have arrived.
template <int kPending>
__device__ inline void AwaitFetches() {
#if THUNKRT_MMA
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
#if THUNKRT_WGMMA
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  __syncthreads();
}

// Products come in batches too. Sums and weights that one uses may be touched only after it is awaited and they have
// been passed to Settle().
#if THUNKRT_WGMMA
#define THUNKRT_IF_WGMMA(...) asm volatile(__VA_ARGS__ : "memory")
#else
#define THUNKRT_IF_WGMMA(...)
#endif
__device__ inline void BeginProducts() { THUNKRT_IF_WGMMA("wgmma.fence.sync.aligned;" ::); }
__device__ inline void EndProducts() { THUNKRT_IF_WGMMA("wgmma.commit_group.sync.aligned;" ::); }
template <int kPending>
__device__ inline void AwaitProducts() {
  THUNKRT_IF_WGMMA("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending));
}
template <int kCount>
__device__ inline void Settle(float (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) THUNKRT_IF_WGMMA("" : "+f"(sums[i]) :);
}
template <int kCount>
__device__ inline void Settle(unsigned (&words)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) THUNKRT_IF_WGMMA("" : "+r"(words[i]) :);
}

template <typename T>
__device__ inline unsigned RoundPair(float low, float high) {
#if THUNKRT_MMA
  unsigned word;
  if constexpr (kIsHalf<T>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
  return word;
#else
  return T(low).bits | unsigned{T(high).bits} << 16;
#endif
}

template <typename T>
__device__ inline float HalfOf(unsigned word, int half) {
  T x;
  x.bits = word >> 16 * half;
  return x;
}

// A warp adds a [16, 16] times a [16, 8] to a [16, 8]; the lanes hold them as for PTX's mma.m16n8k16. For f32 it is
// mma.m16n8k8 in TF32, which only a GPU that has it may be asked for.
template <typename T>
__device__ inline void MultiplyInWarp(float* sum, const unsigned* a, unsigned b0, unsigned b1) {
#if THUNKRT_MMA
#define THUNKRT_MULTIPLY(shape, type)                          \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type  \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "           \
      "{%0,%1,%2,%3};"                                         \
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (sizeof(T) == 4) {
    THUNKRT_MULTIPLY("m16n8k8", "tf32");
  } else if constexpr (kIsHalf<T>) {
    THUNKRT_MULTIPLY("m16n8k16", "f16");
  } else {
    THUNKRT_MULTIPLY("m16n8k16", "bf16");
  }
#else
  const auto both = [](unsigned low, unsigned high) { return uint64_t{high} << 32 | low; };
  for (int quarter = 0; quarter < 4; ++quarter) {
    uint64_t rows[2], columns[2];
    for (int i = 0; i < 2; ++i) {
      rows[i] = __shfl_sync(~0u, both(a[i], a[i + 2]), quarter, 4);
      columns[i] = __shfl_sync(~0u, both(b0, b1), ColumnOf(i) * 4 + quarter);
    }
    for (int i = 0; i < 16; ++i)
      sum[i % 4] += HalfOf<T>(rows[i % 4 / 2] >> i / 4 * 16, 0) * HalfOf<T>(columns[i % 2] >> i / 4 * 16, 0);
  }
#endif
}

// To nearest, since a tensor core would cut the bits off and shrink every result.
__device__ inline unsigned RoundToTf32(unsigned bits) {
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#elif THUNKRT_MMA
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#endif
  return bits;
}

// MultiplyInWarp() for any type. Without kTf32, each f32 is split into two TF32 halves, and three products of those
// give all but its last bit or two. Swapping the factors gives the same bits.
template <typename T, bool kTf32>
__device__ inline void MultiplyWords(float* sum, const unsigned (&a)[4], unsigned b0, unsigned b1) {
  if constexpr (sizeof(T) == 2) return MultiplyInWarp<T>(sum, a, b0, b1);
  const unsigned words[6] = {a[0], a[1], a[2], a[3], b0, b1};
  unsigned high[6], low[6];
#pragma unroll
  for (int i = 0; i < 6; ++i) {
    high[i] = RoundToTf32(words[i]);
    low[i] = __float_as_uint(__uint_as_float(words[i]) - __uint_as_float(high[i]));
  }
  if constexpr (kTf32) return MultiplyInWarp<T>(sum, high, high[4], high[5]);
  float own[4] = {}, other[4] = {};
  MultiplyInWarp<T>(own, low, high[4], high[5]);
  MultiplyInWarp<T>(other, high, low[4], low[5]);
  // An infinity's low half is NaN, which must not spoil the infinity that its high half gives.
#pragma unroll
  for (int i = 0; i < 4; ++i) own[i] = fmaxf(own[i] + other[i], -FLT_MAX);
  MultiplyInWarp<T>(own, high, high[4], high[5]);
  // A tensor core rounds its sums towards zero, which would add up.
#pragma unroll
  for (int i = 0; i < 4; ++i) sum[i] += own[i];
}

// A tile as a factor. Its *lines*, which are rows or columns of the product, are its rows if kAlongRows.
template <bool kAlongRows, typename Tile>
struct Factor {
  using T = typename Tile::Element;

  __device__ T& At(int line, int k) const { return kAlongRows ? tile.At(line, k) : tile.At(k, line); }

  // What a tensor core takes: element k, and the next if there is room.
  __device__ unsigned Word(int line, int k) const {
    if constexpr (sizeof(T) == 4) {
      return __float_as_uint(At(line, k));
    } else if constexpr (kAlongRows) {
      return *reinterpret_cast<const unsigned*>(&At(line, k));
    } else {
      return At(line, k).bits | unsigned{At(line, k + 1).bits} << 16;
    }
  }

  // For wgmma. `line` is a multiple of 64, and `k` of 16.
  __device__ uint64_t Descriptor(unsigned line, unsigned k) const {
    const unsigned row = kAlongRows ? line : k, column = kAlongRows ? k : line;
    const unsigned offset = column / 64 * Tile::kPanelBytes + row * 128 + column % 64 * 2;
    const unsigned low = (SharedAddress(tile.base) & 0x3ffff) / 16 + (Tile::kPanelBytes / 16 << 16) + offset / 16;
    return uint64_t{1 << 30 | 1024 / 16} << 32 | low;
  }

  Tile tile;
};

#if THUNKRT_WGMMA
// clang-format off
#define THUNKRT_SUMS4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define THUNKRT_SUMS16(i) THUNKRT_SUMS4(i), THUNKRT_SUMS4(i + 4), THUNKRT_SUMS4(i + 8), THUNKRT_SUMS4(i + 12)
#define THUNKRT_SUMS64 THUNKRT_SUMS16(0), THUNKRT_SUMS16(16)
#define THUNKRT_SUMS128 THUNKRT_SUMS64, THUNKRT_SUMS16(32), THUNKRT_SUMS16(48)
#define THUNKRT_TEN(d) "%" #d "0,%" #d "1,%" #d "2,%" #d "3,%" #d "4,%" #d "5,%" #d "6,%" #d "7,%" #d "8,%" #d "9,"
#define THUNKRT_LIST64 THUNKRT_TEN() THUNKRT_TEN(1) THUNKRT_TEN(2) "%30,%31"
#define THUNKRT_LIST128 THUNKRT_TEN() THUNKRT_TEN(1) THUNKRT_TEN(2) THUNKRT_TEN(3) THUNKRT_TEN(4) THUNKRT_TEN(5) "%60,%61,%62,%63"
#define THUNKRT_WGMMA_OF(type, n, adds, rest, ...)                                                              \
  asm volatile("{.reg .pred p; setp.ne.b32 p, " adds ", 0; wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type \
               "." type " {" THUNKRT_LIST##n "}, " rest ";}" : THUNKRT_SUMS##n : __VA_ARGS__)
#define THUNKRT_WGMMA_AS(...) \
  if constexpr (kIsHalf<T>) { THUNKRT_WGMMA_OF("f16", __VA_ARGS__); } else { THUNKRT_WGMMA_OF("bf16", __VA_ARGS__); }

// Sixteen terms of kWidth columns, with the first factor in shared memory or in registers.
template <typename T, int kWidth, bool kAAlongRows, bool kBAlongRows>
__device__ inline void MultiplyInGroup(float* sums, uint64_t a, uint64_t b, int adds) {
#define THUNKRT_INPUTS "r"(adds), "l"(a), "l"(b), "n"(int{!kAAlongRows}), "n"(int{!kBAlongRows})
  if constexpr (kWidth == 64) {
    THUNKRT_WGMMA_AS(64, "%32", "%33, %34, p, 1, 1, %35, %36", THUNKRT_INPUTS)
  } else {
    THUNKRT_WGMMA_AS(128, "%64", "%65, %66, p, 1, 1, %67, %68", THUNKRT_INPUTS)
  }
#undef THUNKRT_INPUTS
}
template <typename T, int kWidth>
__device__ inline void MultiplyInGroup(float* sums, const unsigned* a, uint64_t b) {
#define THUNKRT_INPUTS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b)
  if constexpr (kWidth == 64) {
    THUNKRT_WGMMA_AS(64, "1", "{%32,%33,%34,%35}, %36, p, 1, 1, 1", THUNKRT_INPUTS)
  } else {
    THUNKRT_WGMMA_AS(128, "1", "{%64,%65,%66,%67}, %68, p, 1, 1, 1", THUNKRT_INPUTS)
  }
#undef THUNKRT_INPUTS
}
// clang-format on
#endif

// Adds kDepth terms of the products of the block's lines of `a` and all lines of `b` to the sums, or replaces those.
template <int kDepth, bool kTf32, int kCount, bool kAAlongRows, typename A, bool kBAlongRows, typename B>
__device__ inline void Multiply(float (&sums)[kCount], Factor<kAAlongRows, A> a, Factor<kBAlongRows, B> b, bool adds) {
  using T = typename A::Element;
#if THUNKRT_WGMMA
  if constexpr (kRunsInBackground<T>) {
    constexpr int kWidth = kCount % 64 == 0 ? 128 : 64;
    // The shuffle tells the compiler that a warp agrees on it.
    const int line = __shfl_sync(~0u, threadIdx.x / 128, 0) * 64;
#pragma unroll
    for (int k = 0; k < kDepth; k += 16) {
#pragma unroll
      for (int n = 0; n < 2 * kCount; n += kWidth) {
        MultiplyInGroup<T, kWidth, kAAlongRows, kBAlongRows>(sums + n / 2, a.Descriptor(line, k), b.Descriptor(n, k),
                                                             adds || k > 0);
      }
    }
    return;
  }
#endif
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i] = adds ? sums[i] : 0;
  if constexpr (THUNKRT_MMA) {
    constexpr int kHalf = A::kChunk;
#pragma unroll(sizeof(T) == 2 || kTf32 ? 2 : 1)
    for (int first = 0; first < kDepth; first += 2 * kHalf) {
      const int k = first + threadIdx.x % 4 * (kHalf / 4);
      const unsigned words[4] = {a.Word(RowOf(0), k), a.Word(RowOf(2), k), a.Word(RowOf(0), k + kHalf),
                                 a.Word(RowOf(2), k + kHalf)};
#pragma unroll
      for (int i = 0; i < kCount; i += 4) {
        const int line = 2 * i + threadIdx.x % 32 / 4;
        MultiplyWords<T, kTf32>(sums + i, words, b.Word(line, k), b.Word(line, k + kHalf));
      }
    }
  } else {
#pragma unroll 1
    for (int k = 0; k < kDepth; ++k) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) sums[i] += a.At(RowOf(i), k) * b.At(ColumnOf(i), k);
    }
  }
}

// kDepth columns of sums, rounded to T to be the first factor of another product.
template <typename T, int kDepth>
struct Weights {
  __device__ void Set(const float (&sums)[kDepth / 2]) {
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if constexpr (sizeof(T) == 2) {
        words[i] = RoundPair<T>(sums[2 * i], sums[2 * i + 1]);
      } else {
        words[i] = __float_as_uint(sums[i]);
      }
    }
  }

  __device__ float At(int i) const {
    if constexpr (sizeof(T) == 2) {
      return HalfOf<T>(words[i / 2], i % 2);
    } else {
      return __uint_as_float(words[i]);
    }
  }

  static constexpr int kWords = kDepth * sizeof(T) / 8;
  unsigned words[kWords];
};

// Adds weights times `matrix`, which has a row for each column of those.
template <bool kTf32, int kCount, typename T, int kDepth, typename Matrix>
__device__ inline void Accumulate(float (&sums)[kCount], const Weights<T, kDepth>& weights, Matrix matrix) {
  const Factor<false, Matrix> b{matrix};
#if THUNKRT_WGMMA
  if constexpr (kRunsInBackground<T>) {
    constexpr int kWidth = kCount % 64 == 0 ? 128 : 64;
#pragma unroll
    for (int k = 0; k < kDepth; k += 16) {
#pragma unroll
      for (int n = 0; n < 2 * kCount; n += kWidth)
        MultiplyInGroup<T, kWidth>(sums + n / 2, weights.words + k / 4, b.Descriptor(n, k));
    }
    return;
  }
#endif
  if constexpr (THUNKRT_MMA) {
#pragma unroll
    for (int word = 0; word < Weights<T, kDepth>::kWords; word += 4) {
      // The order of the terms is free, so in TF32 too a lane's two neighbours can stay where they are.
      unsigned a[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) a[i] = weights.words[word + (sizeof(T) == 2 ? i : i % 2 * 2 + i / 2)];
      const int k = ColumnOf(word * 4 / sizeof(T));
#pragma unroll
      for (int i = 0; i < kCount; i += 4) {
        const int line = 2 * i + threadIdx.x % 32 / 4;
        MultiplyWords<T, kTf32>(sums + i, a, b.Word(line, k), b.Word(line, k + (sizeof(T) == 2 ? 8 : 1)));
      }
    }
  } else {
#pragma unroll 1
    for (int quarter = 0; quarter < 4; ++quarter) {
#pragma unroll
      for (int j = 0; j < kDepth / 4; ++j) {
        const int first = j / 2 * 4 + j % 2;
        const float rows[2] = {__shfl_sync(~0u, weights.At(first), quarter, 4),
                               __shfl_sync(~0u, weights.At(first + 2), quarter, 4)};
#pragma unroll
        for (int i = 0; i < kCount; ++i)
          sums[i] += rows[i / 2 % 2] * b.At(ColumnOf(i), j / 2 * 8 + 2 * quarter + j % 2);
      }
    }
  }
}

// Stores two neighbours, or with `count` 1 the first. With kAligned, `count` is 2 and `to` is aligned to both.
template <bool kAligned, typename T>
__device__ inline void StorePair(T* to, int count, float first, float second) {
  if constexpr (!kAligned) {
    to[0] = first;
    if (count > 1) to[1] = second;
  } else if constexpr (sizeof(T) == 2) {
    *reinterpret_cast<unsigned*>(to) = RoundPair<T>(first, second);
  } else {
    *reinterpret_cast<float2*>(to) = {first, second};
  }
}

}  // namespace thunkrt::tiles
