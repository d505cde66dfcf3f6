#include "format/packing.h"

namespace thunkrt {
namespace {

unsigned ElementMask(ElementType type) { return (1u << BitWidth(type)) - 1; }

}  // namespace

void Pack(ElementType type, const void* one_per_byte, void* packed, int64_t elements) {
  const auto* from = static_cast<const uint8_t*>(one_per_byte);
  auto* to = static_cast<uint8_t*>(packed);
  const int bits = BitWidth(type);
  const unsigned mask = ElementMask(type);
  for (const uint8_t* const end = from + elements; from != end; ++to) {
    unsigned byte = 0;
    for (int shift = 0; shift < 8 && from != end; shift += bits) byte |= (*from++ & mask) << shift;
    *to = static_cast<uint8_t>(byte);
  }
}

void Unpack(ElementType type, const void* packed, void* one_per_byte, int64_t elements) {
  const auto* from = static_cast<const uint8_t*>(packed);
  auto* to = static_cast<uint8_t*>(one_per_byte);
  const int bits = BitWidth(type);
  const unsigned mask = ElementMask(type);
  for (const uint8_t* const end = to + elements; to != end; ++from) {
    for (int shift = 0; shift < 8 && to != end; shift += bits) *to++ = static_cast<uint8_t>(*from >> shift & mask);
  }
}

uint8_t LoadPacked(ElementType type, const void* packed, int64_t index) {
  const int64_t bit = index * BitWidth(type);
  return static_cast<uint8_t>(static_cast<const uint8_t*>(packed)[bit / 8] >> bit % 8 & ElementMask(type));
}

void StorePacked(ElementType type, void* packed, int64_t index, uint8_t bits) {
  const int64_t bit = index * BitWidth(type);
  uint8_t& byte = static_cast<uint8_t*>(packed)[bit / 8];
  byte = static_cast<uint8_t>((byte & ~(ElementMask(type) << bit % 8)) | (bits & ElementMask(type)) << bit % 8);
}

uint8_t RepeatInByte(ElementType type, uint8_t bits) {
  return static_cast<uint8_t>((bits & ElementMask(type)) * (0xFF / ElementMask(type)));
}

}  // namespace thunkrt
