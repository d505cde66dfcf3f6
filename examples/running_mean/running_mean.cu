// One block, with a thread for each element of the sample.
__global__ void include(const float* sample, float* mean, int* count) {
  thunkrt::WaitForInputs();
  const int seen = *count + 1;
  mean[threadIdx.x] += (sample[threadIdx.x] - mean[threadIdx.x]) / seen;
  __syncthreads();
  if (threadIdx.x == 0) *count = seen;
}
