// Buffers to and from DLPack's capsules.
#include <dlpack/dlpack.h>

#include <algorithm>

#include "python/extension/buffer.h"
#include "python/extension/release.h"

namespace thunkrt::python {
namespace {

template <typename Managed>
constexpr bool kVersioned = std::is_same_v<Managed, DLManagedTensorVersioned>;
template <typename Managed>
constexpr const char* kName = kVersioned<Managed> ? "dltensor_versioned" : "dltensor";
template <typename Managed>
constexpr const char* kUsedName = kVersioned<Managed> ? "used_dltensor_versioned" : "used_dltensor";

// A flag of DLPack 1.1.
constexpr uint64_t kSubByteTypeIsPadded = 1 << 2;

DLDataType DlpackType(ElementType type) { return {InfoOf(type).dlpack_code, static_cast<uint8_t>(BitWidth(type)), 1}; }

ElementType FindType(DLDataType given) {
  for (const ElementTypeInfo& row : kElementTypes) {
    if (row.dlpack_code == given.code && row.bits == given.bits && given.lanes == 1) return row.type;
  }
  Raise(Invalid("its element type (DLPack code ", given.code, " with ", given.bits, " bits) is not supported"));
}

std::vector<int64_t> DenseStrides(const Shape& shape) {
  std::vector<int64_t> strides(shape.rank(), 1);
  for (int i = shape.rank() - 1; i > 0; --i) strides[i - 1] = strides[i] * shape.dims[i];
  return strides;
}

bool IsDense(const Shape& shape, const int64_t* strides) {
  if (strides == nullptr || shape.elements() == 0) return true;
  const std::vector<int64_t> dense = DenseStrides(shape);
  for (int i = 0; i < shape.rank(); ++i) {
    if (shape.dims[i] > 1 && strides[i] != dense[i]) return false;
  }
  return true;
}

template <typename Managed>
nb::object Import(Context& context, nb::handle capsule, bool accept_copy) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), kName<Managed>));
  if (managed == nullptr) throw nb::python_error();
  bool writable = true;
  if constexpr (kVersioned<Managed>) {
    if (managed->version.major != DLPACK_MAJOR_VERSION)
      Raise(Invalid("it comes in DLPack ", managed->version.major, ", and only 1 is supported"));
    writable = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) == 0;
    if ((managed->flags & kSubByteTypeIsPadded) != 0)
      Raise(Invalid("it gives each element of under 8 bits a byte of its own, but they must be packed"));
    if (!accept_copy && (managed->flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0)
      Raise(Invalid("its library gives only a copy of it, and it must be used in place"));
  }
  const DLTensor& tensor = managed->dl_tensor;
  Shape shape{FindType(tensor.dtype), {tensor.shape, tensor.shape + tensor.ndim}};
  Check(shape.Check());
  if (!IsDense(shape, tensor.strides)) return nb::none();

  PyCapsule_SetName(capsule.ptr(), kUsedName<Managed>);
  Memory memory(static_cast<char*>(tensor.data) + tensor.byte_offset, shape.bytes(), [managed] {
    if (managed->deleter != nullptr) Release([managed] { managed->deleter(managed); });
  });
  arrays::ArrayPtr array = context.client->Borrow(std::move(shape), std::move(memory));
  if (!writable) array->MakeReadOnly();
  return NewBuffer(context, std::move(array));
}

template <typename Managed>
struct Export {
  arrays::Loan loan;
  std::vector<int64_t> dims;
  std::vector<int64_t> strides;
  Managed managed{.dl_tensor = {.device = {kDLCPU, 0}}};
};

template <typename Managed>
nb::object Lend(const arrays::Array& array, arrays::Loan loan, bool copied) {
  auto* const exported = new Export<Managed>{std::move(loan), array.shape().dims, DenseStrides(array.shape())};
  const bool on_host = array.client().is_host() || array.is_pinned();
  Managed& managed = exported->managed;
  managed.dl_tensor = {
      .data = array.data(),
      .device = {on_host ? kDLCPU : kDLCUDA, on_host ? 0 : array.client().device()->description().ordinal},
      .ndim = array.shape().rank(),
      .dtype = DlpackType(array.shape().type),
      .shape = exported->dims.data(),
      .strides = exported->strides.data()};
  if constexpr (kVersioned<Managed>) {
    // The codes after kDLBool, and the rule that small elements are packed, came with DLPack 1.1.
    const bool is_newer = managed.dl_tensor.dtype.code > kDLBool || IsPacked(array.shape().type);
    managed.version = {DLPACK_MAJOR_VERSION, is_newer ? 1u : 0u};
    managed.flags =
        (array.is_writable() ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY) | (copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0);
  }
  managed.manager_ctx = exported;
  managed.deleter = [](Managed* self) { delete static_cast<Export<Managed>*>(self->manager_ctx); };

  PyObject* capsule = PyCapsule_New(&managed, kName<Managed>, [](PyObject* self) {
    // A consumer renames what it takes over.
    if (PyCapsule_IsValid(self, kName<Managed>) == 0) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(self, kName<Managed>));
    unused->deleter(unused);
  });
  if (capsule == nullptr) {
    managed.deleter(&managed);
    throw nb::python_error();
  }
  return nb::steal(capsule);
}

}  // namespace

nb::object FromDlpack(Context& context, nb::handle capsule, bool accept_copy) {
  if (PyCapsule_IsValid(capsule.ptr(), kName<DLManagedTensorVersioned>) != 0)
    return Import<DLManagedTensorVersioned>(context, capsule, accept_copy);
  return Import<DLManagedTensor>(context, capsule, accept_copy);
}

nb::object ToDlpack(const Buffer& buffer, const ForeignStream* stream, bool track, bool versioned, bool copied) {
  arrays::Array& array = *buffer.array;
  arrays::Loan loan =
      Waiting([&](GilWaiter& waiter) { return array.Lend(stream ? stream->stream : nullptr, track, waiter); });
  return versioned ? Lend<DLManagedTensorVersioned>(array, std::move(loan), copied)
                   : Lend<DLManagedTensor>(array, std::move(loan), copied);
}

}  // namespace thunkrt::python
