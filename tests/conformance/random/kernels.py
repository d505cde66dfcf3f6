"""Cases for generated kernels, at sizes on both sides of each choice that the emitter makes."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from case import COMPLEXES, FLOATS, INTEGERS, NUMBERS, Array, Case, Random
from jax import lax


def any_shape(r: Random) -> list[int]:
    small = [r.between(1, 9) for _ in range(r.between(1, 4))]
    large = r.pick([[140001], [1 << 18], [300, 512], [37, 4001], [3, 50000], [20000, 8], [6, 130, 200], [64, 4096]])
    return r.pick([small, small, [r.between(10, 200), r.between(10, 200)], large, r.shuffled(large)])


def fusion(r: Random) -> Case:
    """A random web of elementwise operations, rearrangements and reductions, in integers so that it is exact."""
    shape = any_shape(r)
    dtype = r.pick(["int32", "int32", "int8", "int64", "uint16"])
    steps = [(r.between(0, 11), r.between(0, 99), r.between(0, 99), r.between(0, len(shape) - 1)) for _ in range(14)]
    kept = [-1, r.between(2, 15), r.between(2, 15)]

    def step(kind: int, a: Array, b: Array, axis: int, number: int) -> Array:
        size = shape[axis]
        widths = [(number % 3, 1, number % 2) if d == axis else (0, 0, 0) for d in range(a.ndim)]
        return [
            lambda: a + b,
            lambda: a * b - (b >> 1),
            lambda: jnp.where(a > b, a ^ b, b),
            lambda: jnp.roll(a, number, axis) + b,
            lambda: jnp.flip(a, axis),
            lambda: a - b.sum(axis, keepdims=True, dtype=dtype),
            lambda: a + b.max(-1, keepdims=True),
            lambda: a + b.min(),
            lambda: a.T.reshape(shape),
            lambda: lax.slice_in_dim(lax.pad(a, b.ravel()[0], widths), 1, size + 1, axis=axis),
            lambda: a + lax.broadcasted_iota(dtype, shape, axis),
            lambda: a * lax.dynamic_slice_in_dim(b, a.ravel()[-1].astype("int32"), 1, axis),
        ][kind]()

    def function(*values: Array) -> list[Array]:
        pool = list(values)
        for kind, i, j, axis in steps:
            pool.append(step(kind, pool[-1 - i % 2], pool[j % len(pool)], axis, i))
        return [pool[i] for i in kept] + [pool[-2].sum(-1)]

    return Case(
        function, [r.array(shape, dtype), r.array(shape, dtype)], donated=r.pick([(), (0,), (0, 1)]), reference=function
    )


def normalisation(r: Random) -> Case:
    shape = any_shape(r)
    axis = r.pick([-1, -1, 0])

    def function(x: Array) -> list[Array]:
        return [jax.nn.softmax(x, axis), (x - x.mean(axis, keepdims=True)) * lax.rsqrt(x.var(axis, keepdims=True) + 1)]

    return Case(function, [r.array(shape, r.pick(FLOATS))], donated=r.pick([(), (0,)]))


def reduction(r: Random) -> Case:
    shape, dtype = any_shape(r), r.pick(["float32", "float64", "complex64", "bool", *INTEGERS])
    axes = r.shuffled(range(len(shape)))[: r.between(1, len(shape))]

    def function(x: Array) -> list[Array]:
        results = [x.sum(axes), x.real.max(axes), (x != 0).all(axes), x.real.argmax(axes[0]), x.real.argmin()]
        results.append(jnp.where(x == 2, np.nan, x.real).argmax(axes[0]))
        # XLA counts the initial value of a longer sum several times.
        is_short = dtype != "bool" and math.prod(shape[axis] for axis in axes) < 16
        return results + ([lax.reduce(x, np.array(3, dtype), lax.add, axes)] if is_short else [])

    return Case(function, [r.whole(shape, dtype)])


def scan(r: Random) -> Case:
    shape, dtype, reverse = any_shape(r), r.pick(["float32", "float64", *INTEGERS]), r.flip()
    axis = r.between(0, len(shape) - 1)

    def function(x: Array) -> list[Array]:
        return [lax.cumsum(x, axis, reverse), lax.cummax(x, axis, not reverse), *jnp.nonzero(x, size=100)]

    return Case(function, [r.whole(shape, dtype)])


def window(r: Random) -> Case:
    shape = [r.between(4, 12) for _ in range(r.between(1, 3))]
    sizes, strides, spread, dilation = ([r.between(1, high) for _ in shape] for high in (4, 3, 2, 2))
    padding = [(r.between(0, size - 1), r.between(0, size - 1)) for size in sizes]

    def pool(x: Array) -> Array:
        return lax.reduce_window(x, -np.inf, lax.max, sizes, strides, padding)

    def function(x: Array) -> list[Array]:
        sums = lax.reduce_window(x, 0.0, lax.add, sizes, strides, padding, spread, dilation)
        return [sums, pool(x), jax.grad(lambda x: (pool(x) ** 2).sum())(x), jax.jvp(pool, [x], [x + 1])[1]]

    return Case(function, [r.whole(shape, r.pick(["float32", "float64"]))])


def sort(r: Random) -> Case:
    shape, dtype = any_shape(r), r.pick(FLOATS + INTEGERS)
    axis, keys = r.between(0, len(shape) - 1), r.between(1, 2)
    k = min(shape[-1], r.pick([1, 5, 40, 700]))
    x = r.array(shape, dtype)
    if dtype in FLOATS:
        x.flat[::7] = np.resize([np.nan, np.inf, -np.inf, 0.0, -0.0], x.flat[::7].size)

    def function(x: Array, y: Array) -> list[Array]:
        order = lax.broadcasted_iota("int32", shape, axis)
        return [*lax.sort([x, y, order], axis, num_keys=keys), *lax.top_k(jnp.nan_to_num(x) + 7, k)]

    return Case(function, [x, r.whole(shape, "int8")], tolerance=0 if dtype in INTEGERS else 1e-6, reference=function)


def indexing(r: Random) -> Case:
    """Gathers and scatters, with repeated and out-of-range indices, and under vmap."""
    shape = [r.between(2, 9) for _ in range(r.between(1, 3))]
    dtype, index_type = r.pick(NUMBERS), r.pick(["int32", "int64", "int8", "uint8", "uint32"])
    indexed = r.shuffled(range(len(shape)))[: r.between(1, len(shape))]
    dropped = tuple(sorted(d for d in indexed if r.flip()))
    sizes = [1 if d in dropped else r.between(1, size) for d, size in enumerate(shape)]
    # With more windows than this, which of two overwrites wins is unspecified.
    batch = [r.between(1, 3) for _ in range(r.between(0, 2))]
    rank = len(batch) + len(shape) - len(dropped)
    within = tuple(sorted(r.shuffled(range(rank))[len(batch) :]))
    combine = r.pick([lax.scatter, lax.scatter_add] + [lax.scatter_max] * (dtype not in COMPLEXES))

    def function(x: Array, indices: Array) -> list[Array]:
        taken = lax.gather(x, indices, lax.GatherDimensionNumbers(within, dropped, tuple(indexed)), sizes, mode="clip")
        updates = (
            taken + jnp.arange(taken.size).reshape(taken.shape).astype("int8").astype(dtype) % 3
            if dtype not in COMPLEXES
            else taken * 2
        )
        return [taken, combine(x, indices, updates, lax.ScatterDimensionNumbers(within, dropped, tuple(indexed)))]

    mapped = r.pick([[], [3]])
    indices = r.numpy.integers(-1, 6, [*mapped, *batch, len(indexed)]).astype(index_type)
    return Case(jax.vmap(function) if mapped else function, [r.whole(mapped + shape, dtype), indices])


def histogram(r: Random) -> Case:
    bins, count, width = r.pick([3, 256, 5000]), r.pick([100, 5000, 70000]), r.pick([1, 1, 4, 32])
    dtype = r.pick(["float32", "float64", "complex64", *INTEGERS])
    count //= math.isqrt(width)

    def function(indices: Array, values: Array, table: Array) -> list[Array]:
        return [table.at[indices].add(values), table.real.at[indices].max(values.real), table[indices]]

    indices = r.numpy.integers(-2, bins + 2, count).astype("int32")
    return Case(
        function, [indices, r.whole([count, width], dtype), r.whole([bins, width], dtype)], donated=r.pick([(), (2,)])
    )


def random_bits(r: Random) -> Case:
    shape, dtype = [r.between(1, 7) for _ in range(r.between(0, 3))], r.pick(["uint8", "uint16", "uint32", "uint64"])
    algorithm = r.pick(list(lax.RandomAlgorithm))

    def function(state: Array) -> list[Array]:
        key = jax.random.wrap_key_data(state[:2])
        return [*lax.rng_bit_generator(state, shape, dtype, algorithm), jax.random.bits(key, shape, dtype)]

    return Case(function, [r.numpy.integers(0, 1 << 32, 4, "uint32")], platform="tpu")


def corners(r: Random) -> Case:
    """Every pair of a type's awkward values."""
    dtype = r.pick(FLOATS + INTEGERS)
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        values = np.append(
            np.array([0, 1, -1, 2, -2, 7, 8, 31, 32, 64]).astype(dtype), np.array([limits.min, limits.max], dtype)
        )
        binary = [lax.div, lax.rem, lax.mul, lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
        unary = [lax.clz, lax.population_count, lax.neg, lax.sign]
    else:
        values = np.array([0, -0.0, 0.5, -0.5, 1, -1.5, 2.5, 300, -300, 6e4, np.inf, -np.inf, np.nan]).astype(
            jnp.dtype(dtype)
        )
        binary = [lax.div, lax.rem, lax.max, lax.min, lax.atan2, lax.pow, lax.nextafter]
        unary = [
            lax.round,
            jnp.round,
            lax.sign,
            lax.is_finite,
            lax.cbrt,
            lax.erf,
            lambda x: lax.reduce_precision(x, 4, 2),
        ]
    narrow = "uint8" if values.itemsize > 1 else dtype

    def function(x: Array) -> list[Array]:
        results = [f(*jnp.meshgrid(x, x)) for f in binary] + [f(x) for f in unary]
        pieces = lax.bitcast_convert_type(x[:-1], narrow)
        return (
            results
            + [x.astype(to) for to in INTEGERS]
            + [pieces, lax.bitcast_convert_type(~pieces, f"int{8 * values.itemsize}")]
        )

    return Case(function, [values])


def complex_math(r: Random) -> Case:
    functions = [jnp.exp, jnp.expm1, jnp.log, jnp.log1p, jnp.sqrt, lax.rsqrt, jnp.sin, jnp.cos, jnp.tan, jnp.tanh]
    functions += [jnp.sign, jnp.abs, jnp.arcsin, jnp.arccosh, jnp.arctanh, jnp.sinh, lax.logistic]
    dtype = r.pick(COMPLEXES)
    x = (r.array([50], dtype) * r.pick([1e-3, 1, 5])).astype(dtype)
    return Case(
        lambda x, y: [f(x) for f in functions] + [x / y, x**y, lax.atan2(x, y)], [x, r.array([50], dtype)], 1e-3
    )


FAMILIES = [
    fusion,
    normalisation,
    reduction,
    scan,
    window,
    sort,
    indexing,
    histogram,
    random_bits,
    corners,
    complex_math,
]
