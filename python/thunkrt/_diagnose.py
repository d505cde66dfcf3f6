"""check, explain and profile, as the command has them. str() of a report is what the command prints."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from thunkrt import _core, _numbers, _types
from thunkrt._array import borrow_numpy, to_numpy
from thunkrt._communicator import taking_turn
from thunkrt._errors import Refused
from thunkrt._exchange import Exchange, has_dlpack
from thunkrt._executor import Executor
from thunkrt._resolver import describe


@dataclasses.dataclass(frozen=True)
class Finding:
    # Such as "writes_outside" or "nan".
    kind: str
    # Where the thunk is, and the trip of each loop round it. Empty if only the results are known to be wrong.
    thunk: str
    trips: tuple[int, ...]
    buffer: str
    # In row-major order.
    element: int | None
    message: str


@dataclasses.dataclass(frozen=True)
class ThunkTime:
    """Totals for one run. The time includes that of nested thunks."""

    thunk: str
    depth: int
    calls: int
    trips: int | None
    seconds: float
    bytes: float
    flops: float


@dataclasses.dataclass(frozen=True, repr=False)
class _Report:
    text: str

    def __repr__(self) -> str:
        return self.text


@dataclasses.dataclass(frozen=True, repr=False)
class CheckReport(_Report):
    findings: list[Finding]


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation(_Report):
    # The dependency graph, for Graphviz.
    dot: str


@dataclasses.dataclass(frozen=True, repr=False)
class Profile(_Report):
    # JSON that Perfetto opens.
    trace: str
    thunks: list[ThunkTime]


def _on_host(
    executor: Executor, arrays: Mapping[str, Any] | None, sizes: Mapping[str, int] | None
) -> tuple[dict[str, int], dict[str, _core.Buffer]]:
    """The sizes and the inputs of a run."""
    arrays = dict(arrays or {})
    values, parameters = executor._resolver.resolve(arrays, sizes)
    ports = {port.name: port for port in parameters + executor.program.feeds if not port.role.startswith("out")}
    for name in (executor._state.arrays.keys() & ports.keys()) - arrays.keys():
        # At smaller sizes a run uses the start of it.
        whole, shape = to_numpy(Exchange(executor._context).borrow(executor._state.arrays[name])), ports[name].shape
        if whole.size < math.prod(shape):
            raise Refused(f'state "{name}" is too small for {ports[name].type}')
        arrays[name] = whole.ravel()[: math.prod(shape)].reshape(shape)
    for name in arrays.keys() ^ ports.keys():
        raise Refused(f'"{name}" is not given' if name in ports else f'the program has no input "{name}"')
    buffers = {}
    for name, port in ports.items():
        value = arrays[name]
        value = to_numpy(Exchange(executor._context).borrow(value)) if has_dlpack(value) else _numbers.exact(value)
        shape = value.shape[:1] + port.shape if port.role == "infeed" else port.shape
        try:
            buffers[name] = borrow_numpy(_numbers.fit(value, _types.spell(port.dtype, shape)))
        except Refused as error:
            raise Refused(f"{describe(port, executor._resolver.sized, values)}: {error}") from None
    return values, buffers


def check(
    executor: Executor,
    arrays: Mapping[str, Any] | None = None,
    *,
    sizes: Mapping[str, int] | None = None,
    nan: bool = False,
    host: bool = True,
    rtol: float | None = None,
    atol: float = 1e-5,
    timeout: float | None = None,
) -> CheckReport:
    """Finds the first thunk that goes wrong. `arrays` is left unchanged; an infeed's lie along a leading axis.

    sizes: as for Executor.run(). The executor's state starts as a copy of what it holds, unless `arrays` has it.
    nan: also find the first infinity and the first NaN.
    host: on a GPU, also compare each thunk with the host device.
    rtol: by default it follows the precision of each thunk.
    """
    with taking_turn(executor._ranks):
        text, findings = _core.check(
            executor._native, *_on_host(executor, arrays, sizes), nan, host, rtol, atol, timeout
        )
    return CheckReport(text, [Finding(*fields) for fields in findings])


def explain(executor: Executor, *, sizes: Mapping[str, int] | None = None) -> Explanation:
    """How the program will run, and why, at these sizes or else at its largest. Nothing of it runs."""
    with taking_turn(executor._communicator if sizes else None):
        values = executor._resolver.resolve({}, sizes)[0] if sizes else {}
        return Explanation(*_core.explain(executor._native, values))


def profile(
    executor: Executor,
    arrays: Mapping[str, Any] | None = None,
    *,
    sizes: Mapping[str, int] | None = None,
    timeout: float | None = None,
) -> Profile:
    """The device's time for each thunk. `arrays` and `sizes` are as for check()."""
    with taking_turn(executor._ranks):
        text, trace, thunks = _core.profile(executor._native, *_on_host(executor, arrays, sizes), timeout)
    return Profile(text, trace, [ThunkTime(*fields) for fields in thunks])
