"""JAX's host callbacks, as the custom call `thunkrt_callback`.

The call names its function, and find() gives that back. JAX keeps the function alive for as long as the lowered module
or its executable.
"""

import collections
import dataclasses
import re
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from thunkrt._callbacks import HostDriven
from thunkrt._errors import Refused
from thunkrt._jax import internals

_functions: weakref.WeakValueDictionary[str, Callable[..., Any]] = weakref.WeakValueDictionary()
_uses_of_names: collections.Counter[str] = collections.Counter()
_naming = threading.Lock()


def find(names: Iterable[str]) -> dict[str, Callable[..., Any]]:
    """The functions of a program's callbacks, for its executor."""
    try:
        return {name: _functions[name] for name in names}
    except KeyError as error:
        raise Refused(f'the module needs the callback "{error.args[0]}", which this process has not lowered') from None


def _add(function: Callable[..., Any], users: Any) -> str:
    """Gives its name: that of the user's function, with a number from the second time on."""
    stem = re.sub(r"\W", "", str(getattr(users, "__name__", type(users).__name__)), flags=re.ASCII) or "callback"
    with _naming:
        _uses_of_names[stem] += 1
        name = stem if _uses_of_names[stem] == 1 else f"{stem}.{_uses_of_names[stem]}"
        _functions[name] = function
    return name


def _retarget(call: Any, given: Callable[..., Any], checked: Callable[..., Any]) -> None:
    """Makes JAX's custom call ours. `checked` is `given` with JAX's checks of its results round it."""
    layers = list(internals.layers_of_callback(given))
    marked = [layer.function for layer in layers if isinstance(layer, HostDriven)]
    host_driven = bool(marked) or any(map(internals.is_breakpoint, layers))
    name = _add(checked, marked[0] if marked else layers[-1])
    call.attributes["call_target_name"] = ir.StringAttr.get("thunkrt_callback")
    call.attributes["mhlo.backend_config"] = ir.DictAttr.get(
        {"name": ir.StringAttr.get(name), "host_driven": ir.BoolAttr.get(host_driven)}
    )


def register(platform: str) -> None:
    internals.allow_callbacks(platform, _retarget)


@dataclasses.dataclass(frozen=True)
class Effects:
    """What thunkrt.jit must know of a module's callbacks."""

    # JAX's lowered module, which keeps the functions alive.
    owner: Any
    has_any: bool
    has_ordered: bool


def _without_tokens(main: Any, count: int) -> None:
    """JAX passes a token for each ordered effect in and out, before the arrays."""
    block = main.entry_block
    with main.location, ir.InsertionPoint.at_block_begin(block):
        for _ in range(count):
            block.arguments[0].replace_all_uses_with(stablehlo.create_token())
            block.erase_argument(0)
    end = block.operations[len(block.operations) - 1]
    with end.location, ir.InsertionPoint(end):
        ir.Operation.create(end.operation.name, operands=list(end.operands)[count:])
    end.erase()
    signature = ir.FunctionType.get(main.type.inputs[count:], main.type.results[count:])
    main.attributes["function_type"] = ir.TypeAttr.get(signature)

    def renumbered(attributes: Any) -> Any:
        entries = {entry.name: entry.attr for entry in attributes}
        if (result := entries.get("tf.aliasing_output")) is not None:
            entries["tf.aliasing_output"] = ir.IntegerAttr.get(result.type, result.value - count)
        return ir.DictAttr.get(entries)

    for name in "arg_attrs", "res_attrs":
        if name in main.attributes:
            main.attributes[name] = ir.ArrayAttr.get([renumbered(each) for each in list(main.attributes[name])[count:]])


def take_effects(lowered: Any, jaxpr: Any) -> Effects:
    """Leaves the module with just the function's own parameters and results. Its caller keeps the effects in order."""
    module = lowered.compiler_ir()
    with module.context:
        main = ir.SymbolTable(module.operation)["main"]
        tokens = len(main.type.inputs) - len(jaxpr.in_avals)
        if tokens > 0:
            _without_tokens(main, tokens)
    return Effects(lowered, has_any=bool(jaxpr.effects), has_ordered=tokens > 0)
