constexpr int kSize = 64;
constexpr int kMaxTrials = 200;

__global__ void go_on(const float* norm, const float* load_norm, const int* trials, float tolerance, bool* unfinished) {
  thunkrt::WaitForInputs();
  *unfinished = *trials < kMaxTrials && *norm > tolerance * tolerance * *load_norm;
}

// With periodic edges, the stencil multiplies each wave by a number. A block for each row of the spectrum.
__global__ void divide_by_stencil(const float* stencil, thunkrt::c64* spectrum) {
  thunkrt::WaitForInputs();
  const float gain = stencil[4] - 2 * cospif(2.0f * blockIdx.x / kSize) - 2 * cospif(2.0f * threadIdx.x / kSize);
  const int i = thunkrt::GlobalThread();
  spectrum[i] = spectrum[i] * (1 / gain);
}

__global__ void propose(const float* u, const float* step, const float* correction, float* trial) {
  thunkrt::WaitForInputs();
  const int i = thunkrt::GlobalThread();
  trial[i] = u[i] + *step * correction[i];
}

// One damped Jacobi sweep.
__global__ void relax(const float* load, const float* force, float* trial) {
  thunkrt::WaitForInputs();
  const int i = thunkrt::GlobalThread();
  trial[i] += 0.2f * (load[i] - force[i]);
}

__global__ void subtract(const float* load, const float* force, float* residual) {
  thunkrt::WaitForInputs();
  const int i = thunkrt::GlobalThread();
  residual[i] = load[i] - force[i];
}

__global__ void judge(const float* trial_norm, const float* norm, int* trials, bool* better) {
  thunkrt::WaitForInputs();
  ++*trials;
  *better = *trial_norm < *norm;
}

__global__ void halve(float* step) {
  thunkrt::WaitForInputs();
  *step /= 2;
}
