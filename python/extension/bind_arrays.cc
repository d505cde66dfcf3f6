// Devices, other libraries' streams, and buffers.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "device/registry.h"
#include "python/extension/bindings.h"
#include "python/extension/buffer.h"
#include "python/extension/release.h"

namespace thunkrt::python {
namespace {

nb::list Devices() {
  nb::list devices;
  for (const DeviceDescription& device : WithoutGil(ListDevices).devices) {
    devices.append(nb::make_tuple(device.id(), device.model, device.architecture, device.memory_bytes,
                                  device.limits.multiprocessors));
  }
  return devices;
}

Context* Open(std::string_view id) {
  std::shared_ptr<Device> device = Value(WithoutGil([&] { return OpenDevice(id); }));
  return new Context{Value(arrays::Client::Create(std::move(device)))};
}

ForeignStream Wrap(Context& context, uintptr_t handle, nb::object owner) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const StreamOptions options{.native_stream = reinterpret_cast<void*>(handle)};
  std::shared_ptr<Stream> stream = Value(context.client->device()->CreateStream(options));
  Stream* const address = stream.get();
  return {{address, [stream = std::move(stream), owner = std::move(owner)](Stream*) mutable {
             stream = nullptr;
             Release([owner = std::move(owner)] {});
           }}};
}

nb::object Empty(Context& context, std::string_view type, bool varies) {
  return NewBuffer(
      context, Waiting([&](GilWaiter& waiter) { return context.client->Allocate(ParseShape(type), waiter, varies); }));
}

nb::object Pinned(Context& context, std::string_view type) {
  return NewBuffer(
      context, Waiting([&](GilWaiter& waiter) { return context.client->AllocatePinned(ParseShape(type), waiter); }));
}

// Host memory that `owner` keeps alive.
nb::object Borrow(Context& host, uintptr_t address, std::string_view type, bool writable, nb::object owner) {
  Shape shape = ParseShape(type);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  Memory memory(reinterpret_cast<void*>(address), shape.bytes(),
                [owner = std::move(owner)]() mutable { Release([owner = std::move(owner)] {}); });
  arrays::ArrayPtr array = host.client->Borrow(std::move(shape), std::move(memory));
  if (!writable) array->MakeReadOnly();
  return NewBuffer(host, std::move(array));
}

nb::tuple MemoryUse(const Context& context) {
  context.client->Reap();
  const arrays::MemoryPool::Use use = context.client->memory_use();
  return nb::make_tuple(use.used_bytes, use.idle_bytes);
}

void ReleaseMemory(const Context& context) {
  Waiting([&](GilWaiter& waiter) { return context.client->ReleaseMemory(waiter); });
}

void StopAll(const Context& context) {
  GilWaiter waiter;
  context.client->StopAll(absl::CancelledError("the run was stopped: the process is ending"), waiter);
}

void InterruptOwnRuns(const Context& context) {
  GilWaiter waiter;
  context.client->InterruptOwnRuns(waiter);
}

void BindContext(nb::module_& module) {
  nb::class_<ForeignStream>(module, "Stream").def_prop_ro("capturing", [](const ForeignStream& self) {
    return self.stream->IsCapturing();
  });
  module.def("devices", Devices);
  module.def("open", Open, nb::rv_policy::reference);
  nb::class_<Context>(module, "Context")
      .def_prop_ro("id", [](const Context& self) { return self.client->device()->description().id(); })
      .def_prop_ro(
          "arrivals",
          [](const Context& self) { return reinterpret_cast<uintptr_t>(self.client->arrivals()->native_handle()); })
      .def("memory_use", MemoryUse)
      .def("stream", Wrap, nb::arg(), nb::arg().none())
      .def("empty", Empty)
      .def("pinned", Pinned)
      .def("borrow", Borrow)
      .def("from_dlpack", FromDlpack)
      .def("remember", [](Context& self, uintptr_t id,
                          nb::handle_t<Buffer> buffer) { self.seen.try_emplace(id, nb::borrow(buffer)); })
      // The buffer goes after the table is whole again, since that may forget others.
      .def("forget", [](Context& self, uintptr_t id) { const auto node = self.seen.extract(id); })
      .def("forget_all", [](Context& self) { const auto seen = std::exchange(self.seen, {}); })
      .def("release_memory", ReleaseMemory)
      .def("abandon", [](const Context& self) { self.client->Abandon(); })
      .def("interrupt_own_runs", InterruptOwnRuns)
      .def("stop_all", StopAll);
}

nb::tuple Dimensions(const Buffer& buffer) {
  nb::list dims;
  for (const int64_t size : buffer.array->shape().dims) dims.append(size);
  return nb::tuple(dims);
}

bool IsReady(const Buffer& buffer) {
  Check(buffer.context.client->CheckProcess());
  return buffer.array->IsReady();
}

void Wait(const Buffer& buffer) {
  Waiting([&](GilWaiter& waiter) { return buffer.array->Await(waiter); });
}

void CopyTo(const Buffer& from, const Buffer& to) {
  Waiting([&](GilWaiter& waiter) { return from.array->CopyTo(*to.array, waiter); });
}

}  // namespace

void BindArrays(nb::module_& module) {
  const nb::arg given;
  BindContext(module);
  nb::class_<Buffer>(module, "Buffer")
      .def_prop_ro(
          "context", [](const Buffer& self) { return &self.context; }, nb::rv_policy::reference)
      .def_prop_ro("type", [](const Buffer& self) { return self.array->shape().ToString(); })
      .def_prop_ro("element_type", [](const Buffer& self) { return Name(self.array->shape().type); })
      .def_prop_ro("shape", Dimensions)
      .def_prop_ro("address", [](const Buffer& self) { return reinterpret_cast<uintptr_t>(self.array->data()); })
      .def_prop_ro("pinned", [](const Buffer& self) { return self.array->is_pinned(); })
      .def_prop_ro("writable", [](const Buffer& self) { return self.array->is_writable(); })
      .def_prop_rw(
          "kind", [](const Buffer& self) { return self.kind ? self.kind : nb::none(); },
          [](Buffer& self, nb::object kind) { self.kind = std::move(kind); })
      .def("make_read_only", [](const Buffer& self) { self.array->MakeReadOnly(); })
      .def("is_ready", IsReady)
      .def("wait", Wait)
      .def("copy_to", CopyTo)
      .def("arrive", [](const Buffer& self) { Check(self.array->OrderAfter(self.context.client->arrivals())); })
      .def("give_back",
           [](const Buffer& self, const ForeignStream& lender) { self.array->ReturnToLender(lender.stream); })
      .def("share_with", [](const Buffer& self, const ForeignStream& peer) { self.array->ShareWith(peer.stream); })
      .def("to_dlpack", ToDlpack, nb::arg().none(), given, given, given);
}

}  // namespace thunkrt::python
