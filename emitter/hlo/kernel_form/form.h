// The kernel form: a kernel as data, from which CUDA C++ is printed last.
//
// A kernel is a list of statements that every thread runs. Positions in arrays are symbolic indices over the thread's
// number, the block's number and loop counters, so a later step can tell which thread touches which element. A kernel
// may run other kernels as its *stages*. Loads and stores name a program's buffers, and the outermost kernel says
// where each of those lives while it runs: its *home*.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "emitter/hlo/graph/graph.h"
#include "emitter/hlo/graph/index.h"

namespace thunkrt::hlo::form {

// The index variables that every kernel has: the thread's number in its block, and the block's number.
inline constexpr std::string_view kThread = "thread";
inline constexpr std::string_view kBlock = "block";

// A scalar, or a record with a field for each of several arrays.
struct Type {
  std::vector<ElementType> fields;
  bool is_record = false;

  bool operator==(const Type&) const = default;
};
inline Type Scalar(ElementType type) { return {{type}}; }

// An expression has no effects, and reads no memory.
struct Expr {
  enum class Kind : uint8_t {
    kVariable,       // `name`
    kLiteral,        // `literal`
    kIndex,          // `index`
    kCall,           // The function `name` of kernels/, with `type` if it has fields, `constants` and `operands`
    kOperator,       // `name` is C's: a comparison, "&&", "||", "+", or "?" for the choice of three operands
    kField,          // Field `constants[0]` of a record
    kLane,           // Element `constants[0]` of a wide load or a tile's total
    kRecord,         // Of `type`, from `operands`
    kFloats,         // An array of `operands`
    kAddress,        // Of `buffer`; without one, of the byte `constants[0]` of the kernel's scratch
    kGlobalAddress,  // Of `buffer` in global memory, even if it has a home
  };

  Kind kind = Kind::kIndex;
  std::string name;
  Literal literal;
  Index index;
  Type type;
  Dims constants;
  std::vector<Expr> operands;
  BufferRef buffer;

  bool operator==(const Expr&) const = default;
};
using Exprs = std::vector<Expr>;

Expr Variable(std::string_view name);
Expr Constant(Literal value);
Expr Constant(ElementType type, double value);
Expr ValueOf(Index index);
Expr Number(int64_t value);
Expr Call(const Function& function, ElementType result, Exprs operands);
Expr Call(std::string name, Dims constants, Exprs operands);
Expr Convert(ElementType type, Expr x);
Expr Binary(Expr a, std::string_view mark, Expr b);
Expr Compare(const Index& a, std::string_view mark, int64_t b);
Expr Choose(Expr condition, Expr if_true, Expr if_false);
Expr Field(Expr record, int64_t number);
Expr Lane(Expr pack, int64_t number);
Expr Record(Type type, Exprs fields);
Expr Floats(Exprs elements);
Expr ScratchAt(int64_t offset);

struct Kernel;
struct Statement;
using Block = std::vector<Statement>;

struct Parameter {
  std::string name;
  Type type;
};

// Of a product's second operand, in words: half of a multiprocessor's registers.
inline constexpr int64_t kMaxHeldInBlock = 1 << 15;

// The shape of a block's part of a product; kernels/product.cuh explains it.
struct TileShape {
  int64_t m = 0, n = 0, k = 0;
  int64_t rows = 1;
  int64_t group = 1;
  int64_t warps = 1;
  int64_t held = 1;
  bool tensor_cores = false;

  int64_t columns() const { return 8 * group; }
  int64_t elements() const { return rows * columns(); }
};

struct Statement {
  struct Define {
    std::string name;
    Type type;
    // Only a mutable one may go without.
    std::optional<Expr> value;
    bool is_mutable = false;
  };
  struct Assign {
    std::string name;
    Expr value;
  };
  // Several elements are one aligned access, and are read as lanes.
  struct Load {
    std::string name;
    BufferRef buffer;
    Index index;
    int width = 1;
  };
  struct Store {
    BufferRef buffer;
    Index index;
    Exprs values;
  };
  // Adds `value` to the element, or a pack to as many, or if it is a function, replaces the element by what it gives
  // for it.
  struct Atomic {
    // Without one, the array is the start of scratch.
    BufferRef buffer;
    ElementType type;
    Index index;
    Expr value;
    bool is_sum = false;
  };
  // Runs its block while `counter` is less than `end`. `unroll` is 0 to leave that to the compiler.
  struct For {
    std::string counter;
    ElementType type;
    Index first;
    int64_t end = 0;
    Expr step;
    int unroll = 0;
  };
  // Runs its block while the one element of `predicate` is true.
  struct While {
    BufferRef predicate;
  };
  // Runs the block of the first condition that holds. It may have one more block, for when none does.
  struct If {
    Exprs conditions;
  };
  // Ends this thread's part of the stage that it is in.
  struct Leave {
    std::optional<Expr> condition;
  };
  // Its block and result are a function, which is given by name to an Atomic, a Collective or a tile.
  struct Lambda {
    std::string name;
    std::vector<Parameter> parameters;
    std::optional<Expr> result;
  };
  // A function of kernels/ that may touch memory and synchronise, and that a block's threads call together.
  struct Collective {
    // A mutable variable, or empty.
    std::string result;
    Expr call;
  };
  // A kernel has at most one tile: its block's part of a product, held in registers.
  struct Tile {
    TileShape shape;
    Index number;
  };
  // Loads the first of the second operand, which may come before the Wait.
  struct TileHold {
    std::string load_rhs;
  };
  // Leaves partial sums in scratch, and ends in a barrier.
  struct TileMultiply {
    std::string load_lhs, load_rhs;
    int64_t scratch = 0;
  };
  // `count` neighbouring elements of the tile, to be read as lanes.
  struct TileTotal {
    std::string name;
    int count = 1;
    int64_t scratch = 0;
    Index first;
  };
  // Waits for the kernels before this one. What is loaded before it must be read-only.
  struct Wait {};
  // Lets the next kernel start up at once.
  struct Release {};
  // Keeps the compiler from moving the loads before it further down. It is no instruction.
  struct LoadFence {};
  struct Barrier {
    bool whole_grid = false;
  };
  // The block, or each thread if the home is local, copies a buffer from global memory to its home, or back.
  struct Transfer {
    BufferRef buffer;
    bool is_inward = false;
  };
  // From here on, element i of `buffer` in global memory is element offset + i * stride of `of`.
  struct Slice {
    BufferRef buffer, of;
    Index offset;
    int64_t stride = 1;
  };
  // In a profile, the time from here on counts for that entry of Kernel::parts.
  struct Mark {
    size_t part = 0;
  };
  // Runs one block of another kernel, with as many threads. Its block runs in place of that kernel's Wait.
  struct Stage {
    std::shared_ptr<const Kernel> kernel;
    Index block;
    // Where its threads and its scratch start, so that it can run beside other stages. Threads wrap round.
    int64_t first_thread = 0;
    int64_t first_scratch = 0;
    // The entry of Kernel::kept_weights in which its weights stay from one run of the stage to the next.
    std::optional<size_t> keeps;
  };

  std::variant<Define, Assign, Load, Store, Atomic, For, While, If, Leave, Lambda, Collective, Tile, TileHold,
               TileMultiply, TileTotal, Wait, Release, LoadFence, Barrier, Transfer, Slice, Mark, Stage>
      action;
  std::vector<Block> blocks;

  template <typename T>
  const T* get() const {
    return std::get_if<T>(&action);
  }
};

// Where a buffer lives during a kernel, if not in global memory. Each block has its own copy.
struct Home {
  enum class Kind : uint8_t {
    kShared,
    // Element (turn * threads + thread) * width + i belongs to that thread, which alone touches it.
    kRegisters,
    // Every thread has all of it, in registers unless an index is known only at run time.
    kLocal,
    // One element that is a loop's counter, or a team's number.
    kCounter,
  };

  BufferRef buffer;
  Kind kind = Kind::kShared;
  int64_t width = 1;
  int64_t turns = 1;
  std::string counter;
};

struct Kernel {
  // What it computes, as the start of an identifier.
  std::string stem;
  int64_t blocks = 1;
  int64_t threads = 1;
  IndexSpace space;
  Block body;

  // Those in global memory, in the order of their first use.
  std::vector<BufferArg> buffers;
  std::vector<Home> homes;
  // Arguments that are numbers, so that kernels that differ only in them are compiled once.
  std::vector<std::pair<std::string, int64_t>> scalars;
  // The functions on the host that it may call, which are the variables `callback0` and so on.
  std::vector<CallbackArg> callbacks;
  // Shared memory that holds nothing from one stage to the next.
  int64_t scratch_bytes = 0;
  // If not 0, its registers must let so many blocks share a multiprocessor.
  int64_t blocks_at_once = 0;
  // It is a whole loop or branch; with teams, one of which each team runs its own.
  bool is_persistent = false;
  bool has_teams = false;
  // It has grid barriers, and there may be fewer than `blocks` blocks.
  bool is_cooperative = false;
  // Its blocks wait for one another's exchanges, so all `blocks` must run at once.
  bool needs_all_blocks = false;
  // What must be zero when it starts, if anything.
  BufferRef cleared;
  // It has the variable `stop_flag`.
  bool polls = false;

  // What a profile tells apart, each with the instruction that it came from; and sentences for `explain`.
  std::vector<std::pair<std::string, const Node*>> parts;
  std::vector<std::string> remarks;

  // If not 0, only the first so many threads have work, and none waits for another warp.
  int64_t busy_threads = 0;
  // Of all threads together, in the units of Group::cost.
  int64_t work = 0;
  // It has much to load before its Wait.
  bool reads_weights_early = false;
  // If a tile then has all the weights that it needs in registers: how many words each thread holds.
  int64_t held_weights = 0;
  // The same for each stage that loads them only once.
  Dims kept_weights;

  // Null for global memory.
  const Home* HomeOf(BufferRef buffer) const;
  // Scratch and homes together.
  int64_t shared_bytes() const;
};

// A persistent kernel that does not look at the stop flag runs no stage more often than this.
inline constexpr double kMaxBlindTrips = 64;

// What a home in shared memory takes.
int64_t SharedBytes(BufferRef buffer);
// s32, or s64 if a loop up to `size` could overflow that.
ElementType CounterType(int64_t size);
// Calls `visit` on each statement and on those in its blocks, but not on those of a stage's kernel.
void ForEachStatement(const Block& block, absl::FunctionRef<void(const Statement&)> visit);
// Whether it has such a statement, here or in a stage.
bool Contains(const Kernel& kernel, absl::FunctionRef<bool(const Statement&)> test);

// For people: its homes, and a line for each statement.
std::string Describe(const Kernel& kernel);

}  // namespace thunkrt::hlo::form
