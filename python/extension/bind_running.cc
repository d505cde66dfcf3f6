// Executables and executors, and the loops over arguments and results that a call of thunkrt.jit spends its time in.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "python/extension/bindings.h"
#include "python/extension/runner.h"
#include "python/extension/sizes.h"

namespace thunkrt::python {
namespace {

struct Loaded {
  ~Loaded() { context.Drop(std::move(executable)); }

  Context& context;
  std::shared_ptr<const Executable> executable;
};

// Tries once more with the memory that the pool keeps idle.
template <typename Function>
auto Allocating(Context& context, const Function& function) {
  context.CheckProcess();
  auto result = WithoutGil(function);
  if (absl::IsResourceExhausted(result.status())) {
    context.ReleaseMemory();
    result = WithoutGil(function);
  }
  return Value(std::move(result));
}

Loaded Load(const SavableProgram& program, Context& context, ConstantPool* pool) {
  return {context,
          Allocating(context, [&] { return Executable::Load(program.program, context.device(), {}, {}, pool); })};
}

// None becomes null.
std::vector<nb::object> ToBuffers(const nb::list& list) {
  std::vector<nb::object> buffers;
  buffers.reserve(list.size());
  for (const nb::handle buffer : list)
    buffers.push_back(buffer.is_none() ? nb::object() : nb::borrow(nb::cast<nb::handle_t<Buffer>>(buffer)));
  return buffers;
}

RunnerHandle MakeRunner(const Loaded& loaded, const nb::dict& settings, const nb::list& plugins, const nb::list& state,
                        std::shared_ptr<Arena> arena, std::optional<int64_t> kept_sizes) {
  const auto flag = [&](const char* name) { return nb::cast<bool>(settings[name]); };
  ExecutorOptions options{.mode = flag("stream_mode") ? Mode::kStream : Mode::kGraph,
                          .libraries = {.tune = flag("tune"), .deterministic = flag("deterministic")},
                          .overlap = flag("overlap"),
                          .unroll = flag("unroll"),
                          .dependent_launch = flag("dependent_launch"),
                          .compact_arena = flag("compact_arena"),
                          .arena = arena ? arena->shared : nullptr,
                          .kept_sizes = kept_sizes};
  for (const nb::handle path : plugins) Check(options.functions.LoadPlugin(nb::cast<nb::bytes>(path).c_str()));
  auto executor = Allocating(loaded.context, [&] { return Executor::Create(loaded.executable, options); });
  return {std::make_shared<Runner>(loaded.context, std::move(executor), ToBuffers(state), std::move(arena))};
}

nb::list Run(const RunnerHandle& self, const nb::list& buffers, const nb::list& companions, Sizes sizes,
             const ForeignStream* stream, bool wait, std::optional<double> timeout, nb::dict feeds) {
  Call call{.buffers = ToBuffers(buffers),
            .companions = ToBuffers(companions),
            .sizes = std::move(sizes),
            .stream = stream ? stream->stream : nullptr,
            .wait = wait,
            .timeout = timeout,
            .feeds = std::move(feeds)};
  self.runner->Run(call);
  nb::list result;
  for (const nb::object& buffer : call.buffers) result.append(buffer);
  return result;
}

nb::dict ReadCounters(const RunnerHandle& self) {
  const Counters& counters = self.runner->executor().counters();
  nb::dict result;
  result["graph_launches"] = counters.graph_launches;
  result["direct_commands"] = counters.direct_commands;
  result["host_round_trips"] = counters.host_round_trips;
  result["recordings"] = counters.recordings;
  if (!self.runner->executor().executable().program().sizes().empty()) result["new_sizes"] = counters.new_sizes;
  return result;
}

nb::list HostDriven(const RunnerHandle& self) {
  nb::list reasons;
  for (const std::string& reason : self.runner->executor().host_driven()) reasons.append(reason);
  return reasons;
}

// A tuple whose items are yet to be set.
nb::object NewTuple(size_t size) {
  PyObject* tuple = PyTuple_New(static_cast<Py_ssize_t>(size));
  if (tuple == nullptr) throw nb::python_error();
  return nb::steal(tuple);
}

void SetItem(nb::handle tuple, size_t index, nb::object item) {
  PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(index), item.release().ptr());
}

// Between the leaves of a call and Buffers, for one device.
class Dispatcher {
 public:
  // An instance of `result_type` has its Buffer as the attribute `_buffer`, and needs no __init__.
  Dispatcher(Context& context, nb::object result_type)
      : context_(context),
        result_type_(std::move(result_type)),
        new_(nb::module_::import_("builtins").attr("object").attr("__new__")),
        attribute_(nb::steal(PyUnicode_InternFromString("_buffer"))),
        is_deleted_(nb::steal(PyUnicode_InternFromString("is_deleted"))) {}

  // Gives a tuple of the leaves' kinds and one of their buffers. `convert` gives the buffer of a leaf that is neither a
  // result nor seen before; without it, such a leaf makes the answer None.
  nb::object Gather(const nb::tuple& leaves, nb::handle convert) const {
    const size_t count = leaves.size();
    nb::object kinds;
    nb::object buffers;
    for (size_t i = 0; i < count; ++i) {
      const nb::handle leaf = PyTuple_GetItem(leaves.ptr(), static_cast<Py_ssize_t>(i));
      nb::object buffer = Find(leaf);
      if (!buffer && convert.is_none()) return nb::none();
      if (!buffer) buffer = nb::borrow(nb::cast<nb::handle_t<Buffer>>(convert(leaf, i)));
      if (i == 0) std::tie(kinds, buffers) = std::pair(NewTuple(count), NewTuple(count));
      SetItem(kinds, i, AsBuffer(buffer).kind);
      SetItem(buffers, i, std::move(buffer));
    }
    return count == 0 ? nb::make_tuple(nb::tuple(), nb::tuple()) : nb::make_tuple(kinds, buffers);
  }

  // `buffers` are the first parameters. `results` has, for each result, its parameter and its kind.
  nb::list Launch(const RunnerHandle& handle, const nb::tuple& buffers, const nb::tuple& results,
                  std::optional<double> timeout) const {
    Call call{.donate = true, .timeout = timeout};
    call.buffers.resize(handle.runner->executor().executable().program().parameters().size());
    size_t next = 0;
    for (const nb::handle buffer : buffers) call.buffers.at(next++) = nb::borrow(buffer);
    handle.runner->Run(call);
    nb::list list;
    for (const nb::handle result : results) {
      const nb::object& buffer = call.buffers.at(nb::cast<size_t>(result[0]));
      AsBuffer(buffer).kind = result[1];
      const nb::object array = new_(result_type_);
      nb::setattr(array, attribute_, buffer);
      list.append(array);
    }
    return list;
  }

 private:
  nb::object Find(nb::handle leaf) const {
    nb::object buffer;
    if (leaf.type().is(result_type_)) {
      buffer = nb::getattr(leaf, attribute_);
      if (buffer.is_none() || &AsBuffer(buffer).context != &context_) return {};
    } else if (const auto found = context_.seen.find(reinterpret_cast<uintptr_t>(leaf.ptr()));
               found != context_.seen.end()) {
      buffer = found->second;
      if (!leaf.attr(is_deleted_)().is(Py_False)) return {};
    }
    return buffer && AsBuffer(buffer).kind ? std::move(buffer) : nb::object();
  }

  Context& context_;
  nb::object result_type_;
  nb::object new_;
  nb::object attribute_;
  nb::object is_deleted_;
};

}  // namespace

void BindRunning(nb::module_& module) {
  const nb::arg given;
  const auto optional = nb::arg().none();
  nb::class_<ConstantPool>(module, "ConstantPool").def(nb::init()).def("bytes", [](const ConstantPool& self) {
    return WithoutGil([&] { return self.bytes(); });
  });
  nb::class_<Arena>(module, "Arena")
      .def(nb::init<Context&>())
      .def("needed_bytes", [](const Arena& self) { return self.shared->needed_bytes(); })
      .def("bytes", [](const Arena& self) { return self.shared->bytes(); })
      .def("supply", &Arena::Supply);
  nb::class_<Loaded>(module, "Executable").def("runner", MakeRunner, given, given, given, optional, optional);
  module.def("load", Load, given, given, optional);
  nb::class_<RunnerHandle>(module, "Runner")
      .def("run", Run, given, given, given, optional, given, optional, given)
      .def("wait", [](const RunnerHandle& self) { self.runner->Wait(); })
      .def("cancel", [](const RunnerHandle& self) { self.runner->Cancel(); })
      .def("counters", ReadCounters)
      .def("host_driven", HostDriven)
      .def("arena_bytes", [](const RunnerHandle& self) { return self.runner->executor().arena_bytes(); });
  nb::class_<Dispatcher>(module, "Dispatcher")
      .def(nb::init<Context&, nb::object>())
      .def("gather", &Dispatcher::Gather, given, optional)
      .def("launch", &Dispatcher::Launch, given, given, given, optional);
}

}  // namespace thunkrt::python
