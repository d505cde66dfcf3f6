// QR decompositions of small matrices and products with their Q, each by one team. team.cuh explains the arguments.
//
// As in LAPACK, reflection k is I - tau v v^H, where v is 1 in row k and has the rest of column k below that.

namespace hlo {

// Applies reflection k of `v` to the columns of `c` from `first` on.
template <typename Team, typename T, int kRows, int kCount, int kColumns>
__device__ inline void Reflect(Matrix<T, kRows, kCount>& v, int k, T tau, Matrix<T, kRows, kColumns>& c, int first) {
  // Lanes take a column each, unless it is quicker to share each column and pay for a reduction.
  constexpr int kLanes = Team::kSize, kReductionCost = 5;
  constexpr bool kByColumns =
      kRows * ((kColumns - 1) / kLanes + 1) <= kColumns * ((kRows - 1) / kLanes + 1 + kReductionCost);
  const auto element = [&](int i) { return i == k ? Convert<T>(1) : v(i, k); };
  const auto step_for = [&](T product) { return IsZero(tau) ? T{} : -tau * product; };
  if constexpr (kLanes == 1 || kByColumns) {
    Team::template Share<kColumns>(first, [&](int j) {
      T product = c(k, j);
      Team::template Repeat<kRows>(k + 1, [&](int i) { product = AddProduct(product, Conjugate(v(i, k)), c(i, j)); });
      const T step = step_for(product);
      c(k, j) = c(k, j) + step;
      Team::template Assign<kRows>(
          k + 1, [&](int i) { return AddProduct(c(i, j), v(i, k), step); }, [&](int i, T x) { c(i, j) = x; });
    });
  } else {
    Team::template Repeat<kColumns>(first, [&](int j) {
      T product = {};
      Team::template Share<kRows>(k, [&](int i) { product = AddProduct(product, Conjugate(element(i)), c(i, j)); });
      const T step = step_for(Team::Sum(product));
      Team::template Assign<kRows, kLanes>(
          k + Team::Lane(), [&](int i) { return AddProduct(c(i, j), element(i), step); },
          [&](int i, T x) { c(i, j) = x; });
    });
  }
  Team::Sync();
}

template <typename T, int kRows, int kColumns, typename Team, typename Load, typename Store, typename StoreTau>
__device__ inline void Qr(Team team, Load load, Store store, StoreTau store_tau) {
  using R = RealOf<T>;
  Matrix<T, kRows, kColumns> own;
  auto& a = team.Place(own);
  Team::Fill(a, load);
  Team::template Repeat<(kRows < kColumns ? kRows : kColumns)>(0, [&](int k) {
    R largest = 0, tail = 0;
    Team::template Share<kRows>(k, [&](int i) { largest = fmax(largest, LargestPart(a(i, k))); });
    const Scaling<R> scaling(Team::Reduce(largest, [](R x, R y) { return fmax(x, y); }));
    Team::template Share<kRows>(k + 1, [&](int i) { tail += SquaredAbs(a(i, k) * scaling.down); });
    tail = Team::Sum(tail);
    const T alpha = a(k, k) * scaling.down;
    const R beta = -copysign(sqrt(SquaredAbs(alpha) + tail), Real(alpha));
    const T gap = alpha - Convert<T>(beta), inverse = Divide(Convert<T>(1), gap);
    const bool is_done = tail == 0 && Imag(alpha) == 0;
    const T tau = is_done ? T{} : Divide(gap, Convert<T>(-beta));
    if (Team::Lane() == 0) store_tau(k, tau);
    Team::Sync();
    Team::template Share<kRows>(k, [&](int i) {
      if (!is_done) a(i, k) = i == k ? Convert<T>(beta * scaling.up) : a(i, k) * scaling.down * inverse;
    });
    Team::Sync();
    Reflect<Team>(a, k, Conjugate(tau), a, k + 1);
  });
  Team::Drain(a, store);
}

// Q b or Q^H b, where Q is the product of kCount reflections. Each part takes kWidth columns.
template <typename T, int kRows, int kCount, int kColumns, int kWidth, bool kAdjoint, typename Team, typename LoadV,
          typename LoadTau, typename LoadB, typename Store>
__device__ inline void ApplyQ(Team team, LoadV load_v, LoadTau load_tau, LoadB load_b, Store store) {
  struct {
    Matrix<T, kRows, kCount> v;
    Matrix<T, kRows, kWidth> c;
  } own;
  auto& data = team.Place(own);
  const int first = team.part * kWidth;
  // The taus take the places of the ones.
  Team::Fill(data.v, [&](int row, int k) { return row == k ? load_tau(k) : load_v(row, k); });
  Team::Fill(data.c, [&](int row, int j) { return load_b(row, first + Clamp(j, kColumns - 1 - first)); });
  Team::template Repeat<kCount>(0, [&](int step) {
    const int k = kAdjoint ? step : kCount - 1 - step;
    Reflect<Team>(data.v, k, kAdjoint ? Conjugate(data.v(k, k)) : data.v(k, k), data.c, 0);
  });
  Team::Drain(data.c, [&](int row, int j, T x) {
    if (j < kColumns - first) store(row, first + j, x);
  });
}

}  // namespace hlo
