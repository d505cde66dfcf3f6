// The kernels of the Attention thunk. tiles.cuh, sweep.cuh and attention_arguments.h precede this.
//
// A *member* is one key head of one sequence. Its rows are the queries of all heads that share it, query by query.

namespace thunkrt::attention {

using namespace tiles;

extern __shared__ __align__(16) char pool[];

// `Bias` is void if there is none.
template <typename Type, typename BiasType, int kFeaturesOfKeys, int kFeaturesOfValues, bool kIsAligned,
          bool kAllowsTf32, bool kIsCausal, bool kIsMasked>
struct Problem {
  using T = Type;
  using Bias = BiasType;
  static constexpr int kFeatures = kFeaturesOfKeys, kValueFeatures = kFeaturesOfValues;
  static constexpr bool kAligned = kIsAligned, kTf32 = kAllowsTf32, kCausal = kIsCausal, kMasked = kIsMasked;
  __device__ static float Exp(float x) { return sizeof(T) == 4 && !kTf32 ? expf(x) : FastExp(x); }
};

// As SweepPlan has them.
template <int kWarpgroups, int kTileColumns, int kTileStages, bool kOverlaps, int kSharedBytes, int kBlocksAtOnce>
struct Plan {
  static constexpr int kGroups = kWarpgroups, kRows = 64 * kGroups, kColumns = kTileColumns, kBlocks = kBlocksAtOnce;

  template <bool kTf32, int kMode>
  __device__ static void Run(auto... arguments) {
    Sweep<kGroups, kColumns, kTileStages, kOverlaps, false, kSharedBytes, kTf32, kMode>(pool, arguments...);
  }
};

struct Terms {
  float f0, f1;
};

// What the gradients need of a row.
struct alignas(16) Row {
  float largest, inverse_total, delta;
  int query;
};

template <typename P>
struct Member {
  __device__ Member(const Sizes& sizes, const typename P::Bias* bias, const bool* mask, const int* lengths, int number)
      : s(sizes),
        bias(bias),
        mask(mask),
        sequence(number / s.key_heads),
        key_head(number % s.key_heads),
        rows(s.queries * s.group),
        length(lengths ? min(max(lengths[sequence], 0), s.keys) : s.keys) {}

  __device__ int QueryOf(int row) const { return unsigned(row) / s.group; }
  // Among all the lines of the queries, and of the keys.
  __device__ int64_t QueryLine(int row) const {
    const int query = QueryOf(row);
    return ((int64_t{sequence} * s.queries + query) * s.key_heads + key_head) * s.group + (row - query * s.group);
  }
  __device__ int64_t KeyLine(int key) const { return (int64_t{sequence} * s.keys + key) * s.key_heads + key_head; }

  template <int kWidth>
  __device__ auto ByQuery(const typename P::T* x) const {
    return LinesOf<kWidth, P::kAligned>(x, [this](int row) { return QueryLine(row) * kWidth; });
  }
  template <int kWidth>
  __device__ auto ByKey(const typename P::T* x) const {
    return LinesOf<kWidth, P::kAligned>(x, [this](int key) { return KeyLine(key) * kWidth; });
  }

  __device__ int64_t At(const Strides& strides, int row, int query, int key) const {
    const int head = key_head * s.group + (row - query * s.group);
    return sequence * strides.batch + head * strides.head + query * strides.query + key * strides.key;
  }
  // How many keys a query may see.
  __device__ int Reach(int query) const { return P::kCausal ? length - (s.queries - 1 - query) : length; }
  __device__ bool Sees(int row, int query, int key) const {
    return key < Reach(query) && (!P::kMasked || mask[At(s.mask, row, query, key)]);
  }
  __device__ float Score(float product, int row, int query, int key) const {
    float score = __fmul_rn(product, s.scale);
    if constexpr (requires { bias[0]; }) score += bias[At(s.bias, row, query, key)];
    return score;
  }
  __device__ int Contents(int first_row, int count, int first_key, int keys) const {
    const bool hides = P::kMasked || min(first_key + keys, s.keys) > Reach(QueryOf(first_row));
    const bool shows = first_key < Reach(QueryOf(min(first_row + count, rows) - 1));
    return hides * kHasHidden | shows * kHasVisible;
  }

  // The weight of a key, and the gradient of its product.
  __device__ Terms Gradients(bool is_clear, int row, const Row& of, int key, float product, float pull) const {
    const bool sees = is_clear || Sees(row, of.query, key);
    const float weight =
        P::Exp((sees ? Score(product, row, of.query, key) : s.hidden_score) - of.largest) * of.inverse_total;
    return {sees ? weight * (pull - of.delta) * s.scale : 0, weight};
  }

  const Sizes& s;
  const typename P::Bias* bias;
  const bool* mask;
  const int sequence, key_head, rows, length;
};

template <typename P, int kWidth, typename T>
__device__ inline void StoreInLine(T* line, int pair, float a, float b) {
  StorePair<P::kAligned>(line + 2 * pair, kWidth - 2 * pair, a, b);
}

#define THUNKRT_ATTENTION_INPUTS                                                                                     \
  const __grid_constant__ Sizes s, const typename P::T *query, const typename P::T *key, const typename P::T *value, \
      const typename P::Bias *bias, const bool *mask, const int *lengths

// Blocks go member by member, with the last queries first, which have the most keys. If there are several parts, each
// has lines of its own in `partial` and `statistics`, for Combine().
template <typename P, typename Plan>
__global__ void __launch_bounds__(128 * Plan::kGroups, Plan::kBlocks)
    Forward(THUNKRT_ATTENTION_INPUTS, typename P::T* out, float* partial, float* statistics) {
  WaitForInputs();
  const int tiles = (s.queries * s.group - 1) / Plan::kRows + 1, part = blockIdx.x % s.parts;
  const int first_row = (tiles - 1 - blockIdx.x / s.parts % tiles) * Plan::kRows;
  const Member<P> member(s, bias, mask, lengths, blockIdx.x / s.parts / tiles);
  const auto line = [&](int row) { return member.QueryLine(row) * s.parts + part; };
  // Scores that are not far above those of hidden keys do not make them count for nothing.
  const float live_score = s.hidden_score < -256 ? s.hidden_score / 2 : s.hidden_score + 128;
  Plan::template Run<P::kTf32, kNormalizedSoftmax>(
      first_row, member.rows, s.keys, part, s.parts, live_score, member.template ByQuery<P::kFeatures>(query),
      member.template ByKey<P::kFeatures>(key), None(), None(), member.template ByKey<P::kValueFeatures>(value), None(),
      [&](int row) { return member.QueryOf(row); }, [](int) { return None(); },
      [&](int tile) { return member.Contents(first_row, Plan::kRows, tile * Plan::kColumns, Plan::kColumns); },
      [&](bool is_clear, int row, int column, int query, None, float product, float) {
        const bool sees = is_clear || member.Sees(row, query, column);
        return Terms{sees ? member.Score(product, row, query, column) : s.hidden_score, 1};
      },
      [&](int row, int pair, float a, float b) {
        if (s.parts > 1) return StoreInLine<P, P::kValueFeatures>(partial + line(row) * P::kValueFeatures, pair, a, b);
        StoreInLine<P, P::kValueFeatures>(out + line(row) * P::kValueFeatures, pair, a, b);
      },
      None(),
      [&](int row, float largest, float total) {
        if (statistics) StorePair<false>(statistics + 2 * line(row), 2, largest, total);
      });
}

// A thread for each element of `out`.
template <typename P>
__global__ void Combine(int64_t lines, int parts, const float* partial, const float* of_parts, typename P::T* out,
                        float* statistics) {
  WaitForInputs();
  const int64_t line = GlobalThread() / P::kValueFeatures, column = GlobalThread() % P::kValueFeatures;
  if (line >= lines) return;
  float largest = -INFINITY, total = 0, sum = 0;
  for (int64_t i = line * parts; i < (line + 1) * parts; ++i) largest = MaxOrNan(largest, of_parts[2 * i]);
  for (int64_t i = line * parts; i < (line + 1) * parts; ++i) {
    if (of_parts[2 * i] == -INFINITY) continue;
    const float weight = expf(of_parts[2 * i] - largest) * of_parts[2 * i + 1];
    total += weight;
    sum += weight * partial[i * P::kValueFeatures + column];
  }
  out[GlobalThread()] = sum / total;
  if (statistics && column == 0) StorePair<false>(statistics + 2 * line, 2, largest, total);
}

// Four threads for each line.
template <typename P>
__global__ void PrepareRows(const __grid_constant__ Sizes s, const typename P::T* out,
                            const typename P::T* out_gradient, const float* statistics, Row* rows) {
  WaitForInputs();
  const int heads = s.key_heads * s.group;
  const int64_t lines = int64_t{s.batch} * s.queries * heads, line = GlobalThread() / 4;
  float delta = 0;
#pragma unroll 8
  for (int i = threadIdx.x % 4; i < P::kValueFeatures && line < lines; i += 4)
    delta += out[line * P::kValueFeatures + i] * out_gradient[line * P::kValueFeatures + i];
  delta = RowTotal(delta);
  if (line < lines && threadIdx.x % 4 == 0)
    rows[line] = {statistics[2 * line], 1 / statistics[2 * line + 1], delta, int(line / heads % s.queries)};
}

template <typename P, typename Plan>
__global__ void __launch_bounds__(128 * Plan::kGroups, Plan::kBlocks)
    QueryGradient(THUNKRT_ATTENTION_INPUTS, const typename P::T* out_gradient, const Row* rows,
                  typename P::T* query_gradient) {
  WaitForInputs();
  const int tiles = (s.queries * s.group - 1) / Plan::kRows + 1;
  const int first_row = (tiles - 1 - blockIdx.x % tiles) * Plan::kRows;
  const Member<P> member(s, bias, mask, lengths, blockIdx.x / tiles);
  Plan::template Run<P::kTf32, kNoSoftmax>(
      first_row, member.rows, s.keys, 0, 1, 0.f, member.template ByQuery<P::kFeatures>(query),
      member.template ByKey<P::kFeatures>(key), member.template ByQuery<P::kValueFeatures>(out_gradient),
      member.template ByKey<P::kValueFeatures>(value), SameAs<0>(), None(),
      [&](int row) { return rows[member.QueryLine(row)]; }, [](int) { return None(); },
      [&](int tile) { return member.Contents(first_row, Plan::kRows, tile * Plan::kColumns, Plan::kColumns); },
      [&](bool is_clear, int row, int column, const Row& of, None, float product, float pull) {
        return member.Gradients(is_clear, row, of, column, product, pull);
      },
      [&](int row, int pair, float a, float b) {
        StoreInLine<P, P::kFeatures>(query_gradient + member.QueryLine(row) * P::kFeatures, pair, a, b);
      },
      None(), None());
}

// Blocks own keys. Either gradient may be left to another launch, if both do not fit in registers.
template <typename P, typename Plan, bool kOfKeys, bool kOfValues>
__global__ void __launch_bounds__(128 * Plan::kGroups, Plan::kBlocks)
    KeyGradients(THUNKRT_ATTENTION_INPUTS, const typename P::T* out_gradient, const Row* rows,
                 typename P::T* key_gradient, typename P::T* value_gradient) {
  WaitForInputs();
  const int tiles = (s.keys - 1) / Plan::kRows + 1, first_key = blockIdx.x % tiles * Plan::kRows;
  const Member<P> member(s, bias, mask, lengths, blockIdx.x / tiles);
  const auto contents = [&](int tile) {
    const int first_row = tile * Plan::kColumns;
    int bits = member.Contents(first_row, Plan::kColumns, first_key, Plan::kRows);
    // A row that sees nothing gives weight to hidden keys.
    const int end = kOfValues && bits == kHasHidden ? min(first_row + Plan::kColumns, member.rows) : 0;
#pragma unroll 8
    for (int row = first_row; row < end; ++row)
      bits |= P::Exp(s.hidden_score - rows[member.QueryLine(row)].largest) == 0 ? 0 : kHasVisible;
    return bits;
  };
  Plan::template Run<P::kTf32, kNoSoftmax>(
      first_key, s.keys, member.rows, 0, 1, 0.f, member.template ByKey<P::kFeatures>(key),
      member.template ByQuery<P::kFeatures>(query), member.template ByKey<P::kValueFeatures>(value),
      member.template ByQuery<P::kValueFeatures>(out_gradient), Pick<kOfKeys>(None(), SameAs<0>(), 0),
      Pick<kOfValues>(None(), SameAs<1>(), 0), [](int) { return None(); },
      [&](int row) { return rows[member.QueryLine(row)]; }, contents,
      [&](bool is_clear, int key, int row, None, const Row& of, float product, float pull) {
        return member.Gradients(is_clear, row, of, key, product, pull);
      },
      [&](int key, int pair, float a, float b) {
        StoreInLine<P, P::kFeatures>(key_gradient + member.KeyLine(key) * P::kFeatures, pair, a, b);
      },
      [&](int key, int pair, float a, float b) {
        StoreInLine<P, P::kValueFeatures>(value_gradient + member.KeyLine(key) * P::kValueFeatures, pair, a, b);
      },
      None());
}

}  // namespace thunkrt::attention
