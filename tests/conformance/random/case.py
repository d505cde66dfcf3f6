"""A JAX function with its arguments, written as a conformance case with XLA's results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")
Array = Any

FLOATS = ["float32", "float32", "float64", "float16", "bfloat16"]
COMPLEXES = ["complex64", "complex128"]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
NUMBERS = FLOATS + FLOATS + COMPLEXES + INTEGERS


class Random:
    """Draws the parts of a case."""

    def __init__(self, seed: Sequence[int]) -> None:
        self.numpy = np.random.default_rng(seed)

    def between(self, low: int, high: int) -> int:
        """From low to high, both included."""
        return int(self.numpy.integers(low, high + 1))

    def flip(self, chance: float = 0.5) -> bool:
        return bool(self.numpy.random() < chance)

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return [items[i] for i in self.numpy.permutation(len(items))]

    def array(self, shape: Sequence[int], dtype: str = "float32") -> Array:
        if dtype == "bool":
            return np.asarray(self.numpy.random(shape) < 0.5)
        if dtype in INTEGERS:
            return np.asarray(self.numpy.integers(-50, 50, shape)).astype(dtype)
        values = self.numpy.standard_normal((2, *shape))
        return np.asarray(values[0] + 1j * values[1] if dtype in COMPLEXES else values[0]).astype(jnp.dtype(dtype))

    def whole(self, shape: Sequence[int], dtype: str = "float32") -> Array:
        """Small whole numbers, whose sums do not depend on their order."""
        return np.asarray(self.numpy.integers(-2, 3, shape)).astype(jnp.dtype(dtype))


@dataclass
class Case:
    function: Callable[..., Any]
    arguments: Sequence[Array]
    # Relative and absolute. It is widened for 16-bit arguments.
    tolerance: float = 1e-4
    donated: tuple[int, ...] = ()
    # XLA's CPU back end calls LAPACK for some operations that the others spell in HLO.
    platform: str = "cpu"
    # Gives the results instead, one operation at a time. Compiled together on the CPU, 8-bit integers may not wrap
    # and 16-bit floats may not be rounded.
    reference: Callable[..., Any] | None = None

    def write(self, folder: Path) -> None:
        """.npy has no bf16, so that crosses as f32."""
        types = [argument.dtype for argument in self.arguments]

        def widen(x: Array) -> Array:
            return x.astype(np.float32) if x.dtype == jnp.bfloat16 else x

        def wrapped(*arguments: Array, function: Callable[..., Any] = self.function) -> list[Array]:
            results = function(*(x.astype(dtype) for x, dtype in zip(arguments, types, strict=True)))
            return [widen(jnp.asarray(x)) for x in jax.tree.leaves(results)]

        arguments = [widen(x) for x in self.arguments]
        traced = jax.jit(wrapped, keep_unused=True, donate_argnums=self.donated).trace(*arguments)
        if self.reference:
            results = wrapped(*map(jnp.asarray, arguments), function=self.reference)
        else:
            results = jax.jit(wrapped)(*arguments)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "module.hlo").write_text(traced.lower(lowering_platforms=(self.platform,)).as_text(dialect="hlo"))
        for prefix, arrays in ("in", arguments), ("out", results):
            for number, array in enumerate(arrays):
                np.save(folder / f"{prefix}{number}.npy", np.asarray(array))
        floor = max([{"bfloat16": 4e-2, "float16": 5e-3}.get(dtype.name, 0) for dtype in types], default=0)
        tolerance = self.tolerance and max(self.tolerance, floor)
        (folder / "tolerance.txt").write_text(f"{tolerance} {tolerance}\n")
