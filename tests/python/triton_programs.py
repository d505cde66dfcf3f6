"""Triton kernels, and programs of them. They are compiled for whichever target Triton's active driver names."""

import types

import numpy as np
import thunkrt
import triton
import triton.language as tl
from thunkrt.triton import launch
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import MockTensor
from triton.tools.tensor_descriptor import TensorDescriptor

WIDTH = 256
MAX_ROWS = 1000
TILE_M, TILE_N, TILE_K = 128, 128, 64
TILE = 32


@triton.jit
def softmax(out, x, stride, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * stride + column
    row = tl.load(x + at, mask=column < columns, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + at, weights / tl.sum(weights, axis=0), mask=column < columns)


@triton.jit
def product(a, b, out, depth, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    row, column = tl.program_id(0) * M, tl.program_id(1) * N
    total = tl.zeros((M, N), tl.float32)
    for k in range(0, depth, K):
        total = tl.dot(a.load([row, k]), b.load([k, column]), total)
    out.store([row, column], total)


@triton.jit
def specialised_product(a, b, out, depth):
    total = tl.zeros((128, 128), tl.float32)
    for k in tl.range(0, depth, 64, warp_specialize=True):
        total = tl.dot(a.load([0, k]), b.load([k, 0]), total)
    out.store([0, 0], total.to(tl.float16))


@triton.jit
def count_trip(done, wanted, more):
    trips = tl.load(done) + 1
    tl.store(more, trips < tl.load(wanted))
    tl.store(done, trips)


@triton.jit
def scale_tiles(out, x, rows, columns, by, BLOCK: tl.constexpr):
    """It makes its descriptors on the device, in Triton's global scratch."""
    source = tl.make_tensor_descriptor(x, [rows, columns], [columns, 1], [BLOCK, BLOCK])
    target = tl.make_tensor_descriptor(out, [rows, columns], [columns, 1], [BLOCK, BLOCK])
    corner = [tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK]
    target.store(corner, source.load(corner) * by)


@triton.jit
def assorted(
    out,
    pair,
    one,
    absent,
    half: tl.float16,
    brain: tl.bfloat16,
    flag,
    big,
    small: tl.int8,
    fixed: tl.const,
    EXTRA: tl.constexpr = 4,
):
    total = tl.load(pair[0]) + pair[1] + one + half + brain + flag + (big >> 40) + small + tl.load(fixed) + EXTRA
    if absent is not None:
        total += tl.load(absent)
    tl.store(out, total)


def compile_offline(monkeypatch, architecture):
    """Lets warmup() compile for the result's `architecture` without a GPU. Triton keeps its kernels by device."""
    driver = types.SimpleNamespace(architecture=architecture, get_current_stream=lambda device: 0)
    driver.get_current_device = lambda: f"sm_{driver.architecture}"
    driver.get_current_target = lambda: GPUTarget("cuda", driver.architecture, 32)
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    return driver


def tensor(dtype):
    """What warmup() takes for an aligned pointer."""
    return MockTensor(np.dtype(dtype))


def compile_softmax(columns=WIDTH, **options):
    block = triton.next_power_of_2(columns)
    return softmax.warmup(tensor("float16"), tensor("float32"), columns, columns, block, grid=(1,), **options)


def compile_product(**options):
    blocks = [("float16", [TILE_M, TILE_K]), ("float16", [TILE_K, TILE_N]), ("float32", [TILE_M, TILE_N])]
    maps = [TensorDescriptor(tensor(dtype), [WIDTH, WIDTH], [WIDTH, 1], block) for dtype, block in blocks]
    return product.warmup(*maps, WIDTH, TILE_M, TILE_N, TILE_K, grid=(1,), **options)


def compile_scale_tiles(**options):
    return scale_tiles.warmup(tensor("float32"), tensor("float32"), 7, WIDTH, 1.0, TILE, grid=(1,), **options)


def compile_assorted():
    f32 = tensor("float32")
    return assorted.warmup(f32, (f32, 32), 1, None, 0.5, 0.5, True, 2**40, 3, tensor("int32"), grid=(1,))


def chain(product_kernel, softmax_kernel, rows=None):
    """x = softmax(x @ w), `wanted` times. Without `rows`, their number is a run-time size."""
    counter = count_trip.warmup(tensor("int32"), tensor("int32"), tensor("bool"), grid=(1,))
    b = thunkrt.ProgramBuilder("chain")
    rows = b.size("rows", 1, MAX_ROWS) if rows is None else rows
    x, w = b.in_out("x", f"f16[{rows},{WIDTH}]"), b.input("w", f"f16[{WIDTH},{WIDTH}]")
    wanted, done = b.input("wanted", "s32[]"), b.output("done", "s32[]")
    logits, more = b.temporary("logits", f"f32[{rows},{WIDTH}]"), b.temporary("more", "pred[]")

    def trip():
        tiles = (triton.cdiv(rows, TILE_M), WIDTH // TILE_N)
        launch(b, product_kernel, tiles, x.read(), w.read(), logits.write(), WIDTH)
        launch(b, softmax_kernel, (rows,), x.write(), logits.read(), WIDTH, WIDTH)

    b.fill(done, -1)
    b.while_(lambda: launch(b, counter, (1,), done.read_write(), wanted.read(), more.write()), more, trip)
    return b.build()


def scaling(kernel):
    """y = 6x, in two launches with scratch of their own."""
    b = thunkrt.ProgramBuilder("scaling")
    rows = b.size("rows", 1, MAX_ROWS)
    x = b.input("x", f"f32[{rows},{WIDTH}]")
    between, y = b.temporary("between", x.type), b.output("y", x.type)

    def grid(given):
        return given["rows"].ceildiv(given["BLOCK"]), WIDTH // given["BLOCK"]

    launch(b, kernel, grid, between.write(), x.read(), rows, WIDTH, 2)
    launch(b, kernel, grid, y.write(), between.read(), rows, columns=WIDTH, by=3.0)
    return b.build()


def summing(kernel, **changes):
    """out = x + n + 173.75"""
    b = thunkrt.ProgramBuilder("summing")
    x, n, out = b.input("x", "f32[]"), b.input("n", "s32[]"), b.output("out", "f32[]")
    arguments = dict(out=out.write(), pair=(x.read(), 160), one=1, absent=None, half=0.25, brain=1.5, flag=True)
    arguments |= dict(big=9 * 2**40, small=-3, fixed=n.read())
    launch(b, kernel, 1, **arguments | {name: change(b, x, n) for name, change in changes.items()})
    return b.build()
