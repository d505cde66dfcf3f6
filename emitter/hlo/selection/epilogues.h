// The library calls that can add a bias and apply an activation themselves.
#pragma once

#include "emitter/hlo/graph/thunk_call.h"

namespace thunkrt::hlo {

// Its operands are lhs, rhs, and perhaps the bias or c; or for 8-bit floats, up to two scales.
struct GemmCall final : ThunkCall {
  std::string Describe() const override;
  absl::Status AddTo(ProgramBuilder& builder, const Arrays& arrays) const override;

  GemmSpec spec;
  // In elements.
  int64_t lhs_offset = 0;
  int64_t rhs_offset = 0;
  bool has_bias = false;
};

// Its operands are the two given arrays in the order input, filter, output, and perhaps the bias.
struct ConvolutionCall final : ThunkCall {
  std::string Describe() const override;
  absl::Status AddTo(ProgramBuilder& builder, const Arrays& given) const override;

  ConvolutionSpec spec;
};

// " relu", or nothing.
std::string_view NameOf(Epilogue activation);

// Moves a following bias, addend or activation into each of those calls. Only an exact match counts.
void FoldEpilogues(Graph& graph);

}  // namespace thunkrt::hlo
