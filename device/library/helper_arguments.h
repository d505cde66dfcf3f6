// The structs that helpers.cc passes to helper_kernels.cu. Both compilers read this file, so it includes nothing.
#ifndef THUNKRT_DEVICE_LIBRARY_HELPER_ARGUMENTS_H_
#define THUNKRT_DEVICE_LIBRARY_HELPER_ARGUMENTS_H_

namespace thunkrt::helper {

// The values of thunkrt::Activation.
constexpr int kRelu = 1;
constexpr int kGelu = 2;

struct Strides {
  long long row, batch;
};

struct FinishShape {
  long long batch, rows, columns;
  Strides sum, c, out;
};

constexpr int kWindowRank = 5;

// A dense array of `dims`, cut from an array of `from_dims` and `from_strides`. It begins at `start` there, and is 0
// wherever it lies outside.
struct Window {
  long long dims[kWindowRank], start[kWindowRank], from_dims[kWindowRank], from_strides[kWindowRank];
};

struct SpectrumShape {
  long long elements, planes, rows, bins;
  // The bin of the Nyquist frequency, or 0 for an odd length.
  long long nyquist;
};

}  // namespace thunkrt::helper

#endif  // THUNKRT_DEVICE_LIBRARY_HELPER_ARGUMENTS_H_
