"""The 8-bit floats have the bits that ml_dtypes gives them, on every way into a program, through it and out of it."""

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

DTYPES = {"f8e4m3fn": ml_dtypes.float8_e4m3fn, "f8e5m2": ml_dtypes.float8_e5m2}
f32 = np.float32

pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|overflow|divide by zero) encountered")


@pytest.fixture(params=DTYPES)
def name(request):
    return request.param


@pytest.fixture
def dtype(name):
    return DTYPES[name]


def every(dtype):
    return np.arange(256, dtype=np.uint8).view(dtype)


def finite(dtype):
    return every(dtype)[np.isfinite(every(dtype))]


def boundaries(dtype, wide):
    """Each value, each midpoint up to the one at which the type overflows, and the neighbours of all those."""
    values = np.unique(abs(finite(dtype).astype(wide)))
    values = np.append(values, 2 * values[-1] - values[-2])
    points = np.concatenate([values, (values[:-1] + values[1:]) / 2])
    extremes = np.array([np.inf, np.nan, np.finfo(wide).max, np.finfo(wide).tiny], wide)
    points = np.concatenate([points, np.nextafter(points, wide(0)), np.nextafter(points, wide(np.inf)), extremes])
    return np.concatenate([points, -points])


def rounded(x, dtype):
    """x.astype(dtype), but in one step: some versions of ml_dtypes round to float32 first."""
    narrow = x.astype(f32)
    # Every midpoint is a float32 whose last bit is 0, so only a value that lands on such a one must step back.
    lands = (narrow != x) & np.isfinite(narrow) & (narrow.view(np.uint32) % 2 == 0)
    return np.where(lands, np.nextafter(narrow, np.where(x > narrow, f32(np.inf), f32(-np.inf))), narrow).astype(dtype)


def assert_same_bits(got, want):
    got = np.asarray(got)
    assert got.dtype == want.dtype
    assert_array_equal(got.view(f"u{got.itemsize}"), want.view(f"u{want.itemsize}"))


def assert_same_values(got, want):
    assert got.dtype == want.dtype
    assert_array_equal(np.asarray(got).astype(float), np.asarray(want).astype(float))


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "thunkrt", *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize(("wide", "c_type"), [(f32, "float"), (np.float64, "double")])
def test_a_kernel_converts(name, dtype, wide, c_type, device):
    x, bits = boundaries(dtype, wide), 8 * np.dtype(wide).itemsize
    b = thunkrt.ProgramBuilder()
    b.module(
        "m",
        f"""using T = thunkrt::{name};
        __global__ void narrow(const {c_type}* x, T* y) {{ y[blockIdx.x] = x[blockIdx.x]; }}
        __global__ void widen(const T* x, float* y, T last) {{
          y[threadIdx.x] = threadIdx.x < 256 ? x[threadIdx.x] : last;
        }}""",
    )
    arguments = [b.input("x", f"f{bits}[{x.size}]").read(), b.output("narrow", f"{name}[{x.size}]").write()]
    b.kernel("m", "narrow", arguments, grid=x.size, block=1)
    arguments = [b.constant("all", every(dtype)).read(), b.output("wide", "f32[257]").write(), dtype(-1.5)]
    b.kernel("m", "widen", arguments, grid=1, block=257)
    results = thunkrt.load(b.build(), device).run({"x": x})
    assert_same_bits(results["narrow"], rounded(x, dtype))
    assert_same_bits(results["wide"], np.append(every(dtype).astype(f32), f32(-1.5)))


@pytest.mark.parametrize(("buffer", "parameter"), [("f8e5m2", "thunkrt::f8e4m3fn"), ("f8e4m3fn", "float")])
def test_a_kernel_of_another_type_is_refused(buffer, parameter, device):
    def load(type):
        b = thunkrt.ProgramBuilder()
        b.module("m", f"__global__ void k({parameter}* y) {{ *y = 1; }}")
        b.kernel("m", "k", [b.output("y", f"{type}[4]").write()], grid=1, block=1)
        thunkrt.load(b.build(), device)

    load("u8")
    with pytest.raises(thunkrt.Refused, match=f"buffer of {buffer} but k takes a pointer to f"):
        load(buffer)


def test_literals_and_arguments_round_once(name, dtype, device):
    x = boundaries(dtype, np.float64)
    want = rounded(x, dtype)
    fits = (np.isnan(x) == np.isnan(want)) & (np.isinf(x) == np.isinf(want))
    x, want, hopeless = x[fits], want[fits], x[~fits]
    copying = programs.copying(f"{name}[{x.size}]")
    assert_same_bits(thunkrt.load(copying, device).run({"x": x})["y"], want)
    assert_same_values(thunkrt.load(copying, device).run({"x": list(want)})["y"], want)
    text = f"ENTRY e {{ ROOT c = {name}[{x.size}] constant({{{', '.join(map(repr, x.tolist()))}}}) }}"
    assert_same_values(thunkrt.load(thunkrt.Program.from_hlo(f"HloModule m\n{text}"), device).run()["out0"], want)
    for value in hopeless:
        b = thunkrt.ProgramBuilder()
        with pytest.raises(thunkrt.Refused, match="does not fit"):
            b.fill(b.output("y", f"{name}[]"), value)


def test_fill(name, dtype, device):
    b = thunkrt.ProgramBuilder()
    y = b.output("y", f"{name}[256,3]")
    for i, value in enumerate(every(dtype)):
        b.fill(b.view(f"row{i}", f"{name}[3]", y, 3 * i), value)
    assert_same_values(thunkrt.load(b.build(), device).run()["y"], every(dtype).repeat(3).reshape(256, 3))


def test_library_thunks_refuse_them(name):
    b = thunkrt.ProgramBuilder()
    x, y = b.input("x", f"{name}[16,16,16]"), b.output("y", f"{name}[16,16,16]")
    # A Gemm multiplies two of the types, but gives none.
    wide = y if name in ("f8e4m3fn", "f8e5m2") else b.temporary("t", "f32[16,16,16]")
    for add in (lambda: b.gemm(x, x, y), lambda: b.gemm(x, x, wide), lambda: b.fft(x, y)):
        with pytest.raises(thunkrt.Refused, match=f"{name}.* but .*(f32|c64)"):
            add()
    with pytest.raises(thunkrt.Refused, match=f"{name}.*a Convolution takes"):
        b.convolution(x, x, y)


def test_safetensors(name, dtype, device, tmp_path):
    def read(type):
        b = thunkrt.ProgramBuilder()
        b.copy(b.weights("w", f"{type}[256]", tmp_path / "w.safetensors"), b.output("y", f"{type}[256]"))
        return thunkrt.load(b.build(), device).run()["y"]

    save_file({"w": every(dtype)}, tmp_path / "w.safetensors")
    assert_same_bits(read(name), every(dtype))
    assert_same_bits(read("u8"), every(np.uint8))
    [other] = DTYPES.keys() - {name}
    with pytest.raises(thunkrt.Refused, match=rf"is {name}\[256\] but must be {other}"):
        read(other)


def test_dlpack(dtype):
    ours = thunkrt.asarray(jax.device_put(every(dtype), jax.devices("cpu")[0]), "host")
    assert_same_bits(ours, every(dtype))
    assert_same_bits(jax.dlpack.from_dlpack(ours), every(dtype))
    assert_same_bits(thunkrt.asarray(every(dtype)[::-2], "host"), every(dtype)[::-2])


def test_the_command_reads_and_writes_them_as_float32(name, dtype, device, tmp_path):
    programs.copying(f"{name}[256]").save(tmp_path / "p.txtpb")
    run = ["run", tmp_path / "p.txtpb", "--device", device, "--input", tmp_path / "x.npy"]
    np.save(tmp_path / "x.npy", every(dtype).astype(f32))
    assert command(*run, "--output-dir", tmp_path).returncode == 0
    assert_same_bits(np.load(tmp_path / "y.npy"), every(dtype).astype(f32))
    assert command(*run, "--expect", tmp_path / "y.npy").returncode == 0
    np.save(tmp_path / "x.npy", every(dtype))
    refused = command(*run)
    assert refused.returncode == 2 and "astype(np.float32)" in refused.stderr


def test_hlo_converts(dtype):
    for wide in (f32, np.float64):
        x = boundaries(dtype, wide)
        with jax.enable_x64():
            assert_same_bits(thunkrt.jit(lambda x: x.astype(dtype))(x), rounded(x, dtype))
    others = [*DTYPES.values(), jnp.float16, jnp.bfloat16, f32, np.int8, np.uint32, bool]
    there = lambda x: [x.astype(each) for each in others]  # noqa: E731
    back = lambda xs: [x.astype(dtype) for x in xs]  # noqa: E731
    want = jax.jit(there)(every(dtype))
    jax.tree.map(assert_same_values, thunkrt.jit(there)(every(dtype)), want)
    jax.tree.map(assert_same_values, thunkrt.jit(back)(want), jax.jit(back)(want))


def test_hlo_arithmetic_rounds_each_operation(dtype):
    a, b = np.meshgrid(every(dtype), every(dtype))
    apply = lambda a, b: [a + b, a - b, a * b, a / b, -a, abs(a), a < b, a == b]  # noqa: E731
    for got, want in zip(thunkrt.jit(apply)(a, b), apply(a.astype(f32), b.astype(f32)), strict=True):
        assert_same_values(got, want if want.dtype == bool else want.astype(dtype))


def test_hlo_moves_their_bits(dtype):
    def move(x, i):
        padded = jnp.pad(x.T[::-1], 1)
        chosen = jnp.where(i[:, None] > 3, x[i], x[:3])
        return padded, chosen, jnp.concatenate([x, x[1:]]), x.at[i].set(x[:3]), lax.bitcast_convert_type(x, np.uint8)

    x, i = every(dtype).reshape(16, 16), np.array([7, 0, 15])
    for got, bits in zip(thunkrt.jit(move)(x, i), move(jnp.asarray(x.view(np.uint8)), i), strict=True):
        assert_array_equal(np.asarray(got).view(np.uint8), bits)


def test_hlo_constants(dtype):
    for constant in (every(dtype), np.tile(every(dtype), 2)):
        assert_same_values(thunkrt.jit(jax.jit(lambda: jnp.flip(constant)))(), constant[::-1])  # noqa: B023


def test_hlo_orders_them(dtype):
    """The identity of a maximum is not an infinity where the type has none."""

    def order(x):
        low, high = -abs(x), abs(x)
        return low.max(), high.min(0), lax.cummax(low, 1), jnp.sort(x), x.argmax(1), lax.top_k(x.ravel(), 5)[0]

    x = np.random.default_rng(1).choice(finite(dtype), (37, 1001))
    for got, want in zip(thunkrt.jit(order)(x), order(jnp.asarray(x, f32)), strict=True):
        assert_array_equal(np.asarray(got).astype(float), want)


def test_hlo_reduces_precision(dtype):
    info = jnp.finfo(dtype)
    reduce = lambda x, *bits: thunkrt.jit(lambda x: lax.reduce_precision(x, *bits))(x)  # noqa: E731
    assert_same_values(reduce(every(dtype), info.nexp, info.nmant), every(dtype))
    assert_same_values(reduce(every(dtype), 3, 1), lax.reduce_precision(every(dtype).astype(f32), 3, 1).astype(dtype))


@pytest.mark.parametrize("result", [None, jnp.bfloat16, f32])
@pytest.mark.parametrize("rows", [1, 8, 96])
def test_hlo_products_add_in_f32(dtype, result, rows):
    def products(a, b, c, result):
        dot = lambda b: lax.dot(a, b, preferred_element_type=result, precision="highest")  # noqa: E731
        return dot(b), dot(c), lax.conv(a[None], b[:2, None, :5].repeat(rows, 1), [1], "SAME", "highest", result)

    random = np.random.default_rng(1)
    a, b = (random.integers(-3, 4, shape).astype(f32) for shape in [(rows, 256), (256, 144)])
    result = result or dtype
    got = thunkrt.jit(products, static_argnums=3)(a.astype(dtype), b.astype(dtype), b.astype(jnp.float8_e5m2), result)
    for one, want in zip(got, products(a, b, b, f32), strict=True):
        assert_same_values(one, np.asarray(want).astype(result))
