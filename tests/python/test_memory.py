"""How much memory the emitter's programs take, and library calls whose arrays keep moving."""

import jax
import jax.numpy as jnp
import numpy as np
import thunkrt
from jax import lax
from jax_programs import emitted, on_cpu
from numpy.testing import assert_array_equal

MIB = 1 << 20


def scratch_mib(function, *shapes, dtype=np.float32):
    program = emitted(function, *(jax.ShapeDtypeStruct(shape, dtype) for shape in shapes))
    return thunkrt.load(program, "host").memory_bytes / MIB


def test_a_layer_s_gradient_does_not_wait_for_the_optimiser():
    layers = 8

    def step(x, w, *biases):
        def loss(biases):
            y = x
            for bias in biases:
                y = y @ w + bias
            return (y * y).sum()

        return [bias - gradient for bias, gradient in zip(biases, jax.grad(loss)(biases), strict=True)]

    # Each layer's gradient is 32 MiB, and only two are needed at a time.
    assert scratch_mib(step, (32768, 256), (256, 256), *[(256,)] * layers) < 3 * 32


def test_a_wide_value_is_computed_again_from_its_narrow_source():
    def function(x):
        wide = jnp.tanh(x.astype(np.float32))
        return (wide / jnp.abs(wide).sum(0)).astype(x.dtype)

    assert scratch_mib(function, (8192, 1024), dtype=jnp.bfloat16) < 4


def test_pairs_of_points_are_not_stored():
    def forces(x):
        apart = x[None] - x[:, None]
        return (lax.rsqrt((apart * apart).sum(-1, keepdims=True) + 1) ** 3 * apart).sum(1)

    assert scratch_mib(forces, (4096, 3)) < 1


def test_a_result_s_memory_holds_a_temporary_until_it_is_needed():
    # Of the two temporaries of 16 MiB, the first is dead before the result is written.
    assert scratch_mib(lambda x, w: jnp.sin(jnp.cos(x) @ w), (16384, 256), (256, 256)) < 17


def test_library_calls_follow_their_arrays_to_new_addresses(device):
    def function(x, w, a):
        y, pull_back = jax.vjp(lambda x, w: lax.conv(x, w, (1, 1), "SAME"), x, w)
        return y, *pull_back(x), a @ a.T, jnp.fft.fft(a[:, :7].astype(np.complex128).repeat(500, 1)).real[:, 0].round()

    random = np.random.default_rng(0)
    shapes = (4, 16, 12, 12), (16, 16, 3, 3), (300, 200)
    compiled, kept = thunkrt.jit(function, device=device), []
    with jax.enable_x64():
        for _ in range(8):
            arrays = [random.integers(-1, 2, shape).astype(np.float16) for shape in shapes]
            # All stay alive, so that no address comes twice.
            given = thunkrt.jit(lambda *x: jax.tree.map(jnp.negative, x), device=device)(*arrays)
            kept.append((arrays, given, compiled(*given)))
        for arrays, _, results in kept:
            for got, want in zip(results, on_cpu(function, *(-x for x in arrays)), strict=True):
                assert_array_equal(np.asarray(got), want)
