#include "python/extension/callbacks.h"

#include <nanobind/stl/string.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "absl/cleanup/cleanup.h"

namespace thunkrt::python {
namespace {

// Once the interpreter is ending, no thread may take the GIL, and `function` is not called.
absl::Status WithGilUnlessEnding(absl::FunctionRef<absl::Status()> function) {
  if (Py_IsInitialized() == 0) return absl::CancelledError("the interpreter is ending");
  PyGILState_STATE state = PyGILState_UNLOCKED;
  TakeGil([&] { state = PyGILState_Ensure(); });
  const absl::Cleanup release = [&] { TakeGil([&] { PyGILState_Release(state); }); };
  try {
    return function();
  } catch (const std::exception& error) {
    return absl::UnknownError(error.what());
  } catch (...) {
    // As in TakeGil().
    while (true) pause();
  }
}

// `call` is a thunkrt._callbacks.Call.
absl::Status CallPython(PyObject* call, absl::Span<HostArray> operands, absl::Span<HostArray> results) {
  // Plain pointers and few references, since an ending interpreter unwinds this thread without the GIL.
  nb::handle arguments;
  {
    nb::list given, wanted;
    for (const HostArray& operand : operands)
      given.append(nb::make_tuple(operand.shape().ToString(), nb::bytearray(operand.data(), operand.bytes().size())));
    for (const HostArray& result : results) wanted.append(result.shape().ToString());
    arguments = nb::make_tuple(given, wanted).release();
  }
  const nb::object answer = nb::steal(PyObject_CallObject(call, arguments.ptr()));
  arguments.dec_ref();
  if (!answer) throw nb::python_error();
  if (nb::isinstance<nb::str>(answer)) return absl::UnknownError(nb::cast<std::string>(answer));
  for (size_t i = 0; i < results.size(); ++i) {
    const auto bytes = nb::cast<nb::bytes>(answer[i]);
    std::copy_n(bytes.c_str(), std::min(bytes.size(), results[i].bytes().size()), results[i].as<char>().begin());
  }
  return absl::OkStatus();
}

}  // namespace

void AddCallbacks(const nb::dict& by_name, ExecutorOptions& options) {
  const auto drop = [](PyObject* object) {
    const auto release = [&] {
      Py_DecRef(object);
      return absl::OkStatus();
    };
    WithGilUnlessEnding(release).IgnoreError();
  };
  for (const auto& [name, function] : by_name) {
    nb::object call = nb::module_::import_("thunkrt._callbacks").attr("Call")(name, function);
    const bool host_driven = nb::cast<bool>(call.attr("host_driven"));
    const auto invoke = [held = std::shared_ptr<PyObject>(call.release().ptr(), drop)](auto operands, auto results) {
      return WithGilUnlessEnding([&] { return CallPython(held.get(), operands, results); });
    };
    Check(options.functions.AddCallback(
        nb::cast<std::string>(name), {.function = invoke, .host_driven = host_driven, .may_outlive_executor = true}));
  }
}

}  // namespace thunkrt::python
