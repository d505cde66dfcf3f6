// The table of element types, for thunkrt/_types.py.
#include <nanobind/stl/string_view.h>

#include "format/packing.h"
#include "python/extension/bindings.h"
#include "python/extension/errors.h"

namespace thunkrt::python {

void BindTypes(nb::module_& module) {
  module.def("element_types", [] {
    const auto text = [](std::string_view name) { return nb::str(name.data(), name.size()); };
    nb::list rows;
    for (const ElementTypeInfo& row : kElementTypes) {
      rows.append(nb::make_tuple(text(row.name), text(row.numpy), text(row.triton), text(row.mlir),
                                 IsNarrowFloat(row.type), row.bits));
    }
    return rows;
  });
  // The addresses are those of NumPy's arrays, which the caller has made of the right sizes.
  const auto bind = [&](const char* name, decltype(Pack)* convert) {
    module.def(name, [convert](std::string_view type, uintptr_t from, uintptr_t to, int64_t elements) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      convert(Value(ParseElementType(type)), reinterpret_cast<const void*>(from), reinterpret_cast<void*>(to),
              elements);
    });
  };
  bind("pack", Pack);
  bind("unpack", Unpack);
}

}  // namespace thunkrt::python
