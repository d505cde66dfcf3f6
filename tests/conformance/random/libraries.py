"""Cases for what becomes a library call, and for the forms of it that no library has."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from case import COMPLEXES, FLOATS, NUMBERS, Array, Case, Random
from jax import lax


def dot(r: Random) -> Case:
    batch, left, right, summed = ([(kind, i) for i in range(r.between(0, 2))] for kind in "blrs")
    sizes = {name: r.pick([1, 2, 3, 5, 8, 16] + [0] * r.flip(0.1)) for name in batch + left + right + summed}
    arrange = r.shuffled if r.flip() else list
    lhs, rhs = arrange(batch + left + summed), arrange(batch + summed + right)
    contracting, batching = (tuple([side.index(d) for d in names] for side in (lhs, rhs)) for names in (summed, batch))
    dtype = r.pick(NUMBERS)
    wider = {"int8": "int32", "float16": "float32", "bfloat16": "float32"}.get(dtype) if r.flip() else None
    margin = r.pick([0, 0, 3])

    def function(a: Array, b: Array) -> Array:
        a = a[(slice(margin, None),) * a.ndim]
        return lax.dot_general(a, b, (contracting, batching), preferred_element_type=wider)  # type: ignore[arg-type]

    return Case(function, [r.whole([sizes[d] + margin for d in lhs], dtype), r.whole([sizes[d] for d in rhs], dtype)])


def dense(r: Random) -> Case:
    m, n, k = (r.pick([1, 2, 7, 32, 100, 257]) for _ in range(3))
    dtype = r.pick(FLOATS)
    activation = r.pick([jax.nn.relu, jax.nn.gelu, jnp.tanh, lambda x: x])
    shared = r.flip(0.2)

    def function(x: Array, w: Array, b: Array) -> list[Array]:
        y = x @ w + b
        return [activation(y)] + [y] * shared

    weights = (r.array([k, n]) / math.sqrt(k)).astype(jnp.dtype(dtype))
    added = r.array(r.pick([[n], [n], [m, n], [m, 1]]), dtype)
    return Case(function, [r.array(r.pick([[m, k], [3, m, k]]), dtype), weights, added])


def matrix_vector(r: Random) -> Case:
    rows, columns = r.shuffled([r.pick([1, 3, 64, 300]), r.pick([40, 512, 1031, 9000])])
    dtype = r.pick(["float32", "int32", "float16"])
    arguments = [r.whole(shape, dtype) for shape in ([rows, columns], [columns], [rows])]
    return Case(lambda a, x, y: (a @ x, y @ a, x @ x), arguments)


def skinny_layers(r: Random) -> Case:
    """Few rows through parallel chains of layers, whose weights may be transposed or a slice of a stack."""
    rows, dtype = r.pick([1, 1, 3, 16, 21, 40]), r.pick(["float32", "float32", "bfloat16"])
    widths = [r.pick([7, 64, 130, 256, 333, 1100]) for _ in range(r.between(1, 3))]
    inner, normalise, form = r.pick([36, 129, 256]), r.flip(), r.pick("ptsl")

    def product(x: Array, w: Array, at: Array) -> Array:
        if form == "t":
            return x @ w[0].reshape(w.shape[:0:-1]).T
        return (w[1].T @ x.T).T if form == "l" else x @ w[at % 2 if form == "s" else 0]

    def function(x: Array, at: Array, *weights: Array) -> list[Array]:
        x = x - x.mean(-1, keepdims=True) if normalise else x
        hidden = [jnp.tanh(product(x, up, at) + up[0, 0]) for up in weights[::2]]
        return [x + product(h, down, at) for h, down in zip(hidden, weights[1::2], strict=True)]

    shapes = [shape for width in widths for shape in ([2, inner, width], [2, width, inner])]
    weights = [(r.array(shape) / math.sqrt(shape[1])).astype(jnp.dtype(dtype)) for shape in shapes]
    return Case(function, [r.array([rows, inner], dtype), r.array([], "int32"), *weights])


def recurrent_cell(r: Random) -> Case:
    """A product whose result is split into gates. The larger ones multiply their inputs ahead of the trips."""
    rows, width, gates = r.pick([1, 5, 24, 32]), r.pick([8, 50, 130, 256]), r.pick([2, 3, 4, 4])
    features, trips, form = r.pick([7, 260, 512]), r.pick([3, 16, 45]), r.between(0, 3)

    def function(table: Array, tokens: Array, w: Array, bias: Array) -> Any:
        def cell(state: tuple[Array, Array], token: Array) -> tuple[tuple[Array, Array], Array]:
            (h, c), x = state, table[token % len(table)] / 2
            sums = [
                lambda: jnp.concatenate([x, h], -1) @ w,
                lambda: jnp.concatenate([h, x], -1) @ w,
                lambda: x @ w[:features] + h @ w[features:],
                lambda: h @ w[features:],
            ][form]()
            first, *rest = jnp.split(sums + bias, gates, -1)
            c = jax.nn.sigmoid(first) * c + jnp.tanh(sum(rest))
            return (jnp.tanh(c) * jax.nn.sigmoid(rest[-1]), c), h

        return lax.scan(cell, (jnp.ones((rows, width), "float32"),) * 2, tokens, reverse=trips == 16)

    w = r.array([features + width, gates * width]) / (features + width) ** 0.5
    return Case(function, [r.array([9, features]), r.array([trips, rows], "int32"), w, r.array([gates * width])], 1e-3)


def tall_products(r: Random) -> Case:
    """A large computed matrix, times a few vectors on either side, and the sums of its columns."""
    rows, columns = r.pick([(16384, 64), (20011, 60), (33000, 35), (1100, 1028)])
    vectors, dtype = r.between(1, 4), r.pick(["float32", "float64"])

    def function(x: Array, first: Array, last: Array) -> Any:
        hidden = jnp.clip(x @ first, -1, 2)
        return hidden @ last, x.T @ hidden, (hidden * hidden).T @ x, (hidden - 1).sum(0)

    shapes = [rows, vectors], [vectors, columns], [columns, vectors]
    return Case(function, [r.whole(shape, dtype) for shape in shapes])


def convolution(r: Random) -> Case:
    rank = r.pick([0, 1, 1, 2, 2, 2, 3, 4])
    dtype = r.pick(FLOATS * 3 + ["int32", "int8", "complex64"])
    feature_groups, batch_groups = r.pick([(1, 1), (1, 1), (1, 1), (2, 1), (3, 1), (1, 2)])
    inputs, outputs = r.pick([1, 2, 8]), r.pick([1, 3, 8]) * feature_groups * batch_groups
    lhs = [r.between(1, 3) * batch_groups, inputs * feature_groups] + [r.between(3, 10 - rank) for _ in range(rank)]
    rhs = [outputs, inputs] + [r.between(1, 3) for _ in range(rank)]
    strides, spread, dilation = (
        [r.between(1, 3) if on else 1 for _ in range(rank)] for on in (r.flip() for _ in "abc")
    )
    padding = [(r.between(-1, 3), r.between(-1, 3)) for _ in range(rank)]
    first = list(range(rank + 2))
    last = [0, rank + 1, *range(1, rank + 1)]
    specs = r.pick([[first] * 3, [last, [rank + 1, rank, *range(rank)], last], [r.shuffled(first) for _ in range(3)]])
    numbers = lax.ConvDimensionNumbers(*map(tuple, specs))

    def forward(x: Array, w: Array) -> Array:
        return lax.conv_general_dilated(x, w, strides, padding, spread, dilation, numbers, feature_groups, batch_groups)

    def padded_first(x: Array, w: Array) -> Array:
        """XLA's CPU convolution can read outside its input where padding is negative."""
        widths = {d: (*sides, step - 1) for d, sides, step in zip(specs[0][2:], padding, spread, strict=True)}
        x = lax.pad(x, jnp.zeros((), dtype), [widths.get(d, (0, 0, 0)) for d in first])
        return lax.conv_general_dilated(x, w, strides, "VALID", None, dilation, numbers, feature_groups, batch_groups)

    def with_gradients(convolve: Callable[..., Array], x: Array, w: Array) -> list[Array]:
        y, pull_back = jax.vjp(convolve, x, w)
        return [y, *pull_back(jnp.sign(y))] if y.size and dtype in FLOATS else [y]

    arguments = [
        r.whole([dims[spec.index(d)] for d in first], dtype) for dims, spec in ((lhs, specs[0]), (rhs, specs[1]))
    ]
    return Case(partial(with_gradients, forward), arguments, 1e-3, reference=partial(with_gradients, padded_first))


def convolution_layer(r: Random) -> Case:
    channels, dtype, stride = r.pick([4, 8]), r.pick(FLOATS), r.between(1, 2)
    layout, bias = r.pick([("NHWC", [channels]), ("NCHW", [channels, 1, 1]), ("NCHW", [8 // stride])])

    def function(x: Array, w: Array, b: Array) -> Array:
        return jax.nn.relu(
            lax.conv_general_dilated(x, w, [stride] * 2, "SAME", None, None, (layout, "HWIO", layout)) + b
        )

    return Case(
        function, [r.whole(shape, dtype) for shape in ([2, 8, 8, 8], [3, 3, 8, channels], bias)], tolerance=1e-3
    )


def fft(r: Random) -> Case:
    shape = [r.pick([1, 2, 5, 8, 12, 17]) for _ in range(r.between(1, 4))]
    axes = r.shuffled(range(len(shape)))[: r.between(1, 3)]
    transform = r.pick([jnp.fft.fftn, jnp.fft.ifftn, jnp.fft.rfftn, jnp.fft.irfftn])
    dtype = r.pick(["float32", "float64"] if transform is jnp.fft.rfftn else COMPLEXES)
    lengths = [shape[axis] + r.between(0, 3) for axis in axes]
    return Case(lambda x: transform(x, lengths, axes), [r.array(shape, dtype)], tolerance=1e-3)


def long_fft(r: Random) -> Case:
    shape = r.shuffled([r.pick([64, 105, 256, 360, 686, 2048]), r.pick([1, 3, 30])])
    kind = r.pick([(jnp.fft.rfft2, jnp.fft.irfft2), (jnp.fft.fft2, jnp.fft.ifft2), (jnp.fft.rfft, jnp.fft.irfft)])
    return Case(lambda x: (y := kind[0](x * 2) / 64, kind[1](y * y[::-1] * 8)), [r.array([2, *shape])])


def triangular(r: Random) -> Case:
    n, dtype = r.pick([1, 3, 20, 33, 100]), r.pick(["float32", "float64", *COMPLEXES])
    batch = r.pick([[], [2], [2, 3]])
    flags = {name: r.flip() for name in ("left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal")}
    a = (r.array([*batch, n, n], dtype) / (2 * n) + np.eye(n)).astype(dtype)
    b = r.array([*batch, n, 5] if flags["left_side"] else [*batch, 5, n], dtype)
    sign = r.pick([1, 1, 1, -1]) if dtype in FLOATS else 1

    def function(a: Array, b: Array) -> list[Array]:
        return [lax.linalg.triangular_solve(a, b, **flags), jnp.linalg.cholesky(sign * a @ a.mT.conj())]

    return Case(function, [a, b], platform="tpu")


FAMILIES = [
    dot,
    dense,
    matrix_vector,
    skinny_layers,
    recurrent_cell,
    tall_products,
    convolution,
    convolution_layer,
    fft,
    long_fft,
    triangular,
]
