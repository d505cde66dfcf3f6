// Batches of matrices in a graph, which are [batch, rows, columns], and their decompositions. Arguments must be valid.
#pragma once

#include <vector>

#include "emitter/hlo/graph/graph_builder.h"

namespace thunkrt::hlo {

Node* Transposed(GraphBuilder& graph, Node* x);
Node* Conjugated(GraphBuilder& graph, Node* x);
Node* Adjoint(GraphBuilder& graph, Node* x);
Node* Identity(GraphBuilder& graph, const Shape& shape);
// With 0 below the diagonal.
Node* UpperTriangle(GraphBuilder& graph, Node* x);

// The field of a Solver thunk that an operand or a result of a kDecomposition is.
using SolverField = BufferRef SolverSpec::*;
std::vector<SolverField> OperandFields(const Decomposition& decomposition);
std::vector<SolverField> ResultFields(const Decomposition& decomposition);

// The results of a kDecomposition, or where an operand is empty, what they would be.
Nodes Decompose(GraphBuilder& graph, const Decomposition& decomposition, const Nodes& operands);
// From the swaps of an LU decomposition, which are s32[batch, steps], the row that each of `rows` came from.
Node* PivotsToPermutation(GraphBuilder& graph, Node* pivots, int64_t rows);

}  // namespace thunkrt::hlo
