#include "tests/emitter/samples.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "tests/emitter/emitted.h"

namespace thunkrt::testing {
namespace {

// y = tanh(x w + b), with w given as [k, n] or as [n, k].
std::string Dense(std::string_view type, int m, int k, int n, bool transposed = false) {
  return Hlo(absl::Substitute(R"(x = $0[$1,$2] parameter(0) w = $0[$4] parameter(1) b = $0[$3] parameter(2)
      d = $0[$1,$3] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={$5}
      bs = $0[$1,$3] broadcast(b), dimensions={1} s = $0[$1,$3] add(d, bs) y = $0[$1,$3] tanh(s))",
                              type, m, k, n, transposed ? absl::StrCat(n, ",", k) : absl::StrCat(k, ",", n),
                              transposed ? 1 : 0));
}

std::string Switching() {
  return LoopModule({.types = {"f32[$]", "s32[70]"},
                     .dims = "1500",
                     .trips = 70,
                     .body = R"(n1 = s32[70] copy(s1) one = s32[1] dynamic-slice(s1, i), dynamic_slice_sizes={1}
          arm = s32[] reshape(one) n0 = f32[$] conditional(arm, s0, s0, s0), branch_computations={bend, centre, turn})",
                     .before = R"(bend { x = f32[$] parameter(0) y = f32[$] cosine(x) }
          centre { x = f32[$] parameter(0) low = f32[] constant(-inf) top = f32[] reduce(x, low), dimensions={0}, to_apply=max
                   tops = f32[$] broadcast(top), dimensions={} y = f32[$] subtract(x, tops) }
          turn { x = f32[$] parameter(0) y = f32[$] reverse(x), dimensions={0} })"});
}

std::string Wave() {
  return LoopModule({.types = {"s32[$]", "s32[$]"}, .dims = "9001", .trips = 9, .body = R"(
      r = s32[$] reverse(s0), dimensions={0} t = s32[$] add(r, s0) n0 = s32[$] subtract(t, s1) n1 = s32[$] copy(s0))"});
}

std::string NormalisedProduct() {
  return Hlo(R"(x = f32[203] parameter(0) w = f32[203,301] parameter(1) low = f32[] constant(-inf)
      top = f32[] reduce(x, low), dimensions={0}, to_apply=max tops = f32[203] broadcast(top), dimensions={}
      d = f32[203] subtract(x, tops) e = f32[203] exponential(d)
      y = f32[301] dot(e, w), lhs_contracting_dims={0}, rhs_contracting_dims={0} t = (f32[301], f32[]) tuple(y, top))");
}

std::string Independent() {
  return Hlo(
      R"(x = f32[5,70] parameter(0) v = f32[70,33] parameter(1) z = f32[300,9] parameter(2) zero = f32[] constant(0)
      a = f32[5,33] dot(x, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      b = f32[9] reduce(z, zero), dimensions={0}, to_apply=add c = f32[70,33] sine(v)
      t = (f32[5,33], f32[9], f32[70,33]) tuple(a, b, c))");
}

// Causal, with a softmax whose weights are not divided until after the second product.
std::string CausalAttention() {
  return Hlo(R"(q = f32[2,131,8] parameter(0) k = f32[2,131,8] parameter(1) v = f32[2,131,10] parameter(2)
      s = f32[2,131,131] dot(q, k), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_contracting_dims={2}
      i = s32[2,131,131] iota(), iota_dimension=1 j = s32[2,131,131] iota(), iota_dimension=2
      sees = pred[2,131,131] compare(j, i), direction=LT low = f32[] constant(-1e30) lows = f32[2,131,131] broadcast(low), dimensions={}
      x = f32[2,131,131] select(sees, s, lows) least = f32[] constant(-inf) top = f32[2,131] reduce(x, least), dimensions={2}, to_apply=max
      tops = f32[2,131,131] broadcast(top), dimensions={0,1} d = f32[2,131,131] subtract(x, tops) e = f32[2,131,131] exponential(d)
      zero = f32[] constant(0) total = f32[2,131] reduce(e, zero), dimensions={2}, to_apply=add
      sums = f32[2,131,10] dot(e, v), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_contracting_dims={1}
      totals = f32[2,131,10] broadcast(total), dimensions={0,1} y = f32[2,131,10] divide(sums, totals))");
}

std::string Transposed() {
  return Hlo(R"(x = s16[3,206,213] parameter(0) y = s16[3,213,206] parameter(1)
      t = s16[3,213,206] transpose(x), dimensions={0,2,1} z = s16[3,213,206] subtract(t, y))");
}

std::string RoundTrip() {
  return Hlo(R"(x = f32[2,42,40] parameter(0) s = c64[2,42,21] fft(x), fft_type=RFFT, fft_length={42,40}
      r = c64[2,42,21] reverse(s), dimensions={0,1,2} y = f32[2,42,40] fft(r), fft_type=IRFFT, fft_length={42,40})");
}

// Each trip transforms the rows, then the columns, scales them, and goes back.
std::string SpectralSteps() {
  return LoopModule({.types = {"f32[$]", "c64[12,11]"}, .dims = "12,20", .trips = 9, .body = R"(n1 = c64[12,11] copy(s1)
      u = f32[$] sine(s0) f = c64[12,11] fft(u), fft_type=RFFT, fft_length={12,20} g = c64[12,11] multiply(f, s1)
      n0 = f32[$] fft(g), fft_type=IRFFT, fft_length={12,20})"});
}

// A large matrix that is computed from a few columns, and multiplied by a few on either side.
std::string TallProducts() {
  return Hlo(R"(x = f32[17000,3] parameter(0) v = f32[3,62] parameter(1) w = f32[62,2] parameter(2)
      p = f32[17000,62] dot(x, v), lhs_contracting_dims={1}, rhs_contracting_dims={0} h = f32[17000,62] abs(p)
      y = f32[17000,2] dot(h, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      g = f32[3,62] dot(x, h), lhs_contracting_dims={0}, rhs_contracting_dims={0} t = (f32[17000,2], f32[3,62]) tuple(y, g))");
}

}  // namespace

std::string PaddedStencil(int rows, int columns) {
  const std::string body = absl::Substitute(
      R"(seven = s32[] constant(7) zero = s32[] constant(0) wide = s32[$2,$3] pad(s0, seven), padding=2_1x1_0
      up = s32[$$] slice(wide), slice={[0:$0], [1:$3]} down = s32[$$] slice(wide), slice={[3:$2], [0:$1]}
      d = s32[$$] subtract(up, down) sum = s32[] reduce(d, zero), dimensions={0,1}, to_apply=add_s32
      sums = s32[$$] broadcast(sum), dimensions={} e = s32[$$] xor(d, sums) n0 = s32[$$] add(e, s0))",
      rows, columns, rows + 3, columns + 1);
  return LoopModule({.types = {"s32[$]"}, .dims = absl::StrCat(rows, ",", columns), .trips = 20, .body = body});
}

std::string RecurrentCell(int rows, int width, int trips) {
  const auto sized = [&](std::string_view text) {
    return absl::StrReplaceAll(text, {{"$R", absl::StrCat(rows)},
                                      {"$H", absl::StrCat(width)},
                                      {"$W", absl::StrCat(2 * width)},
                                      {"$T", absl::StrCat(trips)}});
  };
  return LoopModule({.types = {sized("f32[$R,$H]"), sized("f32[$T,$R,$H]"), sized("f32[$W,$W]")},
                     .trips = trips,
                     .body = sized(R"(n1 = f32[$T,$R,$H] copy(s1) n2 = f32[$W,$W] copy(s2) zero = s32[] constant(0)
      one = f32[1,$R,$H] dynamic-slice(s1, i, zero, zero), dynamic_slice_sizes={1,$R,$H} x = f32[$R,$H] reshape(one)
      both = f32[$R,$W] concatenate(x, s0), dimensions={1}
      z = f32[$R,$W] dot(both, s2), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      a = f32[$R,$H] slice(z), slice={[0:$R], [0:$H]} b = f32[$R,$H] slice(z), slice={[0:$R], [$H:$W]}
      c = f32[$R,$H] sign(b) d = f32[$R,$H] add(a, c) n0 = f32[$R,$H] sign(d))"),
                     .hides_trips = true});
}

std::string LoopModule(const LoopText& loop) {
  std::vector<std::string> types(loop.types.begin(), loop.types.end());
  std::vector<std::string> first, next;
  std::string parameters, parts;
  for (size_t i = 0; i < types.size(); ++i) {
    absl::StrAppend(&parameters, first.emplace_back(absl::StrCat("p", i)), " = ", types[i], " parameter(", i, ") ");
    absl::StrAppend(&parts, "s", i, " = ", types[i], " get-tuple-element(s), index=", i, " ");
    next.push_back(absl::StrCat("n", i));
  }
  absl::StrAppend(&parts, "i = s32[] get-tuple-element(s), index=", types.size(), " ");
  const std::string state = absl::StrCat("(", absl::StrJoin(types, ", "), ", s32[])");
  const std::string start = absl::StrCat(" s = ", state, " parameter(0) ", parts);
  const std::string counted =
      absl::StrCat("n = s32[] constant(", loop.trips, ") go = pred[] compare(i, n), direction=LT");
  const std::string computations = absl::StrCat(
      loop.before, " test {", start, loop.trips > 0 ? counted : loop.test, " } step {", start, loop.body,
      " unit = s32[] constant(1) j = s32[] add(i, unit) all = ", state, " tuple(", absl::StrJoin(next, ", "), ", j) }");
  std::string entry =
      absl::StrCat(parameters, "zero = s32[] constant(0) first = ", state, " tuple(", absl::StrJoin(first, ", "),
                   ", zero) last = ", state, " while(first), condition=test, body=step");
  for (size_t i = 0; i < types.size() && loop.hides_trips; ++i)
    absl::StrAppend(&entry, " n", i, " = ", types[i], " get-tuple-element(last), index=", i);
  if (loop.hides_trips)
    absl::StrAppend(&entry, " t = (", absl::StrJoin(types, ", "), ") tuple(", absl::StrJoin(next, ", "), ")");
  return absl::StrReplaceAll(Hlo(entry, computations), {{"$", loop.dims}});
}

std::string Stencil(std::string_view dims, int trips) {
  const std::vector<std::string> sizes = absl::StrSplit(dims, ',');
  const std::string body = absl::StrReplaceAll(
      R"(a = s32[R-1,C] slice(s0), slice={[1:R], [0:C]} b = s32[1,C] slice(s0), slice={[0:1], [0:C]}
      up = s32[$] concatenate(a, b), dimensions={0}
      c = s32[R,1] slice(s0), slice={[0:R], [C-1:C]} d = s32[R,C-1] slice(s0), slice={[0:R], [0:C-1]}
      right = s32[$] concatenate(c, d), dimensions={1} is = s32[$] broadcast(i), dimensions={}
      e = s32[$] subtract(up, right) f = s32[$] xor(e, is) n0 = s32[$] add(f, s0))",
      {{"R-1", absl::StrCat(std::stoi(sizes[0]) - 1)},
       {"C-1", absl::StrCat(std::stoi(sizes[1]) - 1)},
       {"R", sizes[0]},
       {"C", sizes[1]}});
  return LoopModule({.types = {"s32[$]"}, .dims = dims, .trips = trips, .body = body});
}

std::string Solver(std::string_view dims) {
  return LoopModule({.types = {"f32[$]"},
                     .dims = dims,
                     .test = R"(zero = f32[] constant(0) q = f32[$] multiply(s0, s0) small = f32[] constant(0.01)
          sum = f32[] reduce(q, zero), dimensions={0}, to_apply=add go = pred[] compare(sum, small), direction=GT)",
                     .body = R"(r = f32[$] reverse(s0), dimensions={0} a = f32[$] add(r, s0) low = f32[] constant(-inf)
          top = f32[] reduce(a, low), dimensions={0}, to_apply=max four = f32[] constant(4) by = f32[] add(top, four)
          bys = f32[$] broadcast(by), dimensions={} n0 = f32[$] divide(a, bys))"});
}

std::string UnevenTrips(int members, int size, std::string_view extra) {
  constexpr std::string_view kMask =
      R"(low = s32[] constant(0) top = s32[$M] reduce(s0, low), dimensions={1}, to_apply=most
      limit = s32[] constant(900) limits = s32[$M] broadcast(limit), dimensions={}
      going = pred[$M] compare(top, limits), direction=LT )";
  const std::string test = absl::StrCat(
      kMask, "no = pred[] constant(false) any = pred[] reduce(going, no), dimensions={0}, to_apply=either");
  const std::string body = absl::StrCat(kMask, R"(r = s32[$M,$N] reverse(s0), dimensions={1} a = s32[$M,$N] abs(r)
      seven = s32[] constant(7) sevens = s32[$M,$N] broadcast(seven), dimensions={} b = s32[$M,$N] add(a, sevens)
      c = s32[$M,$N] add(b, a) mask = pred[$M,$N] broadcast(going), dimensions={0} n0 = s32[$M,$N] select(mask, c, s0)
      places = s32[$M] popcnt(top) noted = s32[$M,40] scatter(s1, places, top), inserted_window_dims={1},
          scatter_dims_to_operand_dims={1}, input_batching_dims={0}, scatter_indices_batching_dims={0},
          index_vector_dim=1, to_apply=second
      wide = pred[$M,40] broadcast(going), dimensions={0} n1 = s32[$M,40] select(wide, noted, s1) )",
                                        extra);
  constexpr std::string_view kBefore = R"(most { a = s32[] parameter(0) b = s32[] parameter(1) c = s32[] maximum(a, b) }
      either { a = pred[] parameter(0) b = pred[] parameter(1) c = pred[] or(a, b) }
      second { a = s32[] parameter(0) ROOT b = s32[] parameter(1) })";
  const auto sized = [&](std::string_view text) {
    return absl::StrReplaceAll(text, {{"$M", absl::StrCat(members)}, {"$N", absl::StrCat(size)}});
  };
  return LoopModule({.types = {sized("s32[$M,$N]"), sized("s32[$M,40]"), sized("s32[$M]")},
                     .test = sized(test),
                     .body = sized(body),
                     .before = kBefore,
                     .hides_trips = true});
}

std::string Descent(int rows, int features) {
  const auto sized = [&](std::string_view text) {
    return absl::StrReplaceAll(text, {{"$R", absl::StrCat(rows)}, {"$F", absl::StrCat(features)}});
  };
  return LoopModule(
      {.types = {sized("f32[$F]"), sized("f32[$R,$F]")}, .trips = 9, .body = sized(R"(n1 = f32[$R,$F] copy(s1)
      z = f32[$R] dot(s1, s0), lhs_contracting_dims={1}, rhs_contracting_dims={0} e = f32[$R] tanh(z)
      g = f32[$F] dot(e, s1), lhs_contracting_dims={0}, rhs_contracting_dims={0} n = f32[] constant($R)
      ns = f32[$F] broadcast(n), dimensions={} mean = f32[$F] divide(g, ns) n0 = f32[$F] subtract(s0, mean))")});
}

std::vector<Sample> Samples() {
  return {
      {"OneBlockLoop", Solver("999"), "resident_loops", "kernel copy fill kernel",
       "kernel copy fill while{}{kernel copy}"},
      {"GridLoop", Solver("20011"), "resident_loops", "kernel kernel copy fill kernel",
       "kernel kernel copy fill while{}{kernel kernel kernel kernel copy}"},
      {"SwitchInLoop", Switching(), "resident_loops", "copy kernel copy copy fill",
       "copy for{kernel conditional{kernel}{kernel}{kernel copy}} copy copy fill"},
      {"OddTrips", Stencil("65,131", 9), "alternate_state", "copy for{kernel kernel} kernel",
       "copy for{kernel copy} fill"},
      {"RotatingState", Wave(), "alternate_state", "copy copy for{kernel kernel} kernel",
       "copy copy for{kernel copy copy copy} fill"},
      {"FusedTrips", Stencil("65,131", 19), "fuse_trips", "copy for{kernel kernel} kernel kernel kernel",
       "copy for{kernel kernel} kernel"},
      {"FourFusedTrips", Stencil("66,130", 35), "fuse_trips", "copy for{kernel kernel} kernel kernel kernel",
       "copy for{kernel kernel} kernel"},
      {"JoinedTransforms", SpectralSteps(), "fuse_trips",
       "copy for{kernel kernel kernel kernel kernel kernel kernel kernel kernel kernel kernel kernel kernel kernel "
       "kernel "
       "kernel kernel} kernel kernel kernel copy fill",
       "copy for{kernel kernel kernel} copy fill"},
      {"TallProducts", TallProducts(), "generate_products", "kernel kernel kernel kernel kernel",
       "kernel kernel kernel kernel"},
      {"InputProducts", RecurrentCell(24, 300, 17), "move_out_of_loops",
       "kernel gemm copy for{kernel kernel} kernel copy copy", "copy for{kernel kernel} kernel copy copy"},
      {"KeptWeights", RecurrentCell(32, 512, 4), "resident_loops", "copy kernel copy copy",
       "copy for{kernel copy} copy copy"},
      {"FewRows", Dense("f32", 11, 70, 45), "skinny_products", "kernel", "gemm kernel"},
      {"TensorCores", Dense("bf16", 37, 150, 22), "skinny_products", "kernel", "gemm kernel"},
      {"WideTiles", Dense("f32", 6, 21, 4101, /*transposed=*/true), "skinny_products", "kernel", "gemm kernel"},
      {"LongSums", Dense("f32", 2, 5003, 9), "skinny_products", "kernel", "gemm kernel"},
      {"ManyRows", Dense("f16", 99, 24, 70), "skinny_products", "kernel", "gemm kernel"},
      {"SplitSums", Dense("f32", 8, 4104, 531), "skinny_products", "kernel kernel", "gemm kernel"},
      {"FewColumns", Dense("f32", 301, 40, 3), "skinny_products", "kernel", "gemm kernel"},
      {"Attention", CausalAttention(), "fuse_attention", "kernel kernel kernel", "kernel gemm kernel"},
      {"Producer", NormalisedProduct(), "merge_producers", "kernel", "kernel kernel"},
      {"Siblings", Independent(), "merge_siblings", "kernel", "kernel kernel kernel"},
      {"Transposed", Transposed(), "tile_transposes", "kernel", "kernel"},
      {"Fourier", RoundTrip(), "generate_ffts", "kernel kernel kernel kernel", "fft kernel fft"},
  };
}

}  // namespace thunkrt::testing
