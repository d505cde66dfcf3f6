// One module with every parallel kernel, at sizes that need several blocks and passes and divide by nothing.
#pragma once

#include "tests/emitter/emitted.h"

namespace thunkrt::testing {

inline constexpr int kRows = 29;
inline constexpr int kColumns = 4999;

inline std::string LargeModule() {
  return Hlo(
      R"(x = s32[29,4999] parameter(0) zero = s32[] constant(0) one = s32[] constant(1) flat = s32[144971] reshape(x)
      all = s32[] reduce(x, one), dimensions={0,1}, to_apply=add_s32
      rows = s32[29] reduce(x, zero), dimensions={1}, to_apply=add_s32
      columns = s32[4999] reduce(x, zero), dimensions={0}, to_apply=add_s32
      sums = s32[144971] reduce-window(flat, zero), window={size=144971 pad=144970_0}, to_apply=add_s32
      bins = s32[100] broadcast(zero), dimensions={} ones = s32[144971] broadcast(one), dimensions={}
      counts = s32[100] scatter(bins, flat, ones), inserted_window_dims={0}, scatter_dims_to_operand_dims={0},
          index_vector_dim=1, to_apply=add_s32
      head = s32[9001] slice(flat), slice={[0:9001]} order = s32[9001] iota(), iota_dimension=0
      sorted = (s32[9001], s32[9001]) sort(head, order), dimensions={0}, is_stable=true, to_apply=less
      top = (s32[3], s32[3]) topk(head), k=3, largest=false
      squares = s32[144971] multiply(flat, flat)
      t = (s32[], s32[29], s32[4999], s32[144971], s32[100], (s32[9001], s32[9001]), (s32[3], s32[3]), s32[144971])
          tuple(all, rows, columns, sums, counts, sorted, top, squares))",
      R"(
      less { a = s32[] parameter(0) b = s32[] parameter(1) i = s32[] parameter(2) j = s32[] parameter(3)
             c = pred[] compare(a, b), direction=LT })");
}

}  // namespace thunkrt::testing
