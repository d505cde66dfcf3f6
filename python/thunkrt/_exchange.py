"""Borrowing the memory of other libraries' arrays, in order with their streams."""

import contextlib
import sys
from typing import Any

import numpy as np

from thunkrt import _core, _numbers, _streams, _types
from thunkrt._array import DLPACK_CPU, DLPACK_CUDA, Array, borrow_numpy
from thunkrt._devices import context_of
from thunkrt._errors import Deleted, Refused

_DLPACK_PINNED = 3
_DLPACK_MANAGED = 13
_NO_ORDER = -1
# The platform of the PJRT plugin, and its device once JAX has started it.
PLUGIN = "thunkrt"
plugin_context: dict[str, _core.Context] = {}


def is_immutable(value: object) -> bool:
    """True of JAX's arrays, and of the results of thunkrt.jit, which may share their memory with those."""
    return isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))


def is_jax_array(value: object) -> bool:
    return is_immutable(value) and not isinstance(value, Array)


def plugin_buffer(array: Any) -> _core.Buffer | None:
    """The very buffer of a JAX array, if that is on the plugin's device. Nothing waits."""
    context = plugin_context.get(next(iter(array.devices())).platform)
    return _core.buffer_of_jax_array(context, array.unsafe_buffer_pointer()) if context else None


def has_dlpack(value: object) -> bool:
    """NumPy's own arrays and scalars do not count: its DLPack lacks the types of ml_dtypes."""
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray | np.generic)


def _capsule(value: Any, stream: int | None, may_copy: bool) -> Any:
    # An earlier producer lacks the later keywords, and never copies.
    if not may_copy:
        with contextlib.suppress(TypeError):
            try:
                return value.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
            except BufferError as error:
                raise Refused(f"it must be used in place, but its library cannot share it: {error}") from error
    try:
        return value.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        return value.__dlpack__(stream=stream)


def _dense_copy(value: Any) -> Any:
    if hasattr(value, "contiguous"):
        return value.contiguous()
    if is_jax_array(value):
        jax = sys.modules["jax"]
        with jax.enable_x64():
            return jax.numpy.asarray(np.asarray(value))
    if hasattr(value, "copy"):
        return value.copy(order="C")
    raise Refused("it is not dense and row-major")


class Exchange:
    """The arrays of one call. `named` is the stream that the caller wants the run on.

    Without `follow`, a buffer is not tied to the stream that its library is working on at present.
    """

    def __init__(self, context: _core.Context, named: _streams.Handle | None = None, follow: bool = True) -> None:
        if named and named.value == _streams.PER_THREAD_DEFAULT:
            raise Refused("a run cannot go on the per-thread default stream; leave `stream` out, or create one")
        self._context = context
        self._named = named
        self._follow = follow
        self._streams: dict[tuple[str, int], _core.Stream] = {}
        # The one named, or else the current one of the first array whose library has one.
        self.stream = self._wrap(context, named) if named else None
        # Some memory is shared with code that no stream orders, so the call must wait for the run.
        self.must_wait = False
        self.made_dense = False

    def borrow(self, value: Any, may_copy: bool = True) -> _core.Buffer:
        """The memory of an array, wherever it is. With `may_copy`, that of a copy if it is not dense or not shared."""
        if isinstance(value, Array):
            return value._live()
        if not has_dlpack(value):
            array = _numbers.of_own_type(value)
            if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
                if not may_copy:
                    raise Refused("it is not dense and row-major")
                array = array.astype(array.dtype.newbyteorder("="), order="C")
            self.must_wait |= self._context.id == "host"
            return borrow_numpy(array)
        if is_jax_array(value) and value.is_deleted():
            raise Deleted("the array has been donated or deleted")
        buffer = plugin_buffer(value) if is_jax_array(value) else None
        if buffer is None and is_jax_array(value) and value.dtype in _types.PACKED:
            # XLA's DLPack lacks the packed types.
            buffer, self.made_dense = borrow_numpy(np.asarray(value)), True
        buffer = buffer or self._import(value, may_copy)
        if buffer is None and may_copy:
            buffer, self.made_dense = self._import(_dense_copy(value), may_copy), True
        if buffer is None:
            raise Refused("it is not dense and row-major")
        if is_jax_array(value):
            buffer.make_read_only()
        return buffer

    def _wrap(self, context: _core.Context, handle: _streams.Handle) -> _core.Stream:
        key = (context.id, handle.value)
        if key not in self._streams:
            self._streams[key] = context.stream(handle.value, handle.owner)
        return self._streams[key]

    def _import(self, value: Any, may_copy: bool) -> _core.Buffer | None:
        def take(context: _core.Context, stream: int | None) -> _core.Buffer | None:
            return context.from_dlpack(_capsule(value, stream, may_copy), may_copy)

        platform, ordinal = value.__dlpack_device__()
        if platform in (DLPACK_CPU, _DLPACK_PINNED):
            self.must_wait |= self._context.id == "host" and not is_jax_array(value)
            return take(context_of("host"), None)
        if platform not in (DLPACK_CUDA, _DLPACK_MANAGED):
            raise Refused(f"it is on a device of DLPack's type {int(platform)}, which is neither the CPU nor CUDA")
        context = context_of(f"cuda:{ordinal}")
        current = _streams.current_for(value, ordinal)
        if self._named and self.stream and context is self._context and not is_jax_array(value):
            ordered = self.stream.capturing or (current and current.value == self._named.value)
            return take(context, _NO_ORDER if ordered else self._named.value)
        buffer = take(context, _NO_ORDER if current else context.arrivals)
        if buffer is None or (current and not self._follow):
            return buffer
        if current:
            stream = self._wrap(context, current)
            buffer.share_with(stream)
            if context is self._context:
                self.stream = self.stream or stream
        else:
            buffer.arrive()
            self.must_wait |= not is_jax_array(value)
        return buffer
