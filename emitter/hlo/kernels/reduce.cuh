// Combining items across threads. An item is any plain struct; blocks are one-dimensional and whole warps. `scratch` is
// shared memory that nothing else uses until the block's next barrier.

namespace hlo {

// Applies a shuffle to each word of an item.
template <typename Item, typename Move>
__device__ inline Item Shuffled(Item item, Move move) {
  uint32_t words[(sizeof(Item) + 3) / 4] = {};
  memcpy(words, &item, sizeof item);
#pragma unroll
  for (uint32_t& word : words) word = move(word);
  memcpy(&item, words, sizeof item);
  return item;
}

// A combiner whose operands may change places.
template <typename Combine>
struct Commutative : Combine {};
template <typename Combine>
__device__ inline Commutative<Combine> Commuting(Combine combine) {
  return {combine};
}
template <typename Combine>
constexpr bool kCommutes = false;
template <typename Combine>
constexpr bool kCommutes<Commutative<Combine>> = true;

// Both lanes of a pair combine in the same order, so all end with the very same item. Lanes are kStride apart.
template <int kLanes, int kStride = 1, typename Item, typename Combine>
__device__ inline Item ReduceInWarp(Item item, Combine combine) {
#pragma unroll
  for (int distance = kStride; distance < kLanes * kStride; distance *= 2) {
    const Item other = Shuffled(item, [distance](uint32_t word) { return __shfl_xor_sync(~0u, word, distance); });
    const bool is_second = !kCommutes<Combine> && (threadIdx.x & distance);
    item = combine(is_second ? other : item, is_second ? item : other);
  }
  return item;
}

// Gives each of kLanes neighbouring lanes the total of the first kCount's items, combined as one thread would.
template <int kLanes, int kCount, typename Item, typename Combine>
__device__ inline Item ReduceInOrder(Item item, Combine combine) {
  const auto item_of = [item](int lane) {
    return Shuffled(item, [lane](uint32_t word) { return __shfl_sync(~0u, word, lane, kLanes); });
  };
  Item total = item_of(0);
#pragma unroll
  for (int lane = 1; lane < kCount; ++lane) total = combine(total, item_of(lane));
  return total;
}

// Gives each thread the total of its row. A block has kRows rows, each of kLanes neighbouring threads. It needs an item
// of scratch for each warp.
template <int kLanes, int kRows, typename Item, typename Combine>
__device__ inline Item ReduceAlong(Item item, Combine combine, void* scratch = nullptr) {
  item = ReduceInWarp<(kLanes < 32 ? kLanes : 32)>(item, combine);
  if constexpr (kLanes > 32) {
    constexpr int kWarps = kLanes / 32;
    Item* totals = static_cast<Item*>(scratch);
    if (threadIdx.x % 32 == 0) totals[threadIdx.x / 32] = item;
    __syncthreads();
    item = ReduceInWarp<kWarps>(totals[threadIdx.x / kLanes * kWarps + threadIdx.x % kWarps], combine);
  }
  return item;
}

// The same, where neighbouring threads are in different rows. It needs an item of scratch for each thread.
template <int kLanes, int kRows, typename Item, typename Combine>
__device__ inline Item ReduceAcross(Item item, Combine combine, void* scratch) {
  Item* totals = static_cast<Item*>(scratch);
  if constexpr (kRows < 32) {
    constexpr int kTotals = kLanes * kRows / 32 * kRows;
    const int lane = threadIdx.x % 32;
    item = ReduceInWarp<32 / kRows, kRows>(item, combine);
    if (lane < kRows) totals[threadIdx.x / 32 * kRows + lane] = item;
    __syncthreads();
    item = totals[lane % kTotals];
#pragma unroll
    for (int next = 32; next < kTotals; next += 32) item = combine(item, totals[next + lane]);
    return ReduceInWarp<(kTotals < 32 ? kTotals : 32) / kRows, kRows>(item, combine);
  } else if constexpr (kLanes <= 8) {
    totals[threadIdx.x] = item;
    __syncthreads();
    item = totals[threadIdx.x % kRows];
#pragma unroll
    for (int lane = 1; lane < kLanes; ++lane) item = combine(item, totals[lane * kRows + threadIdx.x % kRows]);
    return item;
  } else {
    totals[threadIdx.x] = item;
    __syncthreads();
#pragma unroll
    for (int half = kLanes * kRows / 2; half >= kRows; half /= 2) {
      if (threadIdx.x < half) totals[threadIdx.x] = item = combine(item, totals[threadIdx.x + half]);
      __syncthreads();
    }
    return totals[threadIdx.x % kRows];
  }
}

// Stores the running totals of a line of kLength items, kStride apart, that follow on from `total`. It loads several at
// a time to keep memory busy.
template <int64_t kLength, int64_t kStride, typename Item, typename Load, typename Combine, typename Store>
__device__ inline void ScanByThread(int64_t first, Item total, Load load, Combine combine, Store store) {
  constexpr int kAhead = kLength < 8 ? kLength : 8;
  for (int64_t start = 0; start < kLength; start += kAhead) {
    Item items[kAhead];
#pragma unroll
    for (int j = 0; j < kAhead; ++j) items[j] = load(first + Clamp(start + j, kLength - 1) * kStride);
#pragma unroll
    for (int j = 0; j < kAhead; ++j) {
      total = combine(total, items[j]);
      if (start + j < kLength) store(first + (start + j) * kStride, total);
    }
  }
}

// The same for a whole warp, and items that are neighbours.
template <int64_t kLength, typename Item, typename Load, typename Combine, typename Store>
__device__ inline void ScanByWarp(int64_t first, Item total, Load load, Combine combine, Store store) {
  constexpr int kAhead = kLength >= 128 ? 4 : 1;
  const int lane = threadIdx.x % 32;
  for (int64_t start = 0; start < kLength; start += 32 * kAhead) {
    Item items[kAhead];
#pragma unroll
    for (int j = 0; j < kAhead; ++j) items[j] = load(first + Clamp(start + 32 * j + lane, kLength - 1));
#pragma unroll
    for (int j = 0; j < kAhead; ++j) {
      Item item = items[j];
#pragma unroll
      for (int distance = 1; distance < 32; distance *= 2) {
        const Item before = Shuffled(item, [distance](uint32_t word) { return __shfl_up_sync(~0u, word, distance); });
        if (lane >= distance) item = combine(before, item);
      }
      item = combine(total, item);
      if (start + 32 * j + lane < kLength) store(first + start + 32 * j + lane, item);
      total = Shuffled(item, [](uint32_t word) { return __shfl_sync(~0u, word, 31); });
    }
  }
}

}  // namespace hlo
