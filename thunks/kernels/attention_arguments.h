// The struct that thunks/attention.cc passes to attention.cu. Both compilers read this file, so it includes nothing.
#ifndef THUNKRT_THUNKS_KERNELS_ATTENTION_ARGUMENTS_H_
#define THUNKRT_THUNKS_KERNELS_ATTENTION_ARGUMENTS_H_

namespace thunkrt::attention {

// Of a bias or a mask; 0 where it is broadcast.
struct Strides {
  long long batch, head, query, key;
};

struct Sizes {
  int batch, queries, keys, key_heads;
  // How many heads share a key head.
  int group;
  // How many blocks share the keys of one query.
  int parts;
  float scale, hidden_score;
  Strides bias, mask;
};

}  // namespace thunkrt::attention

#endif  // THUNKRT_THUNKS_KERNELS_ATTENTION_ARGUMENTS_H_
