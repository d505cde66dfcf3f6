"""Cases for the parts of neural networks that have kernels of their own, at sizes that are just enough to get those."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from case import Array, Case, Random
from jax import lax


def _softmax(r: Random) -> Callable[[Array], Array]:
    def by_hand(x: Array) -> Array:
        weights = jnp.exp(x - x.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True)

    def by_logarithm(x: Array) -> Array:
        return jnp.exp(jax.nn.log_softmax(x))

    def by_reciprocal(x: Array) -> Array:
        weights = jnp.exp(x - lax.stop_gradient(x.max(-1, keepdims=True)))
        return weights * (1 / weights.sum(-1, keepdims=True))

    return r.pick([jax.nn.softmax, jax.nn.softmax, jax.nn.softmax, by_hand, by_logarithm, by_reciprocal])


def _mask(r: Random, batch: int, queries: int, keys: int) -> tuple[Callable[[Array], Array], Array]:
    """A function that gives the mask, and its argument. Some leave a query nothing to see."""
    ahead = jnp.arange(keys) - jnp.arange(queries)[:, None] - (keys - queries)
    lengths = r.numpy.integers(0, keys + 1, (batch, 1, 1, 1))
    given = r.array([batch, 1, queries, keys], "bool") & (np.arange(keys) < lengths)
    choices: list[tuple[Callable[[Array], Array], Array]] = [
        (lambda shift: jnp.arange(keys) <= jnp.arange(queries)[:, None] + shift, np.array(keys - queries)),
        (lambda reach: (ahead <= 0) & (ahead > -reach), np.array(r.between(1, 100))),
        (lambda lengths: jnp.arange(keys) < lengths, lengths),
        (lambda lengths: (jnp.arange(keys) < lengths) & (ahead <= 0), lengths),
        (lambda given: given, given),
    ]
    return r.pick(choices)


def attention(r: Random) -> Case:
    batch, key_heads, group = r.pick([(1, 2, 1), (2, 2, 1), (1, 1, 4), (2, 2, 2)])
    queries, keys = r.pick([(1, 700), (3, 520), (70, 260), (130, 130), (192, 192), (200, 137)])
    width, value_width = r.pick([(16, 16), (32, 32), (64, 64), (20, 12), (24, 72), (128, 128)])
    dtype, softmax = r.pick(["float32", "float32", "bfloat16", "float16"]), _softmax(r)
    make_mask, mask_argument = _mask(r, batch, queries, keys)
    hiding = r.pick(
        ["where", "where", "add", "none", "library" if width == value_width and dtype != "float16" else "where"]
    )
    lowest, cap = r.pick([-1e9, -1e30, float(np.finfo(np.float32).min)]), r.pick([0, 0, 0, 8])
    has_bias, drops, by_einsum, differentiates = r.flip(0.3), r.flip(0.2), r.flip(), r.flip(0.7)

    def attend(q: Array, k: Array, v: Array, bias: Array, mask: Array, kept: Array) -> Array:
        if hiding == "library":
            mask = jnp.broadcast_to(mask, (batch, 1, queries, keys))
            return jax.nn.dot_product_attention(q, k, v, bias if has_bias else None, mask)
        k, v = (jnp.repeat(x, group, 2) for x in (k, v))
        if by_einsum:
            scores = jnp.einsum("bqhd,bkhd->bhqk", q, k, preferred_element_type="float32")
        else:
            scores = jnp.matmul(q.swapaxes(1, 2), k.transpose(0, 2, 3, 1), preferred_element_type="float32")
        scores = scores / width**0.5
        scores = cap * jnp.tanh(scores / cap) if cap else scores
        scores = scores + bias if has_bias else scores
        if hiding != "none":
            hidden = jnp.where(mask, scores if hiding == "where" else 0, np.float32(lowest))
            scores = hidden if hiding == "where" else scores + hidden
        weights = (softmax(scores) * (kept if drops else 1)).astype(dtype)
        return jnp.einsum("bhqk,bkhd->bqhd", weights, v) if by_einsum else (weights @ v.swapaxes(1, 2)).swapaxes(1, 2)

    def function(q: Array, k: Array, v: Array, bias: Array, given: Array, kept: Array, pull: Array) -> Any:
        out, pull_back = jax.vjp(lambda *inputs: attend(*inputs, make_mask(given), kept), q, k, v, bias)
        return (out, pull_back(pull)) if differentiates else out

    heads = key_heads * group
    shapes = [[batch, queries, heads, width], [batch, keys, key_heads, width], [batch, keys, key_heads, value_width]]
    extras = [r.array([1, heads, queries, keys]), mask_argument, r.array([queries, keys], "bool")]
    pull = (r.array([batch, queries, heads, value_width]) / 4).astype(jnp.dtype(dtype))
    return Case(function, [*(r.array(shape, dtype) for shape in shapes), *extras, pull])


def streamed_weights(r: Random) -> Case:
    """A few rows times large weights, which may be quantised."""
    rows, dtype = r.pick([1, 4, 16, 19, 40]), r.pick(["bfloat16", "float16", "bfloat16", "float32"])
    storage, is_transposed = r.pick(["plain", "int8", "int4"]), r.flip(0.3)
    k, n = r.pick([(2048, 2048), (1100, 3901)] if storage == "plain" else [(1024, 1024), (1000, 1102)])
    shape = [n, k] if is_transposed else [k, n]

    def function(x: Array, stored: Array, scales: Array) -> Array:
        w = lax.bitcast_convert_type(stored, jnp.int4).reshape(shape) if storage == "int4" else stored
        w = w if storage == "plain" else w.astype(dtype) * scales
        return jnp.matmul(x, w.T if is_transposed else w, preferred_element_type="float32")

    stored = r.whole([shape[0], shape[1] // (2 if storage == "int4" else 1)], "int8" if "int" in storage else "float16")
    dtype = "float16" if storage == "plain" else dtype
    return Case(function, [r.whole([rows, k], dtype), stored, r.whole([shape[1]], dtype)], tolerance=0)


def fp8_product(r: Random) -> Case:
    m, n, k = r.pick([(256, 256, 256), (301, 250, 270)])
    types = r.pick([["float8_e4m3fn"] * 2, ["float8_e5m2"] * 2, r.shuffled(["float8_e4m3fn", "float8_e5m2"])])
    result, is_transposed, scales = r.pick(["float32", "bfloat16", "float16"]), r.flip(), r.between(0, 3)

    def function(a: Array, b: Array, factors: Array) -> Array:
        numbers = (([1], [int(is_transposed)]), ([], []))
        product = lax.dot_general(a.astype(types[0]), b.astype(types[1]), numbers, preferred_element_type="float32")  # type: ignore[arg-type]
        for i in range(scales):
            product *= factors[i]
        return product.astype(result)

    factors = np.array([0.5, -2, 0.25], "f")
    return Case(function, [r.whole([m, k]), r.whole([n, k] if is_transposed else [k, n]), factors], tolerance=0)


def sort_by_digits(r: Random) -> Case:
    dtype = r.pick(["uint8", "int8", "int16", "uint16", "bfloat16", "float16", "float32", "int32"])
    shape = r.pick([[20_000], [3, 16_384]]) if np.dtype(jnp.dtype(dtype)).itemsize < 4 else [70_001]
    keys, descending = r.array(shape, dtype), r.flip()
    if "float" in dtype:
        keys.flat[r.numpy.integers(0, keys.size, 50)] = r.numpy.choice([np.nan, np.inf, -np.inf, 0, -0.0], 50)
    return Case(lambda x: (jnp.argsort(x, descending=descending), jnp.sort(x)), [keys], tolerance=0)


def crowded_segments(r: Random) -> Case:
    count, segments, width = r.pick([(40_000, 16, []), (50_001, 300, []), (2100, 900, [64]), (600_000, 9000, [])])
    dtype = "float32" if width else r.pick(["float32", "int32", "bfloat16", "uint8"])
    reduce = jax.ops.segment_sum if width else r.pick([jax.ops.segment_max, jax.ops.segment_min])
    ids = r.numpy.integers(-1, segments + 1, count, np.int32)
    return Case(lambda x, ids: reduce(x, ids, segments), [r.array([count, *width], dtype), ids])


def all_pairs(r: Random) -> Case:
    components, axis = r.between(2, 4), r.between(0, 1)

    def function(x: Array, y: Array) -> list[Array]:
        apart = x[:, None] - y
        squares = (apart * apart).sum(-1)
        return [(jnp.exp(-squares)[..., None] * apart).sum(axis), jnp.abs(apart).max(-1).min(axis)]

    return Case(function, [r.array([r.between(730, 800), components]) for _ in range(2)], tolerance=1e-3)


def long_top_k(r: Random) -> Case:
    """With many ties."""
    dtype, k = r.pick(["float32", "bfloat16", "int32", "uint8"]), r.pick([1, 5, 50, 400])
    values = r.pick([r.array, r.whole])([r.pick([1, 3]), r.pick([2049, 5000, 70_001])], dtype)
    return Case(lambda x: lax.top_k(x, k), [values], tolerance=0)


def thin_windows(r: Random) -> Case:
    """Pooling, and convolutions with one channel in each group, of a large image."""
    channels, side, stride = r.pick([1, 8, 33]), r.pick([2, 3, 5]), r.between(1, 2)
    size, layout = int((300_000 * stride**2 / channels) ** 0.5) | 1, r.pick(["NHWC", "NCHW"])
    dtype, padding, sharers = r.pick(["float32", "bfloat16"]), r.pick(["SAME", "VALID"]), r.between(1, 2)

    def placed(spatial: int, of_channels: int = 1) -> list[int]:
        return [{"N": 1, "C": of_channels}.get(letter, spatial) for letter in layout]

    def function(x: Array, w: Array) -> list[Array]:
        def convolve(x: Array) -> Array:
            numbers = layout, "HWIO", layout
            return lax.conv_general_dilated(x, w, [stride] * 2, padding, None, None, numbers, channels)

        y, pull_back = jax.vjp(convolve, x)
        return [
            y,
            *pull_back(jnp.sign(y)),
            lax.reduce_window(x, -np.inf, lax.max, placed(side), placed(stride), padding),
        ]

    return Case(function, [r.whole(placed(size, channels), dtype), r.whole([side, side, 1, sharers * channels], dtype)])


def odd_transpose(r: Random) -> Case:
    dtype = r.pick(["uint8", "bool", "bfloat16", "float32"])
    return Case(lambda x: x.mT, [r.array(r.pick([[401, 333], [5, 33, 1001], [3, 257, 190]]), dtype)], tolerance=0)


def tiny_products(r: Random) -> Case:
    batch, m, k, n = r.pick([(300, 8, 8, 8), (1000, 3, 11, 5), (1, 5, 300_000, 7), (1, 9, 200_001, 2)])
    dtype = "float32" if batch == 1 else r.pick(["bfloat16", "float16"])
    return Case(jnp.matmul, [r.whole([batch, m, k], dtype), r.whole([batch, k, n], dtype)], tolerance=0)


FAMILIES = [
    attention,
    streamed_weights,
    fp8_product,
    sort_by_digits,
    crowded_segments,
    all_pairs,
    long_top_k,
    thin_windows,
    odd_transpose,
    tiny_products,
]
