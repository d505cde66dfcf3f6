"""What trace() and lower() of a jitted function give: the steps of jax.stages, which here end in a thunkrt program."""

import dataclasses
from collections.abc import Callable
from typing import Any

from thunkrt._jax.compiled import Compiled
from thunkrt._jax.lowering import Lowering


@dataclasses.dataclass(frozen=True)
class MemoryAnalysis:
    """With JAX's names. A donated argument also counts as a result, and once more as an alias."""

    argument_size_in_bytes: int
    output_size_in_bytes: int
    alias_size_in_bytes: int
    temp_size_in_bytes: int


class Loaded:
    """A function for one signature, which is called without its static arguments."""

    def __init__(self, compiled: Compiled, call: Callable[..., Any]) -> None:
        self._compiled, self._call = compiled, call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(self._compiled, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)

    def as_text(self) -> str:
        return self._compiled.hlo

    def memory_analysis(self) -> MemoryAnalysis:
        executor = self._compiled.executor

        def total(*roles: str) -> int:
            return sum(port.nbytes for port in executor.program.parameters if port.role in roles)

        temporaries = executor._native.arena_bytes()
        return MemoryAnalysis(total("input", "in-out"), total("output", "in-out"), total("in-out"), temporaries)


@dataclasses.dataclass(frozen=True)
class Lowered:
    out_info: Any
    _lowering: Lowering
    _load: Callable[[Lowering], Loaded]

    def as_text(self, dialect: str | None = None, *, debug_info: bool = False) -> str:
        """StableHLO, or with the dialect "hlo" what the emitter reads."""
        return str(self._lowering.stage.as_text(dialect, debug_info=debug_info))

    def compiler_ir(self, dialect: str | None = None) -> Any:
        return self._lowering.stage.compiler_ir(dialect)

    def compile(self) -> Loaded:
        return self._load(self._lowering)


@dataclasses.dataclass(frozen=True)
class Traced:
    jaxpr: Any
    out_info: Any
    _lower: Callable[[], Lowering]
    _load: Callable[[Lowering], Loaded]

    def lower(self) -> Lowered:
        return Lowered(self.out_info, self._lower(), self._load)
