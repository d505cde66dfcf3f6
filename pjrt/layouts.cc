// PJRT's extension for layouts. Every array here is row-major.
#include "pjrt/buffer.h"
#include "pjrt/executable.h"
#include "xla/pjrt/c/pjrt_c_api_layouts_extension.h"

struct PJRT_Layouts_SerializedLayout {
  std::string text;
};

namespace thunkrt::pjrt {

PJRT_Extension_Base* LayoutsExtension(PJRT_Extension_Base* next) {
  static PJRT_Layouts_Extension extension;
  extension.base = {PJRT_Layouts_Extension_STRUCT_SIZE, PJRT_Extension_Type_Layouts, next};
  constexpr auto kDefault = [](auto& a) { a.layout = new PJRT_Layouts_MemoryLayout{static_cast<int>(a.num_dims)}; };
  Define(extension.PJRT_Layouts_PJRT_Client_GetDefaultLayout, kDefault);
  Define(extension.PJRT_Layouts_PJRT_Topology_GetDefaultLayout, kDefault);
  Define(extension.PJRT_Layouts_PJRT_Buffer_MemoryLayout,
         [](auto& a) { a.layout = new PJRT_Layouts_MemoryLayout{a.buffer->shape.rank()}; });
  Define(extension.PJRT_Layouts_PJRT_Executable_GetOutputLayouts,
         [](auto& a) { Show(a.executable->compiled->outputs.layout_pointers, a.layouts, a.num_outputs); });
  Define(extension.PJRT_Layouts_PJRT_Executable_GetParameterLayouts,
         [](auto& a) { Show(a.executable->compiled->inputs.layout_pointers, a.layouts, a.num_parameters); });
  Define(extension.PJRT_Layouts_MemoryLayout_Destroy, [](auto& a) { delete a.layout; });
  Define(extension.PJRT_Layouts_MemoryLayout_Serialize, [](auto& a) {
    // As HLO writes it: the dimensions from the minor to the major.
    std::string text = "{";
    for (int i = a.layout->rank - 1; i >= 0; --i) absl::StrAppend(&text, i, i > 0 ? "," : "");
    a.serialized_layout = new PJRT_Layouts_SerializedLayout{text + "}"};
    Show(a.serialized_layout->text, a.serialized_bytes, a.serialized_bytes_size);
    a.serialized_layout_deleter = [](PJRT_Layouts_SerializedLayout* layout) { delete layout; };
  });
  return &extension.base;
}

}  // namespace thunkrt::pjrt
