constexpr int kSize = 256;
// A real transform keeps half of the last axis.
constexpr int kBins = kSize / 2 + 1;

// A block for each row.
__global__ void ripples(float* u) {
  thunkrt::WaitForInputs();
  const float y = 2.0f * blockIdx.x / kSize, x = 2.0f * threadIdx.x / kSize;
  u[blockIdx.x * kSize + threadIdx.x] = 0.3f * sinpif(3 * x) * cospif(5 * y) + 0.2f * cospif(17 * x + 11 * y);
}

// exp(-k^2), with k in cycles per cell. A block for each row.
__global__ void gaussian(float* decay) {
  thunkrt::WaitForInputs();
  const float ky = float(min(blockIdx.x, kSize - blockIdx.x)) / kSize, kx = float(threadIdx.x) / kSize;
  decay[blockIdx.x * kBins + threadIdx.x] = expf(-(kx * kx + ky * ky));
}

// A launch derived from `elements` may have more threads than that, so these two check.
__global__ void react(const float* u, float* reacted, float dt) {
  thunkrt::WaitForInputs();
  const int i = thunkrt::GlobalThread();
  if (i < kSize * kSize) reacted[i] = u[i] + dt * (u[i] - u[i] * u[i] * u[i]);
}

__global__ void damp(const float* decay, thunkrt::c64* spectrum) {
  thunkrt::WaitForInputs();
  const int i = thunkrt::GlobalThread();
  if (i < kSize * kBins) spectrum[i] = spectrum[i] * decay[i];
}
