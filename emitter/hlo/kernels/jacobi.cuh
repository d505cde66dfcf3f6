// Eigenvalues of small Hermitian matrices and singular values of small square ones, by the two-sided Jacobi method.
// team.cuh explains the arguments.
//
// A step picks two rows and the same two columns, and turns both so that the block where they meet becomes diagonal.
// The steps of a round have no row in common, and are made together. A sweep has a round for each of a row's partners.
// Vectors are products of rotations, so they are orthonormal whatever the rank.

namespace hlo {

// The unitary matrix whose first column is (1 - versine, sine). A cosine near 1 would round upwards more often than
// not, and hundreds of rotations would lengthen a vector by as many roundings.
template <typename T>
struct Rotation {
  // The cosine is not negative.
  __device__ static Rotation From(RealOf<T> cosine, T sine) { return {sine, SquaredAbs(sine) / (1 + cosine)}; }

  // Multiplies the row (x, y) by it.
  __device__ void Turn(T& x, T& y) const {
    const T turned = x + AddProduct(x * -versine, y, sine);
    y = y - AddProduct(y * versine, x, Conjugate(sine));
    x = turned;
  }
  // Multiplies the column (x, y) by its inverse.
  __device__ void TurnBack(T& x, T& y) const { Rotation{Conjugate(sine), versine}.Turn(x, y); }

  T sine;
  RealOf<T> versine;
};

// left^H * block * right is diagonal, with `first` and `second` on it.
template <typename T>
struct JacobiStep {
  Rotation<T> left, right;
  T first, second;
};

template <typename R>
constexpr R kRoundoff = R(kSame<R, float> ? FLT_EPSILON / 2 : DBL_EPSILON / 2);
template <typename R>
constexpr R kLeastNormal = R(kSame<R, float> ? FLT_MIN : DBL_MIN);

// The step for the Hermitian block that has a and d on its diagonal and b above it, none of them much over 1.
template <typename T, typename R>
__device__ inline JacobiStep<T> HermitianStep(R a, T b, R d) {
  const R half = (a - d) / 2, square = SquaredAbs(b);
  const R ratio = square < kLeastNormal<R> ? 0 : copysign(1 / (fabs(half) + sqrt(fma(half, half, square))), half);
  const R shift = ratio * square, cosine = 1 / sqrt(fma(shift, ratio, R(1)));
  const auto rotation = Rotation<T>::From(cosine, Conjugate(b) * (cosine * ratio));
  return {rotation, rotation, Convert<T>(a + shift), Convert<T>(d - shift)};
}

// The right rotation makes the columns orthogonal, and the left one turns the longer of them onto its axis.
template <typename T>
__device__ inline JacobiStep<T> GeneralStep(T a, T b, T c, T d) {
  const T product = AddProduct(Conjugate(a) * b, Conjugate(c), d);
  const Rotation<T> right = HermitianStep(SquaredAbs(a) + SquaredAbs(c), product, SquaredAbs(b) + SquaredAbs(d)).right;
  right.Turn(a, b), right.Turn(c, d);
  using R = RealOf<T>;
  const R first = SquaredAbs(a) + SquaredAbs(c), second = SquaredAbs(b) + SquaredAbs(d);
  const T along = Select(first >= second, a, Conjugate(d)), across = Select(first >= second, c, -Conjugate(b));
  const R inverse = 1 / sqrt(fmax(first, second)), size = sqrt(SquaredAbs(along));
  const T phase = SquaredAbs(along) < kLeastNormal<R> ? Convert<T>(1) : Conjugate(along) * (1 / size);
  const auto left = Rotation<T>::From(size * inverse, across * phase * inverse);
  left.TurnBack(a, c), left.TurnBack(b, d);
  return {left, right, a, d};
}

// The step for the block (a, b; c, d). If that is diagonal but for rounding it turns nothing, and leaves `turned`
// alone.
template <bool kHermitian, typename T>
__device__ inline JacobiStep<T> StepFor(T a, T b, T c, T d, bool& turned) {
  using R = RealOf<T>;
  const R off = fmax(LargestPart(b), LargestPart(c)), diagonal = fmax(LargestPart(a), LargestPart(d));
  const Scaling<R> scaling(fmax(off, diagonal));
  const R down = scaling.down;
  // An eigenvalue is disturbed only in the second order, so small ones can keep their relative accuracy.
  const bool is_large =
      kHermitian ? SquaredAbs(off * down) > SquaredAbs(kRoundoff<R>) * fabs(Real(a) * down * (Real(d) * down))
                 : off > kRoundoff<R> * diagonal;
  if (!is_large || off < kLeastNormal<R>) return {{}, {}, a, d};
  turned = true;
  JacobiStep<T> step;
  if constexpr (kHermitian) {
    step = HermitianStep(Real(a) * down, b * down, Real(d) * down);
  } else {
    step = GeneralStep(a * down, b * down, c * down, d * down);
  }
  step.first = step.first * scaling.up, step.second = step.second * scaling.up;
  return step;
}

template <typename T, int kOrder, bool kHermitian, int kSides>
struct Jacobi {
  static constexpr int kPairs = kOrder / 2, kRounds = kOrder - 1 + kOrder % 2;
  // Convergence is quadratic, and takes under ten.
  static constexpr int kMaxSweeps = 50;

  // A round-robin tournament, in which the last row stays in its seat. With an odd order, one row sits out instead.
  __device__ static void FindPair(int round, int pair, int& p, int& q) {
    pair += kOrder % 2;
    p = round + pair - (round + pair >= kRounds ? kRounds : 0);
    q = pair == 0 ? kRounds : round - pair + (round < pair ? kRounds : 0);
  }

  template <typename Team>
  __device__ bool IsAllFinite() {
    int count = 0;
    Team::template Share<kOrder * kOrder>(0, [&](unsigned i) {
      const T x = m[0](i / kOrder, i % kOrder);
      count += !IsFinite(Real(x)) || !IsFinite(Imag(x));
    });
    return Team::Sum(count) == 0;
  }

  template <typename Team>
  __device__ void PlayRound(int round, bool& turned) {
    auto& a = m[0];
    // Calls `f` with each step, its two rows, and each place along them.
    const auto for_each_place = [&](auto f) {
      Team::template Share<kPairs * kOrder>(0, [&](unsigned item) {
        int p, q;
        FindPair(round, item / kOrder, p, q);
        f(steps[item / kOrder], p, q, item % kOrder);
      });
      Team::Sync();
    };
    Team::template Share<kPairs>(0, [&](int pair) {
      int p, q;
      FindPair(round, pair, p, q);
      steps[pair] = StepFor<kHermitian>(a(p, p), a(p, q), a(q, p), a(q, q), turned);
    });
    Team::Sync();
    for_each_place([&](JacobiStep<T> step, int p, int q, int i) {
      T x[1 + kSides], y[1 + kSides];
      ForRange<1 + kSides, true>(0, 1 + kSides, [&](int j) { x[j] = m[j](i, p), y[j] = m[j](i, q); });
      ForRange<1 + kSides, true>(0, 1 + kSides, [&](int j) {
        Select(j == 2, step.left, step.right).Turn(x[j], y[j]);
        m[j](i, p) = x[j], m[j](i, q) = y[j];
      });
    });
    for_each_place([&](JacobiStep<T> step, int p, int q, int j) {
      T x = a(p, j), y = a(q, j);
      step.left.TurnBack(x, y);
      a(p, j) = j == p ? step.first : j == q ? T{} : x;
      a(q, j) = j == q ? step.second : j == p ? T{} : y;
    });
  }

  // Diagonalises the matrix, and stores the results in order: store_vectors(row, column, place) is to store that
  // element of each side. A matrix that is not finite, or does not converge, is made NaN with all its vectors.
  template <typename Team, typename Load, typename StoreValue, typename StoreVectors>
  __device__ void Run(Load load, StoreValue store_value, StoreVectors store_vectors) {
    Team::Fill(m[0], load);
    ForRange<1 + kSides, true>(1, 1 + kSides, [&](int side) {
      Team::Fill(m[side], [](int row, int column) { return Convert<T>(row == column); });
    });
    const bool was_finite = IsAllFinite<Team>();
    bool turned = was_finite;
#pragma unroll 1
    for (int sweep = 0; sweep < kMaxSweeps && Team::AnyInWarp(turned); ++sweep) {
      turned = false;
      Team::template Repeat<kRounds>(0, [&](int round) { PlayRound<Team>(round, turned); });
    }
    const bool failed = !IsAllFinite<Team>() | (Team::Sum(int(turned)) != 0) | !was_finite;
    const auto value = [&](int i) { return kHermitian ? Real(m[0](i, i)) : Abs(m[0](i, i)); };
    Team::template Share<kOrder>(0, [&](int j) {
      const RealOf<T> own = value(j);
      int place = 0;
      Team::template Repeat<kOrder>(0, [&](int i) {
        const RealOf<T> other = value(i);
        place += failed || other == own ? i < j : kHermitian == (other < own);
      });
      store_value(place, failed ? NotANumber<RealOf<T>>() : own);
      Team::template Repeat<kOrder>(0, [&](int i) {
        ForRange<1 + kSides, true>(1, 1 + kSides,
                                   [&](int side) { m[side](i, j) = failed ? NotANumber<T>() : m[side](i, j); });
        store_vectors(i, j, place);
      });
    });
  }

  // The matrix, then kSides of the products of the right rotations and of the left ones.
  Matrix<T, kOrder, kOrder> m[1 + kSides];
  JacobiStep<T> steps[kPairs + 1];
};

// From the lower triangle.
template <typename T, int kOrder, typename Team, typename Load, typename StoreValue, typename StoreVector>
__device__ inline void Eigh(Team team, Load load, StoreValue store_value, StoreVector store_vector) {
  Jacobi<T, kOrder, true, 1> own;
  auto& jacobi = team.Place(own);
  const auto load_whole = [&](int row, int column) {
    const T x = load(row < column ? column : row, row < column ? row : column);
    return row == column ? Convert<T>(Real(x)) : row < column ? Conjugate(x) : x;
  };
  jacobi.template Run<Team>(load_whole, store_value,
                            [&](int i, int j, int place) { store_vector(i, place, jacobi.m[1](i, j)); });
}

template <typename T, int kOrder, typename Team, typename Load, typename StoreValue>
__device__ inline void SingularValues(Team team, Load load, StoreValue store_value) {
  Jacobi<T, kOrder, false, 0> own;
  team.Place(own).template Run<Team>(load, store_value, [](int, int, int) {});
}

template <typename T, int kOrder, typename Team, typename Load, typename StoreValue, typename StoreU, typename StoreV>
__device__ inline void Svd(Team team, Load load, StoreValue store_value, StoreU store_u, StoreV store_v) {
  Jacobi<T, kOrder, false, 2> own;
  auto& jacobi = team.Place(own);
  jacobi.template Run<Team>(load, store_value, [&](int i, int j, int place) {
    const T diagonal = jacobi.m[0](j, j);
    store_u(i, place, IsZero(diagonal) ? jacobi.m[2](i, j) : jacobi.m[2](i, j) * Sign(diagonal));
    store_v(i, place, jacobi.m[1](i, j));
  });
}

}  // namespace hlo
