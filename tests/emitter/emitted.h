// HLO text in tests: short to write, and quick to look into once emitted.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "emitter/hlo/options.h"
#include "emitter/program_builder.h"
#include "tests/support/harness.h"

namespace thunkrt::testing {

// A module with these instructions as its entry, on lines 2 and up if there is no `before`. `before` holds other
// computations. Those named add, max (both f32) and add_s32 are added where the text mentions them.
std::string Hlo(std::string_view entry, std::string_view before = "", std::string_view header = "");

using ProgramPtr = std::shared_ptr<const Program>;
// The file is called "m.hlo".
absl::StatusOr<ProgramPtr> Emit(std::string_view text, const HloOptions& options = {});
absl::StatusOr<ProgramPtr> Finish(ProgramBuilder builder);
// The emitted program in text form, on one line.
std::string EmitText(std::string_view text, const HloOptions& options = {});

// "kernel for{gemm kernel} copy"
std::string Outline(const ProgramPtr& program);
int64_t SourceBytes(const ProgramPtr& program);

// Integers from -1 to 3, and eighths up to 1/2 in size, whose products and sums are exact in any order.
Arrays InputsFor(const Program& program);
// Integers must be equal.
void ExpectClose(const Arrays& got, const Arrays& want);

class HloTest : public ProgramTest {
 protected:
  // Runs with all optimisations and with none. Inputs and results are literals, in order. Floats may be off by a
  // millionth; to test their bits, bitcast-convert them.
  void Check(std::string_view text, const std::vector<std::string>& inputs,
             const std::vector<std::string>& results) const;
  // On InputsFor() the program.
  Arrays RunHlo(std::string_view text, const HloOptions& options) const;
};

}  // namespace thunkrt::testing
