"""Python functions at the other end of a run's Infeed and Outfeed thunks.

They are called one at a time, in the program's order, on a thread that the run can abandon: a function that blocks
does not keep the run from being stopped.
"""

import concurrent.futures
import contextlib
import functools
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy.typing as npt

from thunkrt import _core, _numbers, _types
from thunkrt._array import borrow_numpy
from thunkrt._errors import Refused
from thunkrt._program import Port

type Feed = Callable[[], Any] | Iterable[Any] | Callable[[npt.NDArray[Any]], object]
type _Task = tuple[Callable[[], Any], concurrent.futures.Future[Any]]
type _Tasks = queue.SimpleQueue[_Task | None]


def _serve(tasks: _Tasks) -> None:
    for function, future in iter(tasks.get, None):
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)


def _call(tasks: _Tasks, function: Callable[[], Any], stopped: Callable[[], bool]) -> Any:
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()
    tasks.put((function, future))
    while not concurrent.futures.wait([future], timeout=0.01).done:
        if stopped():
            return None
    return future.result()


def _infeed(tasks: _Tasks, port: Port, function: Callable[[], Any], stopped: Callable[[], bool]) -> _core.Buffer | None:
    def take() -> _core.Buffer | None:
        value = function()
        try:
            return None if value is None else borrow_numpy(_numbers.fit(value, port.type))
        except Refused as error:
            raise Refused(f'what infeed "{port.name}" gave: {error}') from None

    buffer: _core.Buffer | None = _call(tasks, take, stopped)
    return buffer


def _outfeed(
    tasks: _Tasks, port: Port, function: Callable[[Any], Any], stopped: Callable[[], bool], data: bytearray
) -> None:
    _call(tasks, lambda: function(_types.from_bytes(data, port.dtype, port.shape)), stopped)


@contextlib.contextmanager
def serving(ports: tuple[Port, ...], given: Mapping[str, Feed]) -> Iterator[dict[str, Callable[..., Any]]]:
    """Gives what the extension calls for each feed."""
    for name in given.keys() - {port.name for port in ports}:
        raise Refused(f'the program has no feed "{name}"')
    tasks: _Tasks = queue.SimpleQueue()
    functions: dict[str, Callable[..., Any]] = {}
    for port in ports:
        feed: Any = given.get(port.name)
        if port.role == "infeed" and isinstance(feed, Iterable):
            feed = functools.partial(next, iter(feed), None)
        if not callable(feed):
            raise Refused(f'{port.role} "{port.name}" needs a function in `feeds`')
        serve: Callable[..., Any] = _infeed if port.role == "infeed" else _outfeed
        functions[port.name] = functools.partial(serve, tasks, port, feed)
    threading.Thread(target=_serve, args=(tasks,), name="thunkrt feeds", daemon=True).start()
    try:
        yield functions
    finally:
        tasks.put(None)
