#include "emitter/hlo/kernel_form/builder.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "base/math.h"

namespace thunkrt::hlo::form {

int64_t FloorPower(int64_t x) { return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(x, 1))); }
int64_t CeilPower(int64_t x) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(x)); }

void Builder::Open(Statement statement) {
  Add(std::move(statement));
  open_.push_back({&Last().blocks.emplace_back()});
}

void Builder::Otherwise(std::optional<Expr> condition) {
  Close();
  if (condition) std::get<Statement::If>(Last().action).conditions.push_back(*std::move(condition));
  open_.push_back({&Last().blocks.emplace_back()});
}

std::string Builder::NewName(std::string_view stem) { return absl::StrCat(stem, counts_[stem]++); }

Expr Builder::Define(ElementType type, Expr value) {
  const std::string name = NewName("v");
  Add({Statement::Define{name, Scalar(type), std::move(value)}});
  return Variable(name);
}

Index Builder::DefineIndex(const std::string& name, int64_t size, Expr value) {
  if (size > 1) Add({Statement::Define{name, Scalar(CounterType(size)), std::move(value)}});
  return space().Named(name, size);
}

Index Builder::OpenLoop(const std::string& name, const Index& first, int64_t size, int64_t step, int unroll) {
  Open({Statement::For{name, CounterType(size), first, size, Number(step), unroll}});
  return space().Named(name, size);
}

Expr Builder::Lambda(std::string name, std::vector<Parameter> parameters,
                     absl::FunctionRef<std::optional<Expr>()> body) {
  Expr variable = Variable(name);
  Open({Statement::Lambda{std::move(name), std::move(parameters)}});
  std::optional<Expr> result = body();
  Close();
  std::get<Statement::Lambda>(Last().action).result = std::move(result);
  return variable;
}

void Builder::Wait() {
  Add({Statement::Wait{}});
  has_waited_ = true;
}

void Builder::Slice(const Statement::Slice& slice) {
  Add({slice});
  sliced_from_[slice.buffer] = slice.of;
}

void Builder::Use(BufferArg use) {
  if (const auto whole = sliced_from_.find(use.buffer); whole != sliced_from_.end()) use.buffer = whole->second;
  const auto [position, is_new] = positions_.try_emplace(use.buffer, kernel_.buffers.size());
  if (is_new) kernel_.buffers.push_back(use);
  BufferArg& argument = kernel_.buffers[position->second];
  if (argument.access == Access::kRead && use.access != Access::kRead) argument.access = Access::kReadWrite;
  argument.alignment = std::max(argument.alignment, use.alignment);
  argument.early |= use.early;
}

// Within one stage, threads are not ordered, so a write does not make the old contents needless to a later read.
void Builder::UseNow(BufferRef buffer, Access access, int64_t alignment) {
  if (kernel_.HomeOf(buffer) != nullptr) return;
  Use({buffer, access, alignment > ByteSize(buffer.shape().type) ? alignment : 0, !has_waited_});
  if (sliced_from_.contains(buffer)) return;
  Access& so_far = kernel_.buffers[positions_[buffer]].access;
  if (so_far != access) so_far = Access::kReadWrite;
}

Expr Builder::Load(BufferRef buffer, const Index& index, int width, Access access) {
  UseNow(buffer, access, width * ByteSize(buffer.shape().type));
  const std::string name = NewName("v");
  Add({Statement::Load{name, buffer, index, width}});
  return Variable(name);
}

void Builder::Store(BufferRef buffer, const Index& index, const Exprs& values, Access access) {
  const int64_t width = std::ssize(values);
  const int64_t bytes = width * ByteSize(buffer.shape().type);
  const bool at_once = bytes <= 16 && index.StepsBy(width) && index.constant % width == 0 && CanPack(buffer, width);
  UseNow(buffer, access, at_once ? bytes : 0);
  if (at_once) return Add({Statement::Store{buffer, index, values}});
  for (int64_t i = 0; i < width; ++i) Add({Statement::Store{buffer, index + i, {values[i]}}});
}

Expr Builder::AddressOf(BufferRef buffer, Access access, int64_t alignment) {
  UseNow(buffer, access, alignment);
  return {.kind = Expr::Kind::kAddress, .buffer = buffer};
}

int64_t Builder::Scratch(int64_t bytes) {
  return std::exchange(kernel_.scratch_bytes, kernel_.scratch_bytes + RoundUp(bytes, 16));
}

Expr Builder::Once(const void* thing, const Index& index, absl::FunctionRef<Expr()> compute) {
  const std::pair key(thing, space().Rejoined(index));
  for (const Scope& scope : open_) {
    if (const auto found = scope.known.find(key); found != scope.known.end()) return found->second;
  }
  Expr value = compute();
  return open_.back().known[key] = std::move(value);
}

}  // namespace thunkrt::hlo::form
