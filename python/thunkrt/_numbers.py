"""Python's numbers and lists, and NumPy's arrays, as arrays of a program's types: exactly, or rounded once."""

import numbers
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from thunkrt import _types
from thunkrt._errors import Refused

_ML_DTYPES = _types.NARROW_FLOATS | _types.PACKED_INTEGERS


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Number) or (isinstance(value, np.generic) and value.dtype in _ML_DTYPES)


def exact(value: Any) -> npt.NDArray[Any]:
    """numpy.asarray(), but as long doubles where that would round an integer. Those hold any of 64 bits."""
    array = np.asarray(value)
    if array.dtype.kind == "O" and all(_is_number(each) for each in array.flat):
        is_complex = any(isinstance(each, complex | np.complexfloating) for each in array.flat)
    elif array.dtype.kind in "fc" and isinstance(value, list | tuple | range) and (abs(array) >= 2.0**53).any():
        array, is_complex = np.array(value, object), array.dtype.kind == "c"
    else:
        return array
    wide = [np.longdouble(each) if isinstance(each, int | np.integer) else each for each in array.flat]
    return np.array(wide, np.clongdouble if is_complex else np.longdouble).reshape(array.shape)


def of_own_type(value: Any) -> npt.NDArray[Any]:
    """numpy.asarray(), but a list of integers stays one of integers."""
    array = np.asarray(value)
    if array.dtype.kind in "fO" and isinstance(value, int | list | tuple | range) and array.size > 0:
        elements = np.array(value, object)
        if all(isinstance(each, int | np.integer) for each in elements.flat):
            is_signed = any(each < 0 for each in elements.flat)
            return fit(elements, _types.spell(np.dtype(np.int64 if is_signed else np.uint64), array.shape))
    return array


def _rounded_to_odd(array: npt.NDArray[Any]) -> npt.NDArray[np.float32]:
    """Rounding the result to a narrow float gives what rounding `array` directly would."""
    wide = array.astype(np.longdouble) if array.dtype.kind in "iu" else array
    narrow = wide.astype(np.float32)
    bits = narrow.view(np.uint32)
    odd = (bits - (abs(narrow) > abs(wide)).astype(np.uint32)) | np.uint32(1)
    return np.where((narrow != wide) & np.isfinite(narrow), odd, bits).view(np.float32)


def fit(value: Any, spelling: str) -> npt.NDArray[Any]:
    """`value` as a dense array of that type. Floating-point types round; any other change of a value is refused."""
    dtype, shape = _types.parse(spelling)
    array = exact(value)
    if array.dtype.kind not in "biufc" and array.dtype not in _ML_DTYPES:
        raise Refused(f"it must be {spelling} but is not an array of numbers")
    if array.shape != shape:
        raise Refused(f"it must be {spelling} but has the shape {list(array.shape)}")
    if array.dtype == dtype:
        return np.asarray(array, order="C")
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise Refused(f"it must be {spelling} but is complex")
    with np.errstate(all="ignore"):
        if array.dtype in _ML_DTYPES:
            array = array.astype(np.float32)
        rounds_twice = dtype in _types.NARROW_FLOATS and not np.can_cast(array.dtype, np.float32)
        staged = array.astype(np.int8) if dtype in _types.PACKED_INTEGERS else array
        converted = (_rounded_to_odd(array) if rounds_twice else staged).astype(dtype, order="C")
        if dtype in _types.PACKED_INTEGERS:
            kept = converted.astype(np.int8) == array
        elif dtype in _types.PACKED:
            # It has no infinity and no NaN, and saturates.
            kept = (array >= float(ml_dtypes.finfo(dtype).min)) & (array <= float(ml_dtypes.finfo(dtype).max))
        elif dtype.kind in "biu":
            kept = converted == array
        else:
            # A type with no infinity turns one into NaN.
            kept = (np.isfinite(converted) == np.isfinite(array)) & (np.isnan(converted) == np.isnan(array))
        if dtype.kind in "iu" and array.dtype.kind == "f":
            # As a float, the largest integer equals the first that is too large.
            kept &= array < np.float64(np.iinfo(dtype).max + 1)
    if not kept.all():
        index = np.unravel_index(np.argmin(kept), shape)
        raise Refused(f"element {[int(i) for i in index]}, which is {array[index]!s}, does not fit in {spelling}")
    return converted


def literal(value: Any, element_type: str) -> str:
    """A number as a program's text spells it, such that reading it gives just what fit() does."""
    element = fit(value, f"{element_type}[]")[()]
    return str(float(element) if element.dtype in _types.NARROW_FLOATS else element).lower().strip("()")
