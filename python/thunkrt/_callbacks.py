"""Python functions as the callbacks of a program.

A function is given a NumPy array for each operand, which it may keep. It gives its one result, or a tuple of them all;
what it gives when there is none is ignored. It runs on a thread of thunkrt's own.
"""

import dataclasses
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from thunkrt import _numbers, _types
from thunkrt._errors import Refused


@dataclasses.dataclass(frozen=True)
class HostDriven:
    function: Callable[..., Any]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def host_driven(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a callback that uses the GPU or blocks for long. No kernel waits for it: the host drives its loops."""
    return HostDriven(function)


def _bytes_of(value: Any, index: int, spelling: str) -> bytes:
    try:
        array = _numbers.fit(value, spelling)
    except Refused as error:
        raise Refused(f"result {index}: {error}") from None
    contents: bytes = (_types.pack(array) if array.dtype in _types.PACKED else array).tobytes()
    return contents


def _describe(error: BaseException) -> str:
    text = "".join(traceback.format_exception_only(error)).rstrip()
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    if frames:
        text += "\nIt was raised at:\n" + "".join(traceback.format_list(frames)).rstrip()
    return text.encode(errors="replace").decode()


class Call:
    """What the extension calls for one function."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        if not isinstance(name, str) or not callable(function):
            raise TypeError(f"callbacks maps names to functions, not {name!r} to {function!r}")
        self._function = function
        self.host_driven = isinstance(function, HostDriven)

    def __call__(self, operands: Sequence[tuple[str, bytearray]], results: Sequence[str]) -> list[bytes] | str:
        """Gives the bytes of each result, or else what went wrong."""
        try:
            given = self._function(*(_types.from_bytes(data, *_types.parse(type)) for type, data in operands))
            if not results:
                return []
            values = given if isinstance(given, tuple) else (given,)
            if len(values) != len(results):
                raise Refused(f"it gave {len(values)} results, but must give a tuple of {len(results)}")
            return [_bytes_of(value, i, results[i]) for i, value in enumerate(values)]
        except BaseException as error:
            return _describe(error)
