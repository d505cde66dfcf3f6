// A *sweep* uses a matrix that is too large to store, such as attention's scores, by computing it a tile at a time. A
// block owns some rows, and goes along the columns. tiles.cuh precedes this, and thunks/sweep_plan.h chooses the sizes.
//
// For each row and column there are one or two *products*, of a line that the row owns and a line that is streamed with
// the column. A function makes two *terms* of them, and each term feeds a *sum*: for every row, that of term times a
// line of a matrix.

namespace thunkrt::tiles {

// What a tile holds, as bits. One with only hidden elements is skipped, and one with none needs no test for them.
constexpr int kHasHidden = 1, kHasVisible = 2;

// In place of an operand, or of a sum's matrix.
struct None {
  using Element = float;
  static constexpr int kWidth = 0, kSameAs = -1;
  static constexpr bool kAligned = false, kIsTotal = false, kIsEach = false;
  __device__ const float* operator()(int) const { return nullptr; }
};
// The matrix is the streamed operand of that product.
template <int kProduct>
struct SameAs : None {
  static constexpr int kSameAs = kProduct;
};
// The terms are only added up.
struct Total : None {
  static constexpr bool kIsTotal = true;
};
// Every term is stored.
struct Each : None {
  static constexpr bool kIsEach = true;
};

template <int kWidthOfLine, bool kIsAligned, typename T, typename Line>
struct Lines : None {
  using Element = T;
  static constexpr int kWidth = kWidthOfLine;
  static constexpr bool kAligned = kIsAligned;
  __device__ const T* operator()(int i) const { return array + offset(i); }
  const T* array;
  Line offset;
};

// Line i is kWidth elements from array[offset(i)] on. kAligned is as for Tile::Fetch().
template <int kWidth, bool kAligned, typename T, typename Line>
__device__ inline Lines<kWidth, kAligned, T, Line> LinesOf(const T* array, Line offset) {
  return {{}, array, offset};
}

__device__ inline float FastExp(float x) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
#else
  return expf(x);
#endif
}

__device__ inline float MaxOrNan(float a, float b) {
#if THUNKRT_MMA
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a > b || a != a ? a : b;
#endif
}

// Over the four lanes that share a row.
__device__ inline float RowTotal(float x) {
  x += __shfl_xor_sync(~0u, x, 1);
  return x + __shfl_xor_sync(~0u, x, 2);
}

template <int kWhich, typename A, typename B, typename C>
__device__ inline auto Pick(A a, B b, C neither) {
  if constexpr (kWhich == 0) {
    return a;
  } else if constexpr (kWhich == 1) {
    return b;
  } else {
    return neither;
  }
}

// One sum. `Matrix` says what kind it is, and `Source` which lines it reads.
template <typename Matrix, typename Source, int kColumns, bool kTf32>
struct Sum {
  static constexpr int kWidth = Source::kWidth;

  __device__ void Weigh(const float (&terms)[kColumns / 2]) {
    if constexpr (kWidth > 0) weights.Set(terms);
#pragma unroll
    for (int i = 0; i < kColumns / 2 && Matrix::kIsTotal; ++i) sums[i & 2] += terms[i];
  }
  template <typename Tile>
  __device__ void Add(Tile tile) {
    if constexpr (kWidth > 0) Accumulate<kTf32>(sums, weights, tile);
  }
  __device__ void Settle() {
    if constexpr (kWidth > 0) tiles::Settle(sums), tiles::Settle(weights.words);
  }
  __device__ void Scale(const float (&factors)[2]) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums[i] *= factors[i / 2 % 2];
  }
  // `rows` are left from `first_row` on.
  template <typename Store>
  __device__ void Finish(int first_row, int rows, Store store) {
    if constexpr (Matrix::kIsTotal) {
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        const float total = RowTotal(sums[i]);
        if (RowOf(i) < rows && ColumnOf(i) == 0) store(first_row + RowOf(i), 0, total, 0.f);
      }
    } else if constexpr (kWidth > 0) {
#pragma unroll
      for (int i = 0; i < kCount; i += 2) {
        if (RowOf(i) < rows && ColumnOf(i) < kWidth) store(first_row + RowOf(i), ColumnOf(i) / 2, sums[i], sums[i + 1]);
      }
    }
  }

  static constexpr int kCount = kWidth > 0 ? kPadded<typename Source::Element, kWidth> / 2 : 4;
  float sums[kCount] = {};
  Weights<typename Source::Element, kColumns> weights = {};
};

// The tiles that a block visits: every `parts`-th from `part` on, if it is hidden or else if it is not. Each warp looks
// at 32 of them at a time.
template <typename Contents>
struct Visits {
  // Twice the tile's number, plus 1 if it has hidden elements; or -1 at the end.
  __device__ int Next() {
    while (wanted == 0) {
      first += 32 * parts;
      if (first >= tiles) return -1;
      const int tile = first + threadIdx.x % 32 * parts;
      const int bits = tile < tiles ? contents(tile) : 0;
      wanted = __ballot_sync(~0u, bits != 0 && (bits == kHasHidden) == takes_hidden);
      mixed = __ballot_sync(~0u, bits & kHasHidden);
    }
    const int lane = __ffs(wanted) - 1;
    wanted &= wanted - 1;
    return 2 * (first + lane * parts) + (mixed >> lane & 1);
  }

  Contents contents;
  int tiles, parts, first;
  bool takes_hidden;
  unsigned wanted = 0, mixed = 0;
};

// With a softmax, the first term is a score x and the second a factor. The first sum is then of factor * exp(x - max),
// with the row's largest score so far, and is scaled whenever that grows.
enum Softmax { kNoSoftmax, kSoftmax, kNormalizedSoftmax };

// The block has kGroups warpgroups, and kStages tiles of kColumns in kBytes of shared memory. With kOverlap, one tile's
// sums are made while the next one's terms are. With kFewRows there are at most eight rows, so a thread has only one.
//
//   of_row(row), of_column(column)          What the terms need of each, as a struct
//   contents(tile)                          kHasHidden and kHasVisible, for the block's rows
//   terms(is_clear, row, column, of the row, of the column, product, product)
//                                           A struct of f0 and f1. `is_clear` if the tile has nothing hidden
//   store(row, pair, sum, sum)              Takes two neighbours. Total gives one at 0, and Each one at its column
//   store_softmax(row, max, total)          Takes the largest score and the sum of exp(x - max)
//
// A hidden tile must add nothing to the sums. With a softmax, that need hold only once the row has a score of at least
// `live_score`, and otherwise the block goes through the hidden tiles after all.
template <int kGroups, int kColumns, int kStages, bool kOverlap, bool kFewRows, int kBytes, bool kTf32, int kMode,
          typename Own0, typename Other0, typename Own1, typename Other1, typename Matrix0, typename Matrix1>
__device__ inline void Sweep(char* shared, int first_row, int rows, int columns, int part, int parts, float live_score,
                             Own0 own0, Other0 other0, Own1 own1, Other1 other1, Matrix0 matrix0, Matrix1 matrix1,
                             auto of_row, auto of_column, auto contents, auto terms, auto store0, auto store1,
                             auto store_softmax) {
  constexpr int kThreads = 128 * kGroups, kRows = 64 * kGroups, kAhead = kStages - 1 - kOverlap;
  constexpr bool kIsExact = sizeof(typename Own0::Element) == 4 && !kTf32;
  const auto tile_of = []<int kLines, typename X>(X, char*& at) {
    using Result = Tile<typename X::Element, kLines, X::kWidth>;
    return Result{(at += Result::kBytes) - Result::kBytes};
  };
  char* streamed = AlignForTiles(shared);
  const auto own_tile0 = tile_of.template operator()<kRows>(own0, streamed);
  const auto own_tile1 = tile_of.template operator()<kRows>(own1, streamed);
  struct Stage {
    Tile<typename Other0::Element, kColumns, Other0::kWidth> other0;
    Tile<typename Other1::Element, kColumns, Other1::kWidth> other1;
    Tile<typename Matrix0::Element, kColumns, Matrix0::kWidth> matrix0;
    Tile<typename Matrix1::Element, kColumns, Matrix1::kWidth> matrix1;
  };
  constexpr int kEnd0 = decltype(Stage::other0)::kBytes, kEnd1 = kEnd0 + decltype(Stage::other1)::kBytes;
  constexpr int kEnd2 = kEnd1 + decltype(Stage::matrix0)::kBytes;
  constexpr int kStageBytes = kEnd2 + decltype(Stage::matrix1)::kBytes;
  const auto stage_at = [&](int stage) {
    char* at = streamed + stage * kStageBytes;
    return Stage{{at}, {at + kEnd0}, {at + kEnd1}, {at + kEnd2}};
  };
  using Column = decltype(of_column(0));
  Column* const of_columns = reinterpret_cast<Column*>(streamed + kStages * kStageBytes);
  static_assert(1024 + decltype(own_tile0)::kBytes + decltype(own_tile1)::kBytes +
                    kStages * (kStageBytes + kColumns * sizeof(Column)) <=
                kBytes);

  const auto fetch = []<typename X>(auto tile, X lines, int first, int count) {
    if constexpr (X::kWidth > 0)
      tile.template Fetch<kThreads, X::kAligned>(count, X::kWidth, [&](int i) { return lines(first + i); });
  };
  const auto fetch_stage = [&](int stage, int visit) {
    if (visit >= 0) {
      const Stage to = stage_at(stage);
      const int first = visit / 2 * kColumns, count = columns % kColumns == 0 ? kColumns : columns - first;
      fetch(to.other0, other0, first, count);
      fetch(to.other1, other1, first, count);
      fetch(to.matrix0, matrix0, first, count);
      fetch(to.matrix1, matrix1, first, count);
    }
    EndFetches();
  };
  const bool has_column = !__is_empty(Column) && threadIdx.x < kColumns;
  const auto column_of = [&](int visit) {
    return of_column(min(max(visit, 0) / 2 * kColumns + int(threadIdx.x), columns - 1));
  };
  fetch(own_tile0, own0, first_row, rows - first_row);
  fetch(own_tile1, own1, first_row, rows - first_row);

  const int row[2] = {min(first_row + RowOf(0), rows - 1), min(first_row + RowOf(2), rows - 1)};
  const decltype(of_row(0)) of_rows[2] = {of_row(row[0]), of_row(row[1])};
  Sum<Matrix0, decltype(Pick<Matrix0::kSameAs>(other0, other1, matrix0)), kColumns, kTf32> sum0;
  Sum<Matrix1, decltype(Pick<Matrix1::kSameAs>(other0, other1, matrix1)), kColumns, kTf32> sum1;
  float first[kColumns / 2] = {}, second[kColumns / 2] = {};
  float largest[2] = {-INFINITY, -INFINITY}, total[2] = {}, factor[2] = {};

  const auto start_products = [&](int stage) {
    const Stage from = stage_at(stage);
    const auto multiply = []<int kDepth, typename A, typename B>(float (&sums)[kColumns / 2], A a, B b) {
      if constexpr (kDepth > 0) Multiply<kDepth, kTf32>(sums, Factor<true, A>{a}, Factor<true, B>{b}, false);
    };
    BeginProducts();
    multiply.template operator()<Own0::kWidth>(first, own_tile0, from.other0);
    multiply.template operator()<Own1::kWidth>(second, own_tile1, from.other1);
    EndProducts();
  };
  const auto start_sums = [&](int stage) {
    const Stage from = stage_at(stage);
    sum0.Settle(), sum1.Settle();
    BeginProducts();
    sum0.Add(Pick<Matrix0::kSameAs>(from.other0, from.other1, from.matrix0));
    sum1.Add(Pick<Matrix1::kSameAs>(from.other0, from.other1, from.matrix1));
    EndProducts();
  };
  const auto await_sums = [&] {
    AwaitProducts<0>();
    sum0.Settle(), sum1.Settle();
  };

  // From products to terms, in place.
  const auto make_terms = [&]<bool kIsClear>(int stage, int first_column) {
#pragma unroll
    for (int i = 0; i < kColumns / 2; ++i) {
      if (kFewRows && i / 2 % 2 == 1) continue;
      const int column = first_column + ColumnOf(i);
      const bool is_inside = kIsClear || columns % kColumns == 0 || column < columns;
      const auto made = terms(kIsClear, row[i / 2 % 2], is_inside ? column : columns - 1, of_rows[i / 2 % 2],
                              of_columns[stage * kColumns + ColumnOf(i)], first[i], second[i]);
      first[i] = is_inside ? made.f0 : kMode == kNoSoftmax ? 0 : -INFINITY;
      second[i] = is_inside || kMode != kNoSoftmax ? made.f1 : 0;
      if constexpr (Matrix0::kIsEach) {
        if (is_inside && first_row + RowOf(i) < rows) store0(row[i / 2 % 2], column, first[i], 0.f);
      }
    }
  };
  const auto exponentiate = [&] {
    const auto exp = [](float x) { return kIsExact ? expf(x) : FastExp(x); };
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      if (kFewRows && r == 1) break;
      float next = largest[r];
#pragma unroll
      for (int j = 0; j < kColumns / 4; ++j) next = MaxOrNan(next, first[j / 2 * 4 + 2 * r + j % 2]);
      next = MaxOrNan(next, __shfl_xor_sync(~0u, next, 1));
      next = MaxOrNan(next, __shfl_xor_sync(~0u, next, 2));
      const float shift = next == -INFINITY ? 0 : next;
      factor[r] = exp(largest[r] - shift);
      largest[r] = next;
      total[r] *= factor[r];
#pragma unroll
      for (int j = 0; j < kColumns / 4; ++j) {
        const int i = j / 2 * 4 + 2 * r + j % 2;
        first[i] = exp(first[i] - shift);
        total[r] += first[i];
        first[i] *= second[i];
      }
    }
  };
  const auto use_products = [&](int stage, int visit) {
    Settle(first);
    if constexpr (Own1::kWidth > 0) Settle(second);
    const int first_column = visit / 2 * kColumns;
    if (visit % 2 == 0 && (columns % kColumns == 0 || first_column + kColumns <= columns)) {
      make_terms.template operator()<true>(stage, first_column);
    } else {
      make_terms.template operator()<false>(stage, first_column);
    }
    if constexpr (kMode != kNoSoftmax) exponentiate();
  };
  const auto weigh = [&] {
    if constexpr (kMode != kNoSoftmax) sum0.Scale(factor);
    sum0.Weigh(first), sum1.Weigh(second);
  };

#pragma unroll 1
  for (bool takes_hidden = false;; takes_hidden = true) {
    Visits<decltype(contents)> visits{contents, (columns - 1) / kColumns + 1, parts, part - 32 * parts, takes_hidden};
    int queue[kAhead];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) fetch_stage(i, queue[i] = visits.Next());
    if (has_column) {
      Column loaded[kAhead];
#pragma unroll
      for (int i = 0; i < kAhead; ++i) loaded[i] = column_of(queue[i]);
#pragma unroll
      for (int i = 0; i < kAhead; ++i) of_columns[i * kColumns + threadIdx.x] = loaded[i];
    }
    // Gives the visit that was first in the queue.
    const auto fetch_next = [&](int stage) {
      const int visit = queue[0];
#pragma unroll
      for (int i = 1; i < kAhead; ++i) queue[i - 1] = queue[i];
      queue[kAhead - 1] = queue[kAhead - 1] < 0 ? -1 : visits.Next();
      const int ahead = stage + kAhead - (stage + kAhead < kStages ? 0 : kStages);
      fetch_stage(ahead, queue[kAhead - 1]);
      if (has_column && queue[kAhead - 1] >= 0)
        of_columns[ahead * kColumns + threadIdx.x] = column_of(queue[kAhead - 1]);
      return visit;
    };
    const auto take = [&]<bool kHasEarlier>(int stage) {
      AwaitFetches<kAhead - 1>();
      start_products(stage);
      if constexpr (kHasEarlier) start_sums((stage == 0 ? kStages : stage) - 1);
      const int visit = fetch_next(stage);
      AwaitProducts<kHasEarlier>();
      use_products(stage, visit);
      if constexpr (kHasEarlier) await_sums();
      weigh();
    };
    if constexpr (!kOverlap) {
#pragma unroll 1
      for (int stage = 0; queue[0] >= 0; stage = stage + 1 == kStages ? 0 : stage + 1) {
        take.template operator()<false>(stage);
        start_sums(stage);
        await_sums();
      }
    } else if (queue[0] >= 0) {
      int stage = 0;
      take.template operator()<false>(stage);
#pragma unroll 1
      while (queue[0] >= 0) take.template operator()<true>(stage = stage + 1 == kStages ? 0 : stage + 1);
      start_sums(stage);
      await_sums();
    }
    if (kMode == kNoSoftmax || takes_hidden) break;
    const auto is_dead = [&](int r) { return first_row + RowOf(2 * r) < rows && largest[r] < live_score; };
    if (!__syncthreads_or(is_dead(0) || is_dead(1))) break;
  }
  // A block that visited nothing is still fetching its own lines.
  AwaitFetches<0>();

  if constexpr (kMode != kNoSoftmax) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      total[r] = RowTotal(total[r]);
      factor[r] = 1 / total[r];
      if (first_row + RowOf(2 * r) < rows && ColumnOf(0) == 0) store_softmax(row[r], largest[r], total[r]);
    }
    if constexpr (kMode == kNormalizedSoftmax) sum0.Scale(factor);
  }
  sum0.Finish(first_row, rows - first_row, store0);
  sum1.Finish(first_row, rows - first_row, store1);
}

}  // namespace thunkrt::tiles
