// The generators of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3". Each 64-bit value
// holds two words, the first in its low half.

namespace hlo {

// Threefry-2x32 with 20 rounds.
__device__ inline uint64_t ThreeFry(uint64_t key, uint64_t counter) {
  const int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  const uint32_t keys[3] = {uint32_t(key), uint32_t(key >> 32), uint32_t(key ^ key >> 32) ^ 0x1BD11BDA};
  uint32_t x = uint32_t(counter) + keys[0];
  uint32_t y = uint32_t(counter >> 32) + keys[1];
#pragma unroll
  for (int round = 0; round < 20; ++round) {
    x += y;
    y = (y << rotations[round % 8] | y >> (32 - rotations[round % 8])) ^ x;
    if (round % 4 != 3) continue;
    const int injection = round / 4 + 1;
    x += keys[injection % 3];
    y += keys[(injection + 1) % 3] + injection;
  }
  return uint64_t{y} << 32 | x;
}

// Number `position`, of kBits, in the stream of Philox-4x32 with 10 rounds that starts at the counter (low, high).
template <int kBits>
__device__ inline uint64_t Philox(uint64_t key, uint64_t low, uint64_t high, uint64_t position) {
  const uint64_t block = low + position / (128 / kBits);
  high += block < low;
  uint32_t a = block, b = block >> 32, c = high, d = high >> 32;
#pragma unroll
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{a} * 0xD2511F53;
    const uint64_t second = uint64_t{c} * 0xCD9E8D57;
    a = uint32_t(second >> 32) ^ b ^ (uint32_t(key) + round * 0x9E3779B9);
    b = uint32_t(second);
    c = uint32_t(first >> 32) ^ d ^ (uint32_t(key >> 32) + round * 0xBB67AE85);
    d = uint32_t(first);
  }
  const unsigned bit = position * kBits % 128;
  return (bit < 64 ? uint64_t{b} << 32 | a : uint64_t{d} << 32 | c) >> bit % 64;
}

}  // namespace hlo
