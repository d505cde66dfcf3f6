// Exchanges between the kBlocks blocks of a cooperative launch, each of kThreads threads, which call these together.
//
// A block posts kElements elements of type T, does other work, and then collects what it needs of everyone's. Each 32
// bits travel in one word with the number of the round, so a reader sees from a word itself that it has come: there is
// no fence and no counter. `words` start as zero, and `round` counts from 1. Even and odd rounds have their own half,
// and no block can be two rounds ahead of its readers, since it must collect from them in between.
//
// Collecting ends in a barrier, and gives whether the run was stopped while it waited; see RelayedStop().

namespace hlo {

template <typename T>
constexpr int kWordsOf = (sizeof(T) + 3) / 4;

template <typename T, int kBlocks, int kElements>
__device__ inline volatile uint64_t* WordsOfRound(uint64_t* words, unsigned round) {
  return words + round % 2 * (kBlocks * kElements * kWordsOf<T>);
}

template <typename T>
__device__ inline void Send(volatile uint64_t* words, int place, T value, unsigned round) {
  uint32_t parts[kWordsOf<T>] = {};
  memcpy(parts, &value, sizeof value);
#pragma unroll
  for (int i = 0; i < kWordsOf<T>; ++i) words[place * kWordsOf<T> + i] = uint64_t{round} << 32 | parts[i];
}

// Waits for kCount elements, of which place_of() says where each lies, with all the loads in flight at once. False if
// the run is to stop.
template <int kCount, typename T, typename PlaceOf>
__device__ inline bool Receive(const volatile uint64_t* words, PlaceOf place_of, unsigned round, T (&values)[kCount],
                               const volatile unsigned* stop_flag, uint64_t* relay) {
  constexpr unsigned kLooksPerPoll = 1024;
  for (unsigned looks = 1;; ++looks) {
    uint64_t seen[kCount][kWordsOf<T>];
#pragma unroll
    for (int i = 0; i < kCount * kWordsOf<T>; ++i)
      seen[i / kWordsOf<T>][i % kWordsOf<T>] = words[place_of(i / kWordsOf<T>) * kWordsOf<T> + i % kWordsOf<T>];
    unsigned late = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      uint32_t parts[kWordsOf<T>];
#pragma unroll
      for (int j = 0; j < kWordsOf<T>; ++j) parts[j] = uint32_t(seen[i][j]), late |= unsigned(seen[i][j] >> 32) ^ round;
      memcpy(&values[i], parts, sizeof(T));
    }
    if (late == 0) return true;
    if (looks % kLooksPerPoll == 0 && RelayedStop(stop_flag, relay)) return false;
    thunkrt::detail::Pause();
  }
}

// On the host device a thread that spins keeps the others of its block from running, so all must have posted by then.
__device__ inline void EndPost() {
#ifndef __CUDA_ARCH__
  __syncthreads();
#endif
}

// A number that is no array, to be posted as one.
template <typename T>
struct OneElement {
  __device__ explicit OneElement(T value) : value(value) {}
  __device__ T operator[](int) const { return value; }
  T value;
};

// For all blocks to gather, or if kByRows, as [kBlocks, m] with a row for each.
template <typename T, int kBlocks, int kThreads, int kElements, bool kByRows, typename Own>
__device__ inline void Post(const Own& own, uint64_t* words, unsigned round) {
  constexpr unsigned kRow = kByRows ? kElements / kBlocks : kElements;
  volatile uint64_t* const half = WordsOfRound<T, kBlocks, kElements>(words, round);
#pragma unroll 4
  for (unsigned i = threadIdx.x; i < kElements; i += kThreads)
    Send(half, (i / kRow * kBlocks + blockIdx.x) * kRow + i % kRow, own[kElements == 1 ? 0 : i], round);
  EndPost();
}

// Fills `all` with kAll elements, of which place_of() says where each lies among the round's words.
template <int kAll, int kThreads, typename Stored, typename PlaceOf>
__device__ inline bool CollectFrom(const volatile uint64_t* half, PlaceOf place_of, Stored* all, unsigned round,
                                   const volatile unsigned* stop_flag, uint64_t* relay) {
  constexpr int kTurns = (kAll + kThreads - 1) / kThreads, kMost = 16 / kWordsOf<Stored>;
  constexpr int kAhead = kTurns <= kMost ? kTurns : (kTurns - 1) / ((kTurns + kMost - 1) / kMost) + 1;
  bool goes_on = true;
#pragma unroll 1
  for (int first = threadIdx.x; first < kAll && goes_on; first += kAhead * kThreads) {
    const auto element = [first](int i) { return first + i * kThreads < kAll ? first + i * kThreads : first; };
    Stored values[kAhead];
    goes_on = Receive(half, [&](int i) { return place_of(element(i)); }, round, values, stop_flag, relay);
#pragma unroll
    for (int i = 0; i < kAhead; ++i) all[element(i)] = values[i];
  }
  return __syncthreads_or(!goes_on);
}

template <typename T, int kBlocks, int kThreads, int kElements, bool kByRows, typename Stored>
__device__ inline bool Collect(Stored* all, uint64_t* words, unsigned round, const volatile unsigned* stop_flag,
                               uint64_t* relay) {
  constexpr int kAll = kByRows ? kElements : kBlocks * kElements;
  const int own = kByRows ? blockIdx.x * kAll : 0;
  return CollectFrom<kAll, kThreads>(
      WordsOfRound<T, kBlocks, kElements>(words, round), [own](int i) { return own + i; }, all, round, stop_flag,
      relay);
}

// The second half of what the block before posted, and the first half of what the one after did.
template <typename T, int kBlocks, int kThreads, int kElements, typename Stored>
__device__ inline bool CollectHalo(Stored* halo, uint64_t* words, unsigned round, const volatile unsigned* stop_flag,
                                   uint64_t* relay) {
  constexpr int kHalf = kElements / 2;
  const int before = (blockIdx.x + kBlocks - 1) % kBlocks * kElements + kHalf;
  const int after = (blockIdx.x + 1) % kBlocks * kElements - kHalf;
  return CollectFrom<kElements, kThreads>(
      WordsOfRound<T, kBlocks, kElements>(words, round), [=](int i) { return (i < kHalf ? before : after) + i; }, halo,
      round, stop_flag, relay);
}

template <typename T, int kElements>
struct Totals {
  T at[kElements];
};

// Over the `count` threads for which `counts` holds. Every thread gets the same bits.
template <int kThreads, typename T, int kElements, typename Monoid>
__device__ inline Totals<T, kElements> TotalsOfBlock(Totals<T, kElements> own, bool counts, int count, Monoid monoid,
                                                     void* scratch) {
  if constexpr (kSame<T, bool>) {
#pragma unroll
    for (bool& vote : own.at) {
      const int votes = __syncthreads_count(counts && vote);
      vote = !monoid(true, false) ? votes == count : monoid(true, true) ? votes > 0 : votes % 2 == 1;
    }
    return own;
  } else {
    struct Item {
      Totals<T, kElements> totals;
      bool counts;
    };
    const auto combine = [&](Item a, Item b) {
      if (!a.counts || !b.counts) return a.counts ? a : b;
#pragma unroll
      for (int i = 0; i < kElements; ++i) a.totals.at[i] = monoid(a.totals.at[i], b.totals.at[i]);
      return a;
    };
    const Item total = ReduceAlong<kThreads, 1>(Item{own, counts}, combine, scratch);
    if constexpr (kThreads > 32) __syncthreads();
    return total.totals;
  }
}

// Where every thread has elements of its own, and all want the totals.
template <typename T, int kBlocks, int kThreads, int kElements, typename Own, typename Monoid>
__device__ inline void PostTotals(const Own& own, uint64_t* words, unsigned round, Monoid monoid, void* scratch) {
  Totals<T, kElements> totals;
  CopyInThread<kElements>(own, totals.at);
  totals = TotalsOfBlock<kThreads>(totals, true, kThreads, monoid, scratch);
  if (threadIdx.x == 0) {
#pragma unroll
    for (int i = 0; i < kElements; ++i)
      Send(WordsOfRound<T, kBlocks, kElements>(words, round), blockIdx.x * kElements + i, totals.at[i], round);
  }
  EndPost();
}

template <typename T, int kBlocks, int kThreads, int kElements, typename Own, typename Monoid>
__device__ inline bool CollectTotals(Own&& own, uint64_t* words, unsigned round, Monoid monoid, void* scratch,
                                     const volatile unsigned* stop_flag, uint64_t* relay) {
  constexpr int kTurns = (kBlocks + kThreads - 1) / kThreads;
  const bool reads = threadIdx.x < kBlocks;
  Totals<T, kElements> totals = {};
  bool goes_on = true;
  if (reads) {
    const auto has_turn = [](int turn) { return threadIdx.x + turn * kThreads < kBlocks; };
    const auto place_of = [&](int i) {
      return (threadIdx.x + (has_turn(i / kElements) ? i / kElements * kThreads : 0)) * kElements + i % kElements;
    };
    T values[kTurns * kElements];
    goes_on = Receive(WordsOfRound<T, kBlocks, kElements>(words, round), place_of, round, values, stop_flag, relay);
#pragma unroll
    for (int i = 0; i < kTurns * kElements; ++i) {
      T& total = totals.at[i % kElements];
      if (has_turn(i / kElements)) total = i < kElements ? values[i] : monoid(total, values[i]);
    }
  }
  totals = TotalsOfBlock<kThreads>(totals, reads, kBlocks < kThreads ? kBlocks : kThreads, monoid, scratch);
  CopyInThread<kElements>(totals.at, own);
  return __syncthreads_or(!goes_on);
}

}  // namespace hlo
