"""thunkrt.jit: a cache from the signature of a call to a loaded program."""

import functools
import threading
import types
from collections.abc import Callable, Iterable
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, cast, overload

import jax

from thunkrt import _core, _diagnose
from thunkrt._array import Array
from thunkrt._devices import Device, context_of
from thunkrt._errors import Refused
from thunkrt._executor import Executor, Mode
from thunkrt._jax import equinox_loading, lowering, stages, values
from thunkrt._jax.arguments import Names, Numbers, Selection, Static, flat_arguments, put_static, take_static
from thunkrt._jax.compiled import Compiled, Settings
from thunkrt._jax.internals import outside_traces, trace_context
from thunkrt._options import KEYWORDS, split_disabled
from thunkrt._program import Path

P = ParamSpec("P")
R = TypeVar("R")
# The static arguments, the tree of the others, and the kinds of its leaves.
type _Signature = tuple[Static, Any, tuple[values.Kind, ...]]
# The program for a call, the leaves of its arguments, and the buffers of the program's inputs.
type _Found = tuple[Compiled, tuple[Any, ...], tuple[_core.Buffer, ...]]


equinox_loading.install()


class Options(TypedDict, total=False):
    allow_tf32: bool
    static_argnums: Numbers
    static_argnames: Names
    donate_argnums: Numbers
    donate_argnames: Names
    device: str | Device
    timeout: float | None
    mode: Mode
    tune: bool
    deterministic: bool
    disable: Iterable[str]
    inline: bool
    keep_unused: bool


class Jitted(Generic[P, R]):  # noqa: UP046
    """What thunkrt.jit() gives. Any number of threads may call it."""

    def __init__(self, function: Callable[P, R], settings: Settings) -> None:
        if not callable(function):
            raise TypeError(f"thunkrt.jit needs a function, but is given a {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        settings.disable = [name for names in split_disabled(settings.disable) for name in names]
        self._function: Callable[..., R] = function
        self._name = getattr(function, "__name__", "function").strip("<>")
        self._settings = settings
        self._static = Selection.of(function, "static", settings.static_argnums, settings.static_argnames)
        self._has_static = bool(self._static)
        self._donate = Selection.of(function, "donate", settings.donate_argnums, settings.donate_argnames)
        if self._static.numbers & self._donate.numbers or self._static.names & self._donate.names:
            raise ValueError("an argument cannot be both static and donated")
        self._cache: dict[Any, Compiled] = {}
        # The same programs, by the signature as a call finds it.
        self._called: dict[Any, Compiled] = {}
        self._compiling = threading.RLock()
        # The temporaries of all signatures. It is made with the first.
        self._arenas: _core.ArenaPool | None = None

    # These two are made late, so that decorating a function opens no device.
    @functools.cached_property
    def _dispatcher(self) -> _core.Dispatcher:
        return _core.Dispatcher(context_of(self._settings.device), values.Result)

    @functools.cached_property
    def _under_jax(self) -> Any:
        return jax.jit(self._function, **self._static.options("static"))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if not outside_traces() or jax.config.jax_disable_jit:
            return cast(R, self._under_jax(*args, **kwargs))
        if self._has_static:
            return self._launch(*self._find(*take_static(self._static, args, kwargs)))
        return self._launch(*self._find((), args, kwargs))

    def _launch(self, compiled: Compiled, leaves: tuple[Any, ...], buffers: tuple[_core.Buffer, ...]) -> R:
        for i, kind in compiled._donated:
            if isinstance(leaf := leaves[i], Array):
                # A view would keep the memory from being updated in place.
                leaf._view, leaf._last_kind = None, kind
        if compiled._follows_jax:
            jax.effects_barrier()
        results = self._dispatcher.launch(compiled.executor._native, buffers, compiled._results, compiled._timeout)
        for i, _ in compiled._donated:
            if isinstance(leaf := leaves[i], Array):
                leaf._buffer = None
        for i, kind in compiled._special.items():
            results[i] = values.finish(results[i], kind)
        result: R = compiled._unflatten(results)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Jitted, (self._function, self._settings)

    def compile(self, /, *args: P.args, **kwargs: P.kwargs) -> Compiled:
        """What a call with these arguments runs. An array may be given as a jax.ShapeDtypeStruct."""
        return self._compiled(*self._signature(args, kwargs))

    def trace(self, /, *args: P.args, **kwargs: P.kwargs) -> stages.Traced:
        """As that of jax.jit. Its lower().compile() runs on thunkrt."""
        signature = self._signature(args, kwargs)
        traced, key = self._trace(*signature), (trace_context(), *signature)

        def load(lowered: lowering.Lowering) -> stages.Loaded:
            return stages.Loaded(self._load(key, lambda: lowered), functools.partial(self._call_loaded, signature))

        return stages.Traced(traced.jaxpr, traced.out_info, functools.partial(self._lower, traced), load)

    def lower(self, /, *args: P.args, **kwargs: P.kwargs) -> stages.Lowered:
        return self.trace(*args, **kwargs).lower()

    def eval_shape(self, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        """The result with a jax.ShapeDtypeStruct for each array. Nothing is compiled, and no device is opened."""
        return self._under_jax.eval_shape(*args, **kwargs)

    def save(self, path: Path, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Writes the program for these arguments, as .txtpb or .binpb. Running it needs no JAX."""
        self.compile(*args, **kwargs).program.save(path)

    def check(self, /, *args: P.args, **kwargs: P.kwargs) -> _diagnose.CheckReport:
        """thunkrt.check() on these arguments, which also looks for the first infinity and NaN."""
        return _diagnose.check(*self._bound(args, kwargs), nan=True, timeout=self._settings.timeout)

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> _diagnose.Explanation:
        return _diagnose.explain(self.compile(*args, **kwargs).executor)

    def profile(self, /, *args: P.args, **kwargs: P.kwargs) -> _diagnose.Profile:
        return _diagnose.profile(*self._bound(args, kwargs), timeout=self._settings.timeout)

    def cancel(self) -> None:
        """From any thread: stops the calls in flight, and those of any function that use their results."""
        for compiled in list(self._cache.values()):
            compiled.executor.cancel()

    def clear_cache(self) -> None:
        """Drops the programs, with their device memory. Calls in flight can then no longer be cancelled."""
        self._under_jax.clear_cache()
        self._cache, self._called, self._arenas = {}, {}, None

    def _find(self, static: Static, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Found:
        # Arguments that are all known arrays need no flattening, and their tree is implied.
        leaves, tree = args, None
        gathered = None if kwargs else self._dispatcher.gather(leaves, None)
        if gathered is None:
            flat, tree = jax.tree_util.tree_flatten((args, kwargs))
            leaves = tuple(flat)
            gathered = self._dispatcher.gather(leaves, functools.partial(self._convert, (args, kwargs)))
        kinds, buffers = gathered
        key = (trace_context(), static, tree, kinds)
        compiled = self._called.get(key)
        if compiled is None:
            tree = jax.tree_util.tree_structure((args, kwargs))
            if narrowed := values.narrowed(leaves, buffers):
                return self._find(static, *tree.unflatten(narrowed))
            compiled = self._called[key] = self._compiled(static, tree, kinds)
        return compiled, leaves, buffers + compiled._closed_over_buffers

    def _signature(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Signature:
        static, positional, named = take_static(self._static, args, kwargs)
        leaves, tree = jax.tree_util.tree_flatten((positional, named))
        kinds = tuple(
            values.kind_like(jax.typeof(leaf))
            if isinstance(leaf, jax.ShapeDtypeStruct)
            else self._convert((positional, named), leaf, i).kind
            for i, leaf in enumerate(leaves)
        )
        return static, tree, kinds

    def _call_loaded(self, signature: _Signature, compiled: Compiled, args: Any, kwargs: dict[str, Any]) -> R:
        static, wanted_tree, wanted = signature
        positional = list(args)
        for where in (where for where, _, _ in static if isinstance(where, int)):
            positional.insert(where, None)
        leaves, tree = jax.tree_util.tree_flatten((tuple(positional), kwargs))
        if tree != wanted_tree:
            raise TypeError(f"{self._name} was compiled for the arguments {wanted_tree}, but is given {tree}")
        buffers = tuple(self._convert((positional, kwargs), leaf, i) for i, leaf in enumerate(leaves))
        for i, (want, got) in enumerate(zip(wanted, (buffer.kind for buffer in buffers), strict=True)):
            if (want.aval.shape, want.traced_dtype) != (got.aval.shape, got.aval.dtype):
                raise TypeError(f"{self._name} was compiled with leaf {i} as {want.aval}, but is given {got.aval}")
        return self._launch(compiled, tuple(leaves), buffers + compiled._closed_over_buffers)

    def _bound(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Executor, dict[str, Array]]:
        compiled, _, buffers = self._find(*take_static(self._static, args, kwargs))
        return compiled.executor, {f"in{i}": Array._of(buffer) for i, buffer in enumerate(buffers)}

    def _convert(self, arguments: Any, leaf: Any, index: int) -> _core.Buffer:
        try:
            return values.to_buffer(context_of(self._settings.device), leaf)
        except (TypeError, Refused) as error:
            path = jax.tree_util.tree_leaves_with_path(arguments)[index][0]
            where = ("args", "kwargs")[path[0].idx] + jax.tree_util.keystr(path[1:])
            if isinstance(error, Refused) or hasattr(leaf, "dtype"):
                kind = type(error) if isinstance(error, Refused) else Refused
                raise kind(f"{where} of {self._name}: {error}") from None
            raise TypeError(
                f"{where} of {self._name} is a {type(leaf).__name__}, which is no array of numbers;"
                " name it in static_argnums or static_argnames"
            ) from error

    def _trace(self, static: Static, tree: Any, kinds: tuple[values.Kind, ...]) -> Any:
        # A new function each time, since JAX caches by function and lowering changes the module.
        @functools.wraps(self._function, updated=())
        def function(*flat_args: Any, **flat_kwargs: Any) -> Any:
            args, kwargs = put_static(static, *tree.unflatten(jax.tree.leaves((flat_args, flat_kwargs))))
            return self._function(*args, **kwargs)

        args, kwargs = flat_arguments(tree, [kind.struct() for kind in kinds])
        return jax.jit(function, keep_unused=True, **self._donate.options("donate")).trace(*args, **kwargs)

    def _lower(self, traced: Any) -> lowering.Lowering:
        return lowering.lower(self._name, traced, on_host=context_of(self._settings.device).id == "host")

    def _load(self, key: tuple[Any, ...], lower: Callable[[], lowering.Lowering]) -> Compiled:
        with self._compiling:
            if key not in self._cache:
                self._arenas = self._arenas or _core.ArenaPool(context_of(self._settings.device))
                self._cache[key] = Compiled(self._name, lower(), key[-1], self._settings, self._arenas)
            return self._cache[key]

    def _compiled(self, static: Static, tree: Any, kinds: tuple[values.Kind, ...]) -> Compiled:
        return self._load((trace_context(), static, tree, kinds), lambda: self._lower(self._trace(static, tree, kinds)))


@overload
def jit(function: Callable[P, R], /, **options: Unpack[Options]) -> Jitted[P, R]: ...  # noqa: UP047
@overload
def jit(**options: Unpack[Options]) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Like jax.jit, but the function runs on thunkrt. Without a function it gives a decorator.

    allow_tf32: lets float32 products and convolutions of default precision use TF32.
    static_argnums, static_argnames, donate_argnums, donate_argnames: as for jax.jit.
    device: "auto", "host" or "cuda:N".
    timeout: in seconds, not counting compilation. Each call then waits for its run.
    mode, tune, deterministic and the other options of a thunkrt.Executor: as there.
    disable: names from thunkrt.optimizations().
    inline, keep_unused: jax.jit's, which change nothing here.
    """
    known = Options.__annotations__ | KEYWORDS
    for name in options.keys() - known.keys():
        raise TypeError(f"thunkrt.jit has no option {name!r}; it has {', '.join(known)}")
    if function is None:
        return functools.partial(jit, **options)
    own: dict[str, Any] = dict(options)
    executor = {name: own.pop(name) for name in options if name in KEYWORDS}
    return Jitted(function, Settings(**own, executor=executor))
