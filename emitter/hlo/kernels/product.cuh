// One tile of a product with few rows, [kM, kK] times [kK, kN], with operands that go straight into registers.
//
// A tile is kRows by 8 * kGroup. Warps take turns along k, 16 at a time. Within a warp, four lanes take four neighbours
// each along k (a quad), and eight take kGroup neighbours each along n (a group). The order of a sum's terms and of a
// tile's columns is free, so that is also what a tensor core wants, and every load is of whole sectors.

namespace hlo {

// A warp adds a [16, 8] times an [8, 8] to a [16, 8]; the lanes hold them as for PTX's mma.m16n8k8.
__device__ inline void MultiplyInWarp(float (&sum)[4], const float (&a)[4], const float (&b)[2]) {
#if __CUDA_ARCH__ >= 800
  // To nearest, since a tensor core would cut the bits off and shrink every result.
  const auto bits = [](float x) {
    unsigned rounded;
#if __CUDA_ARCH__ >= 900
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(x));
#else
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(x));
#endif
    return rounded;
  };
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(bits(a[0])), "r"(bits(a[1])), "r"(bits(a[2])), "r"(bits(a[3])), "r"(bits(b[0])), "r"(bits(b[1])));
#else
  const int lane = threadIdx.x % 32;
  for (int k = 0; k < 8; ++k) {
    float rows[2], columns[2];
    for (int i = 0; i < 2; ++i) {
      rows[i] = __shfl_sync(~0u, a[k / 4 * 2 + i], lane / 4 * 4 + k % 4);
      columns[i] = __shfl_sync(~0u, b[k / 4], (lane % 4 * 2 + i) * 4 + k % 4);
    }
    for (int i = 0; i < 4; ++i) sum[i] += rows[i / 2] * columns[i % 2];
  }
#endif
}

template <int kCount>
struct Floats {
  float at[kCount];
};

// A thread's part of a second operand, from one trip of a loop to the next.
template <int kCount>
struct KeptWeights {
  float at[kCount] = {};
  bool is_loaded = false;
};

// load_lhs(row, quad) gives 4 floats, and load_rhs(quad, group) 4 * kGroup with k outermost; both give 0 past kK. Each
// of kWarps warps has kHeld steps in flight at a time. Any further warps of the block only help with the end.
template <int kM, int kN, int kK, int kRows, int kGroup, int kWarps, int kHeld, bool kTensorCores>
class ProductTile {
 public:
  static constexpr int kColumns = 8 * kGroup;
  using Quad = Floats<4>;
  using Patch = Floats<4 * kGroup>;

  __device__ explicit ProductTile(unsigned block)
      : first_row_(block / kTilesAcross * kRows), first_group_(block % kTilesAcross * 8) {}

  template <typename LoadRhs>
  __device__ void Hold(int first_step, LoadRhs load_rhs) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int group = Within<(kN + kGroup - 1) / kGroup, 8>(first_group_ + Eighth());
      const int quad = QuadAt(first_step + i);
      held_[i] = load_rhs(Within<kQuads, kQuadsAtOnce>(quad), group);
      if (IsPastTheEnd(quad)) held_[i] = {};
    }
  }

  // As Hold(0), which it needs only the first time if the block has no other tile.
  template <typename LoadRhs>
  __device__ void HoldKept(KeptWeights<kHeld * 4 * kGroup>& kept, bool is_only_tile, LoadRhs load_rhs) {
    if (!kept.is_loaded) {
      Hold(0, load_rhs);
      memcpy(kept.at, held_, sizeof held_);
      kept.is_loaded = is_only_tile;
    }
    memcpy(held_, kept.at, sizeof held_);
  }

  // After Hold(0). Leaves kWarps partial tiles in `scratch`, for Total().
  template <typename LoadLhs, typename LoadRhs>
  __device__ void Multiply(LoadLhs load_lhs, LoadRhs load_rhs, void* scratch) {
    constexpr int kRounds = (kQuads + kQuadsAtOnce - 1) / kQuadsAtOnce;
    if (threadIdx.x < 32 * kWarps) {
      Sums sums = {};
#pragma unroll(kRounds <= 2 ? kRounds : 1)
      for (int round = 0; round < kRounds; ++round) {
        if (round > 0) Hold(round * kHeld, load_rhs);
        Round(sums, round * kHeld, load_lhs);
      }
      Share(sums, static_cast<float*>(scratch) + Warp() * kRows * kColumns);
    }
    __syncthreads();
  }

  // kEach neighbouring elements of the tile, from number `first` on.
  template <int kEach>
  __device__ static Pack<float, kEach> Total(const void* scratch, int first) {
    Pack<float, kEach> total = {};
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      const auto part = LoadPack<kEach>(static_cast<const float*>(scratch), warp * kRows * kColumns + first);
#pragma unroll
      for (int i = 0; i < kEach; ++i) total.at[i] += part.at[i];
    }
    return total;
  }

 private:
  static constexpr int kQuads = (kK + 3) / 4;
  static constexpr int kQuadsAtOnce = 4 * kWarps * kHeld;
  static constexpr int kTilesAcross = (kN + kColumns - 1) / kColumns;
  static constexpr int kRowsOfLane = kTensorCores ? kRows / 8 : kRows;
  // A lane's part of each 16 rows on tensor cores, or else of each row.
  using Sums = float[kTensorCores ? kRows / 16 : kRows][kGroup][kTensorCores ? 4 : 1];

  __device__ static int Warp() { return threadIdx.x / 32 % kWarps; }
  __device__ static int Eighth() { return threadIdx.x / 4 % 8; }
  __device__ static int QuadAt(int step) { return (step * kWarps + Warp()) * 4 + threadIdx.x % 4; }
  __device__ static bool IsPastTheEnd(int quad) { return kQuads % kQuadsAtOnce != 0 && quad >= kQuads; }
  // `index` is under kSize rounded up to kMultiple.
  template <int kSize, int kMultiple>
  __device__ static int Within(int index) {
    return kSize % kMultiple == 0 || index < kSize ? index : kSize - 1;
  }

  // All of a few steps' loads come before their arithmetic, so that they are in flight together.
  template <typename LoadLhs>
  __device__ void Round(Sums& sums, int first_step, LoadLhs load_lhs) const {
    constexpr int kAhead = 16 / kRowsOfLane < kHeld ? 16 / kRowsOfLane : kHeld;
#pragma unroll
    for (int first = 0; first < kHeld; first += kAhead) {
      Quad a[kAhead][kRowsOfLane];
#pragma unroll
      for (int i = 0; i < kAhead * kRowsOfLane; ++i) {
        const int step = i / kRowsOfLane, row = i % kRowsOfLane;
        if (first + step >= kHeld) break;
        const int quad = QuadAt(first_step + first + step);
        a[step][row] = load_lhs(Within<kM, kRows>(first_row_ + (kTensorCores ? 8 * row + Eighth() : row)),
                                Within<kQuads, kQuadsAtOnce>(quad));
        if (IsPastTheEnd(quad)) a[step][row] = {};
      }
#pragma unroll
      for (int step = 0; step < kAhead; ++step) {
        if (first + step < kHeld) Step(sums, a[step], held_[first + step]);
      }
    }
  }

  __device__ static void Step(Sums& sums, const Quad (&a)[kRowsOfLane], const Patch& b) {
#pragma unroll
    for (int row = 0; row < kRowsOfLane; row += kTensorCores ? 2 : 1) {
#pragma unroll
      for (int i = 0; i < 4 * kGroup; ++i) {
        const int k = i / kGroup, n = i % kGroup;
        if constexpr (!kTensorCores) {
          sums[row][n][0] = fmaf(a[row].at[k], b.at[i], sums[row][n][0]);
        } else if (k % 2 == 0) {
          MultiplyInWarp(sums[row / 2][n], {a[row].at[k], a[row + 1].at[k], a[row].at[k + 1], a[row + 1].at[k + 1]},
                         {b.at[i], b.at[i + kGroup]});
        }
      }
    }
  }

  __device__ static void Share(const Sums& sums, float* tile) {
    const int quarter = threadIdx.x % 4;
#pragma unroll
    for (int i = 0; i < (kTensorCores ? kRows / 4 : kRows); ++i) {
      Pack<float, kGroup> pack;
#pragma unroll
      for (int n = 0; n < kGroup; ++n) {
        if constexpr (kTensorCores) {
          pack.at[n] = sums[i / 4][n][i % 4];
        } else {
          const float pair = sums[i][n][0] + __shfl_xor_sync(~0u, sums[i][n][0], 1);
          pack.at[n] = pair + __shfl_xor_sync(~0u, pair, 2);
        }
      }
      if constexpr (kTensorCores) {
        StorePack<kGroup>(tile, (i / 2 * 8 + Eighth()) * kColumns + (2 * quarter + i % 2) * kGroup, pack);
      } else if (quarter == 0) {
        StorePack<kGroup>(tile, i * kColumns + Eighth() * kGroup, pack);
      }
    }
  }

  const int first_row_, first_group_;
  Patch held_[kHeld];
};

}  // namespace hlo
