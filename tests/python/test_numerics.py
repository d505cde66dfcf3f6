"""Fused, atomic and library paths give what the plain operations give, in rounding and in special values."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import thunkrt
from jax import lax
from jax_programs import on_cpu
from numpy.testing import assert_allclose, assert_array_equal

f32 = np.float32
HALVES = [jnp.float16, jnp.bfloat16]


def noise(*shape, dtype=f32, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def run(function, *args):
    """Gives the results as NumPy arrays of at least 64 bits."""
    widen = lambda x: np.asarray(x).astype(complex if np.iscomplexobj(x) else float)  # noqa: E731
    return jax.tree.map(widen, thunkrt.jit(function)(*args))


# A value has the same bits in every use.


@pytest.mark.parametrize("shape", [(3, 5), (16, 33), (4, 1000), (2, 20001)], ids=str)
def test_a_scaled_row_minus_its_maximum_is_exact(shape):
    x, scale = noise(*shape) * f32(3e11), f32(0.7)
    x[0] = -1e30
    logits = (x * scale).astype(float)
    softmax, logsumexp = run(lambda x, s: (jax.nn.softmax(x * s), jax.nn.logsumexp(x * s, -1)), x, scale)
    assert_allclose(softmax, scipy.special.softmax(logits, -1), atol=1e-6)
    assert_allclose(logsumexp, scipy.special.logsumexp(logits, -1), rtol=1e-6)


@pytest.mark.parametrize("dtype", [f32, np.float64, np.complex64])
def test_equal_products_cancel(dtype):
    a = noise(2048, dtype=dtype) * (1 + 0.3j if dtype == np.complex64 else 1)
    with jax.enable_x64():
        product = np.asarray(thunkrt.jit(lambda a: a * a)(a))
        both, stored = run(lambda a, b, product: (a * a - b * b, b * a - product), a, a.copy(), product)
    assert not both.any() and not stored.any()


# Faults of the GPU's assembler, which merges neighbouring integer minima and maxima.


def test_toeplitz_of_mixed_types():
    row = np.complex64([7j, 1 - 1j, 2 + 5j])
    assert_array_equal(run(jax.scipy.linalg.toeplitz, f32(-4), row), [[-4, 1 - 1j, 2 + 5j]])


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
@pytest.mark.parametrize(
    "chain",
    [
        lambda np, x, y, z: np.maximum(np.minimum(x, 2), 0),
        lambda np, x, y, z: np.maximum(np.minimum(x + y, z), 0),
        lambda np, x, y, z: np.maximum(np.maximum(x, z), 0),
        lambda np, x, y, z: np.where(x < 0, 0, np.where(x > 2, 2, x)),
        lambda np, x, y, z: np.maximum(np.maximum(-x, z), y),
        lambda np, x, y, z: np.minimum(np.minimum(0 - x, -z), y),
    ],
)
def test_chains_of_integer_minima_and_maxima(chain, dtype):
    x, y, z = np.array(list(itertools.product([-5, -1, 0, 1, 2, 3, 9], repeat=3)), dtype).T
    want = chain(np, x, y, z)
    for bound in (lambda z: 2), (lambda z: z):
        got = run(lambda x, y, z, bound=bound: (v := chain(jnp, x, y, z), v == bound(z)), x, y, z)
        assert_array_equal(got, (want, want == bound(z)))


# Special values


def convolve(x, w, layout):
    return lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=(layout, "HWIO", layout))


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("dtype", [f32, *HALVES])
@pytest.mark.parametrize("side, channels", [(8, 4), (12, 3), (16, 64)])
def test_a_convolution_keeps_nan_and_infinity_where_they_are(side, channels, dtype, layout):
    x = np.full((2, side, side, channels), 0.25, dtype)
    x[0, 2, 2, 0], x[1, 2, 2, 0], x[1, 6, 6, 0] = np.nan, np.inf, -np.inf
    order = ["NHWC".index(letter) for letter in layout]
    bias = np.ones([channels if letter == "C" else 1 for letter in layout], dtype)
    got = run(
        lambda x, w, b: jax.nn.relu(convolve(x, w, layout) + b),
        x.transpose(order),
        np.ones((3, 3, channels, channels), dtype),
        bias,
    ).transpose(np.argsort(order))
    padded = np.pad(x.astype(float).sum(-1), [(0, 0), (1, 1), (1, 1)])
    sums = sum(padded[:, i : i + side, j : j + side] for i in range(3) for j in range(3))
    assert_allclose(got, np.repeat(np.maximum(sums + 1, 0)[..., None], channels, -1), rtol=1e-2)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [f32, jnp.bfloat16])
@pytest.mark.parametrize("side, window, channels, features", [(224, 7, 3, 64), (56, 3, 128, 128), (14, 3, 36, 20)])
def test_a_strided_convolution_with_uneven_padding_and_its_gradients(side, window, channels, features, dtype):
    def both_ways(x, w, cotangent):
        layouts = ("NHWC", "HWIO", "NHWC")
        out, back = jax.vjp(lambda x, w: lax.conv_general_dilated(x, w, (2, 2), "SAME", None, None, layouts), x, w)
        return out, *back(cotangent)

    shapes = (16, side, side, channels), (window, window, channels, features), (16, side // 2, side // 2, features)
    arrays = [noise(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]
    for got, want in zip(run(both_ways, *arrays), on_cpu(both_ways, *(x.astype(f32) for x in arrays)), strict=True):
        assert np.linalg.norm(got - np.asarray(want)) < (1e-4 if dtype == f32 else 1e-2) * np.linalg.norm(want)


@pytest.mark.parametrize("activation", [jax.nn.relu, jax.nn.gelu])
@pytest.mark.parametrize("dtype", [f32, *HALVES])
@pytest.mark.parametrize("rows, size", [(8, 64), (1000, 250), (2048, 512)])
def test_a_product_keeps_nan_and_infinity(rows, size, dtype, activation):
    x = np.zeros((rows, size), dtype)
    x[:6, 1] = np.nan, np.inf, -np.inf, 2, -3, 0.25
    got = run(lambda x, w, b: activation(x @ w + b), x, np.ones((size, size), dtype), np.zeros(size, dtype))
    want = np.asarray(activation(x[:, 1:2].astype(f32)))
    assert_allclose(got, np.broadcast_to(want, got.shape), rtol=1e-6, atol=3e-7 if dtype == f32 else 1e-2)


@pytest.mark.parametrize("dtype", [f32, np.complex64])
@pytest.mark.parametrize("bins, count", [(3000, 6000), (4, 1 << 16)])
def test_scatter_add_keeps_subnormal_numbers(bins, count, dtype):
    tiny = 2.0**-149
    updates = np.where(np.arange(count) < count // 2, tiny, 0).astype(dtype)
    got = run(lambda t, x, i: t.at[i].add(x), np.full(bins, tiny, dtype), updates, np.arange(count) % bins)
    assert_array_equal(got, (1 + count // 2 // bins) * tiny)


def test_powers_of_complex_zero():
    got = run(lax.pow, np.zeros(4, np.complex64), np.complex64([3 - 2j, 0.5, 0, 1e-3 + 9j]))
    assert_array_equal(got, [0, 0, 1, 0])


@pytest.mark.parametrize("size", [4, 1 << 18])
def test_every_byte_but_zero_is_true(size):
    a, b = (np.resize(np.uint8(pattern), size).view(bool) for pattern in ([128, 0, 7, 1], [4, 254, 0, 2]))

    def f(a, b):
        scattered = a.at[np.zeros(100, int)].min(b[0])
        return a.sum(), a == b, a ^ b, a.astype(f32), jnp.where(~b, 1, 0), scattered * 1, lax.cond(a[0], int, lambda: 9)

    for got, want in zip(run(f, a, b), run(f, a.view("u1") != 0, b.view("u1") != 0), strict=True):
        assert_array_equal(got, want)
    assert run(f, a, b)[0] == size * 3 // 4


# Accumulation


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("rows", [3, 100_000])
def test_scatters_add_16_bit_floats_in_f32(rows, dtype):
    tokens = np.int32([2] * 4096 + [rows + 5, 0])
    table = np.ones((rows, 2), dtype)
    gradient = run(jax.grad(lambda table, tokens: table[tokens].sum()), table, tokens[:4096])
    assert_array_equal(gradient, np.outer(np.arange(rows) == 2, [4096, 4096]))
    less = run(lambda t, i: t.at[i].subtract(0.25, mode="drop"), table * 64, tokens)
    assert_array_equal(less[:, 0], [63.75, 64, -960] + [64] * (rows - 3))


def test_a_few_scattered_bf16_values_are_rounded_once():
    got = run(lambda t, i: t.at[i].add(1), np.full(2, 256, jnp.bfloat16), np.zeros(8, int))
    assert_array_equal(got, [264, 256])


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("length", [24, 5000])
def test_custom_reductions_add_16_bit_floats_in_f32(length, dtype):
    x = np.array([2048] + [0.5] * length, dtype)
    add = lambda a, b: (a[0] + b[0], a[1] + b[1])  # noqa: E731
    got = run(lambda x: lax.reduce((x, -x), (dtype(0), dtype(0)), add, (0,)), x)
    assert_array_equal(got, np.array([1, -1]) * float(dtype(2048 + length / 2)))


@pytest.mark.parametrize(
    "shape, axis", [((20,), 0), ((3000,), 0), ((70001,), 0), ((5000, 3), 0), ((9, 300), 1)], ids=str
)
def test_a_reduction_counts_its_initial_value_once(shape, axis):
    x = np.random.default_rng(0).integers(0, 50, shape, np.int32)
    combine = lambda a, b: (a[0] + b[0], jnp.minimum(a[1], b[1]))  # noqa: E731
    got = run(lambda x, first: lax.reduce((x, x), (first, first), combine, (axis,)), x, np.int32(7))
    assert_array_equal(got, (x.sum(axis) + 7, np.minimum(x.min(axis), 7)))


@pytest.mark.parametrize("length, window, padding", [(9, 3, (1, 1)), (1500, 1100, (0, 50)), (700, 700, (699, 0))])
def test_a_window_counts_its_initial_value_once(length, window, padding):
    x = np.arange(length, dtype=np.int32)
    combine = lambda a, b: (a[0] + b[0], a[1] ^ b[1])  # noqa: E731
    got = run(lambda x: lax.reduce_window((x, x), (3, 3), combine, (window,), (1,), [padding]), x)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, padding), window)
    assert_array_equal(got, (windows.sum(1) + 3, np.bitwise_xor.reduce(windows, 1) ^ 3))


# Rewrites


@pytest.mark.parametrize("dtype, scale, tolerance", [(np.float64, 0.7978846, 1e-13), (f32, 0.797885, 0)])
def test_only_gelu_itself_becomes_the_librarys(dtype, scale, tolerance):
    def near_gelu(y):
        return y * (0.5 * (1 + jnp.tanh(scale * (y + 0.044715 * (y * y * y)))))

    x = np.linspace(-4, 4, 2048 * 256, dtype=dtype).reshape(2048, 256)
    with jax.enable_x64():
        got = run(lambda x, w: near_gelu(x @ w), x, np.eye(256, dtype=dtype))
        assert_allclose(got, run(near_gelu, x), rtol=0, atol=tolerance)


@pytest.mark.parametrize("arrangement", ["chain", "side by side"])
def test_checkpoint_saves_memory(arrangement):
    def layers(x, w):
        for _ in range(6):
            x = jnp.sin(x @ w)
        return x

    def memory_and_gradient(block):
        def loss(w, x):
            y = x
            for i in range(10):
                y = block(y, w) if arrangement == "chain" else jnp.sin(y + block(x + i, w))
            return (y * y).sum()

        f, args = thunkrt.jit(jax.grad(loss)), (noise(16, 16) / 4, noise(4096, 16))
        return f.compile(*args).executor.memory_bytes, np.asarray(f(*args))

    (plain, want), (saving, got) = memory_and_gradient(layers), memory_and_gradient(jax.checkpoint(layers))
    assert saving < 0.5 * plain
    assert_allclose(got, want, rtol=1e-3, atol=1e-3 * abs(want).max())
