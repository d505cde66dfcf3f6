// Makes a kernel statement by statement, and remembers what has been computed in each open block.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "emitter/hlo/kernel_form/form.h"

namespace thunkrt::hlo::form {

using Access = BufferArg::Access;

class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;

  Kernel& kernel() { return kernel_; }
  const Kernel& kernel() const { return kernel_; }
  IndexSpace& space() { return kernel_.space; }

  // Comes before any use of thread() or block().
  void SetLaunch(int64_t blocks, int64_t threads) { kernel_.blocks = blocks, kernel_.threads = threads; }
  Index thread() { return space().Named(std::string(kThread), kernel_.threads); }
  Index block() { return space().Named(std::string(kBlock), kernel_.blocks); }

  void Add(Statement statement) { open_.back().block->push_back(std::move(statement)); }
  // Adds the statement with a block, which later statements go into. What they compute is forgotten at Close().
  void Open(Statement statement);
  // Ends the present block of an If, and starts another: with a condition, or else the last.
  void Otherwise(std::optional<Expr> condition = std::nullopt);
  void Close() { open_.pop_back(); }

  // Not used before in this kernel.
  std::string NewName(std::string_view stem);
  // Gives a new constant.
  Expr Define(ElementType type, Expr value);
  // Defines `name`, which is taken to be from 0 to size - 1 wherever it is used.
  Index DefineIndex(const std::string& name, int64_t size, Expr value);
  // Opens a loop of `name` from `first` to size - 1.
  Index OpenLoop(const std::string& name, const Index& first, int64_t size, int64_t step, int unroll = 0);
  void OpenIf(Expr condition) { Open({Statement::If{{std::move(condition)}}}); }
  void LeaveIf(Expr condition) { Add({Statement::Leave{std::move(condition)}}); }
  // Adds a function whose statements `body` makes, and gives its name.
  Expr Lambda(std::string name, std::vector<Parameter> parameters, absl::FunctionRef<std::optional<Expr>()> body);
  // Adds the Wait, which every kernel has once.
  void Wait();

  // Notes that the kernel uses a buffer in global memory. One that is first written counts as written as a whole.
  void Use(BufferArg use);
  // Adds the statement. Later uses of its buffer count as uses of what that is a slice of.
  void Slice(const Statement::Slice& slice);
  // Keeps wide accesses to arrays whose size is a multiple of the width, so that they are aligned in every slice.
  void ExpectSlices() { expects_slices_ = true; }
  bool CanPack(BufferRef buffer, int64_t width) const {
    return !expects_slices_ || buffer.shape().elements() % width == 0;
  }
  // Gives the element, or all `width` of them as lanes.
  Expr Load(BufferRef buffer, const Index& index, int width = 1, Access access = Access::kRead);
  // Writes `values` from `index` on, at once if they are aligned.
  void Store(BufferRef buffer, const Index& index, const Exprs& values, Access access = Access::kWrite);
  Expr AddressOf(BufferRef buffer, Access access, int64_t alignment = 0);
  // The offset in scratch of that much shared memory, which nothing else in this kernel has.
  int64_t Scratch(int64_t bytes);

  // What `compute` gave for `thing` at `index`, calling it only if that is not in an open block.
  Expr Once(const void* thing, const Index& index, absl::FunctionRef<Expr()> compute);

  // The builder is spent.
  std::shared_ptr<Kernel> Finish() { return std::make_shared<Kernel>(std::move(kernel_)); }

 protected:
  // The statement whose block was closed last.
  Statement& Last() { return open_.back().block->back(); }

 private:
  struct Scope {
    Block* block;
    absl::flat_hash_map<std::pair<const void*, Index>, Expr> known;
  };

  void UseNow(BufferRef buffer, Access access, int64_t alignment);

  Kernel kernel_;
  std::vector<Scope> open_ = {{&kernel_.body}};
  absl::flat_hash_map<std::string, int> counts_;
  // The position of each buffer in the kernel's list.
  absl::flat_hash_map<BufferRef, size_t> positions_;
  absl::flat_hash_map<BufferRef, BufferRef> sliced_from_;
  bool has_waited_ = false;
  bool expects_slices_ = false;
};

// The nearest power of two, and at least 1.
int64_t FloorPower(int64_t x);
int64_t CeilPower(int64_t x);

}  // namespace thunkrt::hlo::form
