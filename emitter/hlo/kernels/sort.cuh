// The two passes of a stable merge sort of rows. A comparator that is no order gives some arrangement of the row's
// items, perhaps with repeats, and never a read outside the row.

namespace hlo {

// For each thread. A block has kTile / kItems threads.
constexpr int kItems = 4;

// How many of the first `count` items of the merge of a and b come from a. Of equal items, a's come first.
template <typename Size, typename A, typename B, typename Less>
__device__ inline Size SplitMerge(A a, Size a_size, B b, Size b_size, Size count, Less less) {
  Size low = count > b_size ? count - b_size : 0;
  Size high = count < a_size ? count : a_size;
  while (low < high) {
    const Size middle = (low + high) / 2;
    if (less(b(count - 1 - middle), a(middle))) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// The same for two counts, by the whole block. Each look at global memory is a long wait, so it looks at several places
// at once.
template <int kThreads, typename A, typename B, typename Less>
__device__ inline void SplitMergeInBlock(A a, int64_t a_size, B b, int64_t b_size, const int64_t (&counts)[2],
                                         int64_t (&low)[2], Less less) {
  constexpr int kProbes = kThreads < 16 ? kThreads : 16;
  int64_t high[2];
  for (int i = 0; i < 2; ++i) low[i] = Clamp(counts[i] - b_size, a_size), high[i] = Clamp(counts[i], a_size);
  while (low[0] < high[0] || low[1] < high[1]) {
    int64_t step[2];
    bool is_taken[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      step[i] = uint64_t(high[i] - low[i]) / (kProbes + 1) + 1;
      const int64_t probe = low[i] + (threadIdx.x + 1) * step[i] - 1;
      is_taken[i] = threadIdx.x < kProbes && probe < high[i] && !less(b(counts[i] - 1 - probe), a(probe));
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      low[i] += __syncthreads_count(is_taken[i]) * step[i];
      high[i] = Clamp(low[i] + step[i] - 1, high[i]);
    }
  }
}

// Gives the items from `first` on of the merge of the runs [0, middle) and [middle, end).
template <typename Item, typename Less>
__device__ inline void MergeSome(const Item* runs, int middle, int end, int first, Item (&items)[kItems], Less less) {
  if (first >= end) return;
  int a = SplitMerge([&](int i) { return runs[i]; }, middle, [&](int i) { return runs[middle + i]; }, end - middle,
                     first, less);
  int b = middle + first - a;
#pragma unroll
  for (int j = 0; j < kItems; ++j) {
    if (first + j < end) items[j] = b < end && (a == middle || less(runs[b], runs[a])) ? runs[b++] : runs[a++];
  }
}

// Cuts rows into pieces of kPiece items, and sorts each. The first `keep` items of a row are stored, and are a row of
// the result.
template <typename Item, int kTile, int kPiece, typename Load, typename Less, typename Store>
__device__ inline void SortPieces(int64_t rows, int64_t columns, int64_t keep, Load load, Less less, Store store) {
  __shared__ Item tile[kTile];
  const int64_t pieces = (columns + kPiece - 1) / kPiece;
  const auto row_of = [&](int place) { return (int64_t{blockIdx.x} * (kTile / kPiece) + place / kPiece) / pieces; };
  const auto column_of = [&](int place) {
    return (int64_t{blockIdx.x} * (kTile / kPiece) + place / kPiece) % pieces * kPiece + place % kPiece;
  };
  for (int place = threadIdx.x; place < kTile; place += kTile / kItems) {
    if (row_of(place) < rows && column_of(place) < columns)
      tile[place] = load(row_of(place) * columns + column_of(place));
  }
  __syncthreads();

  const int mine = threadIdx.x * kItems;
  const int piece = mine / kPiece * kPiece;
  const int end = piece + (row_of(piece) < rows ? Clamp<int64_t>(columns - column_of(piece), kPiece) : 0);
  for (int i = mine + 1; i < mine + kItems && i < end; ++i) {
    const Item item = tile[i];
    int place = i;
    for (; place > mine && less(item, tile[place - 1]); --place) tile[place] = tile[place - 1];
    tile[place] = item;
  }
  for (int run = kItems; run < kPiece; run *= 2) {
    __syncthreads();
    const int start = mine & -(2 * run);
    Item items[kItems];
    MergeSome(tile + start, Clamp(end - start, run), Clamp(end - start, 2 * run), mine - start, items, less);
    __syncthreads();
#pragma unroll
    for (int j = 0; j < kItems; ++j) {
      if (mine + j < end) tile[mine + j] = items[j];
    }
  }
  __syncthreads();
  for (int place = threadIdx.x; place < kTile; place += kTile / kItems) {
    if (row_of(place) < rows && column_of(place) < keep) store(row_of(place) * keep + column_of(place), tile[place]);
  }
}

// Merges sorted runs in pairs. Each block finds which parts of two runs make its tile of the result.
template <typename Item, int kTile, typename Load, typename Less, typename Store>
__device__ inline void MergeRuns(int64_t run, int64_t /*rows*/, int64_t columns, int64_t keep, Load load, Less less,
                                 Store store) {
  __shared__ Item tile[kTile];
  const int64_t tiles = (keep + kTile - 1) / kTile;
  const int64_t row = blockIdx.x / tiles;
  const int64_t column = blockIdx.x % tiles * kTile;
  const int64_t start = column & -(2 * run);
  const int64_t a_size = Clamp(columns - start, run);
  const int64_t b_size = Clamp(columns - start - run, run);
  const auto a = [&](int64_t i) { return load(row * columns + start + i); };
  const auto b = [&](int64_t i) { return a(run + i); };
  const int size = Clamp<int64_t>(columns - column, kTile);
  const int64_t before = column - start;
  int64_t splits[2];
  SplitMergeInBlock<kTile / kItems>(a, a_size, b, b_size, {before, before + size}, splits, less);

  const int from_a = Clamp<int64_t>(splits[1] - splits[0], size);
  for (int i = threadIdx.x; i < size; i += kTile / kItems)
    tile[i] = i < from_a ? a(splits[0] + i) : b(before - splits[0] + i - from_a);
  __syncthreads();
  const int mine = threadIdx.x * kItems;
  Item items[kItems];
  MergeSome(tile, from_a, size, mine, items, less);
  __syncthreads();
#pragma unroll
  for (int j = 0; j < kItems; ++j) {
    if (mine + j < size) tile[mine + j] = items[j];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < size && column + i < keep; i += kTile / kItems) store(row * keep + column + i, tile[i]);
}

}  // namespace hlo
