// The part of the prelude that is particular to a GPU.

#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#endif
#define M_PI 3.14159265358979323846

namespace thunkrt {

// Waits until the kernels before this one have ended, then lets the next one start up. Releasing the next one first
// measures slower: idle blocks pile up on the multiprocessors.
__device__ inline void WaitForInputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// A clock that all threads share.
__device__ inline unsigned long long Nanoseconds() {
  unsigned long long time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

namespace detail {
// It leaves a mark in the PTX, by which the runtime tells a grid barrier from a loop whose length depends on data.
__device__ inline void Pause() { asm volatile("// thunkrt.pause"); }
// Between two looks for the host's answer.
__device__ inline void AwaitHost(unsigned) { asm volatile("nanosleep.u32 200;"); }
__device__ inline unsigned short FloatToHalf(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
__device__ inline float HalfToFloat(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
}  // namespace detail

}  // namespace thunkrt
