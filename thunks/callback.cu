// The kernels of Callback and Assert thunks. callback.cc has their arguments.

struct CallbackArrays {
  struct {
    char* data;
    int64_t bytes;
  } at[64];
};

// After a failure, the next test of any loop looks at the stop flag at once.
__device__ void MakeLoopsLook(volatile uint64_t* poll_time) { *poll_time = thunkrt::Nanoseconds(); }

// One block. The first arrays are the operands, and the others the results.
__global__ void thunkrt_callback(thunkrt::HostFunction function, const __grid_constant__ CallbackArrays arrays,
                                 int operands, int count, uint64_t operands_hash, uint64_t results_hash,
                                 volatile uint64_t* poll_time) {
  thunkrt::WaitForInputs();
  thunkrt::detail::HostCall<> call;
  call.Begin(function, thunkrt::kWholeBlock, operands_hash, results_hash);
  for (int i = 0; i < operands; ++i) call.Send(thunkrt::ToHost(arrays.at[i].data, arrays.at[i].bytes));
  call.Exchange();
  for (int i = operands; i < count; ++i) call.Receive(thunkrt::FromHost(arrays.at[i].data, arrays.at[i].bytes));
  if (!call.End() && threadIdx.x == 0) MakeLoopsLook(poll_time);
}

// One thread. The call always fails.
__global__ void thunkrt_assert(thunkrt::HostFunction function, const volatile uint8_t* predicate,
                               volatile uint64_t* poll_time) {
  thunkrt::WaitForInputs();
  if (*predicate == 0 && !thunkrt::CallHost(function, thunkrt::kWholeBlock)) MakeLoopsLook(poll_time);
}
