// The kernels of the GroupedGemm thunk. tiles.cuh precedes this. A block takes 128 rows by kColumns of one product.

namespace thunkrt::grouped {

using namespace tiles;

extern __shared__ __align__(16) char pool[];

constexpr int kRows = 128, kThreads = 256;

// Rows `first` to `end` - 1 of a group, whose pieces of work are numbered from `first_piece`.
struct Group {
  int number, first, end, first_piece;
};

__device__ inline int64_t ScanInWarp(int64_t x) {
  for (int step = 1; step < 32; step *= 2) {
    const int64_t before = __shfl_up_sync(~0u, x, step);
    if (threadIdx.x % 32 >= step) x += before;
  }
  return x;
}

// The group that has `piece`, if one of n rows has pieces(n). The rows that are left over make group number `groups`.
// Each warp works it out for itself, 32 groups at a time.
__device__ inline Group FindGroup(const int* sizes, int groups, int rows, int piece, auto pieces) {
  int rows_before = 0, pieces_before = 0;
  for (int base = 0; base <= groups; base += 32) {
    const int number = base + threadIdx.x % 32;
    const int size = number < groups ? max(sizes[number], 0) : rows;
    const int64_t reach = rows_before + ScanInWarp(size);
    const int first = reach - size < rows ? reach - size : rows, end = reach < rows ? reach : rows;
    const int own = pieces(end - first), through = pieces_before + ScanInWarp(own);
    if (const int lane = __ffs(__ballot_sync(~0u, through > piece)) - 1; lane >= 0) {
      return {base + lane, __shfl_sync(~0u, first, lane), __shfl_sync(~0u, end, lane),
              __shfl_sync(~0u, through - own, lane)};
    }
    rows_before = __shfl_sync(~0u, end, 31);
    pieces_before = __shfl_sync(~0u, through, 31);
  }
  return {};
}

// A factor from its first line and term on, with `lines` left, in an array whose rows are `stride` apart.
template <typename T, int kLines, bool kAlongRows>
struct Source {
  static constexpr int kDepth = 128 / sizeof(T);
  using Piece = Tile<T, kAlongRows ? kLines : kDepth, kAlongRows ? kDepth : kLines>;

  template <bool kAligned>
  __device__ void Fetch(char* to, int k, int terms) const {
    Piece{to}.template Fetch<kThreads, kAligned>(
        kAlongRows ? lines : terms - k, kAlongRows ? terms - k : lines,
        [&](int row) { return kAlongRows ? first + int64_t{row} * stride + k : first + int64_t{k + row} * stride; });
  }
  __device__ static Factor<kAlongRows, Piece> At(char* tile) { return {{tile}}; }

  const T* first;
  int lines, stride;
};

template <int kColumns, int kStages, bool kAligned, bool kTf32, typename A, typename B, typename Out>
__device__ inline void MultiplyTile(A a, B b, int terms, Out* out, int stride) {
  constexpr int kStageBytes = A::Piece::kBytes + B::Piece::kBytes, kAhead = kStages - 2;
  char* const tiles = AlignForTiles(pool);
  const int steps = terms == 0 ? 0 : (terms - 1) / A::kDepth + 1;
  const auto fetch = [&](int step) {
    if (step < steps) {
      char* to = tiles + step % kStages * kStageBytes;
      a.template Fetch<kAligned>(to, step * A::kDepth, terms);
      b.template Fetch<kAligned>(to + A::Piece::kBytes, step * A::kDepth, terms);
    }
    EndFetches();
  };
  for (int step = 0; step < kAhead; ++step) fetch(step);
  float sums[kColumns / 2] = {};
  Settle(sums);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    char* from = tiles + step % kStages * kStageBytes;
    AwaitFetches<kAhead - 1>();
    BeginProducts();
    Multiply<A::kDepth, kTf32>(sums, A::At(from), B::At(from + A::Piece::kBytes), /*adds=*/true);
    EndProducts();
    fetch(step + kAhead);
    AwaitProducts<1>();
  }
  AwaitProducts<0>();
  Settle(sums);
#pragma unroll
  for (int i = 0; i < kColumns / 2; i += 2) {
    if (RowOf(i) < a.lines && ColumnOf(i) < b.lines)
      StorePair<kAligned>(out + int64_t{RowOf(i)} * stride + ColumnOf(i), b.lines - ColumnOf(i), sums[i], sums[i + 1]);
  }
}

// There are blocks for ceil(m / kRows) + groups tiles of rows, which is enough however the groups lie.
template <typename T, typename Out, int kColumns, int kStages, bool kAligned, bool kTf32, bool kTransposed>
__global__ void __launch_bounds__(kThreads)
    MultiplyRows(const T* lhs, const T* rhs, const int* sizes, Out* out, int groups, int m, int n, int k) {
  WaitForInputs();
  const int across = (n - 1) / kColumns + 1, piece = blockIdx.x / across, column = blockIdx.x % across * kColumns;
  const Group group = FindGroup(sizes, groups, m, piece, [](unsigned rows) { return (rows + kRows - 1) / kRows; });
  if (group.end == group.first) return;
  const int64_t row = group.first + (piece - group.first_piece) * kRows;
  const T* matrix = rhs + int64_t{group.number} * n * k + int64_t{column} * (kTransposed ? k : 1);
  MultiplyTile<kColumns, kStages, kAligned, kTf32>(
      Source<T, kRows, true>{lhs + row * k, int(group.end - row), k},
      Source<T, kColumns, kTransposed>{matrix, n - column, kTransposed ? k : n}, group.number < groups ? k : 0,
      out + row * n + column, n);
}

template <typename T, typename Out, int kColumns, int kStages, bool kAligned, bool kTf32>
__global__ void __launch_bounds__(kThreads)
    MultiplySums(const T* lhs, const T* rhs, const int* sizes, Out* out, int groups, int m, int n, int k) {
  WaitForInputs();
  const int across = (n - 1) / kColumns + 1, down = (k - 1) / kRows + 1;
  const int column = blockIdx.x % across * kColumns, row = blockIdx.x / across % down * kRows;
  const Group group = FindGroup(sizes, groups, m, blockIdx.x / across / down, [](int) { return 1; });
  MultiplyTile<kColumns, kStages, kAligned, kTf32>(
      Source<T, kRows, false>{lhs + int64_t{group.first} * k + row, k - row, k},
      Source<T, kColumns, false>{rhs + int64_t{group.first} * n + column, n - column, n}, group.end - group.first,
      out + (int64_t{group.number} * k + row) * n + column, n);
}

}  // namespace thunkrt::grouped
