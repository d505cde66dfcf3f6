"""Turns the large constants of a StableHLO module into parameters.

JAX embeds the arrays that an inner jax.jit closes over, and as text they are slow to print and to parse.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
from jax.extend.mlir import ir

from thunkrt import _types

# Up to this size an array stays in the text, where the emitter can fold it.
MAX_INLINE_ELEMENTS = 256
_DTYPES = {row.mlir: _types.DTYPES[row.name] for row in _types.TABLE}


def _operations(parent: Any) -> Iterator[Any]:
    for region in parent.regions:
        for block in region.blocks:
            for view in block.operations:
                yield view.operation
                yield from _operations(view.operation)


def _large_contents(constant: Any) -> npt.NDArray[Any] | None:
    """None for a small constant, and for one value repeated."""
    type = constant.result.type
    if math.prod(type.shape) <= MAX_INLINE_ELEMENTS:
        return None
    dtype = _DTYPES.get(str(type.element_type))
    # MLIR's bindings give no array of complex numbers or of ml_dtypes' types, but print their bytes.
    if dtype is not None and (dtype.kind == "c" or dtype.type.__module__ == "ml_dtypes"):
        digits = re.search(r'dense<"0x(\w+)', constant.get_asm(use_local_scope=True))
        return np.frombuffer(bytes.fromhex(digits[1]), dtype).reshape(type.shape) if digits else None
    value = constant.attributes["value"]
    return None if value.is_splat else np.array(value)


def _add_parameter(function: Any, type: Any) -> Any:
    signature = function.type
    function.attributes["function_type"] = ir.TypeAttr.get(
        ir.FunctionType.get([*signature.inputs, type], signature.results)
    )
    if "arg_attrs" in function.attributes:
        function.attributes["arg_attrs"] = ir.ArrayAttr.get([*function.attributes["arg_attrs"], ir.DictAttr.get()])
    return function.entry_block.add_argument(type, ir.Location.unknown())


def _add_operands(call: Any, operands: list[Any]) -> None:
    longer = ir.Operation.create(
        call.name,
        results=[result.type for result in call.results],
        operands=[*call.operands, *operands],
        attributes={name: call.attributes[name] for name in call.attributes},
        loc=call.location,
        ip=ir.InsertionPoint(call),
    )
    for old, new in zip(call.results, longer.results, strict=True):
        old.replace_all_uses_with(new)
    call.erase()


def hoist(module: Any) -> list[npt.NDArray[Any]]:
    """Changes the module, and gives the values of the parameters that `main` has gained."""
    functions = {view.name.value: view for view in module.body.operations if view.operation.name == "func.func"}
    # The type and the contents of each constant.
    found: list[tuple[Any, npt.NDArray[Any]]] = []
    # For each function that has been seen, the constants that it now takes.
    gained: dict[str, list[int]] = {}

    def visit(name: str) -> list[int]:
        if name in gained:
            return gained[name]
        parameters: dict[int, Any] = {}

        def parameter(index: int) -> Any:
            if index not in parameters:
                parameters[index] = _add_parameter(functions[name], found[index][0])
            return parameters[index]

        for operation in list(_operations(functions[name].operation)):
            if operation.name == "func.call":
                if indices := visit(operation.attributes["callee"].value):
                    _add_operands(operation, [parameter(index) for index in indices])
            elif operation.name == "stablehlo.constant" and (contents := _large_contents(operation)) is not None:
                found.append((operation.result.type, contents))
                operation.result.replace_all_uses_with(parameter(len(found) - 1))
                operation.erase()
        return gained.setdefault(name, list(parameters))

    with module.context:
        return [found[index][1] for index in visit("main")]
