// The kernels that a CUDA stream adds by itself. Copies and fills are kernels because, unlike the driver's nodes for
// them, kernels can start up while the one before still runs.

extern "C" __device__ void cudaGraphSetConditional(unsigned long long handle, unsigned value);

// A look at the stop flag crosses to host memory, so loops take one only this often, whatever their trips cost.
constexpr unsigned long long kPollNanoseconds = 200000;

// Whoever sees the flag makes a look due for every loop after it. The others only move the time on if it is unchanged.
__device__ bool SeesStop(const volatile unsigned* stop_flag, volatile uint64_t* poll_time) {
  const bool stop = thunkrt::StopRequested(stop_flag);
  if (stop) *poll_time = thunkrt::Nanoseconds();
  return stop;
}

__global__ void thunkrt_continue(unsigned long long handle, const volatile uint8_t* predicate,
                                 const volatile unsigned* stop_flag, volatile uint64_t* poll_time) {
  // Before the wait, to overlap with the kernel before a loop. The second test is for a clock that was set back.
  bool stop = false;
  if (const uint64_t due = *poll_time, now = thunkrt::Nanoseconds(); now >= due || now + 2 * kPollNanoseconds < due) {
    stop = SeesStop(stop_flag, poll_time);
    if (!stop) atomicCAS(const_cast<uint64_t*>(poll_time), due, now + kPollNanoseconds);
  }
  thunkrt::WaitForInputs();
  cudaGraphSetConditional(handle, *predicate != 0 && !stop);
}

__global__ void thunkrt_guard(unsigned long long handle, const volatile unsigned* stop_flag,
                              volatile uint64_t* poll_time) {
  thunkrt::WaitForInputs();
  cudaGraphSetConditional(handle, !SeesStop(stop_flag, poll_time));
}

__global__ void thunkrt_if(unsigned long long handle, const volatile uint8_t* predicate) {
  thunkrt::WaitForInputs();
  cudaGraphSetConditional(handle, *predicate != 0);
}

__global__ void thunkrt_switch(unsigned long long handle, const volatile unsigned* index, unsigned last) {
  thunkrt::WaitForInputs();
  cudaGraphSetConditional(handle, min(*index, last));
}

template <typename Word>
__device__ void CopyWords(const char* from, char* to, int64_t bytes) {
  const int64_t words = bytes / sizeof(Word);
  for (int64_t i = thunkrt::GlobalThread(); i < words; i += thunkrt::GridThreads()) {
    reinterpret_cast<Word*>(to)[i] = reinterpret_cast<const Word*>(from)[i];
  }
  if (const int64_t i = words * sizeof(Word) + thunkrt::GlobalThread(); i < bytes) to[i] = from[i];
}

__global__ void thunkrt_copy(const char* from, char* to, int64_t bytes) {
  thunkrt::WaitForInputs();
  const uintptr_t bits = reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to);
  if (bits % 16 == 0) {
    CopyWords<uint4>(from, to, bytes);
  } else if (bits % 4 == 0) {
    CopyWords<unsigned>(from, to, bytes);
  } else {
    CopyWords<char>(from, to, bytes);
  }
}

// Threads take aligned words of 16 bytes. `to` is aligned to the pattern's period, so all words are alike.
__global__ void thunkrt_fill(char* to, int64_t bytes, ulonglong2 pattern) {
  thunkrt::WaitForInputs();
  const int64_t first = 16 * thunkrt::GlobalThread() - reinterpret_cast<uintptr_t>(to) % 16;
  for (int64_t start = first; start < bytes; start += 16 * thunkrt::GridThreads()) {
    if (start >= 0 && start + 16 <= bytes) {
      *reinterpret_cast<ulonglong2*>(to + start) = pattern;
      continue;
    }
    for (int64_t i = max(start, 0ll); i < min(start + 16, bytes); ++i) {
      to[i] = (i - start < 8 ? pattern.x : pattern.y) >> 8 * ((i - start) % 8);
    }
  }
}
