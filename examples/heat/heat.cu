constexpr int kSize = 256;

// A block for each row. The hot square touches a corner, so heat crosses the edges.
__global__ void start(float* u) {
  thunkrt::WaitForInputs();
  u[blockIdx.x * kSize + threadIdx.x] = blockIdx.x < 64 && threadIdx.x < 64 ? 100 : 0;
}

// A thread updates four cells of a row, with 16-byte loads and stores.
__global__ void step(const float4* u, float4* next, float rate) {
  thunkrt::WaitForInputs();
  constexpr unsigned kColumns = kSize / 4;
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned row = i / kColumns, column = i % kColumns;
  const auto at = [&](unsigned r, unsigned c) { return u + r % kSize * kColumns + c % kColumns; };
  const float4 here = u[i], up = *at(row - 1, column), down = *at(row + 1, column);
  const float left = at(row, column - 1)->w, right = at(row, column + 1)->x;
  const auto diffuse = [&](float centre, float around) { return centre + rate * (around - 4 * centre); };
  next[i] = {diffuse(here.x, up.x + down.x + left + here.y), diffuse(here.y, up.y + down.y + here.x + here.z),
             diffuse(here.z, up.z + down.z + here.y + here.w), diffuse(here.w, up.w + down.w + here.z + right)};
}
