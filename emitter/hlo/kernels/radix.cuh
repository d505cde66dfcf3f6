// The two kernels of one pass of a stable radix sort, by eight bits of a key. A block of 256 threads takes a tile of a
// row, kEach items for each thread. Counts are laid out as [row, digit, tile], so that their running total says where
// each tile's items of each digit go.

namespace hlo {

constexpr int kDigits = 256;

template <int64_t kColumns, int kEach>
struct RadixTile {
  static constexpr int kSize = kDigits * kEach;
  static constexpr int kTiles = (kColumns + kSize - 1) / kSize;

  __device__ int64_t CountOf(int digit) const { return (row * kDigits + digit) * kTiles + tile; }
  // A warp has a run of the tile.
  __device__ static int PlaceOf(int i) { return (threadIdx.x / 32 * kEach + i) * 32 + threadIdx.x % 32; }
  __device__ bool Has(int place) const { return kColumns % kSize == 0 || place < size; }
  __device__ int64_t At(int place) const { return row * kColumns + int64_t{tile} * kSize + (Has(place) ? place : 0); }

  const int64_t row = blockIdx.x / kTiles;
  const int tile = blockIdx.x % kTiles;
  const int size = Clamp<int64_t>(kColumns - int64_t{tile} * kSize, kSize);
};

template <typename Item, int64_t kColumns, int kEach, typename Load, typename Key>
__device__ inline void CountDigits(int shift, Load load, Key key, int* counts) {
  __shared__ int own[kDigits];
  const RadixTile<kColumns, kEach> tile;
  own[threadIdx.x] = 0;
  int digits[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) digits[i] = key(load(tile.At(tile.PlaceOf(i)))) >> shift & (kDigits - 1);
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    if (tile.Has(tile.PlaceOf(i))) atomicAdd(own + digits[i], 1);
  }
  __syncthreads();
  counts[tile.CountOf(threadIdx.x)] = own[threadIdx.x];
}

// end_of(i) is the running total within the row, up to and with count i.
template <typename Item, int64_t kColumns, int kEach, typename Load, typename Key, typename Store, typename End>
__device__ inline void MoveByDigits(int shift, Load load, Key key, Store store, End end_of) {
  using Tile = RadixTile<kColumns, kEach>;
  constexpr int kWarps = kDigits / 32;
  __shared__ Item sorted[Tile::kSize];
  __shared__ int starts[kWarps][kDigits], moves[kDigits], of_warps[kWarps];
  const Tile tile;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const auto digit_of = [&](const Item& item) { return int(key(item) >> shift & (kDigits - 1)); };
  Item items[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) items[i] = load(tile.At(tile.PlaceOf(i)));
  const int end = end_of(tile.CountOf(threadIdx.x));
  for (int digit = lane; digit < kDigits; digit += 32) starts[warp][digit] = 0;
  __syncwarp();

  // Each item's place among its warp's items of the same digit.
  int ranks[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const int digit = digit_of(items[i]);
    const bool has = tile.Has(tile.PlaceOf(i));
    unsigned same = kColumns % Tile::kSize == 0 ? ~0u : __ballot_sync(~0u, has);
#pragma unroll
    for (int bit = 1; bit < kDigits; bit *= 2) {
      const unsigned set = __ballot_sync(~0u, digit & bit);
      same &= digit & bit ? set : ~set;
    }
    const int before = __popc(same & ((1u << lane) - 1));
    int first = 0;
    if (has && before == 0) first = atomicAdd(&starts[warp][digit], __popc(same));
    ranks[i] = __shfl_sync(~0u, first, __ffs(same) - 1) + before;
  }
  __syncthreads();

  // From here a thread stands for a digit.
  int count = 0;
#pragma unroll
  for (int w = 0; w < kWarps; ++w) count += starts[w][threadIdx.x];
  int through = count;
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    const int earlier = __shfl_up_sync(~0u, through, step);
    if (lane >= step) through += earlier;
  }
  if (lane == 31) of_warps[warp] = through;
  __syncthreads();
  for (int w = 0; w < warp; ++w) through += of_warps[w];
  moves[threadIdx.x] = end - through;
#pragma unroll
  for (int w = kWarps - 1; w >= 0; --w) starts[w][threadIdx.x] = through -= starts[w][threadIdx.x];
  __syncthreads();

#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    if (tile.Has(tile.PlaceOf(i))) sorted[starts[warp][digit_of(items[i])] + ranks[i]] = items[i];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const int place = i * kDigits + threadIdx.x;
    if (!tile.Has(place)) break;
    const Item item = sorted[place];
    store(tile.row * kColumns + (moves[digit_of(item)] + place), item);
  }
}

}  // namespace hlo
