// The operations of a graph, their attributes, and the table of what passes may ask about them.
//
// A *value* is one array, whose elements are numbered in row-major order. A *step* has no shape of its own: each array
// that it gives is a kResult. Import makes *whole* steps, which say what is computed. Selection replaces each by steps
// that say how.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "emitter/hlo/syntax/window.h"
#include "emitter/thunk_specs.h"
#include "format/host_array.h"
#include "thunks/sweep_plan.h"

namespace thunkrt::hlo {

using Dims = std::vector<int64_t>;

// With each: its operands; its attributes and graphs.
enum class Op : uint8_t {
  kParameter,
  kConstant,  // none; Literal
  kResult,    // the step

  // Values that are computed an element at a time.
  kIota,         // none. Each element is its own number.
  kElementwise,  // arrays of this one's dimensions; Function
  kView,         // the array, and perhaps a start for each element; Strided
  kPad,          // the array and a scalar; Padding
  kRotate,       // the array; Rotation
  kConcatenate,  // the arrays; the dimension

  // Whole steps.
  kDot,              // [batch, m, k] and [batch, k, n], of one type; Dot
  kConvolution,      // lhs and rhs, of the result's type; Convolution
  kFft,              // the array; Fft
  kDecomposition,    // the arrays of OperandFields() in matrices.h, none of them empty; Decomposition
  kTriangularSolve,  // a and b, as [batch, rows, columns]; TriangularSolveSpec, without its buffers
  kReduce,           // n arrays and n scalars to begin with; Reduce, and a combiner
  kReduceWindow,     // the same; Window, and a combiner
  kPrefixScan,       // the same; PrefixScan, and a combiner
  kSort,             // n arrays; the dimension, and a comparator
  kTopK,             // the array; TopK. It gives values and indices.
  kWhile,            // the state; the condition and the body
  kUnsupported,      // the arrays; why it is refused, should anything need it

  // Steps that last from import or the passes to the end.
  kUpdate,  // n targets, n updates, and a start for each element of those; Scatter, and a combiner unless it overwrites
  kLoop,    // the state, then what stays constant; Loop, and the body
  kConditional,  // the index, then the parameters of every branch; the branches
  kBarrier,      // the arrays. It gives them again, as new values, once all are there.
  kThunk,        // the arrays; ThunkCall
  kTeamCall,     // arrays of a matrix or a vector for each member of a batch; TeamCall

  // Steps that teams/ makes.
  kTeams,    // arrays that all teams read, or with a slice for each; Teams, and what one team does
  kPost,     // an array; Exchange, and a monoid if that reduces. It gives an empty receipt.
  kCollect,  // the receipt; the same

  // Steps that selection makes.
  kRowReduce,      // n arrays and n identities; Rows, and a combiner
  kSkinnyProduct,  // [m, k] and [k, n], of floats of up to 32 bits; SkinnyProduct. It gives f32.
  kFourierPass,    // an array of f32 or c64; FourierPass
  kLineScan,       // n arrays, and n with what each line begins with; Lines, and a combiner
  kSortPass,       // n arrays; SortPass, and a comparator
  kRadixPass,      // n arrays, and running totals of the counts unless it counts; RadixPass, and a function for the key
  kStreamedProduct,  // [m, k] and [k, n], of 16-bit floats; StreamedProduct. It gives f32[parts, m, n].
  kSweep,            // arrays of lines, the function's arguments, and the cells' contents; Sweep, and that function
};

struct OpTraits {
  enum class Kind : uint8_t {
    // A value that is in memory, or a literal.
    kGiven,
    // A value whose elements any kernel can compute where it needs them.
    kComputed,
    // A step that must be replaced before fusion.
    kWhole,
    // A step that can share a kernel with the values before and after it.
    kFusible,
    // A step with a kernel of its own, which computes its operands as it reads them.
    kKernel,
    // A step whose operands are all in memory.
    kCall,
  };
  enum Flags : uint8_t {
    // Element i of the result reads other elements of the operands than their i, in no order that fusion can use.
    kMovesElements = 1,
    // Its results may take over the memory of its operands, so it runs after their other readers.
    kOverwrites = 2,
    // Its graphs hold steps. Those of other operations are functions of scalars.
    kControl = 4,
    // It waits for other teams, so whatever else can run comes first.
    kWaits = 8,
  };

  Op op;
  std::string_view name;
  Kind kind;
  int flags = 0;

  bool has(Flags flag) const { return (flags & flag) != 0; }
};

const OpTraits& TraitsOf(Op op);

using Literal = std::shared_ptr<const HostArray>;

// One of those in kernels/.
struct Function {
  std::string name;
  // In simple instructions, roughly.
  int cost = 1;
  // Its template arguments.
  Dims constants;

  // It is told the type of its result.
  bool is_cast() const { return name == "Convert" || name == "Bitcast"; }
};

// Element [i, j, ...] of an array of `dims` is at offset + unit * start + i * strides[0] + j * strides[1] + ....
struct Strided {
  Dims dims, strides;
  int64_t offset = 0;
  int64_t unit = 1;
};

struct Padding {
  Dims low, interior;
};

// Along `dimension`, element i is the operand's (i + shift) % size.
struct Rotation {
  int64_t dimension = 0;
  int64_t shift = 0;
};

// Whether a product may round f32 operands to TF32.
enum class Precision : uint8_t {
  kHighest,
  // If the options allow it.
  kDefault,
  kTf32,
};

struct Dot {
  Precision precision = Precision::kHighest;
};

// Its arrays are lhs[batch, feature, spatial...], rhs[output, input, spatial...] and [batch, feature, spatial...].
struct Convolution {
  Window window;
  int64_t feature_groups = 1;
  int64_t batch_groups = 1;
  // Of lhs as the instruction has it, which tells a gradient from a forward convolution.
  bool batch_is_last = false;
  bool feature_is_last = false;
  Precision precision = Precision::kHighest;
};

struct Fft {
  FftSpec::Kind kind = FftSpec::Kind::kForward;
  // Of the last dimensions of the signal.
  Dims lengths;
};

// As a Solver thunk would compute it.
struct Decomposition {
  SolverSpec::Kind kind = SolverSpec::Kind::kCholesky;
  bool has_left_vectors = false;
  bool has_vectors = false;
  // Singular vectors are square matrices.
  bool full = false;
  bool adjoint = false;
  SolverSpec::Algorithm algorithm = SolverSpec::Algorithm::kAutomatic;

  // "cholesky", "pivoted_qr"
  std::string_view name() const;
};

struct Reduce {
  Dims dimensions;
  // The combiner must see the initial value and then each element in turn. The arrays are then [rows, columns].
  bool in_order = false;
};

// Element i along `dimension` combines the initial value with elements 0 to i, or with i to the last.
struct PrefixScan {
  int64_t dimension = 0;
  bool backwards = false;
};

// Along the last dimension.
struct TopK {
  bool largest = true;
};

struct Scatter {
  enum class Method : uint8_t {
    // Windows may overlap, and selection has yet to decide what to do about it.
    kUndecided,
    // No two updates overlap, or it does not matter which one wins.
    kPlain,
    kAtomic,
    // Each block adds up in shared memory first.
    kHistogram,
    // One window after another.
    kInOrder,
  };

  // From the updates, whose first dimensions number the windows, into the targets.
  Strided places;
  Method method = Method::kPlain;
  // A negative start drops the update.
  bool may_skip = false;
  int64_t windows = 1;
};

// The body takes the operands, and last the trip number if it is counted, and gives the next state.
struct Loop {
  // Otherwise it runs while the first part of the state is true.
  std::optional<int64_t> count;

  // For estimates, where the count is unknown.
  static constexpr double kLikelyTrips = 32;
  double likely_trips() const { return count ? static_cast<double>(*count) : kLikelyTrips; }
};

// Every team runs the step's graph on its slices of the operands and results. The graph's last parameter is the team's
// number. A block's slice is one run of elements, and the slices of single threads are interleaved.
struct Teams {
  // A thread keeps arrays of up to this many elements to itself, and has registers for this much in all.
  static constexpr int64_t kMaxLocalElements = 64;
  static constexpr double kLocalBytes = 800;

  int64_t count = 1;
  // Of each team: 1, or a whole block.
  int64_t threads = 1;
  int64_t block_threads = 1;
  // Sentences for `explain`: how the batch is dealt out, and why so.
  std::vector<std::string> remarks;

  bool are_threads() const { return threads == 1; }
  int64_t blocks() const { return (count * threads + block_threads - 1) / block_threads; }
};

// All teams post an array of n elements, and each then collects an array. They must do so equally often.
struct Exchange {
  enum class Kind : uint8_t {
    // Between blocks: [teams, n].
    kAllGather,
    // Between blocks, of [teams, m]: its own row from each team, as [teams, m].
    kAllToAll,
    // Between threads: the n totals.
    kAllReduce,
    // Between blocks in a ring, of [2, m]: the second row of the team before, and the first row of the team after.
    kHalo,
  };

  Kind kind = Kind::kAllGather;
};

// See graph/thunk_call.h.
class ThunkCall;

struct Rows {
  // Each run of `columns` elements gives one.
  int64_t rows = 0;
  int64_t columns = 0;
  // Neighbours in memory are likely to be in neighbouring rows, not in the same one.
  bool across_rows = false;
  // As in Reduce. The initial values then need not be identities.
  bool in_order = false;
  // A few rows are interleaved in memory, so wide loads are of no use.
  bool is_interleaved = false;

  bool operator==(const Rows&) const = default;
};

// An array as [outer, length, inner]; each line runs along the middle.
struct Lines {
  int64_t outer = 0;
  int64_t length = 0;
  int64_t inner = 0;

  bool operator==(const Lines&) const = default;
};

// Meant for a small m, so that all of the time goes into reading the second operand once.
struct SkinnyProduct {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  // The sums are cut into this many, each over `k` terms. The result then has that as its first dimension.
  int64_t parts = 1;
  // The operands may be rounded to TF32.
  bool allow_tf32 = false;
  // Neighbours in the second operand's memory are along k.
  bool is_along_k = false;
  // The result is [n, m].
  bool is_transposed = false;
};

// Meant for a small m and a large second operand; kernels/streamed.cuh explains the sizes.
struct StreamedProduct {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t parts = 1;
  bool is_along_k = false;
  // Of a block.
  int64_t rows = 8;
  int64_t warps = 4;
  int64_t group = 8;
  int64_t depth = 4;
  int64_t held = 4;

  int64_t columns() const { return 8 * group; }
};

// thunks/kernels/sweep.cuh explains it. It gives an array for each sum, and then two for a softmax.
struct Sweep {
  // The last operand has these bits for each cell of so many rows and columns.
  static constexpr int64_t kCellSide = 64;
  static constexpr int kHasHidden = 1, kHasVisible = 2;

  // In the order of the kernel's.
  enum class Softmax : uint8_t { kNone, kPlain, kNormalized };
  // What a parameter of the function is. The last three have an operand each, in their order: [batch, rows],
  // [batch, columns] and [batch, rows, columns].
  enum class Argument : uint8_t { kIsClear, kFirstProduct, kSecondProduct, kOfRow, kOfColumn, kOfPair };

  struct Lines {
    // From [batch, rows] or [batch, columns] into the operand.
    Strided starts;
    int64_t width = 0;
  };
  struct Sum {
    enum class Kind : uint8_t { kMatrix, kTotal, kEach };

    Kind kind = Kind::kMatrix;
    // Among the lines.
    int64_t matrix = 0;
    // From [parts, batch, rows, width] into the result.
    Strided places;
  };

  int64_t batch = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t parts = 1;
  bool allow_tf32 = false;
  Softmax softmax = Softmax::kNone;
  double live_score = -HUGE_VAL;
  SweepPlan plan;
  // Of the first operands, which are in memory: the rows' and the columns' for each product, and then any matrices.
  std::vector<Lines> lines;
  int64_t products = 0;
  std::vector<Sum> sums;
  std::vector<Argument> arguments;
};

// Transforms each line. If the result is real, the operand holds only the first half of each line, and the rest mirrors
// it. If the operand is real, the result does.
struct FourierPass {
  Lines lines;
  // Also divides by the length.
  bool is_inverse = false;
};

struct SortPass {
  int64_t rows = 0;
  int64_t columns = 0;
  // How many items a block holds.
  int64_t tile = 0;
  // 0 sorts each tile. Otherwise runs of this length are already sorted, and are merged in pairs.
  int64_t run = 0;
  // How many of each row's first items are stored.
  int64_t keep = 0;
};

// By the eight bits of the key from `shift` on; kernels/radix.cuh explains it.
struct RadixPass {
  int64_t rows = 0;
  int64_t columns = 0;
  // Items for each thread.
  int64_t each = 0;
  int64_t shift = 0;
  bool only_counts = false;
};

// A routine of linear algebra that teams of threads run, as kernels/team.cuh describes. It is told the type of the
// first operand.
struct TeamCall {
  // What a kernel may declare, less a little for others.
  static constexpr int64_t kMaxBlockBytes = 47 << 10;

  Function function;
  // A power of two, up to a warp.
  int64_t lanes = 1;
  // Of each team of several lanes. Those of a warp fit in a block.
  int64_t shared_bytes = 0;
  // How many teams share the work of each member.
  int64_t parts = 1;
  // What one of them takes, roughly.
  double microseconds = 0;
};

using OpAttributes =
    std::variant<std::monostate, int64_t, Literal, Function, Strided, Padding, Rotation, Dot, Convolution, Fft,
                 Decomposition, TriangularSolveSpec, Reduce, Window, PrefixScan, TopK, absl::Status, Scatter, Loop,
                 Teams, Exchange, std::shared_ptr<const ThunkCall>, Rows, Lines, SkinnyProduct, FourierPass, SortPass,
                 RadixPass, StreamedProduct, Sweep, TeamCall>;

}  // namespace thunkrt::hlo
