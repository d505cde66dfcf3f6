// Cholesky and LU factors and triangular solves of small matrices, each by one team. team.cuh explains the arguments.

namespace hlo {

// The lower factor, from the lower triangle. It is all NaN if a pivot is 0 or negative; one that is NaN only spreads.
template <typename T, int kOrder, typename Team, typename Load, typename Store>
__device__ inline void Cholesky(Team team, Load load, Store store) {
  Matrix<T, kOrder, kOrder> own;
  auto& a = team.Place(own);
  Team::Fill(a, [&](int row, int column) { return column <= row ? load(row, column) : T{}; });
  bool failed = false;
  Team::template Repeat<kOrder>(0, [&](int j) {
    const auto rest_of = [&](int i) {
      T rest = a(i, j);
      ForRange<kOrder, Team::kSize == 1>(0, j, [&](int k) { rest = AddProduct(rest, -a(i, k), Conjugate(a(j, k))); });
      return rest;
    };
    const RealOf<T> pivot = Real(rest_of(j)), root = sqrt(pivot);
    failed |= pivot <= 0;
    Team::template Share<kOrder>(j + 1, [&](int i) {
      if constexpr (kIsComplex<T>) {
        a(i, j) = rest_of(i) * (1 / root);
      } else {
        a(i, j) = rest_of(i) / root;
      }
    });
    Team::Sync();
    // No later step reads the diagonal.
    if (Team::Lane() == 0) a(j, j) = Convert<T>(root);
  });
  Team::Sync();
  Team::Drain(a, [&](int row, int column, T x) { store(row, column, failed ? NotANumber<T>() : x); });
}

template <typename R>
struct PivotCandidate {
  R size;
  int row;
};

// Gaussian elimination with LAPACK's choice of pivots. A column with nothing but 0 to choose from is left as it is.
template <typename T, int kRows, int kColumns, typename Team, typename Load, typename Store, typename StorePivot>
__device__ inline void Lu(Team team, Load load, Store store, StorePivot store_pivot) {
  using Candidate = PivotCandidate<RealOf<T>>;
  Matrix<T, kRows, kColumns> own;
  auto& a = team.Place(own);
  Team::Fill(a, load);
  Team::template Repeat<(kRows < kColumns ? kRows : kColumns)>(0, [&](int k) {
    Candidate best = {-1, k};
    Team::template Share<kRows>(k, [&](int i) {
      RealOf<T> size = fabs(Real(a(i, k)));
      if constexpr (kIsComplex<T>) size += fabs(Imag(a(i, k)));
      if (i == k && size != size) size = INFINITY;
      if (size > best.size) best = {size, i};
    });
    best = Team::Reduce(
        best, [](Candidate x, Candidate y) { return y.size > x.size || (y.size == x.size && y.row < x.row) ? y : x; });
    if (Team::Lane() == 0) store_pivot(k, best.row);
    Team::Sync();
    Team::template Share<kColumns>(0, [&](int j) {
      const auto swap_if = [&](bool is_pivot, int i) {
        const T x = a(k, j), y = a(i, j);
        a(k, j) = Select(is_pivot, y, x), a(i, j) = Select(is_pivot, x, y);
      };
      // Registers can be chosen only by constants.
      if constexpr (Team::kSize == 1) {
        Team::template Repeat<kRows>(k + 1, [&](int i) { swap_if(i == best.row, i); });
      } else {
        swap_if(true, best.row);
      }
    });
    Team::Sync();
    const T pivot = Select(IsZero(a(k, k)), Convert<T>(1), a(k, k));
    Team::template Share<kRows>(k + 1, [&](int i) { a(i, k) = Divide(a(i, k), pivot); });
    Team::Sync();
    Team::template Share<kColumns>(k + 1, [&](int j) {
      const T factor = -a(k, j);
      Team::template Assign<kRows>(
          k + 1, [&](int i) { return AddProduct(a(i, j), a(i, k), factor); }, [&](int i, T x) { a(i, j) = x; });
    });
    Team::Sync();
  });
  Team::Drain(a, store);
}

// Solves a x = b, reading only one triangle of a. Each lane takes one column, and each part as many as it has lanes.
template <typename T, int kOrder, int kColumns, bool kUpper, bool kUnitDiagonal, typename Team, typename LoadA,
          typename LoadB, typename Store>
__device__ inline void SolveTriangular(Team team, LoadA load_a, LoadB load_b, Store store) {
  constexpr bool kInRegisters = kOrder <= 32 && kOrder * sizeof(T) <= 256;
  // With the unknowns in reverse order, an upper triangle is a lower one.
  const auto stored = [](int i) { return kUpper ? kOrder - 1 - i : i; };
  Matrix<T, kOrder, kOrder> own;
  auto& a = team.Place(own);
  Team::Fill(a, [&](int i, int j) { return j + kUnitDiagonal <= i ? load_a(stored(i), stored(j)) : T{}; });
  const int column = team.part * Team::kSize + Team::Lane();
  if (column >= kColumns) return;
  T x[kOrder];
  ForRange<kOrder, kInRegisters>(0, kOrder, [&](int i) { x[i] = load_b(stored(i), column); });
  ForRange<kOrder, kInRegisters>(0, kOrder, [&](int i) {
    T rest = x[i];
    ForRange<kOrder, kInRegisters>(0, i, [&](int j) { rest = AddProduct(rest, -a(i, j), x[j]); });
    x[i] = kUnitDiagonal ? rest : Divide(rest, a(i, i));
  });
  ForRange<kOrder, kInRegisters>(0, kOrder, [&](int i) { store(stored(i), column, x[i]); });
}

// Each part is one thread, and follows one row back through the swaps, so none waits for another. A pivot that is out
// of range swaps nothing.
template <typename T, int kSwaps, int kRows, typename Team, typename Load, typename Store>
__device__ inline void PivotsToPermutation(Team team, Load load, Store store) {
  int row = team.part;
#pragma unroll 8
  for (int k = kSwaps - 1; k >= 0; --k) {
    const int pivot = load(k);
    row = row == pivot ? k : row == k && unsigned(pivot) < kRows ? pivot : row;
  }
  store(team.part, row);
}

}  // namespace hlo
