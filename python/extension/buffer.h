// What Python holds of the arrays library's objects. Used only with the GIL held. The PJRT plugin shares them and
// does not hold it, so a release function lets go of a Python object through Release().
#pragma once

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "arrays/client.h"
#include "python/extension/waiter.h"

namespace thunkrt::python {

// One for each device, until the process ends.
struct Context {
  std::unique_ptr<arrays::Client> client;
  // The buffers of JAX's arrays, by their id(), for as long as those live.
  absl::flat_hash_map<uintptr_t, nb::object> seen;
};

// A CUDA stream of another library. The pointer also owns the Python object that keeps the handle valid.
struct ForeignStream {
  std::shared_ptr<Stream> stream;
};

// The memory behind a thunkrt.Array.
struct Buffer {
  Context& context;
  arrays::ArrayPtr array;
  // What thunkrt.jit knows it as, or null.
  nb::object kind;
};

inline Buffer& AsBuffer(nb::handle object) { return *nb::inst_ptr<Buffer>(object); }
// As nb::cast(), without looking the class up for each result of a call.
inline nb::object NewBuffer(Context& context, arrays::ArrayPtr array) {
  static const nb::handle type = nb::type<Buffer>();
  nb::object object = nb::inst_alloc(type);
  new (nb::inst_ptr<Buffer>(object)) Buffer{context, std::move(array)};
  nb::inst_mark_ready(object);
  return object;
}

inline Shape ParseShape(std::string_view type) { return Value(Shape::Parse(type)); }

inline HostArray ToHostArray(nb::handle buffer) {
  return Waiting([&](GilWaiter& waiter) { return AsBuffer(buffer).array->ToHost(waiter); });
}

// Takes over a "dltensor" or "dltensor_versioned" capsule. Gives None, and leaves it, if it is not dense and row-major.
// Without `accept_copy`, one that is marked as a copy is refused.
nb::object FromDlpack(Context& context, nb::handle capsule, bool accept_copy);
// `stream` and `track` are as for Array::Lend(). `copied` marks a versioned capsule as the consumer's alone.
nb::object ToDlpack(const Buffer& buffer, const ForeignStream* stream, bool track, bool versioned, bool copied);

}  // namespace thunkrt::python
