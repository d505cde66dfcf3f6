"""The PJRT plugin's Python half: starts it, converts its programs, and does what JAX does only for its own platforms."""

import atexit
import functools
import types
from collections.abc import Callable
from typing import Any

import jax

from thunkrt import _core
from thunkrt._array import Array, borrow_numpy
from thunkrt._devices import context_of
from thunkrt._exchange import PLUGIN, plugin_buffer, plugin_context
from thunkrt._jax import conversion, internals, platforms  # noqa: F401


def open_device(name: str) -> _core.Context:
    """Called by the plugin as it starts."""
    context = plugin_context[PLUGIN] = context_of(name)
    return context


def to_hlo(format: str, code: bytes) -> tuple[str, list[_core.Buffer]]:
    """Called by the plugin for each program."""
    if format == "hlo":
        return internals.hlo_proto_as_text(code), []
    text, constants = conversion.from_bytecode(code)
    return text, [borrow_numpy(each) for each in constants]


def _waiting(wait: Callable[..., Any]) -> Callable[..., Any]:
    def waiting(*args: Any) -> Any:
        try:
            return wait(*args)
        except KeyboardInterrupt:
            # JAX tells no back end, and all later work would queue behind an endless loop.
            plugin_context[PLUGIN].interrupt_own_runs()
            internals.forget_failed_effects("it was interrupted")
            raise
        except jax.errors.JaxRuntimeError as error:
            # The caller now knows, and jax.effects_barrier() is not to tell it again.
            internals.forget_failed_effects(str(error))
            raise

    return waiting


def _exporting(method: Callable[..., Any]) -> Callable[..., Any]:
    """A method of DLPack, which jaxlib refuses for any platform but its own."""

    @functools.wraps(method)
    def exporting(array: Any, **options: Any) -> Any:
        if array.is_deleted() or (buffer := plugin_buffer(array)) is None:
            return method(array, **options)
        return getattr(Array._of(buffer), method.__name__)(**options)

    return exporting


def _caching(is_cache_used: Callable[[Any], bool]) -> Callable[[Any], bool]:
    """JAX has a list of the platforms that may use its persistent cache."""
    return lambda backend: is_cache_used(
        types.SimpleNamespace(platform="gpu") if backend.platform == PLUGIN else backend
    )


def _finish_effects() -> None:
    # Before the package stops all runs.
    jax.effects_barrier()


@functools.cache
def _adapt_jax() -> None:
    internals.load_plugin(PLUGIN, _core.__file__)
    internals.wrap_waits(_waiting)
    internals.wrap_dlpack_methods(_exporting)
    internals.wrap_cache_check(_caching)
    atexit.register(_finish_effects)


def make_client() -> Any:
    _adapt_jax()
    client = internals.make_client(PLUGIN)
    if plugin_context[PLUGIN].id != "host" and not {"cuda", "gpu"} & set(jax.config.jax_platforms.split(",")):
        internals.take_cuda_arrays(PLUGIN, client.devices()[0].local_hardware_id)
    return client
