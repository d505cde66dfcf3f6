"""Loading a program on a device, and running it on arrays."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import numpy as np

from thunkrt import _core, _feeds, _numbers, _options, _streams
from thunkrt._array import ALIGNMENT, Array, copy_of, first_rows, to_numpy
from thunkrt._communicator import Communicator, taking_turn
from thunkrt._devices import Device, context_of
from thunkrt._errors import Refused
from thunkrt._exchange import Exchange, has_dlpack, is_immutable, is_jax_array
from thunkrt._program import Path, Port, Program
from thunkrt._resolver import Resolver, describe
from thunkrt._sharing import Arena, ConstantPool, State

type Mode = Literal["graph", "stream"]


def asarray(value: Any, device: str | Device = "auto") -> Array:
    """An array on the device. It shares the memory of a dense DLPack array that is there already, and copies others."""
    context = context_of(device)
    buffer = Exchange(context).borrow(value)
    if buffer.context is not context or not has_dlpack(value):
        return Array._of(copy_of(buffer, context))
    return value if isinstance(value, Array) else Array._of(buffer)


class Executable:
    """A program's kernels and constants on one device. Any number of executors may share it.

    constants: a pool, through which executables share the constants that they have in common.
    """

    def __init__(
        self, program: Program, device: str | Device = "auto", *, constants: ConstantPool | None = None
    ) -> None:
        if not isinstance(constants, ConstantPool | None):
            raise TypeError(f"constants must be a thunkrt.ConstantPool, not {constants!r}")
        self.program = program
        self._context = context_of(device)
        self._native = _core.load(program._native, self._context, constants._native if constants else None)

    @property
    def device_id(self) -> str:
        return self._context.id


class Executor:
    """Runs an executable. Its runs follow one another, whichever threads start them.

    plugins: shared libraries with the functions of CustomCall and Callback thunks.
    callbacks: a function for each name of Program.callbacks. It takes NumPy arrays, and gives its result or a tuple.
    disable: names from thunkrt.optimizations().
    arena: memory for the temporaries that it shares with other executors.
    state: arrays on the device that every run uses in place, by buffer name. Runs are given the others.
    communicator: its rank, for a program with collectives. This call then waits for the other ranks to make it too.
    options: mode="stream", tune=True, deterministic=True and the others of docs/embedding.md.
    """

    def __init__(
        self,
        executable: Executable,
        *,
        plugins: Iterable[Path] = (),
        callbacks: Mapping[str, Callable[..., Any]] | None = None,
        disable: Iterable[str] = (),
        arena: Arena | None = None,
        state: Mapping[str, Any] | None = None,
        communicator: Communicator | None = None,
        _arena_pool: _core.ArenaPool | None = None,
        **options: Any,
    ) -> None:
        with taking_turn(communicator):
            if not isinstance(arena, Arena | None):
                raise TypeError(f"arena must be a thunkrt.Arena, not {arena!r}")
            if not isinstance(state, Mapping | None):
                raise TypeError(f"state must be a mapping from the names of buffers, not a {type(state).__name__}")
            if not isinstance(callbacks, Mapping | None):
                raise TypeError(f"callbacks must be a mapping from names, not a {type(callbacks).__name__}")
            if not isinstance(communicator, Communicator | None):
                raise TypeError(f"communicator must be a thunkrt.Communicator, not {communicator!r}")
            settings = _options.as_text(options, disable)
            self.executable = executable
            self._context = executable._context
            self._resolver = Resolver(self.program)
            self._state = State(self._context, self._resolver, state or {})
            self._native = executable._native.runner(
                settings,
                [os.fsencode(os.path.abspath(path)) for path in plugins],
                dict(callbacks or {}),
                [self._state.buffers.get(port.name) for port in self.program.parameters],
                arena._native if arena else None,
                _arena_pool,
                communicator._native if communicator else None,
            )
        self._communicator = communicator
        self._ranks = communicator if self._native.has_ranks() else None
        self._names = {port.name for port in self.program.parameters} - self._state.buffers.keys()
        self._lengths = {name: rows for name, rows in self.program._native.lengths().items() if name in self._names}
        # The HLO emitter names a result that takes a donated parameter's memory by a view of it.
        aliases = self.program._native.aliases()
        self._donated_results = {
            view: name for view, name in aliases.items() if re.fullmatch(r"out\d+", view) and name in self._names
        }

    @property
    def program(self) -> Program:
        return self.executable.program

    @property
    def memory_bytes(self) -> int:
        """The device memory of the temporaries, the libraries' scratch and the constants, shared or not."""
        return self._native.arena_bytes() + self.program._native.constant_bytes()

    @property
    def host_driven(self) -> list[str]:
        """In graph mode, each thunk that could not be recorded and why. With none, a run is one launch."""
        return self._native.host_driven()

    @property
    def counters(self) -> dict[str, int]:
        """So far: graph_launches, direct_commands, host_round_trips, recordings and, if there are sizes, new_sizes."""
        return self._native.counters()

    def run(
        self,
        arrays: Mapping[str, Any] | None = None,
        *,
        sizes: Mapping[str, int] | None = None,
        feeds: Mapping[str, _feeds.Feed] | None = None,
        stream: Any = None,
        timeout: float | None = None,
    ) -> dict[str, Array]:
        """Starts a run, and gives its outputs and in-out buffers by name, other than the state.

        arrays: by buffer name. An output that is given is written in place, and the others are allocated.
        sizes: by name. One that is left out is taken from an array that has a dimension of just that size.
        feeds: for an infeed an iterable, or a function that gives None at the end; for an outfeed a function.
        stream: a CUDA stream to run on. By default the current one of PyTorch or CuPy, if an array is theirs.
        timeout: in seconds. The call then waits for the run, as it does if that uses an array in host memory in place,
            or if the device sets a result's length. Such a result is a copy of just that many rows.
        """
        if self._ranks is None:
            return self._run(arrays, sizes, feeds, stream, timeout)
        with taking_turn(self._ranks):
            return self._run(arrays, sizes, feeds, stream, timeout)

    def _run(
        self,
        arrays: Mapping[str, Any] | None,
        sizes: Mapping[str, int] | None,
        feeds: Mapping[str, _feeds.Feed] | None,
        stream: Any,
        timeout: float | None,
    ) -> dict[str, Array]:
        arrays = {} if arrays is None else arrays
        if not isinstance(arrays, Mapping):
            raise TypeError(f"the arrays must be a mapping from the names {', '.join(sorted(self._names))}")
        for name in arrays.keys() - self._names:
            if name in self._state.buffers:
                raise Refused(f'"{name}" is state of this executor, so a run cannot be given it')
            raise Refused(f'the program has no input or output "{name}"; it has {", ".join(sorted(self._names))}')
        values, ports = self._resolver.resolve(arrays, sizes)
        binding = _Binding(
            self._context, None if stream is None else _streams.handle_of(stream), self._resolver.sized, values
        )
        given = [binding.bind(port, arrays.get(port.name)) if port.name in self._names else None for port in ports]
        companions = self._state.follow(binding)
        binding.check_capture()
        if feeds or self.program.feeds:
            with _feeds.serving(self.program.feeds, feeds or {}) as served:
                buffers = self._native.run(
                    given, companions, values, binding.stream, binding.must_wait, timeout, served
                )
        else:
            buffers = self._native.run(given, companions, values, binding.stream, binding.must_wait, timeout, {})
        for copy, original in binding.to_copy_back:
            copy.copy_to(original)
        results = {}
        for port, buffer in zip(ports, buffers, strict=True):
            if port.role != "input" and port.name in self._names:
                value = arrays.get(port.name)
                in_place = isinstance(value, Array) and value._buffer is buffer
                results[port.name] = value if in_place and value is not None else Array._of(buffer)
        if self._lengths:
            by_name = self._state.buffers | {name: array._live() for name, array in results.items()}
            for name, length in self._lengths.items():
                results[name] = Array._of(first_rows(by_name[name], to_numpy(by_name[length]).item()))
        return results | {view: results[name] for view, name in self._donated_results.items()}

    def wait(self) -> None:
        """Waits for the runs started so far, and raises the error of the last one that no call waited for."""
        self._native.wait()

    def cancel(self) -> None:
        """From any thread: stops the runs in flight, and those of any executor that use their results."""
        self._native.cancel()


class _Binding(Exchange):
    """Finds the buffer for each parameter of one run."""

    def __init__(
        self, context: _core.Context, named: _streams.Handle | None, sized: Mapping[str, str], sizes: Mapping[str, int]
    ) -> None:
        super().__init__(context, named)
        self._sized = sized
        self._sizes = sizes
        self.to_copy_back: list[tuple[_core.Buffer, _core.Buffer]] = []
        self._copied: list[Port] = []

    def bind(self, port: Port, value: Any) -> _core.Buffer | None:
        if value is None and port.role == "output":
            return None
        if isinstance(value, Array) and port.role == "input" and not port.in_host_memory:
            buffer = value._buffer
            if buffer and buffer.context is self._context and buffer.type == port.type and not buffer.pinned:
                return buffer
        try:
            if value is None:
                raise Refused(f"it is not given, and must be {port.type}")
            return self._place(port, self._find(port, value))
        except Refused as error:
            raise Refused(f"{describe(port, self._sized, self._sizes)}: {error}") from None

    def check_capture(self) -> None:
        if self._copied and self.stream and self.stream.capturing:
            raise Refused(f'the stream is being captured, so "{self._copied[0].name}" must be on {self._context.id}')

    def _find(self, port: Port, value: Any) -> _core.Buffer:
        if has_dlpack(value) or (port.role != "input" and isinstance(value, np.ndarray)):
            buffer = self.borrow(value, may_copy=port.role == "input" or is_jax_array(value))
        else:
            buffer = self.borrow(_numbers.fit(value, port.type))
            buffer.make_read_only()
        if buffer.type != port.type:
            raise Refused(f"it must be {port.type} but is {buffer.type}")
        if port.role == "output" and (not buffer.writable or is_immutable(value)):
            raise Refused("the array cannot be written to; leave it out to get a new one")
        if port.role == "in-out" and buffer.writable and is_immutable(value):
            self._copied.append(port)
            return copy_of(buffer, self._context, varies=port.name in self._sized)
        return buffer

    def _place(self, port: Port, buffer: _core.Buffer) -> _core.Buffer:
        needs_pinned = port.in_host_memory and self._context.id != "host"
        # On a GPU a slice of a NumPy array would be copied, and so aligned, in any case.
        misaligned = self._context.id == "host" and buffer.address % ALIGNMENT != 0
        if buffer.context is self._context and buffer.pinned == needs_pinned and not misaligned:
            return buffer
        self._copied.append(port)
        copy = copy_of(buffer, self._context, needs_pinned, varies=port.name in self._sized)
        if port.role != "input" and buffer.writable:
            self.to_copy_back.append((copy, buffer))
            self.must_wait = True
        return copy


def load(program: Program | Path, device: str | Device = "auto", **options: Any) -> Executor:
    """An executor for a program or its file. `options` are those of Executor; a communicator gives the device."""
    if device == "auto" and isinstance(options.get("communicator"), Communicator):
        device = options["communicator"].device_id
    with taking_turn(options.get("communicator")):
        if not isinstance(program, Program):
            program = Program.read(program, device=device)
        return Executor(Executable(program, device), **options)
