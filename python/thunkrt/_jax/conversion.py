"""From StableHLO to HLO text, by jaxlib's converter. Large constants become parameters after the module's own."""

from typing import Any

import numpy.typing as npt

from thunkrt._jax import constants, internals

# A module this small has no constant that is slow to print, and looking for one would take longer than converting it.
_SMALL_BYTECODE = 1 << 15

type Converted = tuple[str, list[npt.NDArray[Any]]]


def from_module(module: Any) -> Converted:
    """Changes the module."""
    hoisted = constants.hoist(module)
    return internals.bytecode_as_hlo(internals.module_as_bytecode(module)), hoisted


def from_bytecode(code: bytes) -> Converted:
    if len(code) < _SMALL_BYTECODE:
        return internals.bytecode_as_hlo(code), []
    return from_module(internals.read_portable_bytecode(code))
