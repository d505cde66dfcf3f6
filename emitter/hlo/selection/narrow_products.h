// Products whose time or memory goes into weights of 16 bits or fewer. Operands are [batch, m, k] and [batch, k, n].
#pragma once

#include "emitter/hlo/selection/selector.h"

namespace thunkrt::hlo {

// If `x` is computed element by element from arrays whose bytes are fewer by at least that factor, the largest of them.
const Node* ExpandedFrom(const Node* x, double factor);

// Whether `x` is expanded from an array of another type, as quantised weights are.
bool IsUnpacked(const Node* x);

// These give null where something else is faster.

// A few rows times a large matrix, which is unpacked as it is read.
Node* TryStreamedProduct(Selector& selector, Node* lhs, Node* rhs, ElementType type);
// 8-bit floats on the library's tensor cores.
Node* TryFp8Product(Selector& selector, Node* lhs, Node* rhs, ElementType type, Precision precision);

}  // namespace thunkrt::hlo
