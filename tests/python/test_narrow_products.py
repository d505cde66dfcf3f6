"""Grouped products, products of 8-bit floats, and weights that are unpacked as they are read."""

import jax
import jax.numpy as jnp
import numpy as np
import programs
import pytest
import thunkrt
from jax import lax
from jax_programs import emitted, largest_temporary, on_cpu
from numpy.testing import assert_array_equal

TYPES = {
    "f32": np.float32,
    "bf16": jnp.bfloat16,
    "f16": np.float16,
    "f8e4m3fn": jnp.float8_e4m3fn,
    "f8e5m2": jnp.float8_e5m2,
}


def whole(shape, dtype, seed=0):
    """Sums of their products are exact in any order."""
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(TYPES[dtype])


def declare(b, name, dtype, shape, role="input"):
    return getattr(b, role)(name, f"{dtype}[{','.join(map(str, shape))}]")


def assert_equal(got, want):
    assert_array_equal(np.asarray(got).astype(np.float32), want.astype(got.dtype).astype(np.float32))


@pytest.mark.parametrize(
    ("dtype", "out_type", "k", "n", "sizes"),
    [
        ("bf16", "bf16", 72, 264, [130, 0, 1, 100]),
        ("f16", "f32", 13, 5, [0, -4, 7] * 15),
        ("f32", "f32", 140, 36, [200, 2**31 - 1, 2**31 - 1, 5]),
    ],
    ids=["aligned, with rows left over", "odd, with many groups", "more rows than there are"],
)
def test_grouped_gemm(device, dtype, out_type, k, n, sizes):
    m, groups = 300, len(sizes)
    w = whole((groups, k, n), dtype, 1)
    arrays = dict(x=whole((m, k), dtype), w=w, wt=w.mT.copy(), y=whole((m, n), dtype, 2))
    b = thunkrt.ProgramBuilder()
    given = {name: declare(b, name, dtype, x.shape) for name, x in arrays.items()}
    counts = declare(b, "sizes", "s32", [groups])
    b.grouped_gemm(given["x"], given["w"], counts, declare(b, "rows", out_type, (m, n), "output"))
    b.grouped_gemm(given["x"], given["wt"], counts, declare(b, "same", out_type, (m, n), "output"), transpose_rhs=True)
    b.grouped_gemm(given["x"], given["y"], counts, declare(b, "sums", out_type, w.shape, "output"), kind="sums")
    results = thunkrt.load(b.build(), device).run(arrays | {"sizes": np.int32(sizes)})

    member = np.searchsorted(np.cumsum(np.maximum(sizes, 0)), np.arange(m), "right") == np.arange(groups)[:, None]
    x, w, y = (arrays[name].astype(np.float32) for name in "xwy")
    for name in "rows", "same":
        assert_equal(results[name], (member[..., None] * x @ w).sum(0))
    assert_equal(results["sums"], (member[..., None] * x).mT @ y)


@pytest.mark.parametrize(
    ("rhs", "sizes", "message"),
    [("bf16[3,8,5]", "s32[3]", r"must be bf16\[3,8,4\]"), ("bf16[3,8,4]", "s64[3]", "must be a vector of s32")],
)
def test_grouped_gemm_says_what_is_wrong(rhs, sizes, message):
    b = thunkrt.ProgramBuilder()
    with pytest.raises(thunkrt.Refused, match=message):
        b.grouped_gemm(b.input("x", "bf16[6,8]"), b.input("w", rhs), b.input("n", sizes), b.output("y", "bf16[6,4]"))


def test_ragged_dot_and_its_gradients_are_a_grouped_product_each():
    def both_ways(x, w, sizes, pull):
        y, pull_back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
        return y, *pull_back(pull)

    arrays = whole((50, 16), "bf16"), whole((3, 16, 8), "bf16", 1), np.int32([20, 0, 25]), whole((50, 8), "bf16", 2)
    assert programs.text_of(emitted(both_ways, *arrays)).count("grouped_gemm {") == 3
    for got, want in zip(thunkrt.jit(both_ways)(*arrays), on_cpu(both_ways, *arrays), strict=True):
        assert_equal(np.asarray(got), np.asarray(want))


@pytest.mark.parametrize(("m", "n", "k", "transposed"), [(40, 32, 48, True), (7, 9, 21, False)])
@pytest.mark.parametrize(
    ("lhs_type", "rhs_type", "out_type"),
    [("f8e4m3fn", "f8e4m3fn", "bf16"), ("f8e5m2", "f8e4m3fn", "f32"), ("f8e5m2", "f8e5m2", "f16")],
)
def test_a_gemm_of_8_bit_floats_takes_its_scales(device, lhs_type, rhs_type, out_type, m, n, k, transposed):
    x, w, bias = whole((2, m, k), lhs_type), whole((k, n), rhs_type, 1), whole((n,), out_type, 2)
    arrays = dict(x=x, w=w.T.copy() if transposed else w, bias=bias, a=np.float32(0.5), b=np.float32(-4))
    types = dict(x=lhs_type, w=rhs_type, bias=out_type, a="f32", b="f32")
    b = thunkrt.ProgramBuilder()
    given = {name: declare(b, name, types[name], array.shape) for name, array in arrays.items()}
    extras = dict(bias=given["bias"], lhs_scale=given["a"], rhs_scale=given["b"], transpose_rhs=transposed)
    b.gemm(given["x"], given["w"], declare(b, "y", out_type, (2, m, n), "output"), alpha=3, **extras)
    want = -6 * x.astype(np.float32) @ w.astype(np.float32) + bias.astype(np.float32)
    assert_equal(thunkrt.load(b.build(), device).run(arrays)["y"], want)


def test_only_8_bit_floats_have_scales():
    b = thunkrt.ProgramBuilder()
    x = b.input("x", "bf16[4,4]")
    with pytest.raises(thunkrt.Refused, match="only 8-bit floats have scales"):
        b.gemm(x, x, b.output("y", "bf16[4,4]"), lhs_scale=b.input("scale", "f32[]"))


def test_a_scaled_product_of_8_bit_floats_is_one_thunk():
    def product(a, b, a_scale, b_scale):
        return (jnp.matmul(a, b.T, preferred_element_type=jnp.float32) * a_scale * b_scale).astype(jnp.bfloat16)

    matrix, scale = jax.ShapeDtypeStruct((512, 512), jnp.float8_e4m3fn), np.float32(1)
    text = programs.text_of(emitted(product, matrix, matrix, scale, scale))
    assert text.count("thunks {") == 1 and "rhs_scale" in text


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
@pytest.mark.parametrize("stored", [jnp.int8, jnp.int4, jnp.uint4, jnp.float8_e4m3fn])
def test_quantised_weights_are_not_stored_wide_even_in_a_loop(stored, dtype):
    def run(x, w, scales):
        return lax.fori_loop(0, 100, lambda _, x: jnp.tanh(x @ (w.astype(x.dtype) * scales)), x)

    shapes = [((4, 4096), TYPES[dtype]), ((4096, 4096), stored), ((4096,), TYPES[dtype])]
    program = emitted(run, *(jax.ShapeDtypeStruct(*each) for each in shapes))
    assert largest_temporary(program) < 1 << 20
