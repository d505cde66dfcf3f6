#include "python/extension/fields.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "python/extension/buffer.h"

namespace thunkrt::python {
namespace {

SizeArg ToSizeArg(const nb::dict& fields) {
  SizeArg size{.type = Value(ParseElementType(nb::cast<std::string_view>(fields["type"])))};
  const Fields read(fields);
  read("value", size.value);
  return size;
}

TensorMapArg ToTensorMapArg(const nb::dict& fields) {
  TensorMapArg map{.buffer = ToBufferArg(fields["use"])};
  const Fields read(fields);
  read("box", map.box)("dims", map.dims)("strides", map.strides)("fill_nan", map.fill_nan);
  read("swizzle_bytes", map.swizzle_bytes)("l2_promotion_bytes", map.l2_promotion_bytes);
  return map;
}

StructArg ToStructArg(const nb::dict& fields) {
  StructArg result;
  std::vector<std::optional<int64_t>> offsets;
  const Fields read(fields);
  read("offsets", offsets)("bytes", result.bytes);
  for (const nb::handle field : fields["fields"])
    result.fields.push_back({ToKernelArg(field), offsets.at(result.fields.size())});
  return result;
}

CallbackArg ToCallbackArg(const nb::dict& fields) {
  CallbackArg function;
  const Fields read(fields);
  read("name", function.name)("operands", function.operands)("results", function.results);
  read("has_effects", function.has_effects);
  return function;
}

}  // namespace

BufferArg ToBufferArg(nb::handle argument) {
  return {nb::cast<BufferRef>(argument[0]), static_cast<BufferArg::Access>(nb::cast<int>(argument[1])),
          nb::cast<int64_t>(argument[2]), nb::cast<bool>(argument[3])};
}

KernelArg ToKernelArg(nb::handle argument) {
  if (nb::isinstance<Buffer>(argument)) return ToHostArray(argument);
  if (nb::isinstance<nb::tuple>(argument)) return ToBufferArg(argument);
  const auto kind = nb::cast<std::string>(nb::isinstance<nb::dict>(argument) ? argument["kind"] : nb::borrow(argument));
  if (kind == "size") return ToSizeArg(nb::borrow<nb::dict>(argument));
  if (kind == "tensor_map") return ToTensorMapArg(nb::borrow<nb::dict>(argument));
  if (kind == "struct") return ToStructArg(nb::borrow<nb::dict>(argument));
  if (kind == "callback") return ToCallbackArg(nb::borrow<nb::dict>(argument));
  if (kind == "null") return NullArg{};
  if (kind == "stop_flag") return StopFlagArg{};
  return GridBarrierArg{};
}

}  // namespace thunkrt::python
