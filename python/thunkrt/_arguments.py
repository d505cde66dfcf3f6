"""A builder's buffers, and the arguments of its kernels and custom calls."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from thunkrt import _core
from thunkrt._array import borrow_numpy
from thunkrt._errors import Refused
from thunkrt._sizes import Extent, SizeArgument, SizeExpr, depends_on_sizes

type Argument = Use | np.generic | SizeExpr | SizeArgument | TensorMap | Struct | HostFunction | str

STOP_FLAG = "stop_flag"
GRID_BARRIER = "grid_barrier"
NULL = "null"
READ, WRITE, READ_WRITE = range(3)


@dataclasses.dataclass(frozen=True)
class Use:
    """A buffer as the argument of a kernel or a custom call."""

    buffer: "BufferRef"
    access: int
    alignment: int
    early: bool = False

    def tensor_map(
        self,
        box: Sequence[int],
        *,
        dims: Sequence[Extent] = (),
        strides: Sequence[Extent] = (),
        swizzle_bytes: int = 0,
        l2_promotion_bytes: int = 0,
        fill_nan: bool = False,
    ) -> "TensorMap":
        """The kernel gets a tiled CUtensorMap in place of the address. Lists are outermost first, in elements."""
        fields: dict[str, Any] = dict(box=box, dims=dims, strides=strides, fill_nan=fill_nan)
        return TensorMap(self, fields | dict(swizzle_bytes=swizzle_bytes, l2_promotion_bytes=l2_promotion_bytes))


@dataclasses.dataclass(frozen=True)
class TensorMap:
    use: Use
    fields: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Struct:
    """A C struct that a kernel takes by value. The fields are any arguments but structs.

    offsets: for each field the byte at which it starts, or None to follow the one before at its natural alignment.
    bytes: by default up to the end of the last field, rounded up to the largest alignment.
    """

    fields: Sequence[Argument]
    _: dataclasses.KW_ONLY
    offsets: Sequence[int | None] | None = None
    bytes: int | None = None


@dataclasses.dataclass(frozen=True)
class HostFunction:
    """A callback that a kernel takes as a thunkrt::HostFunction. `operands` and `results` are types, like "f32[3]"."""

    name: str
    operands: Sequence[str] = ()
    results: Sequence[str] = ()
    _: dataclasses.KW_ONLY
    has_effects: bool = False


class BufferRef:
    """A buffer of one builder, with its `type` as declared. `alignment` is what a kernel assumes of its address."""

    def __init__(self, builder: object, native: _core.BufferRef, declared: str = "") -> None:
        self._builder = builder
        self._native = native
        self.name = native.name
        self.type = declared if depends_on_sizes(declared) else native.type

    def read(self, alignment: int = 0, *, early: bool = False) -> Use:
        return Use(self, READ, alignment, early)

    def write(self, alignment: int = 0) -> Use:
        """Promises to overwrite the whole buffer."""
        return Use(self, WRITE, alignment)

    def read_write(self, alignment: int = 0) -> Use:
        return Use(self, READ_WRITE, alignment)

    def __repr__(self) -> str:
        return f"<thunkrt.BufferRef {self.name}: {self.type}>"


def own(builder: object, buffer: Any) -> _core.BufferRef:
    """Refuses what is not one of this builder's buffers."""
    if not isinstance(buffer, BufferRef):
        raise TypeError(f"a buffer is needed, not {buffer!r}")
    if buffer._builder is not builder:
        raise Refused(f'"{buffer.name}" is a buffer of another builder')
    return buffer._native


def encode_use(builder: object, use: Any) -> tuple[Any, ...]:
    if not isinstance(use, Use):
        raise TypeError(f"an argument is buffer.read(), .write(), .read_write() or a NumPy scalar, not {use!r}")
    return own(builder, use.buffer), use.access, use.alignment, use.early


def encode(builder: object, argument: Argument) -> Any:
    """As python/extension/fields.h takes it."""
    match argument:
        case str() if argument in (STOP_FLAG, GRID_BARRIER, NULL):
            return argument
        case np.generic():
            return borrow_numpy(np.asarray(argument))
        case SizeExpr():
            return encode(builder, argument.astype(np.int32))
        case SizeArgument(value, element_type):
            return dict(kind="size", type=element_type, value=value)
        case TensorMap(use, fields):
            return dict(fields, kind="tensor_map", use=encode_use(builder, use))
        case HostFunction():
            return dict(dataclasses.asdict(argument), kind="callback")
        case Struct(members):
            offsets = [None] * len(members) if argument.offsets is None else argument.offsets
            if len(offsets) != len(members):
                raise Refused(f"a struct has {len(members)} fields but {len(offsets)} offsets")
            encoded = [encode(builder, member) for member in members]
            return dict(kind="struct", fields=encoded, offsets=offsets, bytes=argument.bytes)
    return encode_use(builder, argument)
