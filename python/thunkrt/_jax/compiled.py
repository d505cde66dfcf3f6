"""A jitted function's program for one signature."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import jax

from thunkrt import _core
from thunkrt._devices import Device
from thunkrt._errors import Refused
from thunkrt._executor import Executable, Executor
from thunkrt._jax import callbacks, closed_over, lowering, values
from thunkrt._jax.arguments import Names, Numbers
from thunkrt._program import Program


@dataclasses.dataclass
class Settings:
    allow_tf32: bool = False
    static_argnums: Numbers = None
    static_argnames: Names = None
    donate_argnums: Numbers = None
    donate_argnames: Names = None
    device: str | Device = "auto"
    timeout: float | None = None
    disable: Iterable[str] = ()
    inline: bool = False
    keep_unused: bool = True
    executor: dict[str, Any] = dataclasses.field(default_factory=dict)


class Compiled:
    """A jitted function for one signature.

    `executor` runs its program, whose parameters in0, in1, ... are the leaves of the arguments and then the arrays that
    the function closes over. `hlo` is the text that the program was emitted from.
    """

    def __init__(
        self,
        name: str,
        lowered: lowering.Lowering,
        kinds: tuple[values.Kind, ...],
        settings: Settings,
        arenas: _core.ArenaPool,
    ) -> None:
        self.hlo = lowered.hlo
        program = Program.from_hlo(
            self.hlo,
            name=f"{name}.hlo",
            device=settings.device,
            allow_tf32=settings.allow_tf32,
            disable=settings.disable,
        )
        self.executor = Executor(
            Executable(program, settings.device),
            callbacks=callbacks.find(program.callbacks),
            disable=settings.disable,
            _arena_pool=arenas,
            **settings.executor,
        )
        # A call with effects waits for its run, as any with a timeout does. That keeps them in order between calls.
        waits = settings.timeout is None and lowered.effects.has_any and program.callbacks
        self._timeout = math.inf if waits else settings.timeout
        self._follows_jax = lowered.effects.has_ordered
        context = self.executor._context
        try:
            self._closed_over = tuple(closed_over.snapshot(context, value) for value in lowered.closed_over)
        except Refused as error:
            raise Refused(f"an array that {name} closes over: {error}") from None
        self._closed_over_buffers = tuple(copy._live() for copy in self._closed_over)
        self._inputs = sum(port.role != "output" for port in program.parameters) - len(self._closed_over)
        indices = {port.name: i for i, port in enumerate(program.parameters)}
        indices |= {view: indices[name] for view, name in self.executor._donated_results.items()}
        self._donated = [(i, kinds[i]) for i, port in enumerate(program.parameters) if port.role == "in-out"]
        self._special: dict[int, values.Kind] = {}
        results = []
        for i, kind in enumerate(lowered.results):
            parameter = indices[f"out{i}"]
            port = program.parameters[parameter]
            if kind.is_key or kind.aval.dtype == jax.dtypes.float0:
                self._special[i], kind = kind, values.kind_of(port.shape, port.dtype, False)
            results.append((parameter, kind))
        self._results = tuple(results)
        self._unflatten = lowered.result_tree.unflatten

    @property
    def program(self) -> Program:
        """The program by itself: the arrays that the function closes over are its constants."""
        constants = {f"in{self._inputs + i}": copy for i, copy in enumerate(self._closed_over)}
        return self.executor.program.with_constants(constants) if constants else self.executor.program
