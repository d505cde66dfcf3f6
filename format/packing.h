// Arrays of the types that have fewer than 8 bits.
//
// In a program's buffers and in a HostArray they are packed, as XLA packs them: the elements follow one another in
// row-major order, with no gap between rows, and the first of a byte has its lowest bits. What is left of the last byte
// means nothing. NumPy holds one element in the low bits of each byte instead.
#pragma once

#include <cstdint>

#include "format/element_type.h"

namespace thunkrt {

// These two take a type that passes IsPacked(). Pack() ignores the high bits of each byte, and Unpack() clears them.
void Pack(ElementType type, const void* one_per_byte, void* packed, int64_t elements);
void Unpack(ElementType type, const void* packed, void* one_per_byte, int64_t elements);

// The bits of one element.
uint8_t LoadPacked(ElementType type, const void* packed, int64_t index);
void StorePacked(ElementType type, void* packed, int64_t index, uint8_t bits);

// A byte in which every element has `bits`.
uint8_t RepeatInByte(ElementType type, uint8_t bits);

}  // namespace thunkrt
