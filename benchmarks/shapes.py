"""One-line programs, each family of operations at awkward shapes and in several types, to find where speed falls away.

A name is the operation, the type and the shapes that tell the case apart. Each builder gives (function, arguments).
`small=True` gives sizes that a CPU can check.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from workloads import Array, Builder, Program, normal

TYPES: dict[str, Any] = {"f32": np.float32, "bf16": jnp.bfloat16, "s32": np.int32, "u8": np.uint8}
# Large inputs repeat this many values, which is quicker than drawing them all. It is prime, so that rows differ.
PERIOD = 1_000_003

type Shape = tuple[int, ...]
# Makes the arguments from a generator, an element type and the shapes of a case.
type Draw = Callable[..., list[Array]]


def values(rng: np.random.Generator, dtype: Any, *shapes: Shape) -> list[Array]:
    """Normal floats, or integers from the type's whole range."""

    def draw(count: int) -> Array:
        if np.issubdtype(dtype, np.integer):
            return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, count, dtype, endpoint=True)
        return normal(rng, count, dtype=dtype)

    return [np.resize(draw(min(math.prod(shape), PERIOD)), shape) for shape in shapes]


def summable(rng: np.random.Generator, dtype: Any, *shapes: Shape) -> list[Array]:
    """Like `values`, but bf16 holds only -1, 0 and 1, so that sums of a few thousand are exact in any order."""
    if dtype != jnp.bfloat16:
        return values(rng, dtype, *shapes)
    return [np.resize(rng.integers(-1, 2, PERIOD).astype(dtype), shape) for shape in shapes]


def distinct(rng: np.random.Generator, dtype: Any, shape: Shape) -> list[Array]:
    """No row has a tie."""
    return [np.resize(rng.permutation(max(shape[-1], PERIOD)).astype(dtype), shape)]


def lookups(rng: np.random.Generator, dtype: Any, table: Shape, indices: Shape, axis: int = 0) -> list[Array]:
    return [*values(rng, dtype, table), rng.integers(0, table[axis], indices, np.int32)]


def updates(indices: str, rng: np.random.Generator, dtype: Any, table: Shape, count: Shape) -> list[Array]:
    """A table, indices of its rows, and a new row for each index."""
    rows = table[0]
    if indices == "unique":
        where = rng.permutation(rows)[: count[0]]
    elif indices == "crowded":
        # Log-uniform, which is close to Zipf's law.
        where = rows ** rng.random(count) - 1
    else:
        where = rng.integers(0, rows, count)
    old, new = summable(rng, dtype, table, count + table[1:])
    return [old, where.astype(np.int32), new]


def softmax(x: Array, axis: int) -> Array:
    return jax.nn.softmax(x.astype(jnp.float32), axis).astype(x.dtype)


def convolve(x: Array, kernel: Array, stride: int = 1) -> Array:
    """Channels come last. A kernel with fewer input channels than `x` is applied in groups."""
    space = "DHW"[5 - x.ndim :]
    return lax.conv_general_dilated(
        x,
        kernel,
        (stride,) * len(space),
        "SAME",
        dimension_numbers=(f"N{space}C", f"{space}IO", f"N{space}C"),
        feature_group_count=x.shape[-1] // kernel.shape[-2],
    )


def max_pool(x: Array) -> Array:
    lowest = np.array(0, x.dtype) if x.dtype == np.uint8 else -np.inf
    return lax.reduce_window(x, lowest, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def mean_pool(x: Array) -> Array:
    return lax.reduce_window(x, 0.0, lax.add, (1, 1, 5, 5), (1, 1, 1, 1), "SAME") / 25


def attention(q: Array, k: Array, v: Array, causal: bool = False) -> Array:
    """The axes are batch, position, head and feature."""
    return jax.nn.dot_product_attention(q, k, v, is_causal=causal)


def attention_inputs(rng: np.random.Generator, dtype: Any, queries: Shape, keys: Shape | None = None) -> list[Array]:
    return values(rng, dtype, queries, keys or queries, keys or queries)


class Row(NamedTuple):
    """A case is a type and the shapes that `draw` takes, such as "f32 8x3 3x5"."""

    function: Callable[..., Any]
    cases: list[str]
    draw: Draw = values


TABLE = {
    # Products.
    "matmul": Row(
        jnp.matmul,
        [
            "f32 7x5 5x3",
            "f32 4194304x3 3x5",
            "f32 5x2097152 2097152x7",
            "f32 8191x4093 4093",
            "f32 65536x13x17 65536x17x11",
            "bf16 4099x1021 1021x4093",
            "bf16 3x8192 8192x8191",
            "bf16 262144x8x8 262144x8x8",
            "s32 1024x1024 1024x1024",
        ],
    ),
    "row_dots": Row(partial(jnp.einsum, "ij,ij->i"), ["f32 524288x31 524288x31"]),
    # Reductions.
    "sum_rows": Row(partial(jnp.sum, axis=-1), ["f32 8388608x3", "bf16 5x13000001", "u8 1048576x127"]),
    "sum_columns": Row(partial(jnp.sum, axis=0), ["f32 8388608x3", "s32 3x8388608"]),
    "sum_middle": Row(partial(jnp.sum, axis=1), ["f32 4099x1021x7"]),
    "max_columns": Row(partial(jnp.max, axis=0), ["bf16 8191x8191"]),
    "max_middle": Row(partial(jnp.max, axis=1), ["u8 1048576x9x13"]),
    "argmax_rows": Row(partial(jnp.argmax, axis=-1), ["f32 3145728x10", "bf16 509x128256"]),
    "argmax_columns": Row(partial(jnp.argmax, axis=0), ["s32 1000003x33"]),
    "softmax_rows": Row(partial(softmax, axis=-1), ["f32 3x7", "f32 4194304x5", "bf16 1021x50257"]),
    "softmax_middle": Row(partial(softmax, axis=1), ["f32 64x21x16641"]),
    "variance_rows": Row(partial(jnp.var, axis=-1), ["bf16 65536x1001"]),
    "variance_columns": Row(partial(jnp.var, axis=0), ["f32 1048576x31"]),
    # Cumulative sums.
    "cumsum_rows": Row(partial(jnp.cumsum, axis=-1), ["s32 16777259", "f32 4194304x5", "bf16 32768x1001"], summable),
    "cumsum_columns": Row(partial(jnp.cumsum, axis=0), ["f32 4099x4093", "s32 2097152x3"]),
    # Sorts.
    "sort_rows": Row(jnp.sort, ["f32 13", "f32 4194301", "s32 524288x9", "bf16 2048x1001"]),
    "sort_columns": Row(partial(jnp.sort, axis=0), ["u8 25x262144"]),
    "argsort_rows": Row(jnp.argsort, ["s32 4194301", "f32 31x50257"]),
    "top_5": Row(lambda x: lax.top_k(x, 5), ["f32 64x128256", "s32 131072x33"], distinct),
    "top_100": Row(lambda x: lax.top_k(x, min(100, x.shape[-1])), ["f32 2000003"], distinct),
    # Gathers.
    "gather_rows": Row(
        lambda x, i: x[i], ["f32 8388608 8388608", "f32 1048576x3 4194304", "bf16 50257x769 65536"], lookups
    ),
    "gather_crowded": Row(lambda x, i: x[i], ["u8 256 25000009"], lookups),
    "gather_columns": Row(lambda x, i: x[:, i], ["f32 4099x4093 3001"], partial(lookups, axis=1)),
    "take_along_rows": Row(partial(jnp.take_along_axis, axis=1), ["s32 524288x37 524288x19"], partial(lookups, axis=1)),
    # Scatters.
    "scatter_add_spread": Row(
        lambda x, i, new: x.at[i].add(new), ["f32 4194304 8388608", "bf16 65536x129 262144"], partial(updates, "spread")
    ),
    "scatter_add_crowded": Row(
        lambda x, i, new: x.at[i].add(new), ["s32 256 4194304", "f32 1000x33 524288"], partial(updates, "crowded")
    ),
    "scatter_max_spread": Row(lambda x, i, new: x.at[i].max(new), ["u8 4194304 4194304"], partial(updates, "spread")),
    "scatter_max_crowded": Row(lambda x, i, new: x.at[i].max(new), ["f32 4096x3 1048576"], partial(updates, "crowded")),
    "scatter_set": Row(
        lambda x, i, new: x.at[i].set(new),
        ["f32 4194304x3 2000003", "u8 262144x255 131072"],
        partial(updates, "unique"),
    ),
    # Moving data.
    "transpose": Row(jnp.transpose, ["f32 8388608x3", "u8 8191x8193", "bf16 251x509x257"]),
    "channels_first": Row(partial(jnp.moveaxis, source=-1, destination=1), ["u8 512x224x224x3"]),
    "pad_zeros": Row(partial(jnp.pad, pad_width=1), ["bf16 1021x1021x30"]),
    "pad_reflect": Row(partial(jnp.pad, pad_width=3, mode="reflect"), ["f32 4099x4093"]),
    "concatenate_rows": Row(lambda *xs: jnp.concatenate(xs, -1), ["f32 4194304x3 4194304x1", "u8 65536x1001 65536x7"]),
    # Pooling and convolutions.
    "max_pool": Row(max_pool, ["bf16 64x113x113x64", "u8 32x1021x1021x3"]),
    "max_pool_gradient": Row(jax.grad(lambda x: (max_pool(x) ** 2).sum()), ["f32 32x57x57x63"]),
    "mean_pool": Row(mean_pool, ["f32 16x3x509x509"]),
    "convolve": Row(convolve, ["f32 1x2047x2047x1 7x7x1x1", "bf16 8192x7x7x33 3x3x33x65", "f32 4x262144x5 15x5x7"]),
    "convolve_strided": Row(partial(convolve, stride=2), ["bf16 64x225x225x3 7x7x3x64"]),
    "convolve_depthwise": Row(convolve, ["bf16 32x57x57x144 3x3x1x144"]),
    # Attention.
    "attention": Row(
        attention,
        ["f32 1x5x2x8", "bf16 4096x17x4x32", "bf16 32x1x16x128 32x2001x4x128", "f32 2x4096x8x40 2x77x8x40"],
        attention_inputs,
    ),
    "attention_causal": Row(partial(attention, causal=True), ["bf16 3x1001x7x80"], attention_inputs),
}


def shrink(size: int) -> int:
    """Equal sizes stay equal, and none overtakes another."""
    return min(size, 12 + size.bit_length())


def build(row: Row, case: str, rng: np.random.Generator, small: bool = False) -> Program:
    dtype, *texts = case.split()
    shapes = [tuple(shrink(int(size)) if small else int(size) for size in text.split("x")) for text in texts]
    return row.function, row.draw(rng, TYPES[dtype], *shapes)


SHAPES: dict[str, Builder] = {
    "_".join([name, *case.split()]): partial(build, row, case) for name, row in TABLE.items() for case in row.cases
}
