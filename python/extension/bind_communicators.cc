#include <nanobind/stl/string_view.h>

#include "device/registry.h"
#include "python/extension/bindings.h"
#include "python/extension/buffer.h"

namespace thunkrt::python {
namespace {

nb::list CreateAllRanks(const nb::list& contexts, double timeout) {
  std::vector<std::shared_ptr<Device>> devices;
  for (const nb::handle context : contexts) devices.push_back(nb::cast<const Context&>(context).client->device());
  nb::list ranks;
  for (auto& made : Value(WithoutGil([&] { return CreateCommunicators(devices, {timeout}); })))
    ranks.append(CommunicatorHandle{std::move(made)});
  return ranks;
}

}  // namespace

void BindCommunicators(nb::module_& module) {
  nb::class_<CommunicatorHandle>(module, "Communicator")
      .def("rank", [](const CommunicatorHandle& self) { return self.communicator->rank(); })
      .def("rank_count", [](const CommunicatorHandle& self) { return self.communicator->rank_count(); })
      .def("withdraw", [](const CommunicatorHandle& self,
                          std::string_view reason) { self.communicator->Withdraw(absl::AbortedError(reason)); })
      .def("turns", [](const CommunicatorHandle& self) { return self.communicator->turns(); });
  module.def("create_communicators", CreateAllRanks);
  module.def("new_unique_id", [] {
    const std::string id = Value(WithoutGil(NewUniqueId));
    return nb::bytes(id.data(), id.size());
  });
  module.def("join_communicator", [](const Context& context, const nb::bytes& id, int rank, int count, double timeout) {
    return CommunicatorHandle{
        Value(JoinCommunicator(context.client->device(), {id.c_str(), id.size()}, rank, count, {timeout}))};
  });
  module.def("borrow_communicator", [](const Context& context, uintptr_t address, double timeout) {
    void* const comm = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
    return CommunicatorHandle{Value(BorrowCommunicator(context.client->device(), comm, {timeout}))};
  });
}

}  // namespace thunkrt::python
