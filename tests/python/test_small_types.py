"""The packed types and the rarer 8-bit floats have the values that ml_dtypes and JAX give them."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import programs
import pytest
import thunkrt
from jax import lax
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file

f32, s4, u4, u2, f4 = np.float32, ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.uint2, ml_dtypes.float4_e2m1fn
FLOATS = [
    f4,
    ml_dtypes.float8_e3m4,
    ml_dtypes.float8_e4m3,
    ml_dtypes.float8_e4m3b11fnuz,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2fnuz,
    ml_dtypes.float8_e8m0fnu,
]
ODD = np.array([[1, -2, 7], [-8, 0, 3], [4, 5, -1]], s4)
ODD_BYTES = np.array([0xE1, 0x87, 0x30, 0x54, 0x0F], np.uint8)

pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|overflow|divide by zero) encountered")


def every(dtype):
    bits = (ml_dtypes.iinfo if jnp.issubdtype(dtype, np.integer) else ml_dtypes.finfo)(dtype).bits
    return np.arange(1 << bits, dtype=np.uint8).view(dtype)


def assert_same(got, want):
    for i, (one, wanted) in enumerate(zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True)):
        assert one.dtype == wanted.dtype, i
        assert_array_equal(np.asarray(one).astype(f32), np.asarray(wanted).astype(f32), f"result {i}")


def test_buffers_hold_them_low_bits_first(device):
    b = thunkrt.ProgramBuilder()
    x = b.input("x", "s4[3,3]")
    b.copy(b.view("x_bytes", "u8[5]", x), b.output("bytes", "u8[5]"))
    b.copy(b.constant("c", ODD), b.output("constant", "s4[3,3]"))
    b.fill(b.output("filled", "u2[7]"), 2)
    results = thunkrt.load(b.build(), device).run({"x": ODD.tolist()})
    assert_array_equal(results["bytes"], ODD_BYTES)
    assert_same([results["constant"], results["filled"]], [ODD, np.full(7, 2, u2)])
    assert results["constant"].nbytes == 5


@pytest.mark.parametrize(("type", "value"), [("s4", 8), ("s4", 263), ("u2", -1), ("u4", 0.5), ("f4e2m1fn", 8.0)])
def test_a_number_that_does_not_fit_is_refused(type, value):
    with pytest.raises(thunkrt.Refused, match="does not fit"):
        thunkrt.load(programs.copying(f"{type}[2]"), "host").run({"x": [0, value]})


def test_safetensors_holds_their_bytes(tmp_path):
    def read(type):
        b = thunkrt.ProgramBuilder()
        b.copy(b.weights("w", type, tmp_path / "w.safetensors"), b.output("y", type))
        return thunkrt.load(b.build(), "host").run()["y"]

    save_file({"w": ODD_BYTES[:4].reshape(2, 2)}, tmp_path / "w.safetensors")
    assert_same(read("s4[2,4]"), ODD.ravel()[:8].reshape(2, 4))
    with pytest.raises(thunkrt.Refused, match=r"is u8\[2,2\] but must be u8\[4,1\], the bytes of s4\[4,2\]"):
        read("s4[4,2]")


def test_dlpack_shares_them_packed():
    ours = thunkrt.asarray(ODD.T, "host")

    class Foreign:
        __dlpack__, __dlpack_device__ = ours.__dlpack__, ours.__dlpack_device__

    assert_same(thunkrt.asarray(Foreign(), "host"), ODD.T)


@pytest.mark.parametrize("dtype", [s4, f4])
def test_they_cross_to_and_from_jax_arrays(dtype):
    x = every(dtype)[:15].reshape(3, 5)
    assert_same(jnp.asarray(thunkrt.jit(lambda x: x.T)(jnp.asarray(x))), x.T)


def test_the_command_reads_writes_and_checks_them(tmp_path):
    programs.copying("s4[3,3]").save(tmp_path / "p.txtpb")
    np.save(tmp_path / "x.npy", ODD.astype(np.int64))
    for arguments in ["run", "--output-dir", tmp_path], ["check"]:
        common = [tmp_path / "p.txtpb", "--device", "host", "--input", tmp_path / "x.npy"]
        subprocess.run([sys.executable, "-m", "thunkrt", *arguments, *common], check=True, capture_output=True)
    assert_same(np.load(tmp_path / "y.npy"), ODD.astype(np.int8))


def test_floats_convert_as_in_ml_dtypes():
    def boundaries(dtype):
        values = np.unique(abs(every(dtype)).astype(np.float64))
        values = values[np.isfinite(values)]
        points = np.concatenate([values, (values[:-1] + values[1:]) / 2, values[-1] * np.linspace(1, 2, 65)]).astype(
            f32
        )
        points = np.concatenate([points, np.nextafter(points, f32(0)), np.nextafter(points, f32(np.inf))])
        # Releases of ml_dtypes differ in how they round f32's subnormal numbers.
        points = points[(points == 0) | (points >= np.finfo(f32).tiny)]
        points = np.append(points, f32([np.inf, np.nan, 1e-30]))
        return np.concatenate([points, -points])

    def convert(wide, narrow):
        return [x.astype(dtype) for x, dtype in zip(wide, FLOATS, strict=True)], [x.astype(f32) for x in narrow]

    arguments = [boundaries(dtype) for dtype in FLOATS], [every(dtype) for dtype in FLOATS]
    assert_same(thunkrt.jit(convert)(*arguments), convert(*arguments))


@pytest.mark.parametrize("dtype", [f4, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e8m0fnu])
def test_floats_round_each_operation_and_each_sum_once(dtype):
    def compute(a, b, x):
        return a + b, a * b, x.sum(0), x.max(1), x.min(), jnp.sort(x), lax.top_k(x, 2)[0], x.T @ x

    a, b = np.meshgrid(every(dtype), every(dtype))
    x = np.random.default_rng(0).choice(f32([0.5, 1, 2]), (5, 3)).astype(dtype)
    want = [np.asarray(each).astype(dtype) for each in compute(a.astype(f32), b.astype(f32), x.astype(f32))]
    got = list(thunkrt.jit(compute)(a, b, x))
    if dtype is ml_dtypes.float8_e8m0fnu:
        # It has no zero and no infinity, so JAX starts these reductions at NaN.
        del got[2:5], want[2:5]
    assert_same(got, want)


@pytest.mark.parametrize("dtype", [s4, u4, ml_dtypes.int2])
def test_integers_wrap_round(dtype):
    def compute(a, b):
        binary = lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.bitwise_xor, lax.lt
        return [each(a, b) for each in binary], lax.neg(a), ~a, lax.cumsum(a, 1), lax.reduce_prod(b, [1]), a @ b

    a, b = np.meshgrid(every(dtype), every(dtype))
    want = jax.jit(compute)(a.astype(np.int32), b.astype(np.int32))
    want = jax.tree.map(lambda x: np.asarray(x).astype(x.dtype if x.dtype == bool else dtype), want)
    assert_same(thunkrt.jit(compute)(a, b), want)


def test_they_move_and_loop_like_any_other():
    def move(x, i):
        state = lax.fori_loop(0, i[0], lambda n, x: lax.cond(n % 2 == 0, jnp.transpose, lambda x: x + x, x), x)
        moved = jnp.pad(x[::-1], 1), jnp.roll(x, 1, 1), x[i], x.at[i].add(x[:2]), jnp.sort(x), x[1, 1]
        return state, *moved, x - jnp.asarray(ODD.T.astype(np.int8), x.dtype), lax.iota(x.dtype, 20)

    i = np.int32([2, 2])
    want = [np.asarray(each).astype(s4) for each in jax.jit(move)(ODD.astype(np.int8), i)]
    assert_same(thunkrt.jit(move, donate_argnums=0)(ODD, i), want)


def test_weights_are_unpacked_inside_a_product():
    def product(x, w):
        return jnp.dot(x, w.astype(x.dtype), precision="highest")

    random = np.random.default_rng(0)
    x, w = random.integers(-3, 4, (8, 256)).astype(f32), random.integers(-8, 8, (256, 128)).astype(s4)
    assert_array_equal(thunkrt.jit(product)(x, w), x @ w.astype(f32))
    program = thunkrt.Program.from_hlo(jax.jit(product).lower(x, w).as_text(dialect="hlo"), device="sm_90")
    assert programs.text_of(program).count("kernel {") == 1
