"""Small programs for the tests. They share one module, so that it is compiled once."""

import pathlib
import tempfile

import numpy as np
import thunkrt

SOURCE = """
__global__ void scale(const float* x, float* y, float by, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = by * x[i];
}
__global__ void increment(int* s) { s[threadIdx.x] += 1; }
__global__ void test(const float* x, bool* large) { *large = !(*x < 1); }
__global__ void halve(float* x) { *x /= 2; }
"""


def builder(name):
    b = thunkrt.ProgramBuilder(name)
    b.module("m", SOURCE)
    return b


def scale(b, x, y, n, by=2):
    b.kernel("m", "scale", [x.read(), y.write(), np.float32(by), np.int32(n)], elements=n)


def doubling(n=256):
    """y = 2x"""
    b = builder("doubling")
    scale(b, b.input("x", f"f32[{n}]"), b.output("y", f"f32[{n}]"), n)
    return b.build()


def text_of(program):
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder) / "program.txtpb"
        program.save(path)
        return path.read_text()


def counting():
    """s += 1"""
    b = builder("counting")
    b.kernel("m", "increment", [b.in_out("s", "s32[4]").read_write()], grid=1, block=4)
    return b.build()


def halving():
    """y = x, halved until it is under 1. It never ends for a NaN."""
    b = builder("halving")
    x, y, large = b.input("x", "f32[]"), b.output("y", "f32[]"), b.temporary("large", "pred[]")
    b.copy(x, y)
    b.while_(
        lambda: b.kernel("m", "test", [y.read(), large.write()], grid=1, block=1),
        large,
        lambda: b.kernel("m", "halve", [y.read_write()], grid=1, block=1),
    )
    return b.build()


def echoing():
    """Gives "out" twice each f32[2] of "in", until that ends."""
    b = builder("echoing")
    x, y, more = b.temporary("x", "f32[2]"), b.temporary("y", "f32[2]"), b.temporary("more", "pred[]")

    def answer():
        scale(b, x, y, 2)
        b.outfeed("out", y)

    b.fill(x, 0)
    b.while_(lambda: b.infeed("in", x, more), more, answer)
    return b.build()


def copying(type):
    """y = x"""
    b = thunkrt.ProgramBuilder("copying")
    b.copy(b.input("x", type), b.output("y", type))
    return b.build()
