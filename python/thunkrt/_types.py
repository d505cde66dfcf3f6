"""Between NumPy's dtypes and shapes, and types as programs spell them: "f32[2,3]"."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import numpy.typing as npt

from thunkrt import _core
from thunkrt._errors import Refused


class ElementType(NamedTuple):
    """A row of the table in format/element_type.h. A name is empty where the type has none."""

    name: str
    numpy: str
    triton: str
    mlir: str
    is_narrow_float: bool
    bits: int


# Older releases of ml_dtypes lack some.
TABLE = [
    row
    for row in (ElementType(*fields) for fields in _core.element_types())
    if hasattr(ml_dtypes, row.numpy) or row.numpy in np.sctypeDict
]
DTYPES: dict[str, np.dtype[Any]] = {row.name: np.dtype(getattr(ml_dtypes, row.numpy, row.numpy)) for row in TABLE}
# The floats of under 32 bits. A dtype's `kind` does not tell, since ml_dtypes gives most of its own as "V".
NARROW_FLOATS = frozenset(DTYPES[row.name] for row in TABLE if row.is_narrow_float)
# NumPy gives each element of these a byte. In a buffer several share one.
PACKED = {DTYPES[row.name]: row for row in TABLE if row.bits < 8}
PACKED_INTEGERS = frozenset(PACKED) - NARROW_FLOATS
_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def spell(dtype: np.dtype[Any], shape: Sequence[int]) -> str:
    if dtype not in _NAMES:
        raise Refused(f"arrays of {dtype} are not supported")
    return f"{_NAMES[dtype]}[{','.join(map(str, shape))}]"


def byte_count(dtype: np.dtype[Any], elements: int) -> int:
    """In a buffer."""
    return -(-elements * PACKED[dtype].bits // 8) if dtype in PACKED else elements * dtype.itemsize


def pack(array: npt.NDArray[Any]) -> npt.NDArray[np.uint8]:
    """The bytes of a buffer that holds `array`, which is of a packed type."""
    dense = np.asarray(array, order="C")
    packed = np.empty(byte_count(dense.dtype, dense.size), np.uint8)
    _core.pack(PACKED[dense.dtype].name, dense.ctypes.data, packed.ctypes.data, dense.size)
    return packed


def from_bytes(data: Any, dtype: np.dtype[Any], shape: Sequence[int]) -> npt.NDArray[Any]:
    """The array that a buffer's bytes hold. It shares their memory unless its type is packed."""
    if dtype not in PACKED:
        return np.frombuffer(data, dtype).reshape(shape)
    array = np.empty(shape, dtype)
    packed = np.frombuffer(data, np.uint8, byte_count(dtype, array.size))
    _core.unpack(PACKED[dtype].name, packed.ctypes.data, array.ctypes.data, array.size)
    return array


@functools.lru_cache(maxsize=1024)
def parse(spelling: str) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """Of a type that the extension has spelled."""
    name, _, dimensions = spelling.rstrip("]").partition("[")
    return DTYPES[name], tuple(int(size) for size in dimensions.split(",") if size)
